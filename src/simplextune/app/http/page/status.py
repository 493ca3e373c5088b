"""Where a project stands, as plain values."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from simplextune.app.project.learner import Learner
from simplextune.app.project.project import Project
from simplextune.app.project.ranking import recent_labels
from simplextune.app.project.snapshot import Snapshot
from simplextune.app.tables.cells import clean
from simplextune.app.workflow.selection import DEFAULT_LABEL

_PREVIEW_ROWS = 5
_PREVIEW_CHARACTERS = 300


def status_of(project: Project) -> dict[str, Any]:
    """Counts of labels, and the progress of the work in the background. Texts are distinct ones."""
    snapshot, learner = project.snapshot, project.learner
    state, rows, frozen, ranking = snapshot.state, snapshot.rows, learner.frozen, learner.ranking
    counts = Counter(id for ids in snapshot.labels.values() for id in ids)
    recent = recent_labels(len(snapshot.training), len(snapshot.categories))
    return {
        "file": project.path.name,
        "folder": str(project.folder),
        "unit": rows.table.origin.unit,
        "table_suffix": project.results.table_suffix,
        "started": state.is_started,
        "multilabel": state.multilabel,
        "rows": len(rows.table),
        "texts": len(rows),
        "to_fill": int(rows.is_answer.sum() - rows.is_answer[list(snapshot.labels)].sum()),
        "columns": [rows.columns.text, rows.columns.label[0], state.multilabel],
        "labelled": len(snapshot.labels),
        "non_answers": int(rows.copies[snapshot.is_undecided & ~rows.is_answer].sum()),
        "skipped": sum(
            x.categories is None and i not in snapshot.audited
            for i, x in snapshot.decisions.items()
        ),
        "open": int(snapshot.is_open.sum()),
        "categories": [
            vars(each) | {"id": id, "labelled": counts[id], "examples": len(each.examples)}
            for id, each in snapshot.categories.items()
        ],
        "last_step": state.last_step and asdict(state.last_step),
        "embedded": int(frozen.ready.sum()) if frozen and frozen.rows is rows else None,
        "can_guess": bool(ranking and ranking.head and ranking.snapshot.rows is rows),
        "movement": {
            "share": ranking and ranking.movement,
            "labels": recent,
            "settled": bool(ranking and ranking.is_settled),
        },
        "backbone": state.settings.get("backbone"),
        "error": learner.error,
        "teacher": {
            "source": state.settings.get("teacher"),
            "answers": len(state.teacher),
            "asking": (run := project.teacher.running) and run.progress,
            "error": project.teacher.error,
        },
        "training": _training(snapshot, learner),
        "audit": {"texts": len(snapshot.audited), "to_do": len(snapshot.audit_to_do)},
        "notices": project.notices,
    }


def preview_of(project: Project) -> dict[str, Any]:
    """The first rows of the file, the chosen columns, and the labels that the file has."""
    rows = project.snapshot.rows
    counts = Counter(name for names in rows.file_labels.values() for name in names)
    first, is_in_file = rows.table.rows[:_PREVIEW_ROWS], rows.columns.label[0] in rows.table.columns
    return {
        "columns": rows.table.columns,
        "cells": [[clean(cell)[:_PREVIEW_CHARACTERS] for cell in row] for row in first],
        "text": rows.columns.text,
        "label": rows.columns.label[0],
        "new_column": rows.table.free_name(DEFAULT_LABEL) if is_in_file else rows.columns.label[0],
        "multilabel": project.snapshot.state.multilabel,
        "texts": len(rows),
        "file_labels": counts.most_common(),
    }


def _training(snapshot: Snapshot, learner: Learner) -> dict[str, Any]:
    process, model = learner.process, learner.trained
    return {
        "running": process is not None or learner.wants_training,
        "scored": process and process.scored,
        "error": learner.training_error,
        "labels": model and len(model.job.labels),
        "usable": bool(model and model.fits(snapshot)),
        "current": bool(model and model.is_current(snapshot)),
    }
