"""The labelled rows of a table, as a test set for a model."""

from dataclasses import dataclass

from simplextune.errors import InputError, listing
from simplextune.labelling import selection
from simplextune.labelling.examples import Examples, labelled_examples
from simplextune.labelling.model_info import Columns, ModelInfo
from simplextune.labelling.options import DataOptions
from simplextune.labelling.results import Result, keeps_notices
from simplextune.tables import Table
from simplextune.tables.cells import quote
from simplextune.tasks import Classes


@dataclass
class EvaluationData(Result):
    """The rows to score. `simplextune.report` turns them and a model into scores and findings."""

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
