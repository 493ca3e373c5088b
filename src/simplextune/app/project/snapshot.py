"""A state and a file at one moment: which rows are in the audit, and which are for training."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from simplextune.app.project.rows import Rows
from simplextune.app.project.state import Category, Label, State
from simplextune.app.workflow.sheet import Sheet
from simplextune.errors import collect_notices

TEACHER_COLUMN = "llm_label"


@dataclass
class Job:
    """What a model is trained on. `labels` and `teacher` have `Snapshot.names` by key."""

    backbone: str | None
    multilabel: bool
    code_book: dict[str, dict[str, Any]]
    other: str | None
    labels: dict[str, Any]
    teacher: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A state and the file's rows. Both are immutable, so any thread can read without a lock."""

    state: State
    rows: Rows

    @cached_property
    def categories(self) -> dict[str, Category]:
        return self.state.ordered_categories

    @cached_property
    def decisions(self) -> dict[int, Label]:
        """The labels and skips of the texts that are in the file, by index, the oldest first."""
        indices = self.rows.indices
        found = ((indices[key], x) for key, x in self.state.labels.items() if key in indices)
        return dict(sorted(found, key=lambda each: each[1].order))

    @cached_property
    def labels(self) -> dict[int, list[str]]:
        """The category ids of each labelled text."""
        return {i: x.categories for i, x in self.decisions.items() if x.categories is not None}

    @cached_property
    def teacher(self) -> dict[int, list[str]]:
        """A language model's category ids, for each text that has an `answer`."""
        indices = (self.rows.indices[key] for key in self.state.teacher if key in self.rows.indices)
        return {index: ids for index in indices if (ids := self.answer(index)) is not None}

    @cached_property
    def labelled_before_audit(self) -> set[int]:
        """The labelled texts that the audit could not draw. With no audit, all of them."""
        if (audit := self.state.settings.get("audit")) is None:
            return set(self.labels)
        last, is_answer = audit["after_step"], self.rows.is_answer
        return {i for i in self.labels if self.decisions[i].order <= last or not is_answer[i]}

    @cached_property
    def audit_rows(self) -> list[int]:
        """Table rows, drawn uniformly from those that had no label when the audit began.

        They are the first such rows in a seeded random order. The sample so stays uniform when it
        is enlarged, when the file is edited, and when deleting a category takes labels away.
        """
        if (audit := self.state.settings.get("audit")) is None:
            return []
        known, of_row = self.labelled_before_audit, self.rows.of_row
        rows = (row for row in self.rows.random_order(audit["seed"]) if of_row[row] not in known)
        return list(map(int, islice(rows, audit["size"])))

    @cached_property
    def audited(self) -> dict[int, None]:
        """The texts of the audit, in the order in which they were drawn."""
        return dict.fromkeys(self.rows.of_row[self.audit_rows].tolist())

    @cached_property
    def audit_to_do(self) -> list[int]:
        return [index for index in self.audited if index not in self.labels]

    @cached_property
    def training(self) -> dict[int, list[str]]:
        """The labels that models may learn from, the oldest first."""
        return {i: ids for i, ids in self.labels.items() if i not in self.audited}

    @cached_property
    def is_undecided(self) -> np.ndarray:
        """For each text, whether it is neither labelled, skipped nor in the audit."""
        is_undecided = np.ones(len(self.rows), bool)
        is_undecided[[*self.decisions, *self.audited]] = False
        return is_undecided

    @cached_property
    def is_open(self) -> np.ndarray:
        """For each text, whether it may be offered for a label. A non-answer is not."""
        return self.is_undecided & self.rows.is_answer

    @cached_property
    def job(self) -> Job:
        keys, categories = self.rows.keys, self.categories.values()
        return Job(
            backbone=self.state.settings.get("backbone"),
            multilabel=self.state.multilabel,
            code_book=self.state.code_book.to_json(),
            other=next((each.name for each in categories if each.is_other), None),
            labels={keys[index]: self.names(ids) for index, ids in self.training.items()},
            teacher={keys[index]: self.names(ids) for index, ids in self.teacher.items()},
        )

    def sheet(self, labelled: Container[int]) -> Sheet:
        """The file as the commands would read it, if it held these texts' labels and no others."""
        rows = enumerate(self.rows.of_row.tolist())
        labels = {i: self.names(ids) for i, ids in self.labels.items() if i in labelled}
        return self._parsed.with_labels({row: labels.get(i) for row, i in rows if i >= 0})

    @cached_property
    def _parsed(self) -> Sheet:
        """The file under today's categories, with a column for a language model's answers."""
        rows, state = self.rows, self.state
        with collect_notices():  # `Rows` has given them.
            sheet = Sheet.parse(rows.table, rows.columns, state.kind, state.code_book)
        if not self.teacher:
            return sheet
        names = {index: self.names(ids) for index, ids in self.teacher.items()}
        answers, column = (
            list(map(names.get, rows.of_row.tolist())),
            sheet.table.free_name(TEACHER_COLUMN),
        )
        table = sheet.table.with_columns(
            {column: list(map(sheet.columns.prediction_cell, answers))}
        )
        columns = sheet.columns.replace(teacher=column)
        return replace(sheet, table=table, columns=columns, teacher=answers)

    def answer(self, index: int) -> list[str] | None:
        """A language model's answer for a text, unless it names a category that is gone."""
        ids = self.state.teacher.get(self.rows.keys[index])
        return ids if all(id in self.state.categories for id in ids or ()) else None

    def names(self, ids: list[str]) -> str | list[str]:
        """A label as the estimators and the files have it: a name, or a list of names."""
        names = [each.name for id, each in self.categories.items() if id in ids]
        return names if self.state.multilabel else names[0]
