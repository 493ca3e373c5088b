"""A state and a file at one moment: which rows are in the audit, and which are for training."""

from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from simplextune.app.parsing.sheet import Sheet
from simplextune.app.parsing.sources import LLM_LABEL
from simplextune.app.project.rows import Rows
from simplextune.app.project.state import Category, Label, State
from simplextune.app.tables import Table
from simplextune.app.tables.names import name_key
from simplextune.app.workflow.grouping import FILE
from simplextune.errors import collect_notices


@dataclass
class Job:
    """What a model is trained on. `labels` and `teacher` have `Snapshot.names` by key."""

    backbone: str | None
    multilabel: bool
    code_book: dict[str, dict[str, Any]]
    other: str | None
    labels: dict[str, Any]
    teacher: dict[str, Any]
    columns: list[Any] | None = None  # as the user last chose them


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
        """The labels and skips that suit the project's kind, by index, the oldest first."""
        indices, labels = self.rows.indices, self.state.labels.items()
        found = (
            (indices[key], each)
            for key, each in labels
            if key in indices and (each.categories is None or self.state.suits(each.categories))
        )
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
    def audited_keys(self) -> list[str]:
        return [self.rows.keys[index] for index in self.audited]

    @cached_property
    def held_out(self) -> set[int]:
        """The texts of the audit, and of the audits of the project's other files."""
        files, indices = filter(None, self.state.files.values()), self.rows.indices
        audits = filter(None, (each["settings"]["audit"] for each in files))
        others = (indices[key] for each in audits for key in each.get("keys", ()) if key in indices)
        return {*self.audited, *others}

    @property
    def is_audited(self) -> bool:
        """Whether there is an audit, and each of its rows has a label."""
        return bool(self.audited) and not self.audit_to_do

    @cached_property
    def skipped(self) -> list[int]:
        """The texts that were skipped, the longest ago first."""
        skipped = (index for index, each in self.decisions.items() if each.categories is None)
        return [index for index in skipped if self.rows.copies[index] and index not in self.audited]

    @cached_property
    def audit_to_do(self) -> list[int]:
        return [index for index in self.audited if index not in self.labels]

    @cached_property
    def lack_sentiment(self) -> int:
        """How many of the audit's labels lack a sentiment, if the project has sentiments."""
        labels = (self.decisions[index] for index in self.audited if index in self.labels)
        lacking = sum(len(x.categories or ()) > len(x.sentiments) for x in labels)
        return lacking if self.state.has_sentiment else 0

    @cached_property
    def training(self) -> dict[int, list[str]]:
        """The labels that models may learn from, the oldest first."""
        return {i: ids for i, ids in self.labels.items() if i not in self.held_out}

    @cached_property
    def is_undecided(self) -> np.ndarray:
        """For each text, whether it is neither labelled, skipped nor in the audit."""
        is_undecided = self.rows.copies > 0
        is_undecided[[*self.decisions, *self.audited]] = False
        return is_undecided

    @cached_property
    def is_open(self) -> np.ndarray:
        """For each text, whether it may be offered for a label. A non-answer is not."""
        return self.is_undecided & self.rows.is_answer

    @cached_property
    def job(self) -> Job:
        keys, categories = self.rows.keys, self.categories.values()
        answers = self.state.teacher.items()  # of every file, so that all have the same job
        return Job(
            backbone=self.state.settings.get("backbone"),
            multilabel=self.state.multilabel,
            code_book=self.state.code_book.to_json(),
            other=next((each.name for each in categories if each.is_other), None),
            labels={keys[index]: self.names(ids) for index, ids in self.training.items()},
            teacher={key: self.names(ids) for key, ids in answers if self._is_usable(ids)},
            columns=self.state.settings.get("chosen_columns"),
        )

    @cached_property
    def reported(self) -> dict[str, "Snapshot"]:
        """The files that are in the report, the earliest first, each as if it were open."""
        state, others = self.state, self.rows.others
        return {
            name: Snapshot(state.after(state.switch_file(name)), others[name]) if aside else self
            for name, aside in state.files.items()
            if name in others or not aside
        }

    def sheet(self, labelled: Container[int], table: Table | None = None) -> Sheet:
        """The file as the commands would read it, if it held these texts' labels and no others.

        `table` is the file once other questions have been filled in.
        """
        rows = enumerate(self.rows.of_row.tolist())
        labels = {i: self.names(ids) for i, ids in self.labels.items() if i in labelled}
        indices = {row: index for row, index in rows if index >= 0}
        sheet = self._parsed if table is None else self._parse(table)
        sheet = sheet.with_labels({row: labels.get(i) for row, i in indices.items()})
        felt = {row: self.sentiments(i) for row, i in indices.items() if i in labels}
        return sheet.with_sentiments(felt) if self.state.has_sentiment else sheet

    def sentiments(self, index: int) -> dict[str, str]:
        """The user's sentiments for a labelled text, by the category's name."""
        return {self.categories[id].name: x for id, x in self.decisions[index].sentiments.items()}

    @property
    def groupable(self) -> list[str]:
        """The columns that every file of the report has, but for the texts and the labels."""
        table, own = self.rows.table, self.rows.columns
        others = [each.table for each in self.rows.others.values()]
        names = [x for x in table.columns if all(other.matching(x) for other in others)]
        is_file_free = others and not any(each.matching(FILE) for each in (table, *others))
        return [FILE] * bool(is_file_free) + [x for x in names if x not in (*own.text, *own.label)]

    @property
    def by(self) -> list[str]:
        """Those of `groupable` that the report groups by."""
        names = {name_key(name): name for name in self.groupable}
        chosen = map(name_key, self.state.settings.get("by", ()))
        return [names[key] for key in chosen if key in names]

    @cached_property
    def codings(self) -> dict[int, dict[str, list[str]]]:
        """Each coder's category ids, by name, for each text that a colleague has labelled."""
        return {
            self.rows.indices[key]: {
                name: ids for name, ids in given.items() if self._is_usable(ids)
            }
            for key, given in self.state.codings.items()
            if key in self.rows.indices
        }

    @cached_property
    def _parsed(self) -> Sheet:
        return self._parse(self.rows.table)

    def _parse(self, table: Table) -> Sheet:
        """The file under today's categories, with a column for a language model's answers."""
        rows, state = self.rows, self.state
        with collect_notices():  # `Rows` has given them.
            sheet = Sheet.parse(table, rows.columns, state.kind, state.code_book)
        if not self.teacher:
            return sheet
        names = {index: self.names(ids) for index, ids in self.teacher.items()}
        answers, column = (
            list(map(names.get, rows.of_row.tolist())),
            sheet.table.free_name(LLM_LABEL),
        )
        table = sheet.table.with_columns(
            {column: list(map(sheet.columns.prediction_cell, answers))}
        )
        columns = sheet.columns.replace(teacher=column)
        return replace(sheet, table=table, columns=columns, teacher=answers)

    def answer(self, index: int) -> list[str] | None:
        """A language model's answer for a text, unless it names a category that is gone."""
        ids = self.state.teacher.get(self.rows.keys[index])
        return ids if ids is not None and self._is_usable(ids) else None

    def _is_usable(self, ids: list[str]) -> bool:
        return self.state.suits(ids) and all(id in self.state.categories for id in ids)

    def names(self, ids: list[str]) -> str | list[str]:
        """A label as the estimators and the files have it: a name, or a list of names."""
        names = [each.name for id, each in self.categories.items() if id in ids]
        return self.state.kind.label_of(names)
