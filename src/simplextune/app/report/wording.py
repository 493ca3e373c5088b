"""What the commands and the reports say of a score, and of what is new in a file."""

from functools import partial

from simplextune.errors import count
from simplextune.tasks.manifest import ValidationScores
from simplextune.tasks.metrics import format_score, metric_name
from simplextune.tasks.novelty import ENOUGH_ROWS, USUALLY_UNFAMILIAR, Novelty

BASELINE = "frozen embeddings"

MEANINGS = {
    "accuracy": "The share of the rows that the model gets wholly right.",
    "macro_f1": "Precision and recall in one figure. Rare and common categories count alike.",
    "micro_f1": "Precision and recall in one figure. A missed or wrongly added category lowers it.",
    "log_loss": "Lower is better. Confident mistakes raise it most.",
    "calibration_error": "The usual gap between confidence and accuracy. Lower is better.",
    "spearman": "How well the model puts the rows in order: 1 is perfect, and 0 is chance.",
    "pearson": "How closely the predictions follow a straight line through the labels.",
    "r2": "1 is perfect, and 0 is no better than always guessing the average.",
    "mean_absolute_error": "How far off a prediction is on average, in the label's units.",
    "root_mean_squared_error": "Like the mean absolute error, but large errors count for more.",
}


def without_folder(name: str) -> str:
    """A path's last part. A report is passed on, and a folder may name its owner."""
    return name.replace("\\", "/").rpartition("/")[2]


def validation_line(validation: ValidationScores) -> str:
    """A fit's own score with its interval, beside the baseline's."""
    if validation.measured is None:
        return (
            "no score: no row could be held out. To get one, label a few rows of each category and "
            "train again, or use sample and summarize"
        )
    written, baseline = partial(format_score, validation.metric), validation.baseline_score
    line = f"{metric_name(validation.metric)} {written(validation.measured)}"
    if validation.interval:
        line += f" (95% interval {' to '.join(map(written, validation.interval))})"
    line += f" on {count(validation.rows, 'held-out row')}"
    return line if baseline is None else f"{line} ({BASELINE}: {written(baseline)})"


def whats_new(found: Novelty, rows: int, can_retrain: bool = True) -> str:
    """Whether anything is new in a file of this many rows."""
    if found.is_new:
        return (
            f"Something is new: about {max(found.share, 0.01):.0%} of the rows, or more, are of a "
            "kind that was rare or absent when the model was trained."
        )
    far = (
        f"{found.unfamiliar_share:.0%} of the rows ({round(found.unfamiliar_share * rows):,}) look "
        f"unlike anything that the model was trained on, and about {USUALLY_UNFAMILIAR:.0%} is "
        "usual."
    )
    if found.is_new is False:
        return f"Nothing is new beyond chance. {far}"
    if found.too_few == "file":
        return (
            "The file is too small to tell whether it has a new topic: that takes "
            f"{ENOUGH_ROWS} different texts. {far}"
        )
    if not can_retrain:
        return far
    return (
        "The model's own file was too small to tell whether this one has a new topic: train on "
        f"one with {ENOUGH_ROWS} unlabelled rows or more. {far}"
    )
