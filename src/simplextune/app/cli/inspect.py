"""`simplextune inspect`. It reads the saved folder alone, and loads no backbone."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from simplextune.analysis import describe_updates
from simplextune.app.cli.terminal import show, show_json, show_table
from simplextune.app.cli.wording import validation_line
from simplextune.app.workflow.model_info import Columns
from simplextune.attaching import saved
from simplextune.errors import listing
from simplextune.estimators.loading import read_saved
from simplextune.store import storage


def run(path: str, as_json: bool) -> None:
    is_adapter = storage.read_manifest(path).get("type") == saved.TYPE
    facts = _adapter_facts(path) if is_adapter else _model_facts(path)
    facts["updates"] = describe_updates(path)
    if as_json:
        show_json(facts)
        return
    show_table((name, value) for name, value in _lines(facts).items() if value)
    if facts["updates"]:
        show()
        _show_updates(facts["updates"])


def _adapter_facts(path: str) -> dict[str, Any]:
    description, tensors = saved.read_adapter(path)
    return description.manifest() | {"saved_values": _size(tensors)}


def _model_facts(path: str) -> dict[str, Any]:
    manifest, tensors = read_saved(path)
    values = manifest.model_dump(mode="json")
    return {
        "type": manifest.type,
        "task": manifest.task.name,
        "labels": manifest.task.labels,
        "columns": Columns.from_saved(manifest.columns).model_dump(
            include={"text", "pair", "label"}
        ),
        "backbone": values["backbone"],
        "bundled": manifest.bundled is not None,
        "adapters": values["recipe"]["adapter"],
        "n_vertices": manifest.recipe.n_vertices,
        "saved_values": _size(tensors),
        **{name: values[name] for name in ("rows", "validation", "recipe", "arguments", "history")},
    }


def _size(tensors: Mapping[str, Tensor]) -> int:
    return sum(tensor.numel() for tensor in tensors.values())


def _lines(facts: dict[str, Any]) -> dict[str, str | None]:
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
    if facts["type"] == saved.TYPE:
        return {**lines, "Also trained": listing(facts["also_train"], 20)}
    return {
        **lines,
        "Maximum length": f"{facts['recipe']['max_length']} tokens",
        "Text": listing(facts["columns"]["text"], 20),
        "Second text": facts["columns"]["pair"],
        "Label": listing(facts["columns"]["label"], 20),
        "Classes": listing(facts["labels"], 20),
        "Trained on": f"{facts['rows']:,} rows",
        "Validation": validation_line(facts["validation"]),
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
