"""Recipes as data, the one training loop, validation and calibration."""
