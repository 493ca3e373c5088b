"""Filling a report's template, and saving it. It has no script, and all text is escaped."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.cells import cell_len, set_cell_size

from simplextune.errors import OutputError, count
from simplextune.store.files import StrPath, atomic_file, check_writable, expand

# Every report starts with this, which tells it apart from a page that must not be replaced.
OPENING = "<!doctype html>\n<!-- A simplextune report -->\n"
AUTHOR = "simplextune"  # of a workbook


def check_report(
    path: StrPath, model: StrPath, inputs: Iterable[StrPath], or_workbook: bool = False
) -> None:
    """Before any work: refuse a path that cannot be written, or that holds another file."""
    check_writable(path, folder=False)
    target, folder = expand(path).resolve(), expand(model).resolve()
    if target.exists() and any(x.exists() and x.samefile(target) for x in map(expand, inputs)):
        fault = "is an input, which is never replaced. Choose another name"
    elif expand(path).suffix.lower() not in (".html", ".htm", *[".xlsx"] * or_workbook):
        fault = "would not open. End its name with .html" + " or .xlsx" * or_workbook
    elif target.is_relative_to(folder) or folder.is_relative_to(target):
        fault = f"would share a path with {model}, which holds only the model. Put it beside that"
    elif target.exists() and not _is_replaceable(path):
        fault = "exists and is not a report, or has been edited. Choose another name"
    else:
        return
    raise OutputError(f"{path} {fault}.")


def save_report(path: StrPath, html: str) -> None:
    with atomic_file(path) as draft:
        # A file's name may hold bytes that are not text.
        draft.write_text(html, encoding="utf-8", errors="replace")


def is_workbook(path: StrPath) -> bool:
    return expand(path).suffix.lower() == ".xlsx"


def _is_replaceable(path: StrPath) -> bool:
    """A workbook is not, once someone has saved it, since it may hold their work."""
    try:
        if is_workbook(path) and expand(path).stat().st_size:
            with ZipFile(expand(path)) as archive:
                read = ElementTree.fromstring(archive.read("docProps/core.xml")).findtext
            return (read("{*}lastModifiedBy"), read("{*}modified")) == (AUTHOR, read("{*}created"))
        with expand(path).open(encoding="utf-8", errors="replace") as file:
            return file.read(len(OPENING)) in (OPENING, "")
    except (OSError, BadZipFile, KeyError, ElementTree.ParseError):
        return False


def render_template(template: str, /, **values: Any) -> str:
    """A whole page."""
    return OPENING + _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    from simplextune.app.report import wording  # `check_report` need not wait for these.
    from simplextune.tasks import metrics

    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.0%}".format,
        "thousands": "{:,}".format,
        "counted": count,
        "number": metrics.format_number,
        "metric_name": metrics.metric_name,
        "cut": _truncate,
        "ends": _truncate_middle,
        "breakable": _breakable,
    }
    environment.globals |= {"score": metrics.format_score, "meanings": wording.MEANINGS}
    return environment


def _truncate(text: str, width: int) -> str:
    """The text in at most `width` columns, where a Chinese character takes two."""
    return text if cell_len(text) <= width else set_cell_size(text, width - 1).rstrip() + "…"


def _truncate_middle(label: str, width: int) -> str:
    """The label without its middle if it is too long, since long labels often start alike."""
    if cell_len(label) <= width:
        return label
    return _truncate(label, width // 2 + 1) + set_cell_size(label[::-1], width // 2 - 1)[::-1]


def _breakable(label: str) -> Markup:
    """The label as escaped HTML, with a line break allowed after each _, | and /."""
    return Markup("<wbr>").join(re.split(r"(?<=[_|/])", label))
