"""Faults that only Windows would show, found by reading the source."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
# For each way of opening text, the position of its encoding among the arguments.
ENCODING_POSITION = {"read_text": 0, "write_text": 1, "TextIOWrapper": 1}


def lines_without_an_encoding(code):
    found = []
    for call in (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)):
        name = getattr(call.func, "attr", getattr(call.func, "id", ""))
        mode = call.args[:1] if isinstance(call.func, ast.Attribute) else call.args[1:2]
        modes = [each.value for each in mode if isinstance(each, ast.Constant)]
        opens_text = name == "open" and {"r", "w", "a", "x"} & set(modes)
        position = 2 if opens_text else ENCODING_POSITION.get(name)
        given = "encoding" in {keyword.arg for keyword in call.keywords}
        if position is not None and len(call.args) <= position and not given:
            found.append(call.lineno)
    return found


@pytest.mark.parametrize("code", ["p.read_text()", "p.write_text(x)", "p.open('w', newline='')"])
def test_a_missing_encoding_is_found(code):
    assert lines_without_an_encoding(code) == [1]


def test_text_files_are_never_opened_in_the_systems_own_encoding():
    found = [
        f"{path.relative_to(SOURCE)}:{line}"
        for path in SOURCE.rglob("*.py")
        for line in lines_without_an_encoding(path.read_text("utf-8"))
    ]
    assert found == []
