"""The page's requests for a language model's help: examples of categories, and rows' answers."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from simplextune.app.http.page.api import Open, reply
from simplextune.app.http.page.workspace import Draft
from simplextune.app.http.server import json_response
from simplextune.app.llm import describing
from simplextune.app.llm.client import Server
from simplextune.app.parsing.code_book import CodeBook
from simplextune.app.project import Project
from simplextune.errors import InputError, Notice, collect_notices

api = APIRouter(prefix="/api")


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
