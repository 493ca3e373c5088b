"""What one label cell holds: a label, several of them, a list, an object, or a mark."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

from simplextune.app.tables.cells import Cell, clean, fold, is_blank, spell
from simplextune.app.tables.names import name_key

NO_LABEL = "none"  # What a cell says where a row may have several labels, and none applies.
HASH = re.compile(r"(?<=\S)#(?=\w)")  # Joins doccano's labels. The "#" of "C#" ends its label.

_YES = {"1", "true", "yes", "y", "x", "✓", "✔", "☑", "✅"}
_NO = {"0", "false", "no", "n"}
_MARKS = {"0": 0, "0.": 0, "0.0": 0, "false": 0, "1": 1, "1.": 1, "1.0": 1, "true": 1}
# The keys under which Label Studio puts an answer about a whole text.
_ANSWER_KEYS = ("choices", "taxonomy", "rating", "number")
# An item in quotes, or a bare one. NumPy writes its arrays without commas.
_ITEM = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))""")
_QUOTED_LIST = re.compile(r"""\[\s*['"].*\]""", re.DOTALL)
_NUMBER_ARRAY = re.compile(r"\[[\d.\s]+\]")
_LONGEST_PARSED = 100_000


def as_label(cell: Cell) -> str:
    """The cell as text, with a whole number written as one."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else spell(cell)


def label_key(label: Cell) -> str:
    """A key that is equal for two spellings of one label.

    It ignores case, spacing and a final full stop. 1.0 is 1, because pandas saves whole numbers
    that way in a column with blanks.
    """
    return _text_key(as_label(label))


@lru_cache(maxsize=4096)  # A column has many rows and few labels.
def _text_key(text: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0$|(?<=\w{2})\.$", r"\1", fold(text))


def join_labels(labels: Sequence[str]) -> str:
    """The cell that is read back as these labels."""
    return "|".join(labels) or NO_LABEL


def possible_labels(cell: Cell) -> list[Cell]:
    """The cell, and its parts under each separator: enough to tell whether it names a category."""
    text = as_label(cell)
    parts = (part for marks in ("[|;\n]", "[|;\n,#]") for part in re.split(marks, text))
    return list(dict.fromkeys([text, *map(as_label, unpack(cell) or parts)]))


def is_marked(cell: Cell) -> bool:
    """Whether a cell of a 0/1 column says that its label applies."""
    return label_key(cell) in _YES


def holds_marks(cells: Iterable[Cell]) -> bool:
    """Whether these filled cells could be those of a 0/1 column."""
    return set(map(label_key, cells)) <= _YES | _NO


def marks_for(labels: Sequence[str], columns: Sequence[str]) -> list[int]:
    """The 0/1 cell of each column, for a row with these labels."""
    keys = set(map(name_key, labels))
    return [int(name_key(column) in keys) for column in columns]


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


def indicator_length(cells: Iterable[Cell]) -> int:
    """The number of labels if a column's lists have a 0 or a 1 for each label, and otherwise 0.

    [0, 1] is read as the labels 0 and 1 instead if other rows have lists such as [0] or [2].
    """
    filled = [items for items in map(unpack, cells) if items]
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


def _split(text: str, separator: str) -> list[str]:
    """Split at a one-character separator, but not inside round brackets."""
    masked = re.sub(r"\([^()|]*\)", lambda inside: "_" * len(inside[0]), text)
    cuts = [match.start() for match in re.finditer(separator, masked)]
    return [text[start + 1 : end] for start, end in pairwise([-1, *cuts, len(text)])]


class Splitter:
    """Splits the cells of one column into labels, which may themselves hold a separator.

    `|`, `;` and a line break always separate. A comma does unless the column uses those, or the
    words on its two sides never occur apart, as in a form's option "Prices, fees and refunds".
    Any other separator must stand between labels that are known or also occur alone. Nothing
    splits a known label, or the inside of brackets.
    """

    _WEAK = re.compile(r"[/+&\uff0c\u3001]|(?<=\d) (?=\d)")  # With the commas of CJK.
    _MOST_COMMAS = 8  # in one label

    def __init__(self, cells: Iterable[str], known: Iterable[str]) -> None:
        self._cells, self._known = Counter(cells), set(map(label_key, known))
        parts = [part for cell in self._cells for part in self._parts(cell)]
        self._alone = self._known.union(map(label_key, parts))
        unknown = (cell for cell in self._cells if label_key(cell) not in self._known)
        self._has_bars = any(re.search("[|;]", cell) for cell in unknown)
        self._pieces: Counter[str] = Counter()
        self._pairs: Counter[tuple[str, str]] = Counter()
        for cell, rows in self._cells.items():
            for part in self._parts(cell):
                keys = list(map(label_key, _split(part, ",")))
                self._pieces.update(dict.fromkeys(keys, rows))
                self._pairs.update(dict.fromkeys(pairwise(keys), rows))

    def split(self, cell: str) -> list[str]:
        labels: list[str] = []
        for part in self._parts(cell):
            pieces = self._at_commas(part)
            pieces = pieces if not self._has_bars or self._are_alone(pieces) else [part]
            for piece in pieces:
                labels += [piece] if label_key(piece) in self._known else self._at_others(piece)
        return [label for label in map(clean, labels) if label]

    def evidence(self) -> str | None:
        """A cell that clearly holds several labels, if there is one.

        A path such as "Billing|Refund" is one label as long as no cell starts with "Refund".
        """
        lists = {cell: list(map(label_key, self.split(cell))) for cell in self._cells}
        firsts = self._known.union(keys[0] for keys in lists.values() if keys)
        singles = {keys[0] for keys in lists.values() if len(keys) == 1}
        for cell, keys in lists.items():
            has_bars = label_key(cell) not in self._known and re.search("[|;]", cell)
            if len(keys) > 1 and (firsts & {*keys[1:]} or (has_bars and keys[0] in singles)):
                return cell
        # Microsoft Forms ends every option with a semicolon.
        is_form = all(cell.endswith(";") for cell in lists)
        return next(iter(lists), None) if is_form else None

    def _parts(self, cell: str) -> list[str]:
        if label_key(cell) in self._known:
            return [cell]
        return split_bracketed(cell) if cell[0] + cell[-1] == "[]" else _split(cell, "[|;\n]")

    def _are_alone(self, labels: Sequence[str]) -> bool:
        return all(label and label_key(label) in self._alone for label in map(clean, labels))

    def _at_others(self, text: str) -> list[str]:
        if len(parts := HASH.split(text)) > 1 and any(self._are_alone([x]) for x in parts):
            return parts
        return parts if self._are_alone(parts := self._WEAK.split(text)) else [text]

    def _at_commas(self, text: str) -> list[str]:
        labels: list[str] = []
        pieces, start = _split(text, ","), 0
        while start < len(pieces):
            ends = range(min(len(pieces), start + self._MOST_COMMAS), start, -1)
            known = (x for x in ends if label_key(",".join(pieces[start:x])) in self._known)
            if (end := next(known, None)) is None:
                end = start + 1
                while end < len(pieces) and self._is_one_label(pieces[start : end + 1]):
                    end += 1
            labels.append(",".join(pieces[start:end]))
            start = end
        return labels

    def _is_one_label(self, pieces: Sequence[str]) -> bool:
        """Whether the last piece continues the label that the others begin."""
        left, right = map(label_key, pieces[-2:])
        rows = self._pairs[left, right]
        if not right or right in self._known or {self._pieces[left], self._pieces[right]} != {rows}:
            return False
        is_sentence = clean(pieces[0])[:1].isupper() and clean(pieces[-1])[:1].islower()
        return is_sentence or (rows > 1 and not right[0].isdigit())
