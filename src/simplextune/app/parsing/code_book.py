"""A code book: the categories, each with an optional code, parent, description and examples."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

from simplextune.app.parsing import code_book_layouts as layouts
from simplextune.app.parsing.label_cells import as_label, label_key, possible_labels
from simplextune.app.tables import Table, read_table, read_text, table_writer
from simplextune.app.tables.cells import Cell, clean, is_void, quote
from simplextune.app.tables.jsonfile import parse_json
from simplextune.app.tables.table import FileInfo
from simplextune.errors import InputError, collect_notices, notify
from simplextune.store.files import StrPath, atomic_file, expand
from simplextune.tasks.labels import MOST_LABELS

_FILE_NAME = re.compile(r"\.(csv|tsv|txt|md|xls[xm]?|ods|jsonl?|parquet)$", re.IGNORECASE)
_TYPED = re.compile(r"true|false|-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?")  # Loses no zero.
_TEXT_SUFFIXES = (".txt", ".md", ".json", "")
# How a cell may refer to a category. A later style wins, as where a name is another's code.
_STYLES = (
    *("{parent}" + joint + "{name}" for joint in (" / ", "/", " > ", " - ", ": ")),
    *("{code}" + joint + "{name}" for joint in (" ", ". ", " - ", ": ", " = ")),
    "{code}",
    "{name}",
)


@dataclass(frozen=True)
class Category:
    """One category. A field that it does not have is empty."""

    name: str
    code: str = ""
    parent: str = ""
    description: str = ""
    examples: tuple[str, ...] = ()

    def updated(self, other: "Category") -> "Category":
        """This category under its own name, with every other field that `other` has."""
        fields = {key: value for key, value in asdict(other).items() if value and key != "name"}
        return replace(self, **fields)


@dataclass(frozen=True)
class CodeBook:
    """Categories with distinct names, in the user's order. `of` builds one from any categories."""

    categories: tuple[Category, ...] = ()

    def __iter__(self) -> Iterator[Category]:
        return iter(self.categories)

    def __len__(self) -> int:
        return len(self.categories)

    @property
    def names(self) -> list[str]:
        return [each.name for each in self]

    @property
    def codes(self) -> dict[str, str]:
        return {each.name: each.code for each in self if each.code}

    @property
    def parents(self) -> dict[str, str]:
        return {each.name: each.parent for each in self if each.parent}

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Each way in which a cell may refer to a category, with that category's name."""
        return {cell: name for style in _STYLES for name, cell in self._written(style).items()}

    def _written(self, style: str) -> dict[str, str]:
        """How the categories are written in a style, if they have the fields for it."""
        return {
            each.name: style.format(name=each.name, code=each.code, parent=each.parent)
            for each in self
            if (each.code or "code" not in style) and (each.parent or "parent" not in style)
        }

    def written_like(self, cells: Iterable[Cell]) -> dict[str, Cell] | None:
        """How a column with these cells writes each category, where that is not by its name.

        A sheet that holds codes is filled with codes, and one that holds numbers with numbers.
        None if no cell refers to a category.
        """
        filled = [cell for cell in cells if not is_void(cell)]
        keys = Counter(label_key(label) for cell in filled for label in possible_labels(cell))
        styles = [self._written(style) for style in reversed(_STYLES)]
        uses = [sum(keys[label_key(cell)] for cell in style.values()) for style in styles]
        if not any(uses):
            return None
        written: dict[str, Cell] = {**styles[uses.index(max(uses))]}
        if any(isinstance(cell, int | float) for cell in filled):
            written |= {x: json.loads(y) for x, y in written.items() if _TYPED.fullmatch(y)}
        return {name: cell for name, cell in written.items() if cell != name}

    @cached_property
    def _by_key(self) -> dict[str, Category]:
        by_name = {each.name: each for each in self}
        return {label_key(spelling): by_name[name] for spelling, name in self.spellings.items()}

    def find(self, label: Cell) -> Category | None:
        """The category with this name or code, whatever its case and spacing."""
        return self._by_key.get(label_key(label))

    def is_named_in(self, cell: Cell) -> bool:
        """Whether a cell, which may hold several labels, refers to any category."""
        return any(map(self.find, possible_labels(cell)))

    def updated(self, other: Iterable[Category]) -> "CodeBook":
        """These categories with the fields that `other` gives them, and then its new ones."""
        merged = {each.name: each for each in self}
        for new in other:
            old = merged.get((self.find(new.name) or new).name, new)
            merged[old.name] = old.updated(new)
        return CodeBook(tuple(merged.values()))

    def including(self, names: Iterable[str]) -> "CodeBook":
        """These categories, and then one for each name that is new."""
        known = set(self.names)
        new = (Category(name) for name in dict.fromkeys(names) if name not in known)
        return CodeBook((*self, *new))

    @classmethod
    def of(cls, categories: Iterable[Category], source: str = "The code book") -> Self:
        """Merge repeats of a name. One that is under several parents becomes "Parent / name"."""
        listed = [each for each in categories if each.name]
        spelling = {label_key(each.parent): each.parent for each in reversed(listed)}
        listed = [replace(each, parent=spelling[label_key(each.parent)]) for each in listed]
        places = {(label_key(x.name), label_key(x.parent)) for x in listed if x.parent}
        parents = Counter(name for name, _ in places)
        merged: dict[str, Category] = {}
        for each in listed:
            if each.parent and parents[label_key(each.name)] > 1:
                each = replace(each, name=f"{each.parent} / {each.name}")
            first = merged.get(key := label_key(each.name), each)
            if first.code and each.code and first.code != each.code:
                raise InputError(
                    f"{source} gives {quote(first.name)} the codes {first.code} and {each.code}. "
                    "Keep one, or give each a name of its own."
                )
            examples = tuple(dict.fromkeys(first.examples + each.examples))
            merged[key] = replace(each.updated(first), name=first.name, examples=examples)
        if len(merged) > MOST_LABELS:
            raise InputError(
                f"{source} names {len(merged):,} categories, and the limit is {MOST_LABELS:,}."
            )
        owners: dict[str, str] = {}
        for each in merged.values():
            if each.code and owners.setdefault(each.code, each.name) != each.name:
                raise InputError(
                    f"{source} gives the code {each.code} to both {quote(owners[each.code])} and "
                    f"{quote(each.name)}. Give each its own, and keep the codes as text: as "
                    "numbers, 1.10 and 1.1 are the same."
                )
        return cls(tuple(merged.values()))

    @classmethod
    def parse(cls, value: str) -> Self:
        """From the value of `--classes`: a file's name, or a list such as "a, b, c"."""
        is_file = bool(_FILE_NAME.search(value))
        with suppress(OSError, ValueError, RuntimeError):  # A long list is no valid path.
            is_file = is_file or expand(value).is_file()
        return cls.read(value) if is_file else cls._of(layouts.from_list(value), "--classes")

    @classmethod
    def read(cls, path: StrPath, known: Sequence[str] = ()) -> Self:
        """From a text file, JSON or a table. `known` names tell a first row from a header."""
        name = str(path)
        if expand(path).suffix.lower() in _TEXT_SUFFIXES:
            return cls.from_text(read_text(path), name)
        with collect_notices():  # They are about the header, and the file may have none.
            table = read_table(name)
            rows = [table.header, *table.rows]
            if table.origin.header_rows[:1] > (1,) and not layouts.has_header(rows):
                with suppress(InputError):  # Line 1 is no row, as with Excel's "sep=;".
                    table = read_table(name, header_row=1)
                    rows = [table.header, *table.rows]
        has_header = layouts.has_header(rows) or not table.origin.header_rows
        numbers = [*table.origin.header_rows[-1:], *table.lines]
        if not has_header and layouts.has_title(rows, numbers, name):
            has_header = layouts.has_header(rows := rows[1:])
        if known:
            has_header = set(map(label_key, known)).isdisjoint(map(label_key, rows[0]))
        elif not has_header:
            notify(f"{name} seems to have no header, so {quote(rows[0][0])} is a category too.")
        return cls._of(layouts.from_rows(rows, has_header, name), name)

    @classmethod
    def from_text(cls, text: str, source: str = "The code book") -> Self:
        """From what was typed or pasted: JSON, a list on one line, or a category on each line."""
        is_named_json = source.lower().endswith(".json") and text.strip()
        if not (is_named_json or re.match(r'\s*(\{|\[\s*["{\d\]])', text)):
            return cls._of(layouts.from_lines(text, source), source)
        # Numbers stay as they were written, so that the code 1.10 does not become 1.1.
        return cls.from_json(parse_json(text, source, decimals=str), source)

    @classmethod
    def from_json(cls, value: Any, source: str = "The code book") -> Self:
        """From the value that `to_json` gives, a list of names or objects, or descriptions."""
        return cls._of(layouts.from_json(value, source), source)

    @classmethod
    def _of(cls, entries: Iterable[layouts.Entry], source: str) -> Self:
        def category(entry: layouts.Entry) -> Category:
            examples = filter(None, map(_one_line, entry.get("examples", ())))
            name, parent = _one_line(entry.get("name")), _one_line(entry.get("parent"))
            description = clean(entry.get("description"))
            return Category(name, layouts.code_of(entry), parent, description, tuple(examples))

        if not (book := cls.of(map(category, entries), source)):
            raise InputError(f'{source} names no category. List them, as in "billing, bug".')
        return book

    def to_json(self) -> dict[str, dict[str, Any]]:
        """Each category's fields by its name, without those that are empty."""
        records = {each.name: asdict(each) | {"examples": list(each.examples)} for each in self}
        return {
            name: {key: value for key, value in fields.items() if value and key != "name"}
            for name, fields in records.items()
        }

    def write(self, path: StrPath) -> None:
        """As JSON, or as a table with an example on each line of a cell, by the extension."""
        if str(path).lower().endswith(".json"):
            with atomic_file(path) as draft:
                text = json.dumps(self.to_json(), indent=2, ensure_ascii=False)
                draft.write_text(text + "\n", encoding="utf-8")
            return
        unused = {"code": not self.codes, "parent": not self.parents}
        header = [field for field in layouts.FIELDS if not unused.get(field)]
        records = [asdict(each) | {"examples": "\n".join(each.examples)} for each in self]
        rows = [[record[field] for field in header] for record in records]
        with table_writer(path, as_text=header) as write:
            write(Table.of(FileInfo(str(path)), header, rows))


def _one_line(cell: Cell) -> str:
    return " ".join(clean(as_label(cell)).split())
