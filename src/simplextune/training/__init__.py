"""How a model is fitted. Start with `fit.py`, which is the outline."""
