"""Describe the public interface as JSON, so that a release's can be compared with today's."""

import inspect
from enum import EnumType
from importlib import import_module
from typing import get_args, get_type_hints

from typer.main import get_command


def find(path):
    """The object at a path such as "simplextune.analysis:amplification"."""
    module, _, names = path.partition(":")
    found = import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found


def arguments(function):
    """The arguments that can be given by position, in order, and every argument's default."""
    given = inspect.signature(function).parameters.values()
    named = [each for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return {
        "positional": [each.name for each in named if each.kind != each.KEYWORD_ONLY],
        "defaults": {
            each.name: "required" if each.default is each.empty else repr(each.default)
            for each in named
        },
    }


def commands(command=None, name="simplextune"):
    """For each command, its flags and its positional arguments, and what each of them takes."""
    command = command or get_command(find("simplextune.app.cli.app:app"))
    found, position = {name: {}}, 0
    for parameter in command.params:
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            position += 1
            spellings = [f"argument {position}"]
        for spelling in spellings:
            found[name][spelling] = {
                "required": parameter.required,
                "switch": bool(getattr(parameter, "is_flag", False)),
                "repeats": parameter.multiple or parameter.nargs == -1,
                "choices": _choices(get_type_hints(command.callback).get(parameter.name)),
            }
    for word, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, f"{name} {word}")
    return found


def _choices(hint):
    if isinstance(hint, EnumType):
        return [member.value for member in hint]
    if isinstance(hint, str):  # of a Literal
        return [hint]
    return [choice for inner in get_args(hint) for choice in _choices(inner)]
