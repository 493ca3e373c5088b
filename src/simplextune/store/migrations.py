"""Every older format that still opens, as ordered lists of steps.

A step brings one format to the next, so a new format costs one function at the end of a list, and
an example of the old one in tests/saved. Steps work on plain values and never change once released.
Adapter folders and filled sheets have needed no step so far.
"""

import copy
import json
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from simplextune.errors import SavedModelError

Values = dict[str, Any]
Step = Callable[[Values], None]


# An estimator's manifest, wherever it is kept: in a folder, a pickle or an ONNX export.


def _record_centroid_logit_scale(manifest: Values) -> None:
    """1 to 2. Classes that were calibrated on the vertices' folds had their logits times 1.2."""
    recipe, readout, history = manifest["recipe"], manifest.get("readout"), manifest["history"]
    scored, rows = manifest["validation"]["rows"], manifest["rows"]
    if not (readout and readout["targets"]["form"] == "classes" and scored):
        return
    if recipe["n_vertices"] == 1 or recipe["single_head"] or recipe["single_adapter"]:
        return
    if len(history) > 1:
        # A user's validation set is scored after every epoch, and folds only after the last.
        on_folds = history[0].get("validation_score") is None
    else:
        # With folds, every training row is scored, unless it is the only row of its class.
        on_folds = rows - len(readout["targets"]["labels"]) < scored <= rows
    if on_folds and recipe["hold_out_faces"] and recipe["calibrate"]:
        readout.setdefault("centroid_logit_scale", 1.2)


def _drop_self_training(manifest: Values) -> None:
    """2 to 3. The recipe loses the settings of steps that no fit takes any more."""
    for name in ("related_words", "refit_bias"):
        manifest["recipe"].pop(name, None)


MODEL_STEPS: list[Step] = [_record_centroid_logit_scale, _drop_self_training]
MODEL_FORMAT = 1 + len(MODEL_STEPS)


def migrate_model(manifest: Values, version: int, name: object) -> Values:
    """A manifest of format `version` in today's format. `name` names the model in an error."""
    if version not in range(1, MODEL_FORMAT + 1):
        raise SavedModelError(
            f"{name} is in format {version}, and this simplextune reads formats 1 to "
            f"{MODEL_FORMAT}. Upgrade simplextune."
        )
    is_adapter = manifest.get("type") == "adapter"
    return manifest if is_adapter else _migrated(manifest, MODEL_STEPS[version - 1 :])


# The export.json of an ONNX export. Its versions start at 0.


def _infer_manifest(export: Values) -> None:
    """0 to 1. The export gets its model's manifest, as far as its other keys tell it."""
    labels, activation = export["labels"], export["activation"]
    targets: Values = {"form": "numbers", "mean": 0, "spread": 1}
    if activation is not None:
        targets = {"form": "classes" if activation == "softmax" else "lists", "labels": labels}
    if export.get("never_empty"):
        targets["never_empty"] = True
    head = {name: export[name] for name in ("pooling", "cosine", "compare", "align")}
    name, length = export["backbone"], export["max_length"]
    export["manifest"] = {
        "type": export["type"],
        # A local backbone's digest was not recorded.
        "backbone": {"id": name, "revision": export["revision"] or f"sha256:{'0' * 64}"},
        "conventions": {"lower_case": export["lower_case"]},
        "recipe": {"backbone": name, "adapter": [], "n_vertices": 1, "max_length": length},
        "pairs": export["pairs"],
        "readout": {
            "head": head | {"outputs": len(labels) if labels else 1, "n_vertices": 1},
            "targets": targets,
            "calibration": {"thresholds": export["thresholds"]},
            "baseline_calibration": {"thresholds": export["thresholds"]},
            "usual_distances": (1, 1),
            "template": export["template"],
        },
        "arguments": {},
        "rows": 0,
        "validation": {"metric": "", "score": None, "rows": 0},
        "history": [],
        "text_hashes": [],
    }


def _record_model_format(export: Values) -> None:
    """1 to 2. The manifest names its format, so that it can follow the model's steps."""
    export["manifest"]["format_version"] = 2


EXPORT_STEPS: list[Step] = [_infer_manifest, _record_model_format]
EXPORT_FORMAT = len(EXPORT_STEPS)


def migrate_export(export: Values, name: object) -> Values:
    """An ONNX export's export.json in today's format, with its manifest in today's too."""
    version = export.get("runtime_version", 0)
    if version > EXPORT_FORMAT:
        raise SavedModelError(f"{name} was exported by a later simplextune. Upgrade simplextune.")
    export = _migrated(export, EXPORT_STEPS[version:])
    manifest = export["manifest"]
    return export | {"manifest": migrate_model(manifest, manifest.pop("format_version"), name)}


# A pickled estimator's state. Today it holds its fitted model in the saved format.


def migrate_pickle(state: Values) -> None:
    """Rewrite the state of an estimator that release 0.1 pickled with its internal objects.

    `pickle` imports their classes by name, so four modules remain for that alone: `heads`,
    `estimators.manifest`, `estimators.targets` and `training.calibration`. `Checkpoint`,
    `Conventions` and `HeldOut` must also stay importable from where such a pickle looks for them.
    """
    if "_manifest" not in state:
        return
    from safetensors.torch import save

    manifest, backbone = _plain(state.pop("_manifest")), state.pop("_checkpoint")
    del manifest["recipe"]["presets"], state["recipe_"]
    state["saved_model"] = {
        "format_version": 1,
        "manifest": manifest,
        "weights": save(state.pop("_tensors")),
        "backbone": (backbone.id, backbone.revision),
    }


def _plain(value: Any) -> Any:
    """Unpickled objects as the dicts that a saved manifest holds."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if not hasattr(value, "__dict__"):
        return value
    fields = vars(value).get("__dict__", vars(value))  # pydantic pickles them one level down
    return _plain(fields) | ({"kind": value.kind} if hasattr(value, "kind") else {})


# The database of a labelling project. Each step is the SQL statements that it runs.

PROJECT_STEPS: list[tuple[str, ...]] = [
    (
        "CREATE TABLE teacher (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "CREATE TABLE codings (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
        "ALTER TABLE history ADD COLUMN redo TEXT",
        "ALTER TABLE history ADD COLUMN of_categories INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE history ADD COLUMN undone INTEGER NOT NULL DEFAULT 0",
    ),
]
PROJECT_FORMAT = 1 + len(PROJECT_STEPS)


def migrate_project(db: sqlite3.Connection, version: int) -> None:
    """Bring a database of format `version` to today's, inside the caller's transaction."""
    for statements in PROJECT_STEPS[version - 1 :]:
        for statement in statements:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {PROJECT_FORMAT}")


# Benchmark records. Fields that Recipe gains or loses need no step: see `bench.fits.key_of`.


def separate_records(out: Path) -> Iterator[tuple[str, bytes]]:
    """Records that have a file each, `records/EXPERIMENT/KEY.json`, as their names and lines."""
    for path in sorted(out.glob("records/*/*.json")):
        key = json.dumps(path.stem).encode()
        yield str(path), path.read_bytes().replace(b"{", b'{"key": %b,' % key, 1)


def _migrated(values: Values, steps: list[Step]) -> Values:
    values = copy.deepcopy(values)
    for step in steps:
        step(values)
    return values
