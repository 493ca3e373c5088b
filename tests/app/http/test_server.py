"""Listening, for both servers."""

import asyncio
import errno
import socket
import sys

import pytest

from simplextune.app.http.server import LOOPBACK, Server, listen
from simplextune.errors import InputError


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("getaddrinfo", socket.gaierror(socket.EAI_NONAME, "Name or service not known")),
        ("getaddrinfo", socket.gaierror(11001, "getaddrinfo failed")),  # Windows
        ("getaddrinfo", socket.gaierror(8, "nodename nor servname provided")),  # macOS
        ("create_server", OSError(errno.EADDRNOTAVAIL, "Cannot assign requested address")),
    ],
)
def test_a_bad_host_is_named_whatever_the_systems_error(monkeypatch, call, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(socket, call, fail)
    with pytest.raises(InputError, match=f'--host "{LOOPBACK}" is not a name or an address'):
        listen(LOOPBACK, 0)


def test_windows_gets_the_loop_that_survives_a_failed_accept(monkeypatch):
    with listen(LOOPBACK, 0) as listener, monkeypatch.context() as windows:
        config = Server(lambda *_: None, listener)._server.config
        windows.setattr(sys, "platform", "win32")
        assert config.get_loop_factory() is asyncio.SelectorEventLoop
