"""The page's requests that choose a project, a file, and how to read it."""

from dataclasses import dataclass

from fastapi import APIRouter, Response

from simplextune.app.http.page.api import Open, Space, reply
from simplextune.app.http.page.status import files_of, preview_of
from simplextune.app.http.page.workspace import list_folder
from simplextune.app.http.server import json_response
from simplextune.app.parsing.options import DataOptions

api = APIRouter(prefix="/api")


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
