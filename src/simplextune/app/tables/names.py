"""The names that people give to columns."""

import re
from collections.abc import Sequence

from simplextune.app.tables.cells import Cell, fold


def name_key(name: Cell) -> str:
    """A comparison key that is equal for "Ticket Text", "ticket_text" and "TicketText"."""
    return re.sub(r"[\s_-]+", "", fold(name))


def _keys(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Each is in order of preference: a column named in the first set beats one in the second.
TEXT_NAMES = (
    _keys("text texte texto sentence utterance"),
    _keys(
        "message body content review comment comments description feedback question query tweet "
        "document abstract input prompt nachricht kommentar commentaire mensaje comentario"
    ),
)
LABEL_NAMES = (
    _keys("label labels class target"),
    _keys(
        "category categories topic topics intent sentiment tag tags theme themes "
        "kategorie thema catégorie categoría categoria"
    ),
    _keys("score rating stars"),
)
CATEGORY_NAMES = LABEL_NAMES[1] | {"code", "codes"}
ID_NAME = re.compile(r"(^|[\s_-])(id|uuid|key|no|nr|number|index|#)$|^unnamed: \d+$")
# What suggests that a row is a header.
_USUAL = _keys("id date subject title response answer code").union(*TEXT_NAMES, *LABEL_NAMES)
_RANK = re.compile(r"^(primary|main|first|secondary|second|third|additional|other)|[.#(]?\d\d?\)?$")


def stem_of(column: str) -> str:
    """The `name_key` without a number or a rank: "code" for "Code 2" and for "Main code"."""
    return _RANK.sub("", name_key(column))


def is_for_labels(column: str) -> bool:
    """Whether a column is named like one of labels."""
    return stem_of(column) in LABEL_NAMES[0] | CATEGORY_NAMES


def usual_names(cells: Sequence[Cell]) -> int:
    """How many of the usual column names, such as "id" and "text", the cells hold."""
    short = (cell for cell in cells if isinstance(cell, str) and 0 < len(cell) < 30)
    return len(_USUAL.intersection(map(name_key, short)))
