"""Prediction from an ONNX export. Nothing here imports torch or transformers."""

from simplextune.runtime.folder import is_export
from simplextune.runtime.predictor import Predictor

__all__ = ["Predictor", "is_export"]
