"""The steps themselves. tests/test_released.py opens a saved example of each format."""

import json
from pathlib import Path

import pytest

from simplextune.store.migrations import migrate_export, migrate_model

SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize(
    ("scores", "held_out", "recipe", "expected"),
    [
        ([None, 0.5], 30, {}, 1.2),
        ([0.5], 29, {}, 1.2),
        ([0.5, 0.5], 30, {}, 1),  # validation rows were given
        ([0.5], 10, {}, 1),
        ([None, None], 0, {}, 1),
        ([None, 0.5], 30, {"calibrate": False}, 1),
    ],
)
def test_format_1_tells_whether_it_scaled_the_centroid(scores, held_out, recipe, expected):
    values = json.loads((SAVED / "estimators-1" / "classes" / "simplextune.json").read_bytes())
    values["rows"], values["validation"]["rows"] = 30, held_out
    values["history"] = [{"validation_score": score} for score in scores]
    values["recipe"] |= recipe
    assert migrate_model(values, 1, "old")["readout"].get("centroid_logit_scale", 1) == expected


@pytest.mark.parametrize("folder", ["release-0.1/onnx/classes", "export-1", "format-2/onnx"])
def test_an_exports_own_values_are_left_as_they_were(folder):
    content = (SAVED / folder / "export.json").read_bytes()
    values = json.loads(content)
    assert migrate_export(values, folder)["manifest"]["type"] == "classifier"
    assert values == json.loads(content)
