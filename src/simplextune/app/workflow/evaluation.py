"""The rows that a model is scored on, and reasons why a score may not hold for the user's file."""

from typing import Any

from simplextune.app.parsing import selection
from simplextune.app.parsing.model_info import ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.tables import Table
from simplextune.app.tables.cells import quote
from simplextune.app.workflow.examples import Examples, gather_examples
from simplextune.app.workflow.training import TrainingData
from simplextune.errors import InputError, count, listing
from simplextune.tasks import Generation, Manifest, Text

# On fewer rows than this, a 95% interval of accuracy can be wider than 25 points.
_FEW_ROWS = 60


def rows_to_score(
    info: ModelInfo, table: Table, options: DataOptions
) -> tuple[Examples, dict[Text, Any]]:
    """The rows that the user labelled, and the answers of the model's teacher if it has one."""
    columns = selection.columns_for_model(table, options, info, labelled=True)
    sheet = Sheet.for_model(table, options, info, columns)
    examples = gather_examples([sheet])
    if info.task.has_labels and set(info.labels).isdisjoint(sheet.categories or info.labels):
        raise InputError(
            f"The column {quote(columns.label[0])} of {table.name} holds none of the model's "
            f"categories: {listing(info.labels)}. Choose another with --label."
        )
    return examples, sheet.teacher_answers()


def doubt_about_score(data: TrainingData, manifest: Manifest) -> str | None:
    """The strongest reason to distrust the validation score, or None if there is none."""
    scored, examples = manifest.validation, data.examples
    if data.kind is Generation:
        return None
    if scored.score is None:
        return "The model has no score."
    if data.validation is None and not all(data.class_counts.values()):
        return "Some categories have no labelled row, so the score says nothing about them."
    if scored.rows < _FEW_ROWS:
        return f"The score rests on only {count(scored.rows, 'row')}, so it is rough."
    if data.validation is None and examples.unlabelled:
        return "Unless the labelled rows were drawn at random, the score may not hold for the rest."
    return None
