"""The names, the meanings and the formatting of scores."""

BASELINE = "frozen embeddings"

MEANINGS = {
    "accuracy": "The share of the rows that the model gets wholly right.",
    "macro_f1": "Precision and recall in one figure, with rare and common labels counted alike.",
    "micro_f1": "Precision and recall in one figure. Each missed or wrongly added label lowers it.",
    "log_loss": "Lower is better. Confident mistakes raise it most.",
    "calibration_error": "The usual gap between confidence and accuracy. Lower is better.",
    "spearman": "How well the model puts the rows in order: 1 is perfect, and 0 is chance.",
    "pearson": "How closely the predictions follow a straight line through the labels.",
    "r2": "1 is perfect, and 0 is no better than always guessing the average.",
    "mean_absolute_error": "How far off a prediction is on average, in the label's units.",
    "root_mean_squared_error": "Like the mean absolute error, but large errors count for more.",
}

_SHARES = {"accuracy", "macro_f1", "micro_f1", "f1", "calibration_error", "exact_match"}
_ERRORS = {"mean_absolute_error", "root_mean_squared_error"}


def metric_name(metric: str) -> str:
    return metric.replace("_", " ").replace("f1", "F1")


def score(metric: str, value: float) -> str:
    if metric in _ERRORS:
        return number(value)
    return f"{value:.1%}" if metric in _SHARES else f"{value:,.3f}"


def number(value: float) -> str:
    """A quantity in the user's units, which may be of any size."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"
