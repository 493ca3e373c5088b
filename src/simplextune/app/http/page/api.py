"""The page's edits, which answer once they are on disk, and its requests for rows and for help."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from pydantic import Field, validate_call

from simplextune.app.http.page.status import files_of, preview_of, status_of
from simplextune.app.http.page.workspace import Draft, Workspace, list_folder
from simplextune.app.http.server import json_response
from simplextune.app.llm import describing
from simplextune.app.llm.client import Server
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project import Project
from simplextune.app.project.browsing import SCREENFUL
from simplextune.app.project.state import AUTHOR, ConflictError
from simplextune.errors import InputError, Notice, collect_notices, handle_notices

MOST_ROWS = 1000
TAB_HEADER = "x-simplextune-tab"
# The methods that the page calls as they are.
WORKSPACE_EDITS = {"open_question", "add_question", "close"}
PROJECT_EDITS = {
    *("choose_reading", "choose_columns", "choose_files", "choose_target", "choose_report"),
    *("add_category", "edit_category", "split_category", "remove_category"),
    *("draw_audit", "end_audit", "give_up_audit", "swap_quote", "coders.take_back"),
    *("train", "learner.retry", "teacher.stop", "forget_answers"),
}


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
Flag = Annotated[bool, Body(embed=True)]
Decisions = Annotated[dict[str, list[str] | None], Body(embed=True)]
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


@api.post("/edit/{name}")
def edit(space: Space, project: Open, name: str, arguments: Annotated[dict, Body()]) -> Response:
    """The method's own annotations check the arguments."""
    if name not in WORKSPACE_EDITS | PROJECT_EDITS:
        raise InputError(f"There is no edit {name}.")
    method = attrgetter(name)(space if name in WORKSPACE_EDITS else project)
    with handle_notices(project.note):
        result = validate_call(method)(**arguments)
    return reply(space.project, result=result)


# Choosing a file


@dataclass
class Opening:
    file: str
    folder: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    encoding: str | None = None

    @property
    def options(self) -> DataOptions:
        return DataOptions(sheet=self.sheet, header_row=self.header_row, encoding=self.encoding)


@api.get("/folder")
def folder(space: Space, path: str = "") -> Response:
    start = space.project.path.parent if space.project else "."
    return json_response({"folder": list_folder(path or start), "recent": space.recent()})


@api.post("/project/open")
def open_project(space: Space, body: Opening) -> Response:
    project = space.open(body.file, body.folder, body.options)
    project.learner.start()
    return reply(project)


@api.post("/project/file")
def open_file(project: Open, space: Space, body: Opening) -> Response:
    project.open_file(body.file, body.options)
    space.remember(project)
    return reply(project)


@api.get("/files")
def files(project: Open) -> Response:
    return reply(project, files=files_of(project), columns=project.snapshot.groupable)


@api.get("/setup")
def setup(project: Open, space: Space) -> Response:
    return reply(project, preview=preview_of(project), draft=space.draft)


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


@api.post("/flip")
def flip(project: Open, step: Annotated[int, Body()], redo: Flag) -> Response:
    change, kept = project.redo(step) if redo else project.undo(step)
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


@api.get("/categories")
def categories(project: Open) -> Response:
    """With their examples, which the status only counts, and the steps that changed them."""
    steps = [each for each in project.snapshot.state.steps if each.of_categories]
    return reply(project, categories=project.snapshot.categories, steps=steps[::-1])


@api.get("/curve")
def curve(project: Open) -> Response:
    return reply(project, curve=project.browse.learning_curve())


# A language model's help


@dataclass
class Describing:
    """`draft` has the categories until the project has its own. Give `reply`, or else a server."""

    draft: Draft | None = None
    about: str = ""
    rest: bool = False  # whether the prompt is for the categories that a reply left out
    reply: str | None = None
    url: str = ""
    model: str = ""

    def code_book(self, project: Project) -> CodeBook:
        book = self.draft.code_book(project) if self.draft else project.snapshot.state.code_book
        if not book:
            raise InputError("Name the categories first.")
        return book


@dataclass
class Asking:
    """`agreed_to` is the notice that the user has read. The key is never part of a request."""

    url: str
    model: str
    about: str = ""
    sample: Annotated[int, Field(ge=1)] | None = None
    agreed_to: str | None = None


@api.post("/describe/prompt")
def prompt(project: Open, body: Describing) -> Response:
    book = body.code_book(project)
    names = [x.name for x in book if not (x.description and x.examples)] if body.rest else []
    return json_response({"prompt": describing.prompt(book, body.about, names)})


@api.post("/describe")
def describe(project: Open, body: Describing) -> Response:
    book = body.code_book(project)
    with collect_notices() as notices:
        if body.reply is None:
            found = describing.describe(book, Server(body.url, body.model), body.about)
        else:
            found = describing.read_reply(book, body.reply, body.about)
    if not body.draft:
        project.describe(found.code_book)
    return reply(
        project,
        categories=list(found.code_book),
        missing=found.missing,
        notes=_texts(notices),
    )


@api.post("/teacher/plan")
def plan(project: Open, body: Asking) -> Response:
    with collect_notices() as notices:
        plan = project.teacher.prepare(Server(body.url, body.model), body.about, body.sample).plan
    consent = {"needs_consent": plan.needs_consent, "host": plan.server.host}
    return reply(project, notice=plan.notice, notes=_texts(notices), **consent)


@api.post("/teacher/ask")
def ask(project: Open, body: Asking) -> Response:
    with collect_notices():  # `plan` has given them.
        run = project.teacher.prepare(Server(body.url, body.model), body.about, body.sample)
    project.teacher.start(run, body.agreed_to)
    return reply(project)


def _texts(notices: list[Notice]) -> list[str]:
    return list(map(str, notices))
