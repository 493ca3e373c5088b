"""The page's requests for figures, for the rows behind them, for coders, and for downloads."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from simplextune.app.http.page.api import Count, Open, reply
from simplextune.app.http.page.status import without_flags
from simplextune.app.report.sentences import Sentences
from simplextune.app.workflow.summary import Column, FileSummary
from simplextune.errors import Notice, collect_notices
from simplextune.store.files import write_errors

api = APIRouter(prefix="/api")


@api.get("/summary")
def summary(project: Open) -> Response:
    return reply(project, summary=_audit_figures(project.results.summary()))


@api.get("/report")
def report(project: Open) -> Response:
    _, found, notes = project.results.report()
    return reply(project, report=_report_figures(found, list(map(without_flags, notes))))


@api.get("/plan")
def plan(project: Open) -> Response:
    """How large an audit the open file needs, going by those of the report's other files."""
    files, found, _ = project.results.report()
    own = found.audits[[each.rows for each in files].index(project.snapshot.rows)]
    said = Sentences(replace(found, audits=[own])).next_audit
    return reply(project, rows=own.rows_needed, said=said)


@api.get("/report/rows")
def rows_behind(
    project: Open,
    count: Count,
    category: str | None = None,
    parent: str | None = None,
    sentiment: str | None = None,
    by: str | None = None,
    group: str = "",
) -> Response:
    figure = {"category": category, "parent": parent, "sentiment": sentiment}
    found = project.results.rows_behind(count, **figure, group=by and (by, group))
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
    size: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    project.refresh()
    results = project.results
    savers: dict[str, tuple[Callable[[Path], None], str]] = {
        "table": (results.save_table, results.table_suffix),
        "xlsx": (results.save_table, ".xlsx"),
        "report": (results.save_report, ".html"),
        "workbook": (results.save_report, ".xlsx"),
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


def _audit_figures(summary: FileSummary) -> dict[str, Any]:
    say, whole = Sentences(summary), summary.whole
    return {
        "accuracy": whole.accuracy,
        "auto_accept": whole.auto_accept,
        "more_rows_needed": summary.more_rows_needed,
        "is_exact": whole.is_exact,
        "warnings": summary.doubts,
        "said": {name: getattr(say, name) for name in ("accuracy", "basis", "threshold")},
    }


def _report_figures(summary: FileSummary, notices: list[str]) -> dict[str, Any]:
    """`rows` in a figure are the arguments of `Rows.behind`."""
    say, outline = Sentences(summary), summary.outline

    def figure(column: Column, *group: Any) -> dict[str, Any]:
        is_pair = column.kind == "category and sentiment"
        rows = dict(zip(("category", "sentiment"), column.name, strict=True)) if is_pair else {}
        mean = column.mean(*group)
        return {
            "rows": rows or {column.kind: column.name},
            "share": mean,
            "text": say.spell(mean["estimate"]),
            "span": say.span(mean),
            "direction": column.direction(*group) if group else 0,
        }

    def line(column: Column) -> dict[str, Any]:
        return figure(column) | {
            "estimated": column.count()["estimate"],
            "counted": len(summary.rows.behind(**{column.kind: column.name})),
            "sentiments": list(map(figure, summary.by_sentiment(column))),
        }

    def grouping(index: int) -> dict[str, Any]:
        groups, columns = summary.breakdowns[index].groups, outline + summary.sentiment_columns
        return {
            "by": summary.breakdowns[index].grouping.name,
            "title": say.by(index),
            "said": [say.verdict(index), *(sentence for _, sentence in say.changes(index))],
            "groups": [
                {"name": name, "rows": each.rows, "is_guess": each.is_guess}
                for name, each in groups.items()
            ],
            "lines": [[figure(column, index, name) for name in groups] for column in columns],
        }

    notes = (say.basis, say.unchecked, say.unchecked_sentiment, say.next_audit, *notices)
    return {
        "findings": [each for each in say.findings if each not in notes],
        "notes": list(filter(None, notes)),
        "is_exact": summary.whole.is_exact,
        "lines": list(map(line, outline)),
        "groupings": list(map(grouping, range(len(summary.breakdowns)))),
        "quotes": [
            asdict(row) | {"category": category, "sentiment": sentiment, "unchecked": row.unchecked}
            for category, sentiment, row in summary.all_quotes()
        ],
    }
