"""`simplextune serve`."""

import re
import signal
from typing import Annotated

from typer import Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import say, show
from simplextune.app.http.serving import Limits
from simplextune.errors import InputError


def serve(
    model: options.ModelOrExport,
    host: Annotated[
        str, Option(metavar="H", help="The address to listen on. 0.0.0.0 admits other machines.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 is any free port.")] = 8000,
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", envvar="SIMPLEXTUNE_API_KEY", help="Require this bearer token."),
    ] = None,
    threads: Annotated[
        int | None, Option(metavar="N", min=1, help="The model's threads. By default, one a core.")
    ] = None,
    max_bytes: Annotated[
        int, Option(metavar="N", min=1, help="Refuse a larger request, with 413.")
    ] = Limits.max_bytes,
    max_texts: Annotated[
        int, Option(metavar="N", min=1, help="Refuse a request with more inputs, with 413.")
    ] = Limits.max_texts,
    max_requests: Annotated[
        int, Option(metavar="N", min=1, help="Refuse more open requests, with 429.")
    ] = Limits.max_requests,
) -> None:
    """Answer HTTP requests, as Hugging Face's text-classification endpoints do."""
    from simplextune.app.http.server import Server, is_loopback, listen
    from simplextune.app.http.serving.api import create_app
    from simplextune.app.parsing.model_info import open_for_prediction

    if api_key is not None and not re.fullmatch("[!-~]+", api_key):
        raise InputError("An API key needs ASCII letters, digits or punctuation, and no spaces.")
    with listen(host, port) as listener:
        is_local, limits = is_loopback(listener), Limits(max_bytes, max_texts, max_requests)
        opened = open_for_prediction(model, threads)
        app = create_app(opened, limits, api_key, is_local and api_key is None)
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
