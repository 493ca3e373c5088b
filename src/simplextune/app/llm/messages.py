"""Users' words as JSON in a prompt, and the JSON in a reply, which is seldom JSON alone."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from typing import Any

import json_repair

from simplextune.app.parsing.code_book import CodeBook

_CURLY = "\u201c\u201d\u201e\u00ab\u00bb"
_START = re.compile(rf"\{{(?=\s*(?://.*\s*)?[\"'{_CURLY}])")
_KEY = r"""(?:"(?:\\.|[^\\"\n]){1,300}"|'[^'\n]{1,300}')\s*:\s*"""
_OBJECT = re.compile(f"({_KEY})?{_START.pattern}")
_MOST_OBJECTS = 5_000
# A chat's copy button escapes Markdown's marks outside a code block. JSON has no such escapes.
_ESCAPE = re.compile(r"(\\\\)|\\(?=[][{}()_*#&<>!.+~`|-])")
# A quotation mark ends a string only if JSON's punctuation follows. Others are part of the text.
_END = rf"(?=[ \t]*(?::\s*[\"{_CURLY}{{\[\dn]|,\s*[\"{_CURLY}{{}}\]/]|[\]}}]|,?\s*$))"
_STRING = re.compile(
    rf'"((?:\\.|[^\\\n]){{0,3000}}?)"{_END}|[{_CURLY}](.{{0,3000}}?)[{_CURLY}]{_END}', re.M
)


def as_json(value: Any) -> str:
    """A value on one line, so that no word in it can pass for a line of the prompt."""
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def background(code_book: CodeBook, about: str) -> list[str]:
    """The lines of a prompt that give `about`, and each category's name, parent and description.

    The user's examples stay out, because they may be texts of the sheet.
    """
    listed = [{"name": x.name, "parent": x.parent, "description": x.description} for x in code_book]
    return [
        *[f"The texts are: {as_json(about.strip())}"] * bool(about.strip()),
        "The categories:",
        *(as_json({key: value for key, value in each.items() if value}) for each in listed),
    ]


def json_in(reply: str) -> list[Any]:
    """The JSON objects in a reply. Of one that was cut off, only the finished parts count."""
    values = []
    for part in re.split(r"(?m)^[ \t]*```", _ESCAPE.sub(r"\1", reply)):
        if start := _START.search(part):
            for piece in _objects(_STRING.sub(_straightened, part[start.start() :])):
                with suppress(ValueError, RecursionError):  # Nested more deeply than any answer is.
                    values.append(json_repair.loads(piece))
    return values


def _objects(text: str) -> Iterator[str]:
    """Each valid object, and each damaged one up to the start of the next. A key stays with it.

    Repaired as a whole, a reply that lacks one quotation mark gives a category another's examples.
    """
    starts, end = list(islice(_OBJECT.finditer(text), _MOST_OBJECTS)), 0
    for start, following in zip_longest(starts, starts[1:]):
        if start.end() <= end:
            continue
        try:
            _, end = json.JSONDecoder().raw_decode(text, start.end() - 1)
        except (ValueError, RecursionError):
            if following:
                end = following.start()
            else:
                end = _STRING.sub(lambda string: " " * len(string[0]), text).rfind("}") + 1
        if end > start.end():
            yield f"{{{text[start.start() : end]}}}" if start[1] else text[start.start() : end]


def _straightened(string: re.Match[str]) -> str:
    """The string between straight quotation marks, with those inside it escaped."""
    content = re.sub(r'(\\.)|"', lambda found: found[1] or '\\"', string[1] or string[2] or "")
    return f'"{content}"'
