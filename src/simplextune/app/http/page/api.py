"""The page's requests. Each edit answers with the new status, once the edit is on disk."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.responses import Response

from simplextune.app.http.page.status import status_of
from simplextune.app.http.page.workspace import Draft, Workspace
from simplextune.app.http.server import json_response
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.project import Project
from simplextune.app.project.browsing import SCREENFUL
from simplextune.app.project.state import AUTHOR, Change, ConflictError

MOST_ROWS = 1000
TAB_HEADER = "x-simplextune-tab"


async def _workspace(request: Request) -> Workspace:
    AUTHOR.set(request.headers.get(TAB_HEADER, ""))  # for the rest of this request
    return request.app.state.workspace


Space = Annotated[Workspace, Depends(_workspace)]


async def _project(space: Space) -> Project:
    if space.project is None:
        raise ConflictError("The project was closed, perhaps in another tab.")
    return space.project


Open = Annotated[Project, Depends(_project)]
Text = Annotated[str, Body(embed=True)]
OptionalText = Annotated[str | None, Body(embed=True)]
Examples = Annotated[list[str] | None, Body(embed=True)]
Flag = Annotated[bool, Body(embed=True)]
Decisions = Annotated[dict[str, list[str] | None], Body(embed=True)]
Number = Annotated[int, Body(embed=True)]
Queue = Literal["label", "audit", "skipped"]
Count = Annotated[int, Query(ge=1, le=MOST_ROWS)]

api = APIRouter(prefix="/api")


def reply(project: Project | None, **values: Any) -> Response:
    return json_response({"status": status_of(project) if project else {"file": None}, **values})


@api.get("/status")
def status(space: Space) -> Response:
    if project := space.project:
        project.refresh()
    return reply(project)


# Setting up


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
def next_row(project: Open, queue: Queue = "label") -> Response:
    browse = project.browse
    find = {"audit": browse.next_audit_row, "skipped": browse.next_skipped_row}
    return reply(project, row=find.get(queue, browse.next_row)())


@api.get("/rows/{key}")
def row(project: Open, key: str) -> Response:
    return reply(project, row=project.browse.row(key))


@api.get("/rows/{key}/reasons")
def reasons(project: Open, key: str) -> Response:
    return json_response(project.browse.reasons(key))


@api.post("/labels")
def label(
    project: Open,
    decisions: Decisions,
    seen: Decisions,
    then: Annotated[Queue | None, Body()] = None,
    sentiments: Annotated[dict[str, dict[str, str]] | None, Body()] = None,
) -> Response:
    project.label(decisions, seen, sentiments)
    # With `then`, the reply has that queue's next row, which saves a second request.
    return next_row(project, then) if then else reply(project)


@api.post("/undo")
def undo(project: Open, step: Number) -> Response:
    return _flipped(project, *project.undo(step))


@api.post("/redo")
def redo(project: Open, step: Number) -> Response:
    return _flipped(project, *project.redo(step))


def _flipped(project: Project, change: Change, kept: int) -> Response:
    keys = [key for key in change.labels if key in project.snapshot.rows.indices]
    key = keys[0] if len(keys) == 1 and not change.categories else None
    return reply(project, description=change.description, kept=kept, key=key)


@api.get("/labelled")
def labelled(project: Open, category: str | None = None, audit: bool = False) -> Response:
    rows = project.browse.labelled(category, audit)
    return reply(project, rows=rows, total=len(rows))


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
    """With their examples, which the status only counts, and the steps that changed them."""
    steps = [each for each in project.snapshot.state.steps if each.of_categories]
    return reply(project, categories=project.snapshot.categories, steps=steps[::-1])


@api.post("/categories")
def add_category(
    project: Open,
    name: Text,
    description: Text = "",
    examples: Examples = None,
    parent: Text = "",
    is_other: Flag = False,
) -> Response:
    id = project.add_category(name, description, is_other, examples=examples or (), parent=parent)
    return reply(project, id=id)


@api.post("/categories/{id}")
def edit_category(
    project: Open,
    id: str,
    name: OptionalText = None,
    description: OptionalText = None,
    examples: Examples = None,
    parent: OptionalText = None,
) -> Response:
    project.edit_category(id, name, description, examples=examples, parent=parent)
    return reply(project)


@api.post("/categories/{id}/split")
def split_category(
    project: Open, id: str, name: Text, keys: Annotated[list[str], Body()]
) -> Response:
    project.split_category(id, name, keys)
    return reply(project)


@api.post("/categories/{id}/remove")
def remove_category(project: Open, id: str, merge_into: OptionalText = None) -> Response:
    project.remove_category(id, merge_into)
    return reply(project)


# Training and the audit


@api.post("/train")
def train(project: Open) -> Response:
    project.train()
    return reply(project)


@api.post("/retry")
def retry(project: Open) -> Response:
    project.learner.retry()
    return reply(project)


@api.get("/curve")
def curve(project: Open) -> Response:
    return reply(project, curve=project.browse.learning_curve())


@api.post("/audit")
def draw_audit(project: Open, size: Number, seen: Number) -> Response:
    project.draw_audit(size, seen=seen)
    return reply(project)


@api.post("/audit/end")
def end_audit(project: Open) -> Response:
    project.end_audit()
    return reply(project)


@api.post("/audit/give-up")
def give_up_audit(project: Open) -> Response:
    project.give_up_audit()
    return reply(project)
