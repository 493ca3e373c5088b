"""The arguments that several commands share. Each is None, or off, unless the user typed it."""

import glob
from collections.abc import Callable, Collection, Mapping
from enum import StrEnum
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


class TaskName(StrEnum):
    classify = "classify"
    multilabel = "multilabel"
    regress = "regress"
    generate = "generate"


class ExportFormat(StrEnum):
    peft = "peft"
    merged = "merged"
    pipeline = "pipeline"
    onnx = "onnx"
    bundle = "bundle"


FORMATS = "CSV, TSV, xlsx, JSON Lines, JSON or Parquet"


def matching_files(name: str) -> list[str]:
    """The files that a pattern such as round*.csv names. Windows' shells pass it on as it is."""
    is_pattern = not {"*", "?"}.isdisjoint(name) and not Path(name).exists()
    return sorted(glob.glob(name) if is_pattern else ()) or [name]  # noqa: PTH207


def _find_model(name: str) -> str:
    """The folder as it was typed, or the folder to which a model on the Hub is downloaded."""
    from simplextune.hub import find_model
    from simplextune.store.files import expand

    folder = find_model(name)
    return name if folder == expand(name) else str(folder)


def _check_model(name: str) -> str:
    """Report a missing or wrong folder at once, before a command imports anything slow."""
    from simplextune.store.storage import read_manifest

    read_manifest(path := _find_model(name))
    return path


def _check_model_or_export(name: str) -> str:
    from simplextune.runtime import is_export

    path = _find_model(name)
    return path if is_export(path) else _check_model(path)


ModelOrExport = Annotated[
    str,
    Argument(
        metavar="MODEL",
        callback=_check_model_or_export,
        help="A saved model or its ONNX export: a folder, or USER/NAME[@REVISION] on the Hub.",
    ),
]
Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        callback=_check_model,
        help="A saved model: a folder, or USER/NAME[@REVISION] on the Hub.",
    ),
]
OptionalModel = Annotated[
    str | None,
    Option(
        "--model",
        metavar="MODEL",
        callback=lambda name: name and _check_model_or_export(name),
        help="A model, which gives the columns and the categories.",
    ),
]
Other = Annotated[
    str | None, Option(metavar="NAME", help="A category for the texts that fit no other.")
]
Data = Annotated[str, Argument(metavar="DATA", help=f"A {FORMATS} file, or - for stdin.")]
Text = Annotated[
    list[str] | None,
    Option("--text", metavar="COL", help="The text column. Repeat it to join several."),
]
Pair = Annotated[
    str | None, Option("--text-pair", metavar="COL", help="The second text of each pair.")
]
Label = Annotated[
    list[str] | None,
    Option("--label", metavar="COL", help="The label column. Repeat it for 0/1 columns."),
]
Sheet = Annotated[
    str | None, Option("--sheet", metavar="NAME", help="A workbook's sheet, by name or number.")
]
Encoding = Annotated[
    str | None,
    Option("--encoding", metavar="NAME", help="A text file's, if its letters look wrong."),
]
HeaderRow = Annotated[
    int | None,
    Option("--header-row", metavar="N", min=1, help="The row that holds the column names, from 1."),
]
Output = Annotated[
    str | None,
    Option(
        "--output",
        "-o",
        metavar="FILE",
        help="The file to write, in the format of its extension. Without it, CSV on stdout.",
    ),
]
Force = Annotated[bool, Option("--force", help="Replace FILE if it exists.")]
Verbatim = Annotated[
    bool, Option("--verbatim", help="Put no apostrophe before CSV cells that look like formulas.")
]
Report = Annotated[
    str | None,
    Option("--report", metavar="FILE.html", help="Also write a page on how good the model is."),
]
INSTEAD_OF_REPORT = (
    "Leave it out: evaluate prints the scores, and predict shows what the model writes."
)
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def optional(kind: Any, metavar: str | None, text: str, *flags: str, least: Any = None) -> Any:
    """An option for `passes_on`. Without `flags`, it is named after its argument."""
    return Annotated[kind | None, Option(*flags, metavar=metavar, help=text, min=least)]


def passes_on(added: Mapping[str, Any], gather: Callable = dict) -> Callable[[Callable], Callable]:
    """Give a command more options. Its first argument is then `gather(**those that were typed)`."""

    def decorate(command: Callable) -> Callable:
        @wraps(command)
        def run(*earlier: Any, **values: Any) -> None:
            typed = {name: x for name in added if (x := values.pop(name)) is not None}
            command(gather(**typed), *earlier, **values)

        parameters = [*signature(command).parameters.values()][1:] + [
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint)
            for name, hint in added.items()
        ]
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


DEVICE = optional(str, "D", "cpu, cuda, cuda:1 or mps.")
_READING = {
    "text": Text,
    "pair": Pair,
    "label": Label,
    "sheet": Sheet,
    "encoding": Encoding,
    "header_row": HeaderRow,
}


def reads_data(*, without: Collection[str] = ()) -> Callable[[Callable], Callable]:
    """Give a command the options for reading a file, as its first argument: a `DataOptions`."""

    def gather(**typed: Any) -> Any:
        from simplextune.app.parsing.options import DataOptions

        return DataOptions(**typed)

    return passes_on({name: x for name, x in _READING.items() if name not in without}, gather)
