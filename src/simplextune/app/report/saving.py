"""Where a report may go, and writing it there."""

from collections.abc import Iterable

from simplextune.errors import OutputError
from simplextune.store.files import StrPath, atomic_file, check_writable, expand

# Every report starts with this, which tells it apart from a page that must not be replaced.
OPENING = "<!doctype html>\n<!-- A simplextune report -->\n"


def check_report(path: StrPath, model: StrPath, inputs: Iterable[StrPath]) -> None:
    """Before any work: refuse a path that cannot be written, or that holds another file."""
    check_writable(path, folder=False)
    target, folder = expand(path).resolve(), expand(model).resolve()
    if target.exists() and any(x.exists() and x.samefile(target) for x in map(expand, inputs)):
        fault = "is an input, which is never replaced. Choose another name"
    elif expand(path).suffix.lower() not in (".html", ".htm"):
        fault = "would not open in a browser. End its name with .html"
    elif target.is_relative_to(folder) or folder.is_relative_to(target):
        fault = f"would share a path with {model}, which holds only the model. Put it beside that"
    elif target.exists() and not _is_replaceable(path):
        fault = "exists and is not a report, so it is left alone. Choose another name"
    else:
        return
    raise OutputError(f"{path} {fault}.")


def save_report(path: StrPath, html: str) -> None:
    with atomic_file(path) as draft:
        # A file's name may hold bytes that are not text.
        draft.write_text(html, encoding="utf-8", errors="replace")


def _is_replaceable(path: StrPath) -> bool:
    try:
        with expand(path).open(encoding="utf-8", errors="replace") as file:
            return file.read(len(OPENING)) in (OPENING, "")
    except OSError:
        return False
