"""The text of a model card. It is made from a manifest, and so holds no training text."""

import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import PureWindowsPath
from typing import Any

from simplextune.store.sharing import is_hub_name
from simplextune.store.storage import EXPORT_METADATA
from simplextune.tasks.manifest import ValidationScores
from simplextune.tasks.metrics import format_score, metric_name

_THIS_FOLDER = "path/to/this/folder"
_TASKS = {
    "classes": ("Text classifier", "gives each {} one category"),
    "sets": ("Multi-label text classifier", "gives each {} any number of labels"),
    "numbers": ("Text regressor", "gives each {} a number"),
    "text": ("Text generator", "writes a text for each {}"),
}

Values = Mapping[str, Any]


def model_card(
    manifest: Values, repo_id: str | None = None, *, onnx: bool = False, score: str = ""
) -> str:
    """Markdown, with the Hub's metadata on top.

    Parameters
    ----------
    manifest
        The values of an estimator's or an attached adapter's simplextune.json.
    repo_id
        The model's name on the Hub, for the examples.
    onnx
        Whether the card is for the estimator's ONNX export.
    score
        What to say of an estimator's score, in place of the one on held-out rows.
    """
    if manifest["type"] == "adapter":
        sections = _adapter_sections(manifest, repo_id)
    else:
        sections = _estimator_sections(manifest, repo_id, onnx, score)
    return "\n\n".join([_metadata(manifest, onnx), *sections]) + "\n"


def export_card(export: Values, repo_id: str | None = None) -> str:
    """The card of an export, from its export.json. Only an estimator's graph has a manifest."""
    if "manifest" in export:
        sections = [model_card(export["manifest"], repo_id, onnx=True).rstrip()]
    else:
        sections = [f"# A simplextune model, exported to {_code(export['format'])}"]
    sections.append(f"`{EXPORT_METADATA}` describes the inputs and the outputs.")
    if differences := export.get("differences"):
        sections += ["## Where it differs from the model", *differences]
    return "\n\n".join(sections) + "\n"


def has_local_backbone(manifest: Values) -> bool:
    """Whether the model was trained on a folder, and not on a model from the Hub."""
    return bool(manifest["backbone"]["id"]) and _hub_backbone(manifest) is None


def _metadata(manifest: Values, onnx: bool) -> str:
    fields: dict[str, Any] = {"library_name": "simplextune"}
    if manifest["type"] != "adapter":
        writes = manifest["type"] == "generator"
        fields["pipeline_tag"] = "text-generation" if writes else "text-classification"
    if name := _hub_backbone(manifest):
        fields["base_model"] = name
    kinds = [each["kind"] for each in _adapters(manifest)]
    fields["tags"] = ["simplextune", *kinds, *["onnx"] * onnx]
    # JSON's values are also YAML's.
    return "\n".join(["---", *(f"{key}: {json.dumps(x)}" for key, x in fields.items()), "---"])


def _estimator_sections(manifest: Values, repo_id: str | None, onnx: bool, score: str) -> list[str]:
    targets = (manifest.get("readout") or {}).get("targets", {"form": "text"})
    title, action = _TASKS.get(targets["form"], _TASKS["sets"])
    recipe, unit = manifest["recipe"], "pair of texts" if manifest["pairs"] else "text"
    facts = [
        f"- Backbone: {_backbone(manifest)}",
        f"- Adapters: {_simplex(manifest, recipe['n_vertices'])}",
        f"- Labelled rows: {manifest['rows']:,}",
        f"- Maximum length: {recipe['max_length']} tokens",
    ]
    return [
        f"# {title}",
        f"This model {action.format(unit)}. It was trained with simplextune.",
        "\n".join(facts),
        *_labels(targets.get("labels", []), targets.get("other")),
        "## Score",
        score or _score(ValidationScores(**manifest["validation"])),
        "## Use",
        *_usage(manifest["pairs"], repo_id, onnx),
        "## Training data",
        "This folder has a short hash of each training text. `push` and `export` leave those out."
        if manifest["text_hashes"]
        else "The model's files hold no training text, and no hash of one.",
    ]


def _adapter_sections(manifest: Values, repo_id: str | None) -> list[str]:
    imports, folder = "import simplextune", json.dumps(_THIS_FOLDER)
    if repo_id:
        imports += "\nfrom simplextune.hub import find_model"
        folder = f"find_model({json.dumps(repo_id)})"
    model_class = manifest["backbone"]["model_class"]
    facts = [
        f"- Backbone: {_backbone(manifest)}" + (f", as {_code(model_class)}" * bool(model_class)),
        f"- Adapters: {_simplex(manifest, manifest['n_vertices'])}",
    ]
    return [
        "# Adapter",
        "This adapter was trained in its owner's own loop, so simplextune recorded no score.",
        "\n".join(facts),
        *_labels(manifest.get("labels", [])),
        "## Use",
        "Load the backbone as `model`, and attach the adapter:",
        f"```python\n{imports}\n\nsimplextune.attach(model, {folder})\n```",
    ]


def _labels(labels: list[Any], other: Any = None) -> list[str]:
    note = ": for texts that fit no other category"
    items = [f"- {_code(label)}{note * (other is not None and label == other)}" for label in labels]
    return ["## Categories", "\n".join(items)] if items else []


def _score(validation: ValidationScores) -> str:
    if validation.measured is None:
        return "No labelled row could be held out, so the model has no score."
    name, written = metric_name(validation.metric), partial(format_score, validation.metric)
    text = f"The {name} is {written(validation.measured)} on {validation.rows:,} held-out rows."
    if validation.interval:
        text += f" Its 95% interval is {' to '.join(map(written, validation.interval))}."
    if (baseline := validation.baseline_score) is not None:
        text += f" A linear model on the backbone's frozen embeddings scores {written(baseline)}."
    return f"{text} The score says little about texts of another kind."


def _usage(pairs: bool, repo_id: str | None, onnx: bool) -> list[str]:
    name, texts = repo_id or _THIS_FOLDER, '("A text", "Its pair")' if pairs else '"A text"'
    imports, opening = "import simplextune", f"simplextune.load({json.dumps(name)})"
    if onnx:
        imports = "from simplextune.hub import find_model\n"
        imports += "from simplextune.runtime import Predictor"
        opening = f"Predictor(find_model({json.dumps(name)}))"
    return [
        f"```python\n{imports}\n\nmodel = {opening}\nprint(model.predict([{texts}]))\n```",
        f"```sh\nsimplextune predict {name} texts.csv -o labelled.csv\n"
        f"simplextune serve {name}\n```",
    ]


def _hub_backbone(manifest: Values) -> str | None:
    name = manifest["backbone"]["id"] or ""
    return name if is_hub_name(name) else None


def _backbone(manifest: Values) -> str:
    name, revision = manifest["backbone"]["id"], manifest["backbone"]["revision"]
    if not name:
        return "not recorded"
    if has_local_backbone(manifest):
        # The full path is private, so show only its last part. PureWindowsPath splits at / and \.
        text = f"the local folder {_code(PureWindowsPath(name).name)}"
    else:
        text = _code(name) + (f" at revision {_code(revision)}" if revision else "")
    return text + (", with a copy in `backbone/`" if manifest.get("bundled") else "")


def _adapters(manifest: Values) -> list[Values]:
    return manifest["adapters"] if manifest["type"] == "adapter" else manifest["recipe"]["adapter"]


def _simplex(manifest: Values, n_vertices: int) -> str:
    kinds = " and ".join(_code(each["kind"]) for each in _adapters(manifest))
    return kinds if n_vertices == 1 else f"{kinds}, as a simplex of {n_vertices} vertices"


def _code(value: object) -> str:
    """A code span, in which Markdown and HTML mean nothing."""
    text = " ".join(str(value).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
