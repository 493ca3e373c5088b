"""Adding a model's predictions to a table, and filling its label column."""

import heapq
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simplextune.app.tables import Table, Tint
from simplextune.app.tables.cells import quote
from simplextune.app.tables.writing import Write
from simplextune.app.workflow import selection, sources
from simplextune.app.workflow.answers import Answer, AnswerColumns, predict_rows
from simplextune.app.workflow.columns import model_inputs
from simplextune.app.workflow.filling import Filler
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.results import Result, keeps_notices
from simplextune.app.workflow.sources import SourceColumns
from simplextune.errors import InputError, collect_notices, merge_notices, notify
from simplextune.tasks import Classes, Generation, Text
from simplextune.tasks.novelty import MOST_USUAL_ROWS, Novelty

# Without a minimum confidence from the user, a prediction below this one is tinted as doubtful.
DOUBTFUL_BELOW = 0.8


@dataclass
class PredictionPlan(Result):
    """The columns that `predict` will read and write. `source_columns` is None unless it fills."""

    info: ModelInfo
    file_name: str
    columns: Columns
    answer_columns: AnswerColumns
    source_columns: SourceColumns | None
    min_confidence: float | None
    explain: bool = False

    @property
    def text_formatted(self) -> list[str]:
        """The `as_text` argument of `table_writer`."""
        return self.columns.text_formatted(self.info.kind)

    @property
    def choices(self) -> dict[str, Sequence[Any]]:
        """The `choices` argument of `table_writer`."""
        if self.source_columns is None:
            return {}
        classes = self.columns.choices(self.info.task) if self.info.kind is Classes else {}
        return {**classes, self.source_columns.checked: [sources.CHECKED]}


@dataclass
class Predictions(Result):
    """What `predict` did.

    Attributes
    ----------
    rows, empty, withheld, unfamiliar : int
        The number of rows: in all, with no text, left blank for their low confidence, and unlike
        the training texts.
    filled : Counter or None
        `Filler.counts`, if the label column was filled.
    novelty : Novelty or None
        Whether a sample of the rows holds anything new. None for generated text, or with no text.
    """

    rows: int = 0
    empty: int = 0
    withheld: int = 0
    unfamiliar: int = 0
    filled: Counter[str] | None = None
    novelty: Novelty | None = None


@keeps_notices
def prepare_prediction(
    info: ModelInfo,
    table: Table,
    options: DataOptions,
    *,
    fill: bool = False,
    probabilities: bool = False,
    min_confidence: float | None = None,
    explain: bool = False,
) -> PredictionPlan:
    """Choose the columns to read and to write.

    Parameters
    ----------
    info : ModelInfo
    table : Table
        The whole file, or its first chunk while the file is still open.
    options : DataOptions
    fill : bool
        Also fill the label column, and record the source of each label.
    probabilities : bool
        Add a column for each label's probability.
    min_confidence : float, optional
        Leave less confident predictions blank.
    explain : bool
        Add the runner-up, the key words, and whether the row is unfamiliar.
    """
    if explain and info.kind is Generation:
        raise InputError("--explain is for classes and numbers, and this model writes text.")
    if not info.task.has_labels and (probabilities or min_confidence is not None):
        flag = "--probabilities" if probabilities else "--min-confidence"
        raise InputError(f"{flag} is for classes, and this model's task is {info.task.name}.")
    choose = selection.columns_to_fill if fill else selection.columns_for_model
    columns = choose(table, options, info)
    names = SourceColumns.for_filling(table, columns.label) if fill else None
    if names and (own := SourceColumns.find(table, columns.label).source) != names.source:
        notify(
            f"{table.name} has a column {quote(own)}, which is kept. Added: {quote(names.source)}."
        )
    added = AnswerColumns(table, info.task, columns, probabilities, explain)
    return PredictionPlan(info, table.name, columns, added, names, min_confidence, explain)


def preview(plan: PredictionPlan, first: Table) -> Table:
    """For `check_fits`: a workbook's table as `predict` will write it, but with no answers yet.

    Any other file has no formulas or merged cells to lose, and its first chunk is returned.
    """
    if first.origin.workbook is None:
        return first
    table = first.whole()
    if plan.source_columns is None:
        return table.with_blank_columns(plan.answer_columns.names)
    texts = model_inputs(table, plan.columns.text, plan.columns.pair)
    filler = Filler(plan.columns, plan.source_columns, plan.info.kind)
    with collect_notices():  # `predict` will report these notices.
        table, is_open = filler.fill(table, texts, [None] * len(table))
    is_filled = [x and text is not None for x, text in zip(is_open, texts, strict=True)]
    labels = {
        name: ["?" if x else cell for x, cell in zip(is_filled, table.column(name), strict=True)]
        for name in plan.columns.label
    }
    table = table.with_columns(labels).with_blank_columns(plan.answer_columns.names)
    return filler.with_checked_column(table, is_open)


@keeps_notices
def predict(model: Any, plan: PredictionPlan, chunks: Iterable[Table], write: Write) -> Predictions:
    """Predict and write one chunk at a time, so that memory does not grow with the file.

    `write` comes from `table_writer`. It gets each chunk with the added columns, and its tints.
    """
    filler = plan.source_columns and Filler(plan.columns, plan.source_columns, plan.info.kind)
    result = Predictions(filled=filler.counts if filler else None)
    # The rows with the smallest random keys are a uniform sample of all the chunks so far.
    sample: list[tuple[float, Text, bool]] = []
    keys = random.Random(0)
    with collect_notices() as notices:
        for chunk in chunks:
            texts = model_inputs(chunk, plan.columns.text, plan.columns.pair)
            answers = predict_rows(model, texts, plan.explain)
            result.rows += len(chunk)
            result.empty += texts.count(None)
            result.unfamiliar += sum(answer.unfamiliar for answer in answers)
            rows = zip(texts, answers, strict=True)
            sample += [(keys.random(), text, x.unfamiliar) for text, x in rows if text is not None]
            sample = heapq.nsmallest(2 * MOST_USUAL_ROWS, sample)
            for answer in answers:
                if _is_below(answer, plan.min_confidence or 0):
                    result.withheld += 1
                    answer.label = None
            tints = [_tint(answer, plan.min_confidence) for answer in answers]
            cells = plan.answer_columns.cells(answers)
            if filler:
                chunk, is_open = filler.fill(chunk, texts, [answer.label for answer in answers])
                tints = [tint if x else None for tint, x in zip(tints, is_open, strict=True)]
                chunk = filler.with_checked_column(chunk.with_columns(cells), is_open)
                write(chunk, dict.fromkeys(plan.columns.label, tints))
            else:
                tints = [tint if tint is Tint.DOUBTFUL else None for tint in tints]
                write(chunk.with_columns(cells), {plan.answer_columns.prediction: tints})
    for notice in merge_notices(notices):
        notify(notice.text, count=notice.count, total=notice.total)
    if filler:
        filler.report(plan.file_name)
    if sample and plan.info.kind is not Generation:
        _, sampled, unfamiliar = zip(*sample, strict=True)
        if hasattr(model, "compare_with_usual"):
            result.novelty = model.compare_with_usual(sampled, unfamiliar)
        elif getattr(model, "has_novelty", True):  # an export, which keeps no usual rows
            result.novelty = Novelty.untested(np.array(unfamiliar))
    return result


def _is_below(answer: Answer, confidence: float) -> bool:
    return answer.confidence is not None and answer.confidence < confidence


def _tint(answer: Answer, min_confidence: float | None) -> Tint | None:
    threshold = DOUBTFUL_BELOW if min_confidence is None else min_confidence
    if answer.unfamiliar or _is_below(answer, threshold):
        return Tint.DOUBTFUL
    return None if answer.label is None else Tint.FILLED
