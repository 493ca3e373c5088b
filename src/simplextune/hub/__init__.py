"""Model cards, and models on the Hugging Face Hub. Nothing here imports torch."""

from simplextune.hub.card import model_card
from simplextune.hub.download import find_model
from simplextune.hub.upload import push

__all__ = ["find_model", "model_card", "push"]
