"""Users' words as JSON in a prompt, and the JSON in a reply, which is seldom JSON alone."""

import json
import re
from typing import Any

import json_repair

from simplextune.app.parsing.code_book import CodeBook

_CURLY = "\u201c\u201d\u201e\u00ab\u00bb"
_START = re.compile(rf"(?:\[\s*)?\{{\s*[\"'{_CURLY}]")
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
    """The JSON values in a reply. Of one that was cut off, only the finished objects count."""
    values = []
    for part in re.split(r"(?m)^[ \t]*```", reply):
        if start := _START.search(part):
            text = _STRING.sub(_straightened, part[start.start() :])
            outline = _STRING.sub(lambda string: " " * len(string[0]), text)
            if outline.count("{") > outline.count("}"):
                text = text[: outline.rfind("}") + 1]
            try:
                values.append(json_repair.loads(text))
            except (ValueError, RecursionError):  # Nested more deeply than any answer is.
                continue
    return values


def _straightened(string: re.Match[str]) -> str:
    """The string between straight quotation marks, with those inside it escaped."""
    content = re.sub(r'(\\.)|"', lambda found: found[1] or '\\"', string[1] or string[2] or "")
    return f'"{content}"'
