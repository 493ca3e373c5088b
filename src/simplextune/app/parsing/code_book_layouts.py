"""The layouts in which people write a code book: lists, outlines, tables and JSON.

Each reader gives an entry for each category: a dict with some of the `FIELDS`.
"""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from typing import Any

from simplextune.app.tables.cells import Cell, clean, fold, quote
from simplextune.errors import InputError, listing, notify

Entry = dict[str, Any]
Rows = Sequence[Sequence[Cell]]

FIELDS = ("name", "code", "parent", "description", "examples")

# The words of a table's header, by what they say of the column. An earlier set wins.
_HEADER_WORDS = {
    "examples": "example examples quote quotes sample samples beispiel beispiele ankerbeispiel "
    "verbatim verbatims zitat zitate exemple exemples ejemplo ejemplos",
    "description": "description descriptions definition definitions meaning explanation about "
    "notes criteria beschreibung bedeutung définition descripción definición",
    "parent": "parent main group net oberkategorie hauptkategorie",
    "child": "sub subcategory subcategories subtheme subthemes subtopic subcode child "
    "unterkategorie sous subcategoría",
    "number": "no nr num number id value key # nummer",
    "name": "name names label labels title bezeichnung libellé nom nombre",
    "code": "code codes código",
    "category": "category categories class classes classname labelname target topic topics intent "
    "sentiment tag tags theme themes level kategorie thema catégorie thème categoría categoria",
}
_ROLE_OF_WORD = {word: role for role, words in _HEADER_WORDS.items() for word in words.split()}
_NAMING = ("child", "name", "code", "category")
_CODE = re.compile(r"[^\W\d]{0,3}[-_.]?\d[\d.,_-]*[a-z]?", re.IGNORECASE)
_BULLET = re.compile(r"^(#+|[-*•])\s+")
_TITLE = re.compile(
    r"\b(categories|cod(e|ing) ?(book|frame|list|scheme)|(of|our) (themes|topics|codes|labels)"
    r"|kategorien|codebuch|catégories|categorías)\b|^(themes|topics|codes|labels)$"
)
_OCCASION = re.compile(r"\b(20\d\d|survey|questionnaire|umfrage|befragung|enquête|encuesta)\b")
_NUMBERED = re.compile(r"(\d+(?:\.\d+)*)([.)]|\s*[=-])?\s+(\S.*)")


def from_list(text: str) -> list[Entry]:
    """Names with commas between. If there are semicolons or bars, a name may hold a comma."""
    return [{"name": x} for x in re.split("[|;\n]" if re.search("[|;]", text) else "[,\n]", text)]


def from_lines(text: str, source: str) -> list[Entry]:
    """A category on each line, as "name: description". It may be numbered, or under a parent."""
    numbered = {n: line for n, line in enumerate(text.splitlines()) if clean(line).strip("-=_")}
    lines = list(numbered.values())
    if len(lines) > 1 and _starts_with_title(lines, list(numbered), source):
        lines = lines[1:]
    if len(lines) == 1 and not re.search(r":\s|\t", lines[0]):
        return from_list(lines[0])
    rows = [line.split("\t") for line in lines]
    if lines and len(rows[0]) > 1 and (has_header(rows) or min(map(len, rows)) > 2):
        return from_rows(rows, has_header(rows), source)  # It was copied from a spreadsheet.
    entries: list[Entry] = []
    above: list[tuple[int, Entry]] = []
    for line in lines:
        depth, words = _depth(line), _BULLET.sub("", clean(line)).replace("**", "")
        name, *description = re.split(r":\s|:$|\t", words, maxsplit=1)
        above = [each for each in above if each[0] < depth]
        entries.append({"name": name, "description": "".join(description), "above": above[-1:]})
        above.append((depth, entries[-1]))
    _take_numbers(entries)
    for entry in entries:
        entry["parent"] = next((parent["name"] for _, parent in entry.pop("above")), "")
    return _without_parents(entries, source)


def _depth(line: str) -> int:
    indent = len(line.expandtabs(4)) - len(line.expandtabs(4).lstrip())
    return -1 if re.match(r"#+\s", line) else indent // 2


def _starts_with_title(lines: Sequence[str], numbers: Sequence[int], source: str) -> bool:
    first, *rest = lines
    if first.startswith("# "):
        return not any(line.startswith("# ") for line in rest)
    if _depth(rest[0]) > _depth(first) >= min(map(_depth, rest)):
        return False  # It is the first of several parents.
    is_item = [bool(_BULLET.match(x) or _NUMBERED.fullmatch(x)) for x in map(clean, lines)]
    is_only_colon = [x.rstrip().endswith(":") for x in lines] == [True] + [False] * len(rest)
    leads_in = is_only_colon or (len(rest) > 1 and all(is_item[1:]))
    rows = [re.split(r":\s|\t", clean(line), maxsplit=1) for line in lines]
    return not is_item[0] and has_title(rows, numbers, source, leads_in)


def has_title(rows: Rows, numbers: Sequence[int], source: str, leads_in: bool = False) -> bool:
    """Whether the first row, at line `numbers[0]`, is a title and not a category.

    A title has nothing beside it. It is worded like one, or stands apart, or leads in to a list.
    """
    first, *rest = ([text for text in map(clean, row) if text] for row in rows)
    if len(first) != 1 or not rest or re.match(r"(other|no|none)\b", fold(*first)):
        return False
    gaps = [below - above > 1 for above, below in pairwise(numbers)]
    if _TITLE.search(fold(*first)) or leads_in or (gaps[0] and len(gaps) > 1 and not any(gaps[1:])):
        notify(f"In {source}, {quote(*first)} is taken as a title, and not as a category.")
        return True
    signs: dict[str, Callable[[list[str]], object]] = {
        "has nothing beside it": lambda row: len(row) == 1,
        "starts with a capital": lambda row: row[0][0].isupper() and not row[0][:2].isupper(),
        "names a survey or a year": lambda row: _OCCASION.search(fold(row[0])),
    }
    for words, shows in signs.items():
        if len(rest) > 1 and " " in first[0] and shows(first) and not any(map(shows, rest)):
            raise InputError(
                f"In {source}, {quote(*first)} could be a title or a category, as it alone "
                f"{words}. Delete it or, if it is a category, move it down the list."
            )
    return False


def _take_numbers(entries: list[Entry]) -> None:
    """Read "1. billing" as a code and a name, if all are like that. "2 stars" stays whole."""
    found = [match for entry in entries if (match := _NUMBERED.fullmatch(entry["name"]))]
    is_marked = any(match[2] or "." in match[1] for match in found)
    is_distinct = all(len({match[part] for match in found}) == len(entries) for part in (1, 3))
    if is_marked and is_distinct:
        for entry, match in zip(entries, found, strict=True):
            entry.update(code=match[1], name=match[3])


def from_json(value: Any, source: str) -> list[Entry]:
    """A list of names or of objects, or an object from each name to its description or fields."""
    match value:
        case {"categories": list() | dict() as inner} | {"classes": list() | dict() as inner}:
            if len(value) == 1:
                return from_json(inner, source)
        case list() if value and all(isinstance(each, dict) for each in value):
            header = list(dict.fromkeys(key for each in value for key in each))
            return from_rows([header, *([*map(x.get, header)] for x in value)], True, source)
        case list() if not any(isinstance(each, list | dict) for each in value):
            return [{"name": each} for each in value]
    if not isinstance(value, dict):
        raise InputError(f"{source} must be a list of categories, or an object with a key each.")
    entries = []
    for name, fields in value.items():
        given = fields if isinstance(fields, dict) else {"description": fields}
        entry = {fold(key): each for key, each in given.items()}
        if isinstance(fields, list) or (entry and entry.keys().isdisjoint(FIELDS)):
            raise InputError(
                f"{source}: what stands under {quote(name)} could be examples or subcategories. "
                'Write examples as {"NAME": {"examples": [...]}}, and a subcategory as '
                '{"NAME": {"parent": "..."}}.'
            )
        entries.append(entry | {"name": name, "examples": _examples(entry.get("examples"))})
    return entries


def code_of(entry: Entry) -> str:
    """The code as text. "1." and "1.0" are 1."""
    return re.sub(r"^(\d+)\.0?$", r"\1", clean(entry.get("code")))


def has_header(rows: Rows) -> bool:
    """Whether the first row names the columns. "Value" alone may be a category."""
    roles = [_role(cell) for cell in rows[0]]
    if set(roles) - {None, "number", "parent"} or (len(roles) > 1 and None not in roles):
        return True
    columns = zip_longest(*rows)
    return any(_are_codes(cells[1:]) and clean(cells[0]).isalpha() for cells in columns)


def from_rows(rows: Rows, header: bool, source: str) -> list[Entry]:
    """A table with a row for each category."""
    titled = [(x[0], x[1:]) if header else ("", x) for x in zip_longest(*rows)]
    titled = [(clean(title), cells) for title, cells in titled if any(map(clean, cells))]
    if not titled:
        return []
    titles, columns = zip(*titled, strict=True)
    fields = _fields(titles, columns)
    if unused := [i for i, field in enumerate(fields) if field is None]:
        shown = (quote(titles[i]) if titles[i] else str(i + 1) for i in unused)
        notify(
            f"Ignored these columns of {source}: {listing(shown)}. To use one, call it "
            f"{', '.join(FIELDS[:-1])} or {FIELDS[-1]}."
        )
    # An outline names each parent once. A column called "parent" is blank where there is none.
    is_outline = "parent" in fields and "parent" not in fold(titles[fields.index("parent")])
    entries: list[Entry] = []
    parent = ""
    for row in zip(*columns, strict=True):
        entry: Entry = {"examples": []}
        for field, cell in zip(fields, row, strict=True):
            if field == "examples":
                entry[field] += _examples(cell)
            elif field and clean(cell):
                entry[field] = cell
        parent = clean(entry.get("parent")) or (parent if is_outline else "")
        if "name" in entry:
            entries.append(entry | {"parent": parent})
        elif name := entry.get("parent", entry.get("code")):
            entries.append(entry | {"name": name, "parent": ""})
        elif entries:  # More examples of the category above.
            entries[-1]["examples"] += entry["examples"]
    return _without_parents(entries, source)


def _fields(titles: Sequence[str], columns: Rows) -> list[str | None]:
    """The field that each column holds, from its title where that is known, and its cells."""
    if "name" in (keys := [*map(fold, titles)]) and set(keys) <= set(FIELDS):
        return [*keys]
    roles = [_role(title) for title in titles]
    fields: list[str | None] = [x if x == "examples" else None for x in roles]
    free = [i for i, field in enumerate(fields) if field is None]

    def take(field: str, found: Sequence[int]) -> None:
        if found := [i for i in found if i in free]:
            fields[found[0]] = field
            free.remove(found[0])

    take("description", [i for i in free if roles[i] == "description" and len(free) > 1])
    coded = [i for i in free if _are_codes(columns[i])]
    worded = [i for i in free if i not in coded]
    named = [i for i in worded if roles[i] in _NAMING]
    # With no other column of names, the codes are the names, and a second column describes them.
    if named or len(worded) > 1:
        take("code", sorted(coded, key=lambda i: _groups_rows(columns[i])))
        take("parent", [i for i in worded if roles[i] == "parent" and len(worded) > 1])
        named = [i for i in named or worded if i in free]
        if len(named) > 1 and "parent" not in fields:
            children = [i for i in named if roles[i] == "child"]
            groups = [i for i in named[:-1] if _groups_rows(columns[i]) and any(titles)]
            take("parent", [i for i in named if i not in children][:1] if children else groups[:1])
        if len(named := [i for i in named if i in free]) > 1 and "code" not in fields:
            take("code", [i for i in named if roles[i] == "code" and _are_short(columns[i])])
        take("name", sorted(named, key=lambda i: (roles[i] != "child", _groups_rows(columns[i]))))
        take("code", [i for i in free if roles[i] == "number" and "code" not in fields])
    if "name" not in fields:
        take("name", free)
    if "description" not in fields:
        own = [i for i in free if len(x := [*filter(None, map(fold, columns[i]))]) == len(set(x))]
        take("description", [i for i in own if not _are_codes(columns[i])])
    return fields


def _role(title: Cell) -> str | None:
    """What a title says of its column, if all its words are those of a header."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", clean(title))
    words = set(re.findall(r"[^\W\d_]+|#", fold(spaced))) - {"of", "the", "short", "full", "s"}
    roles = {_ROLE_OF_WORD.get(word) for word in words}
    return None if None in roles else next((x for x in _HEADER_WORDS if x in roles), None)


def is_code(text: str) -> bool:
    """Whether a text is like "3", "1.2" or "A4"."""
    return bool(_CODE.fullmatch(text))


def _are_codes(cells: Sequence[Cell]) -> bool:
    filled = [text for text in map(clean, cells) if text]
    return bool(filled) and all(map(is_code, filled))


def _are_short(cells: Sequence[Cell]) -> bool:
    return all(" " not in clean(cell) for cell in cells) and not _groups_rows(cells)


def _groups_rows(cells: Sequence[Cell]) -> bool:
    """Whether a column has blanks or repeats, as one of parents does."""
    return len(set(map(fold, cells)) - {""}) < len(cells)


def _examples(cell: Cell) -> list[Cell]:
    if isinstance(cell, list | tuple):
        return list(cell)
    text = clean(cell)
    return [_BULLET.sub("", x) for x in text.split("\n" if "\n" in text else "|")]


def _without_parents(entries: list[Entry], source: str) -> list[Entry]:
    """Leave out the entries that are the parents of others: by name, or as 1 is of 1.2."""
    by_code = {code_of(x): x["name"] for x in entries if "code" in x}
    for entry in entries:
        above = code_of(entry).rpartition(".")[0]
        parent = entry["parent"] or above
        entry["parent"] = by_code.get(parent, entry["parent"])
    parents = {fold(entry["parent"]) for entry in entries}
    is_parent = [fold(x["name"]) in parents - {fold(x["parent"])} for x in entries]
    if dropped := [quote(x["name"]) for x, is_ in zip(entries, is_parent, strict=True) if is_]:
        notify(f"In {source}, these are parents, and not categories: {listing(dropped)}.")
    return [entry for entry, is_ in zip(entries, is_parent, strict=True) if not is_]
