"""`simplextune label`."""

import os
from typing import Annotated

from typer import Argument, Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import say, show
from simplextune.cores import usable_cores


def label(
    data: Annotated[str, Argument(metavar="DATA", help=f"A {options.FORMATS} file.")],
    classes: Annotated[
        str | None,
        Option(metavar="LIST|FILE", help='Categories to start with, as "a, b, c" or in a file.'),
    ] = None,
    other: Annotated[
        str | None, Option(metavar="NAME", help="A category for the texts that fit no other.")
    ] = None,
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
        Option(metavar="ID", help="fast, balanced, accurate, multilingual, a Hub id or a folder."),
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

    from simplextune.app.http.page.api import Suggested
    from simplextune.app.http.page.server import PageServer
    from simplextune.app.http.server import LOOPBACK, listen
    from simplextune.app.project import Project
    from simplextune.app.workflow.class_files import parse_classes
    from simplextune.app.workflow.options import DataOptions

    suggested = Suggested({} if classes is None else parse_classes(classes), other)
    reading, names = DataOptions(text, None, label, sheet, encoding, header_row), suggested.classes
    with (
        listen(LOOPBACK, port) as listener,
        Project(data, project, reading, classes=list(names), backbone=backbone) as opened,
    ):
        server = PageServer(opened, listener, suggested)
        show(server.address)
        if opened.snapshot.state.is_started and (classes or other):
            say("This project has its categories already. Change them on its Categories page.")
        say(f"Your work is saved in {opened.folder} as you go. To stop, press Ctrl-C.")
        with server.redirect_file() as link:
            if not no_browser:  # With some browsers, this call does not return.
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            opened.learner.start()  # Only now, because importing torch would delay the page.
            server.run()


def _share_the_cores() -> None:
    """Give this process and the training process half of the cores each, unless the user chose."""
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // 2)))
