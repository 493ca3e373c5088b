"""Adding a model's predictions to a sheet, and filling its label column."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simplextune.app.parsing import sentiments, sources
from simplextune.app.parsing.labels import names_in
from simplextune.app.parsing.sheet import Sheet, is_same_label
from simplextune.app.parsing.sources import LabelSource, SourceColumns
from simplextune.app.tables import Table, Tint
from simplextune.app.tables.cells import Cell, quote
from simplextune.app.tables.names import name_key
from simplextune.app.tables.writing import Write
from simplextune.errors import collect_notices, count, listing, merge_notices, notify
from simplextune.tasks import Classes, HeadTask, Task, Text, text_hash
from simplextune.tasks.novelty import MOST_USUAL_ROWS, Novelty

# Without a minimum confidence from the user, a prediction below this one is tinted as doubtful.
DOUBTFUL_BELOW = 0.8

_TEXTS_AT_ONCE = 1024
_DECIMALS = 6
_SIGNIFICANT_DIGITS = 7


@dataclass
class Answer:
    """A model's answer for one row. For a row with no text, every field has its default."""

    label: Any = None  # A category, a list of labels, a number or a text.
    confidence: float | None = None
    uncertainty: float | None = None
    probabilities: list[float] | None = None
    unfamiliar: bool | None = None  # None unless the model has read the text.
    runner_up: Any = None
    key_words: str | None = None
    is_disputed: bool = False  # The teacher's answer is another.
    sentiment: str | None = None  # for each label, as a cell


def answer_rows(
    model: Any, sheet: Sheet, explain: bool = False, advance: Callable[[int], None] = lambda _: None
) -> list[Answer]:
    """An answer for each row, with the teacher's help if there is one. `advance` counts rows."""
    answers = [Answer(sheet.set_apart.get(row)) for row in range(len(sheet))]
    teacher = sheet.teacher_answers()
    for start in range(0, len(sheet), _TEXTS_AT_ONCE):
        batch = range(start, min(start + _TEXTS_AT_ONCE, len(sheet)))
        texts = {x: y for x in batch if (y := sheet.texts[x]) and x not in sheet.set_apart}
        if texts:
            taught = {text: teacher[text] for text in texts.values() if text in teacher}
            found = _answers(model, list(texts.values()), taught, explain)
            for (row, text), answer in zip(texts.items(), found, strict=True):
                answer.is_disputed = text in taught and not agrees(answer.label, taught[text])
                answers[row] = answer
        advance(len(batch))
    return answers


def agrees(prediction: Any, label: Any) -> bool:
    """Whether a prediction is a sheet's label. A model from Python may have numbers for labels."""
    return set(map(str, names_in(prediction))) == set(names_in(label))


def _answers(model: Any, texts: list[Text], teacher: dict, explain: bool) -> list[Answer]:
    task = model.task_
    if not isinstance(task, HeadTask):
        return [Answer(text) for text in model.predict(texts)]
    extras = {name: x for name, x in {"teacher": teacher, "explain": explain}.items() if x}
    found = model.assess(texts, **extras)
    predictions, unfamiliar = task.plain(found.predictions), found.unfamiliar.tolist()
    if task.has_labels:
        labels = [list(map(str, x)) if isinstance(x, list) else x for x in predictions]
        figures = [
            each.round(_DECIMALS).tolist()
            for each in (found.confidence, found.uncertainty, found.scores)
        ]
        answers = list(map(Answer, labels, *figures, unfamiliar))
    else:
        rows = zip(predictions, found.uncertainty, unfamiliar, strict=True)
        answers = [Answer(_round(y), None, _round(error), None, far) for y, error, far in rows]
    if explain:
        from simplextune.estimators.explaining import runners_up

        for answer, *more in zip(answers, runners_up(task, found), found.key_words, strict=True):
            answer.runner_up, answer.key_words = more[0], ", ".join(more[1])
    return answers


def _round(number: float) -> float | None:
    return None if math.isnan(number) else float(f"{number:.{_SIGNIFICANT_DIGITS}g}")


@dataclass(frozen=True)
class Output:
    """What `predict` writes for a model's task, beside each row's prediction.

    Attributes
    ----------
    fill
        Also fill the label column, and record the source of each label.
    probabilities
        Add a column for each label's probability.
    min_confidence
        Leave less confident predictions blank.
    doubtful_below
        Tint the predictions below this confidence as doubtful, and no others.
    explain
        Add the runner-up, the key words, and whether the row is unfamiliar.
    sentiment
        Add a sentiment for each predicted label or, with `fill`, for each in the label column.
    """

    task: Task
    fill: bool = False
    probabilities: bool = False
    min_confidence: float | None = None
    explain: bool = False
    sentiment: bool = False
    doubtful_below: float | None = None

    def __post_init__(self) -> None:
        if self.explain:
            self.task.check_has_head("--explain")
        if self.probabilities or self.min_confidence is not None:
            flag = "--probabilities" if self.probabilities else "--min-confidence"
            self.task.check_has_labels(flag)

    def cells(self, sheet: Sheet, answers: Sequence[Answer]) -> dict[str, list[Cell]]:
        """The columns to add, under names that the user's table does not have."""
        task, as_cell = self.task, sheet.columns.prediction_cell
        cells = {"prediction": [as_cell(each.label) for each in answers]}
        if task.has_labels:
            cells["confidence"] = [each.confidence for each in answers]
        if isinstance(task, HeadTask):
            cells["uncertainty"] = [each.uncertainty for each in answers]
        for index, label in enumerate(task.labels if self.probabilities else ()):
            column = [each.probabilities and each.probabilities[index] for each in answers]
            cells[f"probability_{label}"] = column
        if self.explain:
            if task.has_labels:
                cells["runner_up"] = [as_cell(each.runner_up) for each in answers]
            cells["key_words"] = [each.key_words for each in answers]
            cells["unfamiliar"] = [each.unfamiliar for each in answers]
        if self.sentiment and not self.fill:
            cells[sentiments.SENTIMENT] = [each.sentiment for each in answers]
        stem = self._question(sheet)
        names = {name: sheet.table.free_name(stem + name) for name in cells}
        if taken := [name for name, free in names.items() if stem + name != free]:
            added = listing((quote(names[name]) for name in taken), 3)
            kept = quote(stem + taken[0])
            notify(f"{sheet.table.name} has a column {kept}, which is kept. Added: {added}.")
        named = {names[name]: column for name, column in cells.items()}
        if guessed := names.get(sentiments.SENTIMENT):
            named[guessed + sources.AS_GUESSED] = named[guessed]
        return named

    def table(self, sheet: Sheet, answers: Sequence[Answer]) -> tuple[Table, dict[str, list]]:
        """The table to write, and its tints."""
        cells, tints = self.cells(sheet, answers), list(map(self._tint, answers))
        if not self.fill:
            doubtful = [tint if tint is Tint.DOUBTFUL else None for tint in tints]
            return sheet.table.with_columns(cells), {next(iter(cells)): doubtful}
        tints = [tint if sheet.is_open(row) else None for row, tint in enumerate(tints)]
        table = sheet.filled([answer.label for answer in answers], cells)
        tinted = dict.fromkeys(sheet.columns.label, tints)
        if self.sentiment:
            column = sentiments.sentiment_column(sheet.table, sheet.columns.label)
            guesses = dict(enumerate(answer.sentiment for answer in answers))
            table = sentiments.with_guesses(table, column, guesses)
            tinted[column] = [x and Tint.FILLED for x in table.column(column + sources.AS_GUESSED)]
        return table, tinted

    def preview(self, sheet: Sheet) -> Table:
        """For `check_fits`: the table as it will be written, but with no real answers yet."""
        with collect_notices():  # `predict` will give them.
            return self.table(sheet, [Answer(text and "?") for text in sheet.texts])[0]

    def formats(self, sheet: Sheet) -> dict[str, Any]:
        """The arguments of `table_writer` for the label columns."""
        choices: dict[str, Sequence[Cell]] = {}
        if self.fill:
            choices = sheet.columns.choices(self.task) if sheet.kind is Classes else {}
            checked = SourceColumns.for_filling(sheet.table, sheet.columns.label).checked
            choices[checked] = [sources.CHECKED]
        return {"as_text": sheet.columns.text_formatted(sheet.kind), "choices": choices}

    def _question(self, sheet: Sheet) -> str:
        """What the added columns' names start with, if another question was filled first."""
        if not (self.fill and (filled := sources.filled_stems(sheet.table))):
            return ""
        stem = sources.stem_of_label(sheet.columns.label)
        return "" if name_key(filled[0]) == name_key(stem) else f"{stem}_"

    def _tint(self, answer: Answer) -> Tint | None:
        threshold = DOUBTFUL_BELOW if self.min_confidence is None else self.min_confidence
        is_doubtful = answer.unfamiliar or answer.is_disputed or _is_below(answer, threshold)
        if is_doubtful if self.doubtful_below is None else _is_below(answer, self.doubtful_below):
            return Tint.DOUBTFUL
        return None if answer.label is None else Tint.FILLED


def _is_below(answer: Answer, confidence: float) -> bool:
    return answer.confidence is not None and answer.confidence < confidence


@dataclass
class Predictions:
    """What `predict` did.

    Attributes
    ----------
    rows : Counter
        The number of rows: "all", "empty" of text, with "no answer", "read" by the model,
        "withheld" for their low confidence, "unfamiliar", "disputed" by the teacher, and whose
        label was "kept" or "filled".
    novelty : Novelty or None
        Whether a sample of the rows holds anything new. None for generated text, or with no text.
    """

    rows: Counter[str] = field(default_factory=Counter)
    novelty: Novelty | None = None


def predict(
    model: Any,
    output: Output,
    sheets: Iterable[Sheet],
    write: Write,
    advance: Callable[[int], None] = lambda _: None,
) -> Predictions:
    """Predict for a whole sheet, or for one chunk after another, and pass each to `write`."""
    result, keys = Predictions(), random.Random(0)
    # The rows with the smallest random keys are a uniform sample of all the chunks so far.
    sample: list[tuple[float, Any, bool]] = []
    with collect_notices() as notices:
        for sheet in sheets:
            answers = answer_rows(model, sheet, output.explain, advance)
            for row, (text, answer) in enumerate(zip(sheet.texts, answers, strict=True)):
                if is_withheld := _is_below(answer, output.min_confidence or 0):
                    answer.label = None
                if answer.unfamiliar is not None:
                    sample.append((keys.random(), text, answer.unfamiliar))
                facts = {
                    "all": True,
                    "empty": text is None,
                    "no answer": sheet.no_answer[row],
                    "read": answer.unfamiliar is not None,
                    "withheld": is_withheld,
                    "unfamiliar": answer.unfamiliar,
                    "disputed": answer.is_disputed,
                    "kept": sheet.sources[row] is LabelSource.USER,
                    "filled": sheet.is_open(row) and answer.label is not None,
                }
                result.rows.update(name for name, holds in facts.items() if holds)
            sample = heapq.nsmallest(2 * MOST_USUAL_ROWS, sample)
            if output.sentiment:
                _add_sentiments(model, sheet, answers, output.fill)
            write(*output.table(sheet, answers))
            if output.fill:
                _report_filling(sheet)
    for notice in merge_notices(notices):
        notify(notice.text, count=notice.count, total=notice.total)
    if sample:
        _, texts, unfamiliar = zip(*sample, strict=True)
        if hasattr(model, "compare_with_usual"):
            result.novelty = model.compare_with_usual(texts, unfamiliar)
        elif getattr(model, "has_novelty", True):  # an export, which keeps no usual rows
            result.novelty = Novelty.untested(np.array(unfamiliar))
    return result


def _add_sentiments(model: Any, sheet: Sheet, answers: Sequence[Answer], fill: bool) -> None:
    """Guess a sentiment for each label that the row will show."""
    from simplextune.app.workflow.sentiment_model import guess_sentiments

    labels = []
    for row, answer in enumerate(answers):
        if fill and not sheet.is_open(row):
            labels.append(sheet.labels[row])
        else:
            label = None if sheet.no_answer[row] else answer.label
            labels.append(sheet.columns.in_written_order(label) if fill else label)
    for answer, found in zip(answers, guess_sentiments(model, sheet.texts, labels), strict=True):
        answer.sentiment = "|".join(found.values()) or None


def later_labels(sheet: Sheet) -> dict[int, Any]:
    """By row, the labels that the user gave to its text in the model's later training files."""
    later = sheet.columns.later_labels
    keys = enumerate(text and text_hash(text) for text in sheet.texts) if later else ()
    return {row: later[key] for row, key in keys if key in later}


def copy_labels(sheet: Sheet, labels: Mapping[int, Any], source: str) -> Sheet:
    """The sheet with the user's labels from elsewhere in its open rows. Its own labels stay."""
    table = sheet.table
    differing = [
        f"{quote(sheet.columns.prediction_cell(label))} for {table.origin.unit} {table.lines[row]}"
        for row, label in sorted(labels.items())
        if not sheet.is_open(row) and not is_same_label(sheet.labels[row], label)
    ]
    if differing:
        notify(
            f"Kept the label of {count(len(differing), 'row')} of {table.name} that {source} "
            f"labels differently: {listing(differing, 20)}. Where that is right, correct the "
            "output before you use it or train on it."
        )
    return sheet.with_labels({row: label for row, label in labels.items() if sheet.is_open(row)})


def _report_filling(sheet: Sheet) -> None:
    table, label = sheet.table, sheet.columns.label
    names, own = SourceColumns.for_filling(table, label), SourceColumns.find(table, label).source
    if own != names.source:
        notify(
            f"{table.name} has a column {quote(own)}, which is kept. Added: {quote(names.source)}."
        )
    if unknown := sheet.sources.count(LabelSource.UNKNOWN):
        notify(
            f'Left {count(unknown, "label")} marked "model" unchanged: with nothing in '
            f"{quote(names.record)}, a correction cannot be told from a model's label. Set "
            f'{names.source} to "user" where a label is yours, and clear the other labels to have '
            "them filled again."
        )
    if declined := sheet.sources.count(LabelSource.DECLINED):
        notify(f'Did not fill {count(declined, "row")} whose answer is "ignore" or "reject".')
    sheet.report_conflicts()
