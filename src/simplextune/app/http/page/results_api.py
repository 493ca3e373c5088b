"""The page's requests for figures, for the rows behind them, for coders, and for downloads."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from simplextune.app.http.page.api import Count, Open, reply
from simplextune.app.http.page.figures import audit_figures, report_figures
from simplextune.app.http.page.status import without_flags
from simplextune.app.report.sentences import Sentences
from simplextune.audit.threshold import USUAL_TARGET
from simplextune.errors import Notice, collect_notices
from simplextune.store.files import write_errors

api = APIRouter(prefix="/api")


@api.get("/summary")
def summary(project: Open, target: float = USUAL_TARGET) -> Response:
    return reply(project, summary=audit_figures(project.results.summary(target)))


@api.get("/report")
def report(project: Open, target: float = USUAL_TARGET) -> Response:
    _, found, notes = project.results.report(target)
    return reply(project, report=report_figures(found, list(map(without_flags, notes))))


@api.get("/plan")
def plan(project: Open, target: float = USUAL_TARGET) -> Response:
    """How large an audit the open file needs, going by those of the report's other files."""
    files, found, _ = project.results.report(target)
    own = found.audits[[each.rows for each in files].index(project.snapshot.rows)]
    said = Sentences(replace(found, audits=[own])).next_audit
    return reply(project, rows=own.rows_needed, said=said)


@api.get("/report/rows")
def rows_behind(
    project: Open,
    count: Count,
    target: float = USUAL_TARGET,
    category: str | None = None,
    parent: str | None = None,
    sentiment: str | None = None,
    by: str | None = None,
    group: str = "",
) -> Response:
    figure = {"category": category, "parent": parent, "sentiment": sentiment}
    found = project.results.rows_behind(count, target, **figure, group=by and (by, group))
    return reply(project, **dict(zip(("rows", "total", "has_more"), found, strict=True)))


@api.get("/coders")
def coders(project: Open) -> Response:
    found, to_settle = project.coders.agreement(), project.coders.to_settle()
    agreement = found and found.to_json()
    return reply(project, counts=project.coders.counts(), agreement=agreement, to_settle=to_settle)


@api.get("/download/{what}")
def download(
    project: Open,
    what: Literal["table", "xlsx", "report", "workbook", "model", "labels", "form"],
    target: float = USUAL_TARGET,
    size: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    project.refresh()
    results = project.results
    savers: dict[str, tuple[Callable[[Path], None], str]] = {
        "table": (partial(results.save_table, target_accuracy=target), results.table_suffix),
        "xlsx": (partial(results.save_table, target_accuracy=target), ".xlsx"),
        "report": (partial(results.save_report, target_accuracy=target), ".html"),
        "workbook": (partial(results.save_report, target_accuracy=target), ".xlsx"),
        "model": (results.save_model, "-model.zip"),
        "labels": (results.save_labels, ".csv"),
        "form": (partial(project.coders.hand_out, size=size), ".xlsx"),
    }
    save, name = savers[what]
    with write_errors("the download"), tempfile.TemporaryDirectory() as folder:
        with collect_notices() as notices:
            save(path := Path(folder, project.path.stem + name))
        for notice in notices:  # Such as what a workbook's copy cannot keep.
            project.note(Notice(str(notice).replace(str(path), "The download")))
        return Response(path.read_bytes(), media_type="application/octet-stream")
