"""What a request must pass before it is parsed: its host, its key, the load, and its size."""

import asyncio
from collections.abc import Mapping
from ipaddress import ip_address
from secrets import compare_digest

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from simplextune.app.http.serving.limits import Limits
from simplextune.app.http.serving.messages import Refusal

# These paths need no key and ignore the load limits. They do not reveal the model's labels.
OPEN_PATHS = ("/health", "/docs", "/openapi.json")
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
}


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """A response in the form of `messages.Failure`."""
    return JSONResponse({"error": message}, status, headers or _HEADERS.get(status))


class Guard:
    """ASGI middleware that checks the API key, and limits body size, upload time and concurrency.

    With `local_only`, the Host header must name this machine. GET and HEAD requests for `/` and
    `OPEN_PATHS` skip all the checks.
    """

    def __init__(self, app: ASGIApp, limits: Limits, api_key: str | None, local_only: bool) -> None:
        self._app, self._limits, self._local_only = app, limits, local_only
        self._key, self._open_requests = None if api_key is None else api_key.encode(), 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if scope["type"] != "http" or _is_open(scope):
                await self._app(scope, receive, send)
            else:
                await self._admit(scope, receive, send)
        except Refusal as refusal:
            await failure(refusal.status, str(refusal))(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        self._check_caller(headers)
        self._check_size(int(headers.get(b"content-length", 0)))
        if self._open_requests >= self._limits.max_requests:
            raise Refusal(429, "Too many requests are open. Try again in a moment.")
        self._open_requests += 1
        try:
            if (body := await self._read(receive)) is not None:
                await self._app(scope, _replay(body, receive), send)
        finally:
            self._open_requests -= 1

    def _check_caller(self, headers: dict[bytes, bytes]) -> None:
        # A web page can reach a local server under its own name, by DNS rebinding.
        if self._local_only and not _is_local(headers.get(b"host", b"localhost").decode("latin-1")):
            raise Refusal(
                403,
                "This server answers only to localhost and its address. To use another name, as "
                "behind a proxy, start it with an API key.",
            )
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if self._key is not None and not (
            scheme.lower() == b"bearer" and compare_digest(key.strip(), self._key)
        ):
            raise Refusal(401, "Send the API key in the header Authorization: Bearer KEY.")

    def _check_size(self, size: int) -> None:
        if size > (limit := self._limits.max_bytes):
            raise Refusal(413, f"The request is over {limit:,} bytes. Send less text at once.")

    async def _read(self, receive: Receive) -> bytes | None:
        """The body, which may come in chunks of no declared length. None if the client has left."""
        body = bytearray()
        try:
            async with asyncio.timeout(self._limits.upload_seconds):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    self._check_size(len(body))
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            raise Refusal(408, "The request's body took too long to arrive.") from None
        return None


def _is_open(scope: Scope) -> bool:
    return scope["method"] in ("GET", "HEAD") and scope["path"] in ("/", *OPEN_PATHS)


def _replay(body: bytes, receive: Receive) -> Receive:
    unread: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _is_local(host: str) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    if name.lower() in ("localhost", "127.0.0.1"):
        return True
    try:
        return ip_address(name).is_loopback
    except ValueError:
        return False
