"""A file that says in plain words what each label means."""

from collections.abc import Sequence

from simplextune.errors import InputError, listing, notify
from simplextune.files import StrPath
from simplextune.labelling.labels import label_key
from simplextune.tables.cells import clean, quote
from simplextune.tables.reading import read_table


def read_descriptions(path: StrPath, classes: Sequence[str]) -> dict[str, str]:
    """From a table of two columns, with a header or not, or a JSON object of label to phrase."""
    table, known = read_table(path), {label_key(name): name for name in classes}
    named = [label_key(name) in known for name in table.header]
    if table.origin.unit != "row" and not table.origin.delimiter and len(table) == 1 and any(named):
        pairs = list(zip(table.header, table.rows[0], strict=True))
    elif len(table.columns) == 2:
        rows = [table.header, *table.rows] if named[0] else table.rows
        pairs = [(label, phrase) for label, phrase in rows]
    else:
        raise InputError(
            f"{table.name} needs two columns: each label, and its description. "
            f"{table.list_columns()}"
        )
    keyed = [(label_key(label), clean(phrase)) for label, phrase in pairs]
    found = {known[key]: phrase for key, phrase in keyed if key in known and phrase}
    if not found:
        raise InputError(
            f"{table.name} describes none of the labels, which are: {listing(classes)}. "
            "Put a label first in each row, and its description second."
        )
    if spare := [quote(label) for label, _ in pairs if label_key(label) not in known]:
        notify(f"{table.name} describes labels that no row has: {listing(spare)}.")
    return found
