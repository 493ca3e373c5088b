"""A table parsed once into typed values: each row's text, label, source and teacher's answer."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from simplextune.app.parsing import non_answers, selection, sentiments, sources
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.code_book_layouts import is_code
from simplextune.app.parsing.columns import model_inputs
from simplextune.app.parsing.label_cells import label_key
from simplextune.app.parsing.labels import LABEL_COLUMNS, names_in, read_labels
from simplextune.app.parsing.model_info import Columns, ModelInfo
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.questions import question_columns
from simplextune.app.parsing.sentiments import Sentiments, sentiment_column
from simplextune.app.parsing.sources import NO_ANSWER, Filling, LabelSource, SourceColumns
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, is_blank, quote, spell
from simplextune.errors import InputError, collect_notices, count, listing, notify
from simplextune.tasks import Task, Text, text_hash
from simplextune.tasks.texts import text_key

_FILLED = (LabelSource.MODEL, LabelSource.UNKNOWN)


@dataclass(frozen=True)
class Sheet:
    """What a table's rows mean. Each list has an entry for each row.

    Attributes
    ----------
    table : Table
        It has the label columns, if only as empty ones.
    columns : Columns
        They write labels as this table does.
    kind : type of Task
    code_book : CodeBook
        The categories that were known before the table was read.
    texts : list
        A text, a pair of them, or None.
    labels : list
        The user's category, list of labels, number or text. None where the user gave none.
    sources : list of LabelSource
    teacher : list
        The teacher's answer, or None. It may be outside the code book: see `teacher_answers`.
    trained_on : frozenset
        The `text_hash` of each text that the user labelled for the model.
    meanings : dict
        The model's `ModelInfo.meanings`.
    """

    ROW_FIELDS: ClassVar = ("texts", "labels", "sources", "teacher")

    table: Table
    columns: Columns
    kind: type[Task]
    code_book: CodeBook
    texts: list[Text | None]
    labels: list[Any]
    sources: list[LabelSource]
    teacher: list[Any]
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)
    meanings: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)

    @classmethod
    def parse(
        cls, table: Table, columns: Columns, kind: type[Task], code_book: CodeBook | None = None
    ) -> Self:
        """Read the columns. The label columns may be new or none, and the teacher's absent."""
        book, label = code_book or CodeBook(), [table.spelling(name) for name in columns.label]
        table, columns = table.with_blank_columns(label), columns.replace(label=label)
        teacher = table.matching(columns.teacher)[:1] if columns.teacher else []
        labels: list[Any] = [None] * len(table)
        found = [LabelSource.NONE] * len(table)
        if label:
            own = table.without_columns(teacher) if teacher else table
            found = sources.label_sources(own, label, kind)
            for row in sentiments.corrected_rows(own, label):  # That accepts the row's label.
                found[row] = LabelSource.USER if found[row] is LabelSource.MODEL else found[row]
            rows = [row for row, source in enumerate(found) if source not in _FILLED]
            given = read_labels(own.take(rows), label, kind, book.spellings)
            for row, each in zip(rows, given, strict=True):
                labels[row] = each
                if each is None and found[row] is LabelSource.USER:
                    found[row] = LabelSource.NONE
        every = book.including(kind.categories_in(labels))
        if len(label) == 1:
            columns = columns.replace(**LABEL_COLUMNS[kind].style(table.column(label[0]), every))
        answers: list[Any] = [None] * len(table)
        if teacher:
            with collect_notices():  # They would speak of the user's labels.
                answers = read_labels(table, teacher, kind, every.spellings)
        texts = model_inputs(table, columns.text, columns.pair)
        return cls(table, columns, kind, book, texts, labels, found, answers)

    @classmethod
    def for_model(
        cls, table: Table, options: DataOptions, info: ModelInfo, columns: Columns | None = None
    ) -> Self:
        """Read a table for a model. Without `columns`, those that `--fill` would use."""
        columns = columns or selection.columns_to_fill(table, options, info)
        sheet = cls.parse(table, columns, info.kind, info.code_book)
        return replace(sheet, trained_on=info.text_hashes, meanings=info.meanings)

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Iterable[int]) -> Self:
        """The given rows, in the given order."""
        rows = list(rows)
        taken: dict[str, Any] = {
            x: [getattr(self, x)[row] for row in rows] for x in self.ROW_FIELDS
        }
        return replace(self, table=self.table.take(rows), **taken)

    @property
    def categories(self) -> list[str]:
        """The categories that the user's labels name."""
        return list(dict.fromkeys(self.kind.categories_in(self.labels)))

    def check_has_categories_of(self, info: ModelInfo) -> None:
        """Refuse a column whose labels are all foreign to the model."""
        if self.categories and set(self.categories).isdisjoint(info.labels):
            raise InputError(
                f"The column {quote(self.columns.label[0])} of {self.table.name} holds none of the "
                f"model's categories: {listing(info.labels)}. Choose another with --label."
            )

    @cached_property
    def sentiments(self) -> list[Sentiments]:
        """For each row, the user's sentiments for their labels. A model's guesses are not read."""
        if not self.columns.label:
            return [{} for _ in self.labels]
        column = sentiment_column(self.table, self.columns.label)
        return sentiments.read_sentiments(self.table, column, self.labels)

    def with_sentiments(self, given: Mapping[int, Sentiments]) -> Self:
        """As if the user had typed these. A row is skipped unless each of its labels has one."""
        cells = {
            row: "|".join(found[name] for name in names)
            for row, found in given.items()
            if (names := names_in(self.labels[row])) and found.keys() >= set(names)
        }
        if not cells:
            return self
        column = sentiment_column(self.table, self.columns.label)
        return replace(self, table=sentiments.with_typed(self.table, column, cells))

    def teacher_answers(self, categories: Iterable[str] | None = None) -> dict[Text, Any]:
        """The teacher's answer by text, within the categories: by default, the code book's."""
        known = set(self.code_book.names if categories is None else categories)
        answers = {}
        for text, answer in zip(self.texts, self.teacher, strict=True):
            inside = [name for name in names_in(answer) if name in known]
            if text is not None and (inside or answer == []):
                answers[text] = inside if isinstance(answer, list) else answer
        return answers

    def conflicts(self) -> list[list[int]]:
        """The rows of each text that the user has given different labels."""
        rows_of = defaultdict(list)
        for row, (text, label) in enumerate(zip(self.texts, self.labels, strict=True)):
            if text is not None and label is not None:
                rows_of[text_key(text)].append(row)
        return [
            rows
            for rows in rows_of.values()
            if len(distinct_labels(self.labels[x] for x in rows)) > 1
        ]

    def report_conflicts(self) -> None:
        def describe(rows: list[int]) -> str:
            first = {quote(self.columns.prediction_cell(self.labels[x])): x for x in rows[::-1]}
            places = (f"{x} ({self.table.where(row)})" for x, row in reversed(first.items()))
            return f"{quote(self.texts[rows[0]])} is {' and '.join(places)}"

        if self.kind.has_labels and (found := self.conflicts()):
            notify(
                f"Found {count(len(found), 'text')} under different labels, and each row keeps its "
                f"own: {listing(map(describe, found), 3)}."
            )

    @cached_property
    def non_answer_labels(self) -> dict[str, Any]:
        """The user's label for each non-answer that they labelled, here or in training."""
        rows = zip(self.texts, self.labels, strict=True)
        here = {_key(x): y for x, y in rows if y is not None and self._declines(x, True)}
        return self.columns.non_answer_labels | here

    @cached_property
    def no_is_an_answer(self) -> bool:
        """Whether a bare "no" is an answer, as it is to "What could be better?".

        It is if the user or the teacher has labelled one, or if the code book has a place for it.
        """
        rows = zip(self.texts, self.labels, self.teacher, strict=True)
        labelled = (x for x, *given in rows if isinstance(x, str) and given != [None, None])
        is_known = self.columns.no_is_an_answer or non_answers.has_place_for_no(self.code_book)
        return is_known or any(map(non_answers.is_bare_no, labelled))

    @cached_property
    def set_apart(self) -> dict[int, Any]:
        """The non-answers that need no model, by row, each with its label or else `NO_ANSWER`.

        The label is the one that the user gave to that text, or a category such as "No comment".
        """
        home = non_answers.category_for_them(self.code_book)
        default = NO_ANSWER if home is None else self.kind.label_of([home])
        found = {}
        for row, text in enumerate(self.texts):
            if text is not None and self._declines(text, not self.no_is_an_answer):
                if (label := self.non_answer_labels.get(_key(text))) is not None:
                    found[row] = label
                elif text_hash(text) not in self.trained_on:
                    found[row] = default
        return found

    @cached_property
    def no_answer(self) -> list[bool]:
        """For each row, whether it is a non-answer that belongs to no category."""
        is_category = NO_ANSWER in self.code_book.names
        return [self.set_apart.get(x) == NO_ANSWER and not is_category for x in range(len(self))]

    def _declines(self, text: Text | None, counting_no: bool) -> bool:
        if not self.kind.has_labels or not isinstance(text, str):
            return False
        return non_answers.is_non_answer(text) or (counting_no and non_answers.is_bare_no(text))

    def with_labels(self, given: Mapping[int, Any]) -> Self:
        """As if the user had typed these labels into these rows. None removes one of theirs."""
        changes = {x: y for x, y in given.items() if not is_same_label(self.labels[x], y)}
        if not changes:
            return self
        labels, found = list(self.labels), list(self.sources)
        for row, new in changes.items():
            labels[row], found[row] = new, LabelSource.NONE if new is None else LabelSource.USER
        return replace(self, table=self._typed(changes), labels=labels, sources=found)

    def blank_form(self, rows: Sequence[int]) -> Table:
        """Some rows with empty label cells. Whatever is typed there counts as the user's label."""
        names = SourceColumns.find(self.table, self.columns.label)
        form = self._typed(dict.fromkeys(rows)).take(rows)
        return form.without_columns([names.checked]) if names.record in form.columns else form

    def _typed(self, given: Mapping[int, Any]) -> Table:
        """The table with these labels by row, and with no trace of a model's in those rows."""
        label, names = self.columns.label, SourceColumns.find(self.table, self.columns.label)
        more = LABEL_COLUMNS[self.kind].read_with(self.table, label[0])
        cleared = [name for name in (*more, names.record) if name in self.table.columns]
        cells = {name: self.table.column(name) for name in (*label, *cleared)}
        for row, new in given.items():
            written = self.columns.label_cells(new) + [None] * len(cleared)
            for column, cell in zip(cells.values(), written, strict=True):
                column[row] = cell
        if names.source in self.table.columns:
            cells[names.source] = [
                None if row in given and sources.says_model(cell) else cell
                for row, cell in enumerate(self.table.column(names.source))
            ]
        return sentiments.without_guesses(self.table.with_columns(cells), label, list(given))

    def is_open(self, row: int) -> bool:
        """Whether a model may write the row's label."""
        return self.sources[row] in (LabelSource.NONE, LabelSource.MODEL)

    def filled(self, predictions: Sequence[Any], added: Mapping[str, Sequence[Cell]]) -> Table:
        """The table with the predictions in its open rows, whose each label is, and `added`."""
        self._check_codes(predictions)
        names = SourceColumns.for_filling(self.table, self.columns.label)
        written = [*self.columns.label, names.source, names.record, names.checked]
        table = self.table.with_blank_columns([*written[:-1], *added, names.checked])
        rows = zip(range(len(self)), predictions, *map(table.column, written), strict=True)
        filled = [self._filled_row(*row) for row in rows]
        cells = {name: [row[index] for row in filled] for index, name in enumerate(written)}
        table = table.with_columns({**cells, **added, **self._fillings(predictions)})
        old, new = (
            list(zip(*map(x.column, self.columns.label), strict=True)) for x in (self.table, table)
        )
        changed = [x for x in range(len(self)) if [*map(spell, old[x])] != [*map(spell, new[x])]]
        return sentiments.without_guesses(table, self.columns.label, changed)

    def _check_codes(self, predictions: Sequence[Any]) -> None:
        """Only its predictions can tell that a model means something else by the codes 1 to 5."""
        if not self.code_book or not all(map(is_code, self.code_book.names)):
            return
        column, as_cell = self.columns.label[0], self.columns.prediction_cell
        rows = zip(self.table.column(column), predictions, strict=True)
        pairs = [(label_key(x), label_key(as_cell(y))) for x, y in rows if y and not is_blank(x)]
        if len(pairs) < 20 or len(self.columns.label) > 1:
            return
        old, new = Counter(x for x, _ in pairs), Counter(y for _, y in pairs)
        same = sum(x == y for x, y in pairs)
        by_chance = sum(old[x] * new[x] for x in old) / len(pairs)
        if same - by_chance < 0.15 * (len(pairs) - by_chance):  # Cohen's kappa
            notify(
                f"The model agrees with {same:,} of the {len(pairs):,} codes that were in "
                f"{quote(column)}, which is about what chance gives. If they are of another code "
                "book, do not use this output: name a new column with --label."
            )

    def _fillings(self, predictions: Sequence[Any]) -> dict[str, list[Cell]]:
        """The column `COL_filled_by`, if the labels could be taken for another model's."""
        columns, meanings = self.columns, self.meanings
        name = self.table.spelling(columns.label[0] + sources.FILLED_BY)
        is_coded = any(spell(columns.prediction_cell(x)) != y[0] for x, y in meanings.items())
        has_others = {*question_columns(self.table)} - {*columns.inputs}
        if len(columns.label) > 1 or not (is_coded or has_others or name in self.table.columns):
            return {}
        cells = self.table.with_blank_columns([name]).column(name)
        for row, prediction in enumerate(predictions):
            if self.is_open(row):
                meant = [meanings[x][0] for x in map(str, names_in(prediction)) if x in meanings]
                filling = Filling(tuple(columns.text), tuple(meant))
                cells[row] = None if prediction is None else filling.cell
        return {name: cells}

    def _filled_row(self, row: int, prediction: Any, *old: Cell) -> Sequence[Cell]:
        """A row's label cells, and its source, as-filled and checked cells."""
        *cells, source, _, checked = old
        if self.sources[row] is LabelSource.USER:
            is_note = not is_blank(source) and not sources.says_model(source)
            return old if is_note else [*cells, sources.USER, None, checked]
        if not self.is_open(row):
            return old
        checked = None if sources.is_checked(checked) else checked  # It approved another label.
        if prediction is None:
            # An earlier model's label is removed, because this model does not confirm it.
            kept = [None] * (len(old) - 1) if sources.says_model(source) else old[:-1]
            return [*kept, checked]
        cells = self.columns.label_cells(prediction)
        record = spell(cells[0]) if self.columns.indicator_length else None
        return [*cells, sources.MODEL, record or self.columns.prediction_cell(prediction), checked]


def is_same_label(one: Any, other: Any) -> bool:
    """Whether two labels are equal. The order of several does not count."""
    if isinstance(one, list) and isinstance(other, list):
        return set(one) == set(other)
    return bool(one == other)


def distinct_labels(labels: Iterable[Any]) -> list[Any]:
    """The different ones among a row's labels, each a category, a list of them or a number."""
    return list({frozenset(x) if isinstance(x, list) else x: x for x in labels}.values())


def _key(text: Any) -> str:
    return text_key(text)[0]
