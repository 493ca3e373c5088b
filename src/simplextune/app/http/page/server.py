"""The page's server, and what keeps a project private: a token, Host and Origin, and a policy."""

import mimetypes
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from simplextune.app.http.page import api, results_api
from simplextune.app.http.page.status import without_flags
from simplextune.app.http.page.workspace import Workspace
from simplextune.app.http.server import (
    Guard,
    Server,
    failure,
    is_secret,
    names_this_machine,
    new_app,
)
from simplextune.app.project.state import ConflictError
from simplextune.errors import OutputError, SimplextuneError
from simplextune.store.files import write_errors

MAX_REQUEST_BYTES = 2**21
TOKEN_HEADER = "x-simplextune-token"
REDIRECT_FILE = "open.html"

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


class PageServer(Server):
    """Serves a workspace's page. `address` has the token.

    Only the files under /static/, which hold nothing of the user's, need no token. It is not put
    in a cookie, which the browser would also send to every other port.
    """

    def __init__(self, workspace: Workspace, listener: socket.socket) -> None:
        for suffix, kind in _MEDIA_TYPES.items():  # Windows often calls a script plain text.
            mimetypes.add_type(kind, suffix)
        app = new_app(MAX_REQUEST_BYTES, openapi_url=None)
        app.state.workspace = workspace
        for routes in (api, results_api):
            app.include_router(routes.api)
        app.mount("/static", StaticFiles(directory=_STATIC))
        app.get("/")(lambda: FileResponse(_STATIC / "index.html"))
        app.exception_handler(SimplextuneError)(_explain)
        app.exception_handler(RequestValidationError)(_explain_request)
        app.exception_handler(ValidationError)(_explain_request)
        self.workspace, self._token = workspace, secrets.token_urlsafe(24)
        super().__init__(Guard(app, self._refusal, _HEADERS), listener, seconds_to_finish=3)
        self.address += f"/?token={self._token}"

    @contextmanager
    def redirect_file(self) -> Iterator[str]:
        """The URL of a private file that leads to `address`, for opening a browser.

        Other accounts can read a browser's command line, so the token must not be on it. The file
        is in the project's folder, or with no project in the user's, since a sandboxed browser
        cannot read the temporary one.
        """
        path = Path.home() / f"simplextune-{self._listener.getsockname()[1]}.html"
        if project := self.workspace.project:
            path = project.folder.resolve() / REDIRECT_FILE
        page = (
            f'<!doctype html><meta http-equiv="refresh" content="0; url={self.address}">'
            f'<title>simplextune</title><a href="{self.address}">Open simplextune</a>'
        )
        with write_errors(path):
            path.unlink(missing_ok=True)
            with os.fdopen(
                os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
            ) as file:
                file.write(page.encode())
        try:
            yield path.as_uri()
        finally:
            path.unlink(missing_ok=True)

    def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        token = headers.get(TOKEN_HEADER) or request.query_params.get("token", "")
        is_own = headers.get("origin") in (None, f"http://{headers.get('host')}")
        if not (is_own and names_this_machine(request)):
            reason = "This page answers only at the address that simplextune printed."
        elif not (is_secret(token, self._token) or path.startswith("/static/")):
            reason = "Open the whole address that simplextune label printed. It is new each time."
        else:
            return None
        return failure(403, reason) if path.startswith("/api/") else PlainTextResponse(reason, 403)


async def _explain(request: Request, error: SimplextuneError) -> Response:
    statuses: dict[type, int] = {ConflictError: 409, OutputError: 507}
    return failure(statuses.get(type(error), 400), without_flags(str(error)))


async def _explain_request(
    request: Request, error: RequestValidationError | ValidationError
) -> Response:
    first = error.errors()[0]
    return failure(400, f"{first['loc'][-1]}: {first['msg']}.")
