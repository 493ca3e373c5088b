"""The commands that run a server: `label` and `serve`."""

import os
import re
import signal
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, get_app_dir

from simplextune.app.cli import options
from simplextune.app.cli.terminal import say, show
from simplextune.app.http.serving import Limits
from simplextune.cores import usable_cores
from simplextune.errors import InputError


def label(
    data: Annotated[
        str | None,
        Argument(metavar="[DATA]", help=f"A {options.FORMATS} file. Or choose it on the page."),
    ] = None,
    classes: Annotated[
        str | None,
        Option(metavar="LIST|FILE", help='Categories to start with: "a, b, c", or a code book.'),
    ] = None,
    other: options.Other = None,
    project: Annotated[
        str | None, Option(metavar="DIR", help="Where to keep the work, if not DATA.simplextune.")
    ] = None,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The port. 0 picks a free one.")
    ] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Only print the page's address.")
    ] = False,
    backbone: Annotated[
        str | None,
        Option(metavar="ID", help="An alias, a Hub id or a folder. By default, the texts decide."),
    ] = None,
    text: options.Text = None,
    label: Annotated[
        list[str] | None, Option("--label", metavar="COL", help="The label column. It may be new.")
    ] = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Categorise DATA in your browser, with a model that learns as you label."""
    _share_the_cores()
    import threading
    import webbrowser

    from simplextune.app.http.page.server import PageServer
    from simplextune.app.http.page.workspace import Draft, Workspace
    from simplextune.app.http.server import LOOPBACK, listen
    from simplextune.app.parsing.code_book import CodeBook
    from simplextune.app.parsing.options import DataOptions

    code_book = CodeBook() if classes is None else CodeBook.parse(classes)
    reading = DataOptions(
        text=text, label=label, sheet=sheet, encoding=encoding, header_row=header_row
    )
    if data is None and (project or reading != DataOptions()):
        raise InputError("These options are for a file. Name it: simplextune label DATA ...")
    recent = Path(get_app_dir("simplextune"), "recent.json")
    workspace = Workspace(recent, Draft(list(code_book), other), backbone)
    with listen(LOOPBACK, port) as listener, closing(workspace):
        opened = None if data is None else workspace.open(data, project, reading)
        server = PageServer(workspace, listener)
        show(server.address)
        if opened and opened.snapshot.state.is_started and (classes or other):
            say("This project has its categories already. Change them on its Categories page.")
        place = f"in {opened.folder}" if opened else "beside your file"
        say(f"Your work is saved {place} as you go. To stop, press Ctrl-C.")
        with server.redirect_file() as link:
            if not no_browser:  # With some browsers, this call does not return.
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            if opened:
                opened.learner.start()  # Only now, because importing torch would delay the page.
            server.run()


def _share_the_cores() -> None:
    """Give this process and the training process half of the cores each, unless the user chose."""
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // 2)))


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
