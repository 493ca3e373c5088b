"""What a project gives back: the audit's figures, the filled table, the report and the model."""

import json
import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from simplextune.app.parsing.label_cells import join_labels
from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.parsing.sheet import Sheet
from simplextune.app.project.browsing import Row, rows_of
from simplextune.app.project.document import Document
from simplextune.app.project.learner import Learner
from simplextune.app.project.questions import Questions, title_of
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import ConflictError
from simplextune.app.project.training import TrainedModel, last_model
from simplextune.app.report.sentences import Sentences
from simplextune.app.report.summary_report import save_summary
from simplextune.app.tables import Table, check_fits, check_output, table_writer, write_table
from simplextune.app.tables.cells import quote
from simplextune.app.tables.table import FileInfo
from simplextune.app.workflow.audits import Audit
from simplextune.app.workflow.predicting import Output, predict
from simplextune.app.workflow.summarizing import summarize_file
from simplextune.app.workflow.summary import FileSummary
from simplextune.app.workflow.summary_data import SummaryData
from simplextune.audit.summary import check_target
from simplextune.errors import collect_notices, notify
from simplextune.hub import model_card
from simplextune.store import card_file, storage
from simplextune.store.files import StrPath, atomic_file

_KEPT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json", ".parquet")


class Report(NamedTuple):
    """The summary of some files, and what should be known about how it was made."""

    files: tuple[Snapshot, ...]
    summary: FileSummary
    notes: list[str]


class Results:
    """All but `save_labels` need a model that was trained on the current categories and texts.

    The user's labels are always the latest, also those that the model has not learnt from. A
    `target_accuracy` stands in for the project's.
    """

    def __init__(self, document: Document, learner: Learner, questions: Questions) -> None:
        self._document, self._learner, self._questions = document, learner, questions
        self._summarize = lru_cache(maxsize=2)(_summarize)

    @property
    def table_suffix(self) -> str:
        """The extension of the user's file, if that format can be written, and else ".xlsx"."""
        suffix = self._document.path.suffix.lower()
        return suffix if suffix in _KEPT_SUFFIXES else ".xlsx"

    def summary(self, target_accuracy: float | None = None) -> FileSummary:
        """The open file's shares, and with a finished audit, their intervals and the accuracy."""
        snapshot, model = self._model()
        by = () if snapshot.rows.others else tuple(snapshot.by)
        return self._summarize((snapshot,), by, model, target_accuracy).summary

    def report(self, target_accuracy: float | None = None) -> Report:
        """The same for all the files of the report, each with its own audit or none."""
        snapshot, model = self._model()
        files = tuple(snapshot.reported.values())
        return self._summarize(files, tuple(snapshot.by), model, target_accuracy)

    def rows_behind(self, count: int, **figure: Any) -> tuple[list[Row], int, bool]:
        """The first texts behind a figure of the report, with the report's guesses.

        Also returns the number of rows, and whether there are more texts. See `Rows.behind`.
        """
        files, summary, _ = self.report()
        listed, ids = summary.rows, {x.name: id for id, x in files[0].categories.items()}
        behind, found = listed.behind(**figure), dict[tuple[int, int], Row]()
        for place in behind:
            sheet, line = listed.data.places[place].tolist()
            file, index = files[sheet], int(files[sheet].rows.of_row[line])
            if (sheet, index) in found:
                continue
            if len(found) == count:
                return list(found.values()), len(behind), True
            found[sheet, index] = row = rows_of(file, [index])[0]
            row.file = summary.file_names[sheet] if len(files) > 1 else ""
            if index not in file.audited:
                guess = listed[place]
                row.guess = sorted(ids[name] for name in guess.categories if name in ids)
                row.guessed_sentiments = {
                    ids[x]: y for x, y in guess.sentiments.items() if x in ids
                }
        return list(found.values()), len(behind), False

    def save_table(self, path: StrPath) -> None:
        """Write the file with every label of every question filled in, as `predict --fill` does.

        After an audit, a workbook's amber rows are those to check, for the rest to meet the target.
        """
        check_output(path, inputs=[self._document.path], force=True)
        written: list[tuple[Table, dict]] = []
        as_text: list[str] = []
        choices: dict[str, Any] = {}
        with collect_notices(forward=True):
            for snapshot, model in self._ready_questions():
                below = None
                if snapshot.is_audited:
                    summary = _summarize((snapshot,), (), model, None).summary
                    safe = summary.whole.auto_accept
                    below = safe["min_confidence"] if safe else math.inf
                sheet = snapshot.sheet(snapshot.labels, written[-1][0] if written else None)
                sentiment = snapshot.state.has_sentiment
                output = Output(model.task_, True, sentiment=sentiment, doubtful_below=below)
                formats = output.formats(sheet)
                as_text, choices = [*as_text, *formats["as_text"]], choices | formats["choices"]
                predict(model, output, [sheet], lambda *both: written.append(both))
            check_fits(table := written[-1][0], path)
            with table_writer(path, copy=True, as_text=as_text, choices=choices) as write:
                write(table, {name: x for _, tints in written for name, x in tints.items()})

    def save_report(self, path: StrPath, target_accuracy: float | None = None) -> None:
        """Write the page or, for .xlsx, the workbook of `summarize --report`."""
        if Path(path).suffix.lower() != ".html":
            check_output(path, inputs=[self._document.path], force=True)
        save_summary(path, self.report(target_accuracy).summary, self._model()[1].manifest_)

    def save_model(self, path: StrPath) -> None:
        """Write a zip file of one folder, named as the file is, which `load` opens.

        After an audit, the score in its README is the audit's.
        """
        snapshot, model = self._model()
        files = dict(model.files)
        if snapshot.is_audited and (said := Sentences(self.summary()).accuracy):
            score = f"It was audited on random rows of the file that it was made for. {said}"
            card = model_card(json.loads(files[storage.MANIFEST]), score=score)
            files[card_file.NAMES[0]] = card_file.signed(card)
        with atomic_file(path) as draft, ZipFile(draft, "w") as archive:
            for name, content in files.items():
                archive.writestr(f"{Path(path).stem}/{name}", content)

    def save_labels(self, path: StrPath) -> None:
        """Write each text that the user has labelled, also those that have left the file."""
        check_output(path, inputs=[self._document.path], force=True)
        snapshot = self._document.snapshot
        audited = {snapshot.rows.keys[index] for index in snapshot.held_out}
        rows = []
        for key, each in snapshot.state.labels.items():
            if each.categories is not None:
                names = [x.name for id, x in snapshot.categories.items() if id in each.categories]
                label = names[0] if len(names) == 1 else join_labels(names)
                rows.append([each.text, label, "audit" if key in audited else "training", each.by])
        header = ["text", "label", "use", "labelled_by"]
        write_table(Table.of(FileInfo(self._document.path.name), header, rows), path)

    def _model(self) -> tuple[Snapshot, TrainedModel]:
        self._learner.catch_up()
        snapshot, model = self._document.snapshot, self._learner.trained
        if model is None or not model.fits(snapshot):
            raise ConflictError("No model has been trained on these categories and texts yet.")
        return snapshot, model

    def _ready_questions(self) -> list[tuple[Snapshot, TrainedModel]]:
        """The open question, and each other one that can be filled into the same table."""
        questions, (own, own_model) = self._questions, self._model()
        found, table = {questions.own: (own, own_model)}, own.rows.table
        for place, snapshot in questions.others():
            name, folder = quote(title_of(questions.states[place])), questions.folders[place]
            model = snapshot and last_model(folder, snapshot, own_model)
            if not (snapshot and model):
                reason = "Its model is not ready: choose that question, and download from there."
            elif snapshot.rows.table.origin.sheet != table.origin.sheet or (
                snapshot.rows.table.lines != table.lines
            ):
                reason = "It is read from another sheet or header row."
            elif any(
                x.rows.columns.label == snapshot.rows.columns.label for x, _ in found.values()
            ):
                reason = "It has another question's label column. Change that under File."
            else:
                found[place] = snapshot, model
                if not model.is_current(snapshot):
                    notify(f"The model that filled in {name} has not learnt your latest changes.")
                continue
            notify(f"The download leaves the question {name} as it was. {reason}")
        return [found[place] for place in sorted(found)]


def _summarize(
    files: tuple[Snapshot, ...],
    by: tuple[str, ...],
    model: TrainedModel,
    target_accuracy: float | None,
) -> Report:
    if target_accuracy is None:
        target_accuracy = files[0].state.target_accuracy
    check_target(target_accuracy, "The target accuracy")
    state, parts = files[0].state, [_with_audit(each, model) for each in files]
    with collect_notices() as notices:
        data = SummaryData.of(parts, by, target_accuracy, state.has_sentiment)
        summary = summarize_file(model, data)
    _show_later_labels(summary, files)
    summary.quotes.skipped.update(state.settings.get("skipped_quotes", ()))
    return Report(files, summary, list(map(str, notices)))


def _with_audit(snapshot: Snapshot, model: TrainedModel) -> tuple[Sheet, Audit]:
    """An audit counts only when every row of it has a label."""
    is_audited = snapshot.is_audited
    sheet = snapshot.sheet(snapshot.labelled_before_audit if is_audited else snapshot.labels)
    sheet, audit = replace(sheet, trained_on=frozenset(model.manifest_.text_hashes)), Audit()
    for row in snapshot.audit_rows if is_audited else ():
        index = snapshot.rows.of_row[row]
        audit.answers[row] = {"audit": snapshot.names(snapshot.labels[index])}
        audit.sentiment_answers[row] = {"audit": snapshot.sentiments(index)}
    return sheet, audit


def _show_later_labels(summary: FileSummary, files: tuple[Snapshot, ...]) -> None:
    """A label given since the audit began is no part of its estimates, but lists its row."""
    listed = summary.rows
    columns = {id: summary.labels.index(each.name) for id, each in files[0].categories.items()}
    for place, (sheet, row) in enumerate(listed.data.places.tolist()):
        if (index := int(files[sheet].rows.of_row[row])) in files[sheet].labels:
            label = files[sheet].decisions[index]
            listed.has[place] = False
            listed.has[place, [columns[id] for id in label.categories or ()]] = True
            for id, each in label.sentiments.items():
                if listed.sentiment is not None:
                    listed.sentiment[place, columns[id]] = SENTIMENTS.index(each)
