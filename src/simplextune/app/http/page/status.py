"""Where a project stands, as plain values."""

import re
import time
from collections import Counter
from typing import Any

from simplextune.app.parsing.questions import question_columns
from simplextune.app.project.learner import Learner
from simplextune.app.project.project import Project
from simplextune.app.project.questions import title_of
from simplextune.app.project.reading import free_label_column, path_of
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.project.state import COLUMNS, READING
from simplextune.app.tables.cells import clean

_PREVIEW_ROWS = 5
_PREVIEW_CHARACTERS = 300
# A backbone that takes longer than this to load is said to be slow, and can be tried again.
PATIENCE_SECONDS = 45
# The page's control for each flag that a message about a file may name.
_CONTROLS = {
    "--sheet": "Sheet",
    "--header-row": "Header row",
    "--encoding": "Encoding",
    "--label": "Label column",
    "--task classify": "one category",
    "--task multilabel": "any number of them",
}
_CONTROL = re.compile(rf"({'|'.join(_CONTROLS)})\b")
_OTHER_FLAG = re.compile(r"(?<!\S)--[a-z]{2}")


def without_flags(message: str) -> str:
    """A message with the page's controls in place of flags, and no advice that has no control."""
    message = re.sub(r", or (use|choose another folder with) --(task|project)[^.]*", "", message)
    message = _CONTROL.sub(lambda flag: f"“{_CONTROLS[flag[0]]}” on the File page", message)
    first, *rest = re.split(r"(?<=\.) (?=[A-Z])", message)
    return " ".join([first, *(each for each in rest if not _OTHER_FLAG.search(each))])


def status_of(project: Project) -> dict[str, Any]:
    """Counts of labels, and the progress of the work in the background. Texts are distinct ones."""
    snapshot, learner = project.snapshot, project.learner
    state, rows, frozen, ranking = snapshot.state, snapshot.rows, learner.frozen, learner.ranking
    counts = Counter(id for ids in snapshot.labels.values() for id in ids)
    ready = frozen.ready if frozen and frozen.rows is rows else None
    in_file, since = rows.copies > 0, learner.loading_since
    labelled = int(in_file[list(snapshot.labels)].sum())
    return {
        "file": project.path.name,
        "folder": str(project.folder),
        "unit": rows.table.origin.unit,
        "table_suffix": project.results.table_suffix,
        "started": state.is_started,
        "multilabel": state.multilabel,
        "sentiment": state.has_sentiment,
        "by": snapshot.by,
        "target": state.target_accuracy,
        "reported_files": 1 + len(rows.others),
        "question": project.questions.own,
        "questions": [[x, title_of(each)] for x, each in project.questions.states.items()],
        "rows": len(rows.table),
        "texts": int(in_file.sum()),
        "to_fill": int(rows.is_answer.sum() - rows.is_answer[list(snapshot.labels)].sum()),
        "reading": [state.settings.get(name) for name in ("file", *READING, *COLUMNS)],
        "labelled": labelled,
        "earlier_labels": len(snapshot.labels) - labelled,
        "non_answers": int(rows.copies[snapshot.is_undecided & ~rows.is_answer].sum()),
        "skipped": len(snapshot.skipped),
        "open": int(snapshot.is_open.sum()),
        "categories": [
            vars(each) | {"id": id, "labelled": counts[id], "examples": len(each.examples)}
            for id, each in snapshot.categories.items()
        ],
        "revision": state.revision,
        "undo": state.to_undo,
        "redo": state.to_redo,
        "embedded": None if ready is None else int(ready[in_file].sum()),
        "labels_are_read": ready is not None and bool(ready[list(snapshot.labels)].all()),
        "is_slow": since is not None and time.monotonic() - since > PATIENCE_SECONDS,
        "can_guess": bool(ranking and ranking.head and ranking.snapshot.rows is rows),
        "backbone": state.settings.get("backbone"),
        "error": learner.error and without_flags(learner.error),
        "teacher": {
            "source": state.settings.get("teacher"),
            "answers": len(state.teacher),
            "asking": (run := project.teacher.running) and run.progress,
            "error": project.teacher.error and without_flags(project.teacher.error),
        },
        "training": _training(snapshot, learner),
        "audit": {
            "texts": len(snapshot.audited),
            "to_do": len(snapshot.audit_to_do),
            "lack_sentiment": snapshot.lack_sentiment,
            "finished": state.settings.get("audit", {}).get("finished", 0),
        },
        "has_other_audits": any(
            x and x["settings"]["audit"] for x in map(state.files.get, rows.others)
        ),
        "notices": list(map(without_flags, project.notices)),
    }


def preview_of(project: Project) -> dict[str, Any]:
    """The first rows of the file, the chosen columns, and the labels that the file has."""
    rows, state = project.snapshot.rows, project.snapshot.state
    origin = rows.table.origin
    asked = {name for each in project.questions.states.values() for name in each.settings["text"]}
    counts = Counter(name for names in rows.file_labels.values() for name in names)
    first, is_in_file = rows.table.rows[:_PREVIEW_ROWS], rows.columns.label[0] in rows.table.columns
    return {
        "columns": rows.table.columns,
        "cells": [[clean(cell)[:_PREVIEW_CHARACTERS] for cell in row] for row in first],
        "text": rows.columns.text,
        "label": rows.columns.label[0],
        "new_column": free_label_column(rows.table, rows.columns.text)
        if is_in_file
        else rows.columns.label[0],
        "multilabel": state.multilabel,
        "texts": len(rows.hashes),
        "reading": {name: state.settings.get(name) for name in READING},
        "found": {"sheet": origin.sheet, "header_row": min(origin.header_rows, default=None)},
        "sheets": origin.sheets,
        "is_text": origin.format in ("csv", "json", "jsonl"),
        "other_questions": [name for name in question_columns(rows.table) if name not in asked],
        "asked": sorted(asked),
        "set_aside": sum(key in rows.indices for key in state.labels)
        - len(project.snapshot.decisions),
        "file_labels": counts.most_common(),
    }


def files_of(project: Project) -> list[dict[str, Any]]:
    """The project's files, the earliest first. Only those that are in the report have counts."""
    files, snapshot, errors = [], project.snapshot, project.other_files.errors
    for name, aside in snapshot.state.files.items():
        own = snapshot.reported.get(name)
        files.append(
            {
                "name": name,
                "path": str(path_of(name, project.folder)),
                "is_open": aside is None,
                "is_left_out": bool(aside) and name in snapshot.state.settings.get("left_out", ()),
                "error": name in errors and without_flags(errors[name]),
                "rows": own and len(own.rows.table),
                "audited": own and len(own.audit_rows),
                "to_do": own and len(own.audit_to_do),
                "lack_sentiment": own and own.lack_sentiment,
            }
        )
    return files


def _training(snapshot: Snapshot, learner: Learner) -> dict[str, Any]:
    process, model = learner.process, learner.trained
    return {
        "running": process is not None or learner.wants_training,
        "scored": process and process.scored,
        "error": learner.training_error and without_flags(learner.training_error),
        "only_scores": bool(process and process.only_scores),
        "labels": model and len(model.job.labels),
        "usable": bool(model and model.fits(snapshot)),
        "current": bool(model and model.is_current(snapshot)),
    }
