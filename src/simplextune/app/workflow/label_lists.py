"""Label cells that hold a list or an object, either as such or written as text."""

import ast
import json
import re
from collections.abc import Sequence

from simplextune.app.tables.cells import Cell, clean, is_blank

# The keys under which Label Studio puts an answer about a whole text.
_ANSWER_KEYS = ("choices", "taxonomy", "rating", "number")
# An item in quotes, or a bare one. NumPy writes its arrays without commas.
_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))""")
_QUOTED_LIST = re.compile(r"""\[\s*['"].*\]""", re.DOTALL)
_NUMBER_ARRAY = re.compile(r"\[[\d.\s]+\]")
_MARKS = {"0": 0, "0.": 0, "0.0": 0, "false": 0, "1": 1, "1.": 1, "1.0": 1, "true": 1}
_LONGEST_PARSED = 100_000


def unpack(cell: Cell) -> list[Cell] | None:
    """The labels in a list or an object, or None for any other cell, such as "[urgent]"."""
    value = _parse(clean(cell)) if isinstance(cell, str) else cell
    if isinstance(value, dict):
        return _object_labels(value)
    if not isinstance(value, list | tuple | set):
        return None
    labels: list[Cell] = []
    for item in sorted(value, key=str) if isinstance(value, set) else value:
        nested = _object_labels(item) if isinstance(item, dict) else None
        labels += [item] if nested is None else nested
    return [label for label in labels if not is_blank(label)]


def split_bracketed(text: str) -> list[str]:
    """The items of a list such as [a, b] or ['a' 'b'], with or without quotes."""
    return ["".join(item) for item in _ITEM.findall(text[1:-1])]


def indicator(items: Sequence[Cell]) -> list[int] | None:
    """The items as 0s and 1s, if there are several and each is one of those."""
    marks = [_MARKS.get(str(item).lower()) for item in items]
    return [mark or 0 for mark in marks] if len(marks) > 1 and None not in marks else None


def indicator_length(lists: Sequence[list[Cell] | None]) -> int:
    """The number of labels if a column's lists have a 0 or a 1 for each label, and otherwise 0.

    [0, 1] is read as the labels 0 and 1 instead if other rows have lists such as [0] or [2].
    """
    filled = [items for items in lists if items]
    vectors = [marks for items in filled if (marks := indicator(items))]
    if len(vectors) < len(filled) and all(sorted(marks) == [0, 1] for marks in vectors):
        return 0
    return len(vectors[0]) if vectors else 0


def _parse(text: str) -> object:
    if not text.startswith(("[", "{", "('", '("')) or len(text) > _LONGEST_PARSED:
        return None
    try:
        # Numbers stay as they were written, so that the label 1.10 does not become 1.1.
        return json.loads(text, parse_float=str)
    except (ValueError, RecursionError):
        pass
    if _NUMBER_ARRAY.fullmatch(text):
        return text[1:-1].split()
    if _QUOTED_LIST.fullmatch(text):  # Python would read ['a' 'b'] as the one string "ab".
        return split_bracketed(text)
    try:
        return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def _object_labels(value: dict) -> list[Cell] | None:
    """The labels of a Label Studio answer, or of an object with a 0 or a 1 for each label."""
    for key in _ANSWER_KEYS:
        if len(value) == 1 and key in value:
            answers = value[key] if isinstance(value[key], list) else [value[key]]
            return [" / ".join(map(str, x)) if isinstance(x, list) else x for x in answers]
    marks = {name: _MARKS.get(str(mark).lower()) for name, mark in value.items()}
    return None if None in marks.values() else [name for name, mark in marks.items() if mark]
