"""onnxruntime, with its telemetry off. Every other module imports it from here."""

import os

# onnxruntime reports its use to Microsoft, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

__all__ = ["onnxruntime"]
