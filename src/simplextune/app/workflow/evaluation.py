"""The labelled rows of a table, as a test set for a model."""

from dataclasses import dataclass

from simplextune.app.tables import Table
from simplextune.app.tables.cells import quote
from simplextune.app.workflow import selection
from simplextune.app.workflow.examples import Examples, labelled_examples
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.results import Result, keeps_notices
from simplextune.errors import InputError, listing
from simplextune.tasks import Classes


@dataclass
class EvaluationData(Result):
    """The rows to score. `app.report` turns them and a model into scores and findings."""

    columns: Columns
    examples: Examples


@keeps_notices
def prepare_evaluation(info: ModelInfo, table: Table, options: DataOptions) -> EvaluationData:
    """Gather the rows that the user labelled, with their labels spelled as the model's are."""
    columns = selection.columns_for_model(table, options, info, labelled=True)
    examples = labelled_examples(
        [table], columns.text, columns.label, info.kind, pair=columns.pair, classes=info.labels
    )
    if info.kind is Classes and set(info.labels).isdisjoint(examples.labels):
        raise InputError(
            f"The column {quote(columns.label[0])} of {table.name} holds none of the model's "
            f"classes: {listing(info.labels)}. Choose another with --label."
        )
    return EvaluationData(columns, examples)
