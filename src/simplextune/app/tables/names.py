"""The names that people give to columns."""

import re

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
ID_NAME = re.compile(r"(^|[\s_-])(id|uuid|key|no|nr|number|index|#)$|^unnamed: \d+$")
# What suggests that a row is a header.
USUAL_NAMES = _keys("id date subject title response answer code").union(*TEXT_NAMES, *LABEL_NAMES)
