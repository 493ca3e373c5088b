"""Reasons why the validation score may not reflect the model's accuracy on the user's file."""

from simplextune.app.workflow.training import TrainingData
from simplextune.errors import count
from simplextune.tasks import Generation, Manifest

# On fewer rows than this, a 95% interval of accuracy can be wider than 25 points.
_FEW_ROWS = 60


def doubt_about_score(data: TrainingData, manifest: Manifest) -> str | None:
    """The strongest reason to distrust the validation score, or None if there is none."""
    scored, examples = manifest.validation, data.examples
    if data.kind is Generation:
        return None
    if scored.score is None:
        return "The model has no score."
    if data.validation is None:
        if examples.from_first_table < len(examples.texts):
            return (
                "If suggest picked some of these rows, the score reads low: they are the hardest."
            )
        if not all(data.class_counts.values()):
            return "Some classes have no labelled row, so the score says nothing about them."
    if scored.rows < _FEW_ROWS:
        return f"The score rests on only {count(scored.rows, 'row')}, so it is rough."
    if data.validation is None and examples.unlabelled:
        return "Unless the labelled rows were drawn at random, the score may not hold for the rest."
    return None
