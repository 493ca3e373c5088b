"""Listening on the loopback address."""

import secrets
import socket

import uvicorn

from simplextune.app.http.page.api import Suggested, create_app
from simplextune.app.http.page.guard import Guard
from simplextune.app.project import Project
from simplextune.errors import InputError

HOST = "127.0.0.1"


def listen(port: int) -> socket.socket:
    """A listening socket. Port 0 is any free one."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Choose another with --port, or "
            "leave that out for a free one."
        ) from error
    # Connections inherit this. Without it, a reply's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server:
    """Serves a project's page. `address` has the token, and accepts connections before `run`."""

    def __init__(
        self, project: Project, listener: socket.socket, suggested: Suggested | None = None
    ) -> None:
        self._listener, port, token = listener, listener.getsockname()[1], secrets.token_urlsafe(24)
        self.address = f"http://{HOST}:{port}/?token={token}"
        config = uvicorn.Config(
            Guard(create_app(project, suggested or Suggested()), port, token),
            log_level="error",
            access_log=False,  # It would hold the token.
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Answer requests until Ctrl-C, or until another thread calls `stop`."""
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True
