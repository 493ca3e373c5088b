"""The page's requests for figures, for the rows behind them, for coders, and for downloads."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query, Response

from simplextune.app.http.page.api import Count, Flag, Open, Text, reply
from simplextune.app.http.page.figures import audit_figures, report_figures
from simplextune.audit.threshold import USUAL_TARGET
from simplextune.errors import Notice, collect_notices, handle_notices
from simplextune.store.files import write_errors

api = APIRouter(prefix="/api")


@api.get("/summary")
def summary(project: Open, target: float = USUAL_TARGET) -> Response:
    return reply(project, summary=audit_figures(project.results.summary(target)))


@api.get("/report")
def report(project: Open, target: float = USUAL_TARGET) -> Response:
    rows = project.snapshot.rows
    columns = [x for x in rows.table.columns if x not in (*rows.columns.text, *rows.columns.label)]
    with handle_notices(project.note):
        return reply(
            project, report=report_figures(project.results.summary(target)), columns=columns
        )


@api.post("/report")
def choose_report(project: Open, by: Annotated[list[str], Body()], sentiment: Flag) -> Response:
    project.choose_report(by, sentiment)
    return reply(project)


@api.post("/report/swap")
def swap_quote(project: Open, id: Text) -> Response:
    project.swap_quote(id)
    return reply(project)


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
    keys = project.results.keys_behind(
        target, category=category, parent=parent, sentiment=sentiment, group=by and (by, group)
    )
    distinct = list(dict.fromkeys(keys))
    rows = project.browse.rows(distinct[:count])
    return reply(project, rows=rows, total=len(keys), has_more=len(distinct) > count)


@api.get("/coders")
def coders(project: Open) -> Response:
    found, to_settle = project.coders.agreement(), project.coders.to_settle()
    agreement = found and found.to_json()
    return reply(project, counts=project.coders.counts(), agreement=agreement, to_settle=to_settle)


@api.post("/coders")
def take_back(project: Open, file: Text, name: Text) -> Response:
    with handle_notices(project.note):
        project.coders.take_back(file, name)
    return reply(project)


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
