"""What the workflow needs to know about a model. It can be read without loading the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.app.parsing.code_book_layouts import is_code
from simplextune.app.parsing.label_cells import NO_LABEL, join_labels, marks_for
from simplextune.app.parsing.labels import names_in
from simplextune.app.tables.cells import Cell, spell
from simplextune.errors import SavedModelError
from simplextune.runtime import Predictor, is_export
from simplextune.runtime.folder import manifest_of, read_metadata
from simplextune.store import storage
from simplextune.store.files import StrPath
from simplextune.tasks import LabelSets, Manifest, Numbers, Task


class Columns(BaseModel):
    """The columns to read, and how labels are written in them. A model saves those it trained on.

    Attributes
    ----------
    text, pair, label, teacher
        Column names. They are empty for a model that was trained from Python.
    codes, parents
        From the code book, by category.
    typed_classes
        The cell for each category that is not written as its name: a code, a number or a boolean.
    indicator_length
        The length of the label cells if they were 0/1 lists such as [1, 0, 1], and otherwise 0.
    later_labels
        The labels from the second and later training files, by `text_hash`. `--fill` copies them
        into the first file.
    non_answer_labels
        The label that the user gave to each non-answer, such as "n/a".
    no_is_an_answer
        Whether a bare "no" or "nothing" answers the sheet's question.
    """

    text: list[str] = []
    pair: str | None = None
    label: list[str] = []
    teacher: str | None = None
    codes: dict[str, str] = {}
    parents: dict[str, str] = {}
    typed_classes: dict[str, bool | int | float | str] = {}
    indicator_length: int = 0
    later_labels: dict[str, str | float | list[str]] = {}
    non_answer_labels: dict[str, str | list[str]] = {}
    no_is_an_answer: bool = False

    @classmethod
    def from_saved(cls, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError:
            raise SavedModelError("The model's columns are damaged. Train it again.") from None

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @property
    def inputs(self) -> list[str]:
        """The columns that the model reads, none of which can be the label."""
        return [*self.text, *filter(None, [self.pair, self.teacher])]

    def prediction_cell(self, label: Any) -> Cell:
        """A category, a list of labels, a number or a text, as one cell."""
        if isinstance(label, list):
            return join_labels([spell(self.typed_classes.get(name, name)) for name in label])
        return self.typed_classes.get(label, label)

    def label_cells(self, label: Any) -> list[Cell]:
        """A label as one cell for each label column. None empties them."""
        if label is None:
            return [None] * len(self.label)
        if len(self.label) > 1:
            return [*marks_for(names_in(label), self.label)]
        if self.indicator_length:
            return [marks_for(names_in(label), [*map(str, range(self.indicator_length))])]
        return [self.prediction_cell(label)]

    def in_written_order(self, label: Any) -> Any:
        """A label as it is read back: 0/1 cells give several in the order of their columns."""
        order = self.label if len(self.label) > 1 else [*map(str, range(self.indicator_length))]
        if not (order and isinstance(label, list)):
            return label
        return sorted(label, key=lambda name: marks_for([name], order), reverse=True)

    def choices(self, task: Task) -> dict[str, Sequence[Cell]]:
        """The values of a dropdown for each label column."""
        return self.form(type(task), task.labels)["choices"]

    def form(self, kind: type[Task], categories: Sequence[Any]) -> dict[str, Any]:
        """The arguments of `write_form` for a sheet in which to fill in these columns."""
        if len(self.label) > 1:
            return {"choices": dict.fromkeys(self.label, (0, 1))}
        several = kind is LabelSets
        values = [*map(self.prediction_cell, categories), *[NO_LABEL] * several]
        return {
            "choices": {self.label[0]: values},
            "several": several,
            "as_text": self.text_formatted(kind),
        }

    def text_formatted(self, kind: type[Task]) -> list[str]:
        """The columns to format as text, so that a label typed as 01 does not become 1."""
        is_text = all(isinstance(cell, str) for cell in self.typed_classes.values())
        return self.label if is_text and kind is not Numbers and len(self.label) == 1 else []


@dataclass(frozen=True)
class ModelInfo:
    """A model's task, whether it reads pairs of texts, and the columns that it was trained on."""

    task: Task
    pairs: bool
    columns: Columns
    text_hashes: frozenset[str] = frozenset()  # of the texts that it was trained on
    descriptions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """From a saved folder or an ONNX export, without importing torch."""
        if is_export(path):
            manifest = manifest_of(read_metadata(path), path)
        else:
            manifest = Manifest.read(storage.read_manifest(path), path)
        return cls._of(manifest, manifest.columns)

    @classmethod
    def of(cls, model: Any) -> Self:
        """From a fitted estimator."""
        return cls._of(model.manifest_, model.columns_)

    @classmethod
    def _of(cls, manifest: Manifest, columns: dict[str, Any]) -> Self:
        described = {str(x): y for x, y in manifest.arguments.get("label_descriptions") or ()}
        hashes = frozenset(manifest.text_hashes)
        return cls(manifest.task, manifest.pairs, Columns.from_saved(columns), hashes, described)

    @property
    def kind(self) -> type[Task]:
        return type(self.task)

    @property
    def labels(self) -> list[str]:
        """The model's labels as text, which is how a file's labels are read."""
        return [str(label) for label in self.task.labels]

    @cached_property
    def code_book(self) -> CodeBook:
        """The model's categories, with their codes and parents."""
        codes, parents = self.columns.codes, self.columns.parents
        return CodeBook(
            tuple(Category(x, codes.get(x, ""), parents.get(x, "")) for x in self.labels)
        )

    @cached_property
    def meanings(self) -> dict[str, list[str]]:
        """The words that tell each category from another code book's. The best are first.

        A category that is named like "3" has its description, and the column that it came from.
        """
        meanings = {}
        for name in self.labels:
            words = [self.descriptions.get(name, "")[:40], " ".join([*self.columns.label, name])]
            words = words if is_code(name) else [name]
            meanings[name] = [" ".join(x.replace("|", "/").split()) for x in words if x.strip()]
        return meanings

    @property
    def column_names(self) -> list[str]:
        """The names that a file for this model is likely to have in its header."""
        return [*self.columns.inputs, *self.columns.label]


def open_for_prediction(path: StrPath, threads: int | None = None) -> Any:
    """A `Predictor` for an ONNX export, or else the saved estimator, with no progress bar.

    For an estimator, `threads` sets torch's number of threads, which holds for the whole process.
    """
    if is_export(path):
        return Predictor(path, threads)
    import torch

    from simplextune.estimators.loading import load

    if threads is not None:
        torch.set_num_threads(threads)
    return load(path).set_params(verbose=False)
