"""What a project gives back: the audit's figures, the filled table, the report and the model."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from simplextune.app.project.learner import Learner
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import ConflictError
from simplextune.app.project.training import TrainedModel
from simplextune.app.report.pages import save_report
from simplextune.app.report.summary_report import render_summary
from simplextune.app.tables import Table, check_output, write_table
from simplextune.app.tables.table import FileInfo
from simplextune.app.workflow.audits import Audit
from simplextune.app.workflow.label_cells import join_labels
from simplextune.app.workflow.predicting import fill_file
from simplextune.app.workflow.summarizing import (
    DEFAULT_TARGET,
    FileSummary,
    SummaryData,
    prepare_summary,
    summarize_file,
)
from simplextune.audit.summary import check_target
from simplextune.errors import collect_notices
from simplextune.store.files import StrPath, atomic_file

_KEPT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json", ".parquet")


class Results:
    """All but `save_labels` need a model that was trained on the current categories and texts.

    The user's labels are always the latest, also those that the model has not learnt from.
    """

    def __init__(self, source: Path, current: Callable[[], Snapshot], learner: Learner) -> None:
        self._source, self._current, self._learner = source, current, learner

    @property
    def table_suffix(self) -> str:
        """The extension of the user's file, if that format can be written, and else ".xlsx"."""
        suffix = self._source.suffix.lower()
        return suffix if suffix in _KEPT_SUFFIXES else ".xlsx"

    def summary(self, target_accuracy: float = DEFAULT_TARGET) -> FileSummary:
        """The shares, and with a finished audit, their intervals and the accuracy."""
        check_target(target_accuracy, "The target accuracy")
        snapshot, model = self._model()
        return summarize_file(model, _summary_data(snapshot, model, target_accuracy))

    def save_table(self, path: StrPath) -> None:
        """Write the file with every label filled in, as `predict --fill` does."""
        snapshot, model = self._model()
        check_output(path, inputs=[self._source], force=True)
        with collect_notices(forward=True):
            fill_file(model, snapshot.sheet(snapshot.labels), path)

    def save_report(self, path: StrPath, target_accuracy: float = DEFAULT_TARGET) -> None:
        """Write the page of `summarize --report`."""
        summary, manifest = self.summary(target_accuracy), self._model()[1].manifest_
        save_report(path, render_summary(summary, manifest.backbone.id, manifest.rows))

    def save_model(self, path: StrPath) -> None:
        """Write the model as a zip file. Unpacked, it is a folder that `load` opens."""
        model = self._model()[1]
        with atomic_file(path) as draft:
            draft.write_bytes(model.archive)

    def save_labels(self, path: StrPath) -> None:
        """Write each text that the user has labelled, also those that have left the file."""
        check_output(path, inputs=[self._source], force=True)
        snapshot = self._current()
        audited = {snapshot.rows.keys[index] for index in snapshot.audited}
        rows = []
        for key, each in snapshot.state.labels.items():
            if each.categories is not None:
                names = snapshot.names(each.categories)
                label = names if isinstance(names, str) else join_labels(names)
                rows.append([each.text, label, "audit" if key in audited else "training"])
        header, lines = ["text", "label", "use"], list(range(2, len(rows) + 2))
        write_table(Table(FileInfo(self._source.name), header, header, rows, lines), path)

    def _model(self) -> tuple[Snapshot, TrainedModel]:
        self._learner.catch_up()
        snapshot, model = self._current(), self._learner.trained
        if model is None or not model.fits(snapshot):
            raise ConflictError("No model has been trained on these categories and texts yet.")
        return snapshot, model


def _summary_data(snapshot: Snapshot, model: TrainedModel, target_accuracy: float) -> SummaryData:
    """An audit counts only when every row of it has a label."""
    is_audited = bool(snapshot.audit_rows) and not snapshot.audit_to_do
    sheet = snapshot.sheet(snapshot.labelled_before_audit if is_audited else snapshot.labels)
    answers = {
        row: {"audit": snapshot.names(snapshot.labels[snapshot.rows.of_row[row]])}
        for row in (snapshot.audit_rows if is_audited else ())
    }
    sheet = replace(sheet, trained_on=frozenset(model.manifest_.text_hashes))
    with collect_notices():  # The page has shown which rows have no text.
        return prepare_summary(sheet, Audit(answers), target_accuracy=target_accuracy)
