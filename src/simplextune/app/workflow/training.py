"""From the user's tables to a trained model."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import simplextune
from simplextune.app.parsing import selection
from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.app.parsing.labels import LABEL_COLUMNS, check_categories, guess_kind, names_in
from simplextune.app.parsing.model_info import Columns
from simplextune.app.parsing.options import DataOptions
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.parsing.sources import NO_ANSWER, LabelSource, label_sources
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, quote
from simplextune.app.workflow.coders import with_settlements_after_coders
from simplextune.app.workflow.examples import Examples, gather_examples
from simplextune.errors import InputError, count, listing, notify
from simplextune.store.files import StrPath
from simplextune.tasks import Classes, Generation, LabelSets, Manifest, Task, Text, text_hash

# On fewer rows than this, a 95% interval of accuracy can be wider than 25 points.
_FEW_ROWS = 60
_ESTIMATORS = {
    "classifier": "TextClassifier",
    "regressor": "TextRegressor",
    "generator": "TextGenerator",
}


@dataclass
class TrainingData:
    """Everything that a model learns from.

    Attributes
    ----------
    kind : type of Task
    columns : Columns
        What the model will remember of the files.
    examples : Examples
    code_book : CodeBook
        The categories that exist whether or not a row has them. It may include `other`.
    other : str or None
        The category for texts that fit no other.
    teacher : dict
        A teacher's answer by text.
    validation : Examples or None
    """

    kind: type[Task]
    columns: Columns
    examples: Examples
    code_book: CodeBook = field(default_factory=CodeBook)
    other: str | None = None
    teacher: dict[Text, Any] = field(default_factory=dict)
    validation: Examples | None = None

    @property
    def class_counts(self) -> Counter[str]:
        """The number of labelled rows of each category. One that was only named has 0."""
        counts = Counter(self.kind.categories_in(self.examples.labels))
        counts.update(dict.fromkeys(self.code_book.names, 0))
        return counts

    @property
    def arguments(self) -> dict[str, Any]:
        """The estimator's arguments that follow from the data, without those that are empty."""
        book = self.code_book
        arguments = {
            "classes": [name for name in book.names if name != self.other],
            "other_label": self.other,
            "label_descriptions": {
                each.name: each.description for each in book if each.description
            },
            "label_examples": {each.name: list(each.examples) for each in book if each.examples},
            "multilabel": self.kind is LabelSets and not any(self.examples.labels),
        }
        return {name: value for name, value in arguments.items() if value}


def train(data: TrainingData, **arguments: Any) -> Any:
    """Fit the estimator for the data's task. `arguments` go to its constructor."""
    model = getattr(simplextune, _ESTIMATORS[data.kind.estimator])(**data.arguments, **arguments)
    extras: dict[str, Any] = {"teacher": data.teacher} if data.teacher else {}
    if data.kind is not Generation:
        extras["unlabeled"] = data.examples.unlabelled
    if data.validation is not None:
        extras["validation"] = (data.validation.texts, data.validation.labels)
    model.fit(data.examples.texts, data.examples.labels, **extras)
    columns = data.columns.replace(codes=data.code_book.codes, parents=data.code_book.parents)
    model.columns_ = columns.model_dump(exclude_defaults=True)
    return model


def prepare_training(
    tables: Sequence[Table],
    options: DataOptions,
    *,
    kind: type[Task] | None = None,
    validation: Table | None = None,
    code_book: CodeBook | None = None,
    other: str | None = None,
    descriptions_file: StrPath | None = None,
) -> TrainingData:
    """Choose the columns and the task, and merge the tables' labels. This needs no torch.

    Parameters
    ----------
    tables : sequence of Table
        For the same text, a later table's label wins.
    options : DataOptions
    kind : type of Task, optional
        By default it is guessed from the labels.
    validation : Table, optional
        Rows to score on, in place of held-out ones.
    code_book : CodeBook, optional
        With this or a teacher, the tables need no labels and no label column.
    other : str, optional
        The category for texts that fit no other.
    descriptions_file : str or path, optional
        A file with a description for each label.
    """
    book = code_book or CodeBook()
    if other is not None:
        if not other.strip():
            raise InputError('--other is empty. Give it a name, such as "None of these".')
        other = (book.find(other) or Category(other.strip())).name
        book = book.including([other])
    tables = with_settlements_after_coders(tables)
    columns = selection.columns_for_training(tables, options, book if code_book else CodeBook())
    first, needs_no_labels = tables[0], bool(code_book or columns.teacher)
    sheets = parse_sheets(tables, columns, kind, book, needs_no_labels)
    kind, known = sheets[0].kind, sheets[-1].code_book.including(sheets[-1].categories)
    given = {"--classes": code_book, "--other": other, "--teacher": columns.teacher}
    for flag, value in (given | {"--label-descriptions": descriptions_file}).items():
        check_has_labels(kind, flag, value)

    if code_book and (unlisted := known.names[len(book) :]):
        notify(
            f"Some rows have labels that --classes does not list: {listing(map(quote, unlisted))}. "
            "They are categories too."
        )
    if columns.teacher and not code_book:
        book = known = _with_teachers_categories(sheets, known)
    if descriptions_file is not None:
        book = _described(known, descriptions_file)

    examples = gather_examples(sheets, needs_no_labels)
    data = TrainingData(kind, _to_remember(sheets, examples), examples, book, other)
    _check_enough(data)
    data.teacher = _teacher_answers(sheets, known) if columns.teacher else {}
    if validation is not None:
        table = selection.match_columns(validation, first, columns)
        data.validation = gather_examples([Sheet.parse(table, columns, kind, known)])
    return data


def doubt_about_score(data: TrainingData, manifest: Manifest) -> str | None:
    """The strongest reason to distrust the validation score, or None if there is none."""
    scored, examples = manifest.validation, data.examples
    if data.kind is Generation or scored.score is None:
        return None
    if data.validation is None and not all(data.class_counts.values()):
        return "Some categories have no labelled row, so the score says nothing about them."
    if scored.rows < _FEW_ROWS:
        return f"The score rests on only {count(scored.rows, 'row')}, so it is rough."
    if data.validation is None and examples.unlabelled:
        return "Unless the labelled rows were drawn at random, the score may not hold for the rest."
    return None


def parse_sheets(
    tables: Sequence[Table],
    columns: Columns,
    kind: type[Task] | None,
    known: CodeBook,
    labels_are_optional: bool = False,
) -> list[Sheet]:
    """Read tables by the columns of the first, as one task and with one spelling a label."""
    later = [
        selection.match_columns(x, tables[0], columns, labels_are_optional) for x in tables[1:]
    ]
    kind, sheets = kind or _guess_kind([tables[0], *later], columns, known), []
    for table in (tables[0], *later):
        sheets.append(sheet := Sheet.parse(table, columns, kind, known))
        LABEL_COLUMNS[kind].check(table, columns.label[0], sheet.labels, known.spellings)
        known = known.including(sheet.categories)
    return sheets


def check_has_labels(kind: type[Task], flag: str, value: object) -> None:
    """Refuse an option that is only for categories, if it was given for another task."""
    if value is not None:
        kind.check_has_labels(flag, "Leave it out, or use --task classify.")


def _guess_kind(tables: Sequence[Table], columns: Columns, book: CodeBook) -> type[Task]:
    """From the user's labels in all the tables or, if there are none, from the teacher's."""
    if len(columns.label) > 1:
        return LabelSets
    earlier: list[Cell] = []
    for table in tables:
        table = table.without_columns(table.matching(columns.teacher) if columns.teacher else ())
        label = table.spelling(columns.label[0])
        found = enumerate(label_sources(table, [label], LabelSets))
        if own := table.take(row for row, source in found if source is LabelSource.USER):
            if (kind := guess_kind(own, [label], book.spellings, earlier)) is not Classes:
                return kind
            earlier += own.column(label)
    if columns.teacher and not earlier:
        return guess_kind(tables[0], [columns.teacher], book.spellings)
    return Classes


def _with_teachers_categories(sheets: Sequence[Sheet], known: CodeBook) -> CodeBook:
    answers = [answer for sheet in sheets for answer in sheet.teacher if answer != NO_ANSWER]
    check_categories(sheets[0].table, sheets[0].columns.teacher or "", answers, known.spellings)
    book = known.including(name for answer in answers for name in names_in(answer))
    if known and (new := book.names[len(known) :]):
        notify(
            f"Only the teacher uses {listing(map(quote, new))}. They are categories too, unless "
            "you list yours with --classes."
        )
    return book


def _teacher_answers(sheets: Sequence[Sheet], known: CodeBook) -> dict[Text, Any]:
    column, names = quote(sheets[0].columns.teacher), set(known.names)
    answers: dict[Text, Any] = {}
    for sheet in sheets:
        apart = {sheet.texts[row] for row in sheet.set_apart}
        answers |= {x: y for x, y in sheet.teacher_answers(names).items() if x not in apart}
    given = Counter(x for sheet in sheets for answer in sheet.teacher for x in names_in(answer))
    outside = {x: n for x, n in given.most_common() if x not in names and x != NO_ANSWER}
    if not answers:
        raise InputError(
            f"The teacher's column {column} holds none of the categories: {listing(known.names)}. "
            "Choose another with --teacher."
        )
    if outside:
        notify(
            f"Ignored {count(sum(outside.values()), 'answer')} in {column} outside the categories: "
            f"{listing(map(quote, outside))}."
        )
    return answers


def _described(known: CodeBook, path: StrPath) -> CodeBook:
    """The categories, with the descriptions from a file that lists them by name or by code."""
    found, spare = [], []
    for each in CodeBook.read(path, known.names):
        if category := known.find(each.name):
            found.append(replace(each, name=category.name))
        elif each.code and (category := known.find(each.code)):
            found.append(
                replace(each, name=category.name, description=each.description or each.name)
            )
        else:
            spare.append(quote(each.name))
    if not any(each.description or each.examples for each in found):
        raise InputError(
            f"{path} describes none of the labels, which are: {listing(known.names)}. "
            "Put a label first in each row, and its description second."
        )
    if spare:
        notify(f"{path} describes labels that no row has: {listing(spare)}.")
    return known.updated(found)


def _check_enough(data: TrainingData) -> None:
    """Raise if there is too little to learn from, and point out labels that may be slips."""
    examples, counts = data.examples, data.class_counts
    _report_equal_numbers(counts)
    if data.kind is not Classes:
        return
    if len(counts) < 2 and not examples.texts:
        raise InputError("There is one category. List at least two with --classes.")
    if len(counts) < 2:
        raise InputError(
            f"Every labelled row has {quote(examples.labels[0])} in the column "
            f"{quote(data.columns.label[0])}. Label rows of at least two categories, or choose "
            "another column with --label."
        )
    named = set(data.code_book.names)
    rows = zip(examples.labels, examples.places, strict=True)
    if single := [
        f"{quote(x)} ({place})" for x, place in rows if counts[x] == 1 and x not in named
    ]:
        notify(
            f"Only one row has the label {listing(single)}. Check for a slip, or label more rows."
        )


def _report_equal_numbers(categories: Iterable[str]) -> None:
    by_value = defaultdict(list)
    for name in categories:
        if re.fullmatch(r"[+-]?\d+(\.\d+)?", name):
            by_value[Decimal(name)].append(quote(name))
    if equal := [" and ".join(names) for names in by_value.values() if len(names) > 1]:
        notify(
            f"Kept {listing(equal)} as different labels. If a spreadsheet dropped the zeros, "
            "format the column as text and type them again."
        )


def _to_remember(sheets: Sequence[Sheet], examples: Examples) -> Columns:
    """What `--fill` needs to write labels as the user does."""
    labelled = next((x for x in sheets if LabelSource.USER in x.sources), sheets[0])
    rows = list(zip(examples.texts, examples.labels, strict=True))[examples.from_first_table :]
    return labelled.columns.replace(
        label=sheets[0].columns.label,
        # A generator's targets are training text, which a saved model never holds.
        later_labels={} if labelled.kind is Generation else {text_hash(x): y for x, y in rows},
        non_answer_labels={x: y for each in sheets for x, y in each.non_answer_labels.items()},
        no_is_an_answer=any(sheet.no_is_an_answer for sheet in sheets),
    )
