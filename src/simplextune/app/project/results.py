"""What a project gives back: the audit's figures, the filled table, the report and the model."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from simplextune.app.parsing.label_cells import join_labels
from simplextune.app.parsing.sentiments import SENTIMENTS
from simplextune.app.project.learner import Learner
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import ConflictError
from simplextune.app.project.training import TrainedModel
from simplextune.app.report.sentences import Sentences
from simplextune.app.report.summary_report import save_summary
from simplextune.app.tables import Table, check_output, write_table
from simplextune.app.tables.table import FileInfo
from simplextune.app.workflow.audits import Audit
from simplextune.app.workflow.predicting import fill_file
from simplextune.app.workflow.summarizing import summarize_file
from simplextune.app.workflow.summary import FileSummary
from simplextune.app.workflow.summary_data import SummaryData
from simplextune.audit.summary import check_target
from simplextune.audit.threshold import USUAL_TARGET
from simplextune.errors import collect_notices
from simplextune.hub import model_card
from simplextune.store import card_file, storage
from simplextune.store.files import StrPath, atomic_file

_KEPT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json", ".parquet")


class Results:
    """All but `save_labels` need a model that was trained on the current categories and texts.

    The user's labels are always the latest, also those that the model has not learnt from.
    """

    def __init__(
        self, source: Callable[[], Path], current: Callable[[], Snapshot], learner: Learner
    ) -> None:
        self._source, self._current, self._learner = source, current, learner
        self._last: tuple[tuple, FileSummary] | None = None

    @property
    def table_suffix(self) -> str:
        """The extension of the user's file, if that format can be written, and else ".xlsx"."""
        suffix = self._source().suffix.lower()
        return suffix if suffix in _KEPT_SUFFIXES else ".xlsx"

    def summary(self, target_accuracy: float = USUAL_TARGET) -> FileSummary:
        """The shares, and with a finished audit, their intervals and the accuracy."""
        check_target(target_accuracy, "The target accuracy")
        snapshot, model = self._model()
        if not (last := self._last) or last[0] != (snapshot, model, target_accuracy):
            found = summarize_file(model, _summary_data(snapshot, model, target_accuracy))
            _show_later_labels(found, snapshot)
            found.quotes.skipped.update(snapshot.state.settings.get("skipped_quotes", ()))
            self._last = last = (snapshot, model, target_accuracy), found
        return last[1]

    def keys_behind(self, target_accuracy: float = USUAL_TARGET, **figure: Any) -> list[str]:
        """The key of each row behind one of the summary's figures. See `Rows.behind`."""
        listed, rows = self.summary(target_accuracy).rows, self._current().rows
        places = listed.data.places[listed.behind(**figure), 1]
        return [rows.keys[index] for index in rows.of_row[places]]

    def save_table(self, path: StrPath, target_accuracy: float = USUAL_TARGET) -> None:
        """Write the file with every label filled in, as `predict --fill` does.

        After an audit, a workbook's amber rows are those to check, for the rest to meet the target.
        """
        (snapshot, model), below = self._model(), None
        check_output(path, inputs=[self._source()], force=True)
        if snapshot.is_audited:
            safe = self.summary(target_accuracy).whole.auto_accept
            below = safe["min_confidence"] if safe else math.inf
        sheet, sentiment = snapshot.sheet(snapshot.labels), snapshot.state.has_sentiment
        with collect_notices(forward=True):
            fill_file(model, sheet, path, sentiment=sentiment, doubtful_below=below)

    def save_report(self, path: StrPath, target_accuracy: float = USUAL_TARGET) -> None:
        """Write the page or, for .xlsx, the workbook of `summarize --report`."""
        if Path(path).suffix.lower() != ".html":
            check_output(path, inputs=[self._source()], force=True)
        save_summary(path, self.summary(target_accuracy), self._model()[1].manifest_)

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
        check_output(path, inputs=[self._source()], force=True)
        snapshot = self._current()
        audited = {snapshot.rows.keys[index] for index in snapshot.held_out}
        rows = []
        for key, each in snapshot.state.labels.items():
            if each.categories is not None:
                names = [x.name for id, x in snapshot.categories.items() if id in each.categories]
                label = names[0] if len(names) == 1 else join_labels(names)
                rows.append([each.text, label, "audit" if key in audited else "training", each.by])
        header, lines = ["text", "label", "use", "labelled_by"], list(range(2, len(rows) + 2))
        write_table(Table(FileInfo(self._source().name), header, header, rows, lines), path)

    def _model(self) -> tuple[Snapshot, TrainedModel]:
        self._learner.catch_up()
        snapshot, model = self._current(), self._learner.trained
        if model is None or not model.fits(snapshot):
            raise ConflictError("No model has been trained on these categories and texts yet.")
        return snapshot, model


def _summary_data(snapshot: Snapshot, model: TrainedModel, target_accuracy: float) -> SummaryData:
    """An audit counts only when every row of it has a label."""
    is_audited, state = snapshot.is_audited, snapshot.state
    sheet = snapshot.sheet(snapshot.labelled_before_audit if is_audited else snapshot.labels)
    sheet, audit = replace(sheet, trained_on=frozenset(model.manifest_.text_hashes)), Audit()
    for row in snapshot.audit_rows if is_audited else ():
        index = snapshot.rows.of_row[row]
        audit.answers[row] = {"audit": snapshot.names(snapshot.labels[index])}
        audit.sentiment_answers[row] = {"audit": snapshot.sentiments(index)}
    with collect_notices():  # The page has shown which rows have no text.
        return SummaryData.of([(sheet, audit)], snapshot.by, target_accuracy, state.has_sentiment)


def _show_later_labels(summary: FileSummary, snapshot: Snapshot) -> None:
    """A label given since the audit began is no part of its estimates, but lists its row."""
    listed = summary.rows
    columns = {id: summary.labels.index(each.name) for id, each in snapshot.categories.items()}
    for place, index in enumerate(snapshot.rows.of_row[listed.data.places[:, 1]].tolist()):
        if index in snapshot.labels:
            listed.has[place] = False
            listed.has[place, [columns[id] for id in snapshot.labels[index]]] = True
            for id, each in snapshot.decisions[index].sentiments.items():
                if listed.sentiment is not None:
                    listed.sentiment[place, columns[id]] = SENTIMENTS.index(each)
