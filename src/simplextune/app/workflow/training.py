"""From the user's tables to a trained model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import simplextune
from simplextune.app.tables import Table
from simplextune.app.tables.cells import quote
from simplextune.app.workflow import selection
from simplextune.app.workflow.class_files import read_descriptions
from simplextune.app.workflow.examples import Examples, guess_task, labelled_examples
from simplextune.app.workflow.label_lists import indicator_length, unpack
from simplextune.app.workflow.labels import label_key, typed_classes
from simplextune.app.workflow.model_info import Columns
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.results import Result, keeps_notices
from simplextune.errors import InputError, listing, notify
from simplextune.store.files import StrPath
from simplextune.tasks import Classes, Generation, LabelSets, Numbers, Task, text_hash

_ESTIMATORS = {
    "classifier": "TextClassifier",
    "regressor": "TextRegressor",
    "generator": "TextGenerator",
}


@dataclass
class TrainingData(Result):
    """Everything that `train` takes from the user's files.

    Attributes
    ----------
    kind : type of Task
    columns : Columns
        What the model will remember of the files.
    examples : Examples
    validation : Examples or None
    class_counts : Counter
        The number of labelled rows of each label. A class that was only named has 0.
    arguments : dict
        The estimator's `classes`, `other_label` and `label_descriptions`, where they were given.
    """

    kind: type[Task]
    columns: Columns
    examples: Examples
    validation: Examples | None
    class_counts: Counter[str]
    arguments: dict[str, Any]


@dataclass
class TrainedModel(Result):
    """A fitted estimator that remembers its columns. It has not been saved."""

    model: Any


@keeps_notices
def prepare_training(
    tables: Sequence[Table],
    options: DataOptions,
    *,
    kind: type[Task] | None = None,
    validation: Table | None = None,
    classes: Mapping[str, str] | None = None,
    other_label: str | None = None,
    descriptions_file: StrPath | None = None,
) -> TrainingData:
    """Choose the columns and the task, and merge the tables' labels.

    Parameters
    ----------
    tables : sequence of Table
        For the same text, a later table's label wins.
    options : DataOptions
    kind : type of Task, optional
        By default it is guessed from the labels.
    validation : Table, optional
        Rows to score on, in place of held-out ones.
    classes : dict, optional
        Classes that exist whether or not a row has them, each with a description or "". With
        these, the tables need no labels and no label column.
    other_label : str, optional
        The class for texts that fit no other.
    descriptions_file : str or path, optional
        A file with a description for each label.
    """
    named = _named_classes(classes or {}, other_label)
    columns = selection.columns_for_training(tables, options, kind, named if classes else [])
    first = tables[0].with_blank_columns(columns.label)
    tables = [
        first,
        *(selection.match_columns(x, first, columns, bool(classes)) for x in tables[1:]),
    ]
    kind = kind or _guess_task(tables, columns, has_classes=bool(named))
    given = {"--classes": classes, "--other": other_label}
    for flag, value in (given | {"--label-descriptions": descriptions_file}).items():
        check_has_labels(kind, flag, value)

    examples = labelled_examples(
        tables, columns.text, columns.label, kind, pair=columns.pair, named=named
    )
    counts = _count_classes(examples, kind, columns, named, has_class_list=bool(classes))
    held_out = None
    if validation is not None:
        table = selection.match_columns(validation, first, columns)
        held_out = labelled_examples(
            [table], columns.text, columns.label, kind, pair=columns.pair, classes=counts
        )
    descriptions = {name: text for name, text in (classes or {}).items() if text}
    if descriptions_file is not None:
        descriptions |= read_descriptions(descriptions_file, list(counts))
    other = other_label and next(x for x in named if label_key(x) == label_key(other_label))
    arguments = {
        "classes": [name for name in classes or () if name != other],
        "other_label": other,
        "label_descriptions": {name: text for name, text in descriptions.items() if name != other},
    }
    arguments = {name: value for name, value in arguments.items() if value}
    _remember_labels(columns, first, examples, kind)
    return TrainingData(kind, columns, examples, held_out, counts, arguments)


@keeps_notices
def train(data: TrainingData, **arguments: Any) -> TrainedModel:
    """Fit the estimator for the data's task. `arguments` go to its constructor."""
    model = getattr(simplextune, _ESTIMATORS[data.kind.estimator])(**data.arguments, **arguments)
    extras: dict[str, Any] = {}
    if data.kind is not Generation:
        extras["unlabeled"] = data.examples.unlabelled
    if data.validation is not None:
        extras["validation"] = (data.validation.texts, data.validation.labels)
    model.fit(data.examples.texts, data.examples.labels, **extras)
    model.columns_ = data.columns.model_dump(exclude_defaults=True)
    return TrainedModel(model)


def check_has_labels(kind: type[Task], flag: str, value: object) -> None:
    """Refuse an option that is only for classes, if it was given for another task."""
    if value is not None and not kind.has_labels:
        raise InputError(
            f"{flag} is for classes, and the task is {kind.name}. "
            "Leave it out, or use --task classify."
        )


def _named_classes(classes: Mapping[str, str], other_label: str | None) -> list[str]:
    if other_label is None or label_key(other_label) in map(label_key, classes):
        return list(classes)
    if not other_label.strip():
        raise InputError('--other is empty. Give it a name, such as "None of these".')
    return [*classes, other_label.strip()]


def _guess_task(tables: Sequence[Table], columns: Columns, has_classes: bool) -> type[Task]:
    kind = guess_task(tables, columns.label)
    if kind is Numbers and has_classes:
        return Classes
    if kind is Numbers:
        notify("The labels are read as quantities. If they are classes, use --task classify.")
    return kind


def _count_classes(
    examples: Examples, kind: type[Task], columns: Columns, named: list[str], has_class_list: bool
) -> Counter[str]:
    """Each label's number of rows. Raises if there is too little to learn from."""
    column = quote(columns.label[0])
    if not examples.texts and (kind is not Classes or not has_class_list):
        raise InputError(
            f"No row has a label in the column {column}. Label some rows, or to start from the "
            "names of the classes alone, use --classes with --task classify."
        )
    if not kind.has_labels:
        return Counter()
    rows = examples.labels if kind is LabelSets else [examples.labels]
    counts = Counter(label for row in rows for label in row)
    if has_class_list and (unlisted := [quote(name) for name in counts if name not in named]):
        notify(
            f"Some rows have labels that --classes does not list: {listing(unlisted)}. "
            "They are classes too."
        )
    counts.update(dict.fromkeys(named, 0))
    if kind is Classes and len(counts) == 1:
        if not examples.texts:
            raise InputError("--classes lists one class. List at least two, with commas between.")
        raise InputError(
            f"Every labelled row has {quote(examples.labels[0])} in the column {column}. Label "
            "rows of at least two classes, or choose another column with --label."
        )
    return counts


def _remember_labels(columns: Columns, first: Table, examples: Examples, kind: type[Task]) -> None:
    """Record what `--fill` needs to write labels into the first table."""
    if kind is Classes:
        columns.typed_classes = typed_classes(first, columns.label[0])
    elif kind is LabelSets and len(columns.label) == 1:
        columns.indicator_length = indicator_length([*map(unpack, first.column(columns.label[0]))])
    if kind is not Generation:  # Its targets are training text, which a saved model never holds.
        rows = list(zip(examples.texts, examples.labels, strict=True))[examples.from_first_table :]
        columns.later_labels = {text_hash(text): label for text, label in rows}
