"""The scikit-learn estimators: `TextClassifier`, `TextRegressor` and `TextGenerator`."""
