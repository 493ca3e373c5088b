"""Listening on an address, and stopping without losing a request."""

import os
import socket
from ipaddress import ip_address

import uvicorn
from starlette.types import ASGIApp

from simplextune.errors import InputError

# Longer than common load balancers' 60 seconds, so that they close idle connections first.
_KEEP_ALIVE_SECONDS = 75


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 is any free one."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        # A name such as localhost can have an address of each family. More clients try IPv4.
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        code = getattr(error, "errno", None) or 0
        reason = os.strerror(code) if code > 0 else "there is no such host"
        raise InputError(
            f'Cannot listen on port {port} of "{host}": {reason}. Choose another --port or --host.'
        ) from None
    # Connections inherit this. Without it, a reply's body can wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    """Whether only this machine can connect."""
    return ip_address(listener.getsockname()[0]).is_loopback


class Server:
    """Serves an application on a socket. Clients can connect to `address` before `run` starts."""

    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        self._listener, (host, port, *_) = listener, listener.getsockname()
        self.address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        config = uvicorn.Config(
            app,
            log_level="error",
            access_log=False,
            http="h11",  # Unlike httptools, it limits the size of the headers.
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Answer requests until a signal or `stop`, and then finish those that are open."""
        self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True
