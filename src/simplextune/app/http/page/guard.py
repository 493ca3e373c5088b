"""What keeps a project private: a token, checks of Host and Origin, and a content policy."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 2**21
TOKEN_HEADER = "x-simplextune-token"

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


class Guard:
    """Middleware. Only the files under /static/, which hold nothing of the user's, need no token.

    The token is not put in a cookie, which the browser would also send to every other port.
    """

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token.encode()
        names = ("127.0.0.1", "localhost")
        self._hosts = {f"{name}:{port}" for name in names} | set(names if port == 80 else ())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host")
        token = headers.get(TOKEN_HEADER) or request.query_params.get("token", "")
        has_token = secrets.compare_digest(token.encode(errors="replace"), self._token)
        if host not in self._hosts or headers.get("origin") not in (None, f"http://{host}"):
            status, reason = 403, "This page answers only at the address that simplextune printed."
        elif not has_token and not path.startswith("/static/"):
            status = 403
            reason = "Open the whole address that simplextune label printed. It is new each time."
        elif "transfer-encoding" in headers:
            status, reason = 411, "A request must state its length."
        elif int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            status, reason = 413, "That is too much to send at once."
        else:
            return None
        if path.startswith("/api/"):
            return JSONResponse({"error": reason}, status)
        return PlainTextResponse(reason, status)
