"""Filling the templates. A page has no script and nothing to fetch, and all text is escaped."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.cells import cell_len, set_cell_size

from simplextune.app.report import wording
from simplextune.app.report.saving import OPENING
from simplextune.errors import count


def render_template(template: str, /, **values: Any) -> str:
    """A whole page."""
    return OPENING + _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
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
        "number": wording.number,
        "metric_name": wording.metric_name,
        "cut": _truncate,
        "ends": _truncate_middle,
        "breakable": _breakable,
    }
    environment.globals |= {"score": wording.score, "meanings": wording.MEANINGS}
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
