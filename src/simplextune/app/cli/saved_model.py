"""The commands that take only a saved model: `inspect`, `export` and `push`."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument, Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import show, show_json, show_table
from simplextune.errors import listing


def export(
    model: options.Model,
    to: Annotated[options.ExportFormat, Option(help="The format to write.")],
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    rank: Annotated[
        int | None, Option(metavar="N", min=1, help="Reduce the centroid's LoRA to this rank.")
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise an ONNX model to 8 bits.")] = False,
) -> None:
    """Write a model in a format that other tools read."""
    from simplextune.store.files import check_writable

    check_writable(output, folder=True)
    from simplextune.export import export

    for line in export(model, to.value, output, rank=rank, int8=int8):
        show(line)


def push(
    model: Annotated[
        str, Argument(metavar="MODEL", help="The folder of a saved model, or of an export.")
    ],
    name: Annotated[
        str, Argument(metavar="USER/NAME[@BRANCH]", help="The repository. It may be new.")
    ],
    private: Annotated[
        bool | None,
        Option("--private/--public", help="A new repository is private unless you give --public."),
    ] = None,
    message: Annotated[
        str | None, Option("--message", "-m", metavar="TEXT", help="The commit's message.")
    ] = None,
) -> None:
    """Upload a model to the Hugging Face Hub, and print the name of that version."""
    from simplextune.hub import push

    commit = push(model, name, private=private, commit_message=message)
    show(f"{name.partition('@')[0]}@{commit}")


def inspect(model: options.Model, as_json: options.Json = False) -> None:
    """Describe a saved model or adapter. No backbone is loaded."""
    from simplextune.analysis import describe_updates
    from simplextune.attaching.saved import is_adapter

    facts = _adapter_facts(model) if is_adapter(model) else _model_facts(model)
    facts["updates"] = describe_updates(model)
    if as_json:
        show_json(facts)
        return
    show_table((name, value) for name, value in _lines(facts).items() if value)
    if facts["updates"]:
        show()
        _show_updates(facts["updates"])


def _adapter_facts(path: str) -> dict[str, Any]:
    from simplextune.attaching import saved

    description, tensors = saved.read_adapter(path)
    return description.manifest() | {"saved_values": _size(tensors)}


def _model_facts(path: str) -> dict[str, Any]:
    from simplextune.app.parsing.model_info import Columns
    from simplextune.estimators.loading import read_saved

    manifest, tensors = read_saved(path)
    values = manifest.model_dump(mode="json")
    return {
        "type": manifest.type,
        "task": manifest.task.name,
        "labels": manifest.task.labels,
        "columns": Columns.from_saved(manifest.columns).model_dump(
            include={"text", "pair", "label", "teacher"}
        ),
        "backbone": values["backbone"],
        "bundled": manifest.bundled is not None,
        "adapters": values["recipe"]["adapter"],
        "n_vertices": manifest.recipe.n_vertices,
        "saved_values": _size(tensors),
        **{name: values[name] for name in ("rows", "validation", "recipe", "arguments", "history")},
    }


def _size(tensors: Mapping[str, Any]) -> int:
    return sum(tensor.numel() for tensor in tensors.values())


def _lines(facts: dict[str, Any]) -> dict[str, str | None]:
    from simplextune.app.report.wording import validation_line
    from simplextune.tasks.manifest import ValidationScores

    backbone = facts["backbone"]
    revision = f" at {backbone['revision'][:19]}" if backbone["revision"] else ""
    bundled = ", bundled" if facts.get("bundled") else ""
    lines = {
        "Type": facts["type"] + (" (multi-label)" if facts.get("task") == "multilabel" else ""),
        "Backbone": f"{backbone['id'] or backbone['model_class']}{revision}{bundled}",
        "Adapters": "; ".join(map(_adapter_line, facts["adapters"])),
        "Vertices": str(facts["n_vertices"]),
        "Saved values": f"{facts['saved_values']:,}",
    }
    if "also_train" in facts:
        return {**lines, "Also trained": listing(facts["also_train"], 20)}
    return {
        **lines,
        "Maximum length": f"{facts['recipe']['max_length']} tokens",
        "Text": listing(facts["columns"]["text"], 20),
        "Second text": facts["columns"]["pair"],
        "Label": listing(facts["columns"]["label"], 20),
        "Teacher": facts["columns"]["teacher"],
        "Categories": listing(facts["labels"], 20),
        "Trained on": f"{facts['rows']:,} rows",
        "Validation": validation_line(ValidationScores(**facts["validation"])),
    }


def _adapter_line(adapter: dict[str, Any]) -> str:
    settings = (f"{k}={v}" for k, v in adapter.items() if k != "kind" and v is not None)
    return f"{adapter['kind']} ({', '.join(settings)})"


def _show_updates(updates: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> str:
        return "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)

    keys = ("layer", "kind", "size", "effective_rank", "vertex_distance")
    rows = ([cell(update[key]) for key in keys] for update in updates)
    show_table([[key.replace("_", " ") for key in keys], *rows])
