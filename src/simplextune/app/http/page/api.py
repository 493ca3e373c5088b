"""The page's requests. Each edit answers with the new status, once the edit is on disk."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.responses import Response

from simplextune.app.http.page.status import preview_of, status_of
from simplextune.app.http.server import json_response
from simplextune.app.project import Project
from simplextune.app.project.browsing import SCREENFUL
from simplextune.app.report.summary_report import Sentences
from simplextune.app.workflow.code_book import Category, CodeBook
from simplextune.app.workflow.summarizing import DEFAULT_TARGET
from simplextune.errors import Notice, collect_notices
from simplextune.store.files import write_errors

MOST_ROWS = 1000


@dataclass
class Draft:
    """The categories of a project that is being set up, and the one for texts that fit no other."""

    categories: list[Category] = field(default_factory=list)
    other: str | None = None

    def code_book(self, project: Project) -> CodeBook:
        """These categories, with repeats merged, and those that the file's labels add."""
        book, in_file = CodeBook.of(self.categories), project.snapshot.rows.file_labels.values()
        names = dict.fromkeys([*(name for names in in_file for name in names), self.other])
        return CodeBook.of([*book, *(Category(x) for x in names if x and not book.find(x))])


async def _project(request: Request) -> Project:
    return request.app.state.project


Open = Annotated[Project, Depends(_project)]
Text = Annotated[str, Body(embed=True)]
OptionalText = Annotated[str | None, Body(embed=True)]
Examples = Annotated[list[str] | None, Body(embed=True)]
Flag = Annotated[bool, Body(embed=True)]
Decisions = Annotated[dict[str, list[str] | None], Body(embed=True)]
Count = Annotated[int, Query(ge=1, le=MOST_ROWS)]

api = APIRouter(prefix="/api")


def reply(project: Project, **values: Any) -> Response:
    return json_response({"status": status_of(project), **values})


@api.get("/status")
def status(project: Open) -> Response:
    project.refresh()
    return reply(project)


# Setting up


@api.get("/setup")
def setup(project: Open, request: Request) -> Response:
    return reply(project, preview=preview_of(project), draft=request.app.state.draft)


@api.post("/columns")
def columns(
    project: Open, text: Annotated[list[str], Body()], label: Text, multilabel: Flag
) -> Response:
    project.choose_columns(text, label, multilabel)
    return reply(project, preview=preview_of(project))


@api.get("/themes")
def themes(project: Open, count: Annotated[int, Query(ge=2, le=50)]) -> Response:
    found = project.browse.themes(count)
    if found is None:
        return reply(project, themes=None)
    listed = [{"share": s, "key_words": x.key_words, "examples": x.examples} for s, x in found]
    return reply(project, themes=listed)


@api.post("/code-book")
def code_book(project: Open, text: Text, keep: Flag = False) -> Response:
    """Read categories that were pasted. With `keep`, they go into the project."""
    book = CodeBook.from_text(text, "What you pasted")
    if keep:
        project.describe(book)
    return reply(project, categories=list(book))


@api.post("/start")
def start(project: Open, draft: Draft) -> Response:
    project.start(CodeBook.of(draft.categories), draft.other)
    return reply(project)


# Labelling


@api.get("/next")
def next_row(project: Open, audit: bool = False) -> Response:
    browse = project.browse
    return reply(project, row=browse.next_audit_row() if audit else browse.next_row())


@api.get("/rows/{key}")
def row(project: Open, key: str) -> Response:
    return reply(project, row=project.browse.row(key))


@api.get("/rows/{key}/reasons")
def reasons(project: Open, key: str) -> Response:
    return json_response(project.browse.reasons(key))


@api.post("/labels")
def label(
    project: Open, decisions: Decisions, seen: Decisions, then: OptionalText = None
) -> Response:
    project.label(decisions, seen)
    # With `then`, "next" or "audit", the reply has the next row, which saves a second request.
    return next_row(project, then == "audit") if then else reply(project)


@api.post("/unskip")
def unskip(project: Open) -> Response:
    project.unskip()
    return reply(project)


@api.post("/undo")
def undo(project: Open, step: Annotated[int, Body(embed=True)]) -> Response:
    change = project.undo(step)
    keys = [key for key in change.labels if key in project.snapshot.rows.indices]
    is_one_row = len(keys) == 1 and not change.categories
    return reply(project, undone=change.description, key=keys[0] if is_one_row else None)


@api.get("/screenful")
def screenful(project: Open, category: str, count: Count = SCREENFUL) -> Response:
    return reply(project, rows=project.browse.screenful(category, count))


@api.get("/search")
def search(
    project: Open, query: Annotated[str, Query(max_length=500)], count: Count = SCREENFUL
) -> Response:
    rows, matches = project.browse.search(query, count)
    return reply(project, rows=rows, matches=matches)


@api.get("/review")
def review(project: Open, count: Count, category: str | None = None) -> Response:
    rows, total = project.browse.review(category, count)
    return reply(project, rows=rows, total=total)


# Categories


@api.get("/categories")
def categories(project: Open) -> Response:
    """With their examples, which the status only counts."""
    return reply(project, categories=project.snapshot.categories)


@api.post("/categories")
def add_category(
    project: Open,
    name: Text,
    description: Text = "",
    examples: Examples = None,
    is_other: Flag = False,
) -> Response:
    id = project.add_category(name, description, is_other, examples or ())
    return reply(project, id=id)


@api.post("/categories/{id}")
def edit_category(
    project: Open,
    id: str,
    name: OptionalText = None,
    description: OptionalText = None,
    examples: Examples = None,
) -> Response:
    project.edit_category(id, name, description, examples)
    return reply(project)


@api.post("/categories/{id}/remove")
def remove_category(project: Open, id: str, merge_into: OptionalText = None) -> Response:
    project.remove_category(id, merge_into)
    return reply(project)


# Training, the audit and the results


@api.post("/train")
def train(project: Open) -> Response:
    project.train()
    return reply(project)


@api.post("/retry")
def retry(project: Open) -> Response:
    project.learner.retry()
    return reply(project)


@api.get("/movement")
def movement(project: Open) -> Response:
    return reply(project, curve=project.browse.movement_curve())


@api.post("/audit")
def draw_audit(project: Open, size: Annotated[int, Body(embed=True)]) -> Response:
    project.draw_audit(size)
    return reply(project)


@api.post("/audit/end")
def end_audit(project: Open) -> Response:
    project.end_audit()
    return reply(project)


@api.post("/audit/give-up")
def give_up_audit(project: Open) -> Response:
    project.give_up_audit()
    return reply(project)


@api.get("/summary")
def summary(project: Open, target: float = DEFAULT_TARGET) -> Response:
    found = project.results.summary(target)
    said = {name: getattr(Sentences(found), name) for name in ("accuracy", "basis", "threshold")}
    return reply(project, summary=found.to_json(), said=said)


@api.get("/download/{what}")
def download(
    project: Open,
    what: Literal["table", "xlsx", "report", "model", "labels"],
    target: float = DEFAULT_TARGET,
) -> Response:
    project.refresh()
    results = project.results
    save, suffix = {
        "table": (results.save_table, results.table_suffix),
        "xlsx": (results.save_table, ".xlsx"),
        "report": (lambda path: results.save_report(path, target), ".html"),
        "model": (results.save_model, ".zip"),
        "labels": (results.save_labels, ".csv"),
    }[what]
    with write_errors("the download"), tempfile.TemporaryDirectory() as folder:
        with collect_notices() as notices:
            save(path := Path(folder, "download" + suffix))
        for notice in notices:  # Such as what a workbook's copy cannot keep.
            project.note(Notice(str(notice).replace(str(path), "The download")))
        return Response(path.read_bytes(), media_type="application/octet-stream")
