"""What a model predicts, and how its outputs become predictions. Nothing here imports torch."""
