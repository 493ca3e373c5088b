"""What both servers share: the application, its errors and its guard, and listening on a port."""

import json
import os
import socket
from collections.abc import Callable, Mapping
from dataclasses import asdict
from ipaddress import ip_address
from secrets import compare_digest
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from simplextune.errors import InputError

LOOPBACK = "127.0.0.1"
# Longer than common load balancers' 60 seconds, so that they close idle connections first.
_KEEP_ALIVE_SECONDS = 75


def new_app(max_bytes: int, build: Callable[..., FastAPI] = FastAPI, **options: Any) -> FastAPI:
    """An application that limits a request's body, and words an `HTTPException` as a `failure`."""
    # Otherwise an environment variable could have FastAPI export requests, which hold texts.
    telemetry = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    app = build(title="simplextune", max_body_size=max_bytes, telemetry=telemetry, **options)

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return failure(error.status_code, error.detail, error.headers)

    return app


def json_response(
    value: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """JSON that is escaped to ASCII, so that it can hold a file's name with invalid Unicode."""
    return Response(json.dumps(value, default=asdict), status, headers, "application/json")


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """The form of every error: {"error": what is wrong, and what to do}."""
    return json_response({"error": message}, status, headers)


class Guard:
    """Wraps an application. `check` sees each request before its body is read, and may refuse it.

    Every response gets `headers`.
    """

    def __init__(
        self,
        app: FastAPI,
        check: Callable[[Request], Response | None],
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._app, self._check, self._headers = app, check, headers or {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        request = Request(scope)
        answer = self._check(request) or self._too_large(request) or self._app
        await answer(scope, receive, send_with_headers)

    def _too_large(self, request: Request) -> Response | None:
        """FastAPI enforces the limit, but for a declared length its refusal is not JSON."""
        limit = self._app.max_body_size or 0
        if int(request.headers.get("content-length", 0)) <= limit:
            return None
        return failure(413, f"The request is over {limit:,} bytes. Send less text at once.")


def names_this_machine(request: Request) -> bool:
    """Whether the Host header is local. By DNS rebinding, a site can come under its own name."""
    host = request.headers.get("host", "localhost")
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        return name.lower() == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def is_secret(given: str, secret: str) -> bool:
    """Compare a key or a token, in a time that does not tell how much of it is right."""
    return compare_digest(given.encode(errors="replace"), secret.encode())


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 is any free one."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        # A name such as localhost can have an address of each family. More clients try IPv4.
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        # Any free port first, which tells a wrong host from a wrong port on every system.
        socket.create_server((address[0], 0, *address[2:]), family=family).close()
    except (OSError, UnicodeError):
        raise InputError(
            f'--host "{host}" is not a name or an address of this machine. Give {LOOPBACK} for '
            "this machine alone, or 0.0.0.0 to admit others, with no port and no http://."
        ) from None
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another with "
            "--port, where 0 is any free one."
        ) from None
    # Connections inherit this. Without it, a reply's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    """Whether only this machine can connect."""
    return ip_address(listener.getsockname()[0]).is_loopback


class Server:
    """Serves an application on a socket. Clients can connect to `address` before `run` starts."""

    def __init__(
        self, app: ASGIApp, listener: socket.socket, seconds_to_finish: int | None = None
    ) -> None:
        self._listener, (host, port, *_) = listener, listener.getsockname()
        self.address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        config = uvicorn.Config(
            app,
            # Windows' default loop stops accepting after one failed accept (cpython#93821).
            loop="asyncio:SelectorEventLoop",
            log_level="error",
            access_log=False,  # It would hold the page's token.
            http="h11",  # Unlike httptools, it limits the size of the headers.
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=seconds_to_finish,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Answer requests until a signal or `stop`, and then finish those that are open."""
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True
