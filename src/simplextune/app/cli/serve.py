"""`simplextune serve`."""

import re
import signal

from simplextune.app.cli.terminal import say, show
from simplextune.app.http.server import Server, is_loopback, listen
from simplextune.app.http.serving.api import create_app
from simplextune.app.http.serving.limits import Limits
from simplextune.app.workflow.model_info import open_for_prediction
from simplextune.errors import InputError


def run(
    path: str, host: str, port: int, api_key: str | None, threads: int | None, limits: Limits
) -> None:
    """Serve a model until SIGTERM or Ctrl-C."""
    if api_key is not None and not re.fullmatch("[!-~]+", api_key):
        raise InputError("An API key needs ASCII letters, digits or punctuation, and no spaces.")
    with listen(host, port) as listener:
        is_local, model = is_loopback(listener), open_for_prediction(path, threads)
        app = create_app(model, limits, api_key, is_local and api_key is None)
        server = Server(app, listener)
        # uvicorn sends itself the signal again when it has finished, which would kill the process.
        earlier = signal.signal(signal.SIGTERM, lambda *_: server.stop())
        try:
            show(server.address)
            if not is_local and api_key is None:
                say("Anyone who can reach this machine can use the model. Set --api-key.")
            say(f"The routes are described at {server.address}/docs. Ctrl-C stops the server.")
            server.run()
        finally:
            signal.signal(signal.SIGTERM, earlier)
