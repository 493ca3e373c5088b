import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simplextune import load
from simplextune.tasks import Classes
from simplextune.tasks.calibration import Calibration

SAVED = Path(__file__).parents[1] / "saved" / "estimators-1"
WITHOUT_TORCH = """
import json, sys
import numpy as np
from safetensors.numpy import load_file
from simplextune.store import storage
from simplextune.tasks import Manifest, novelty

answers = []
for folder, embeddings, outputs in json.load(sys.stdin):
    manifest = Manifest.read(storage.read_manifest(folder), folder)
    means = load_file(f"{folder}/{storage.WEIGHTS}")["landmarks"]
    distances = novelty.distances(np.array(embeddings), means)
    found = manifest.readout.assess(manifest.readout.scores(np.array(outputs)), distances)
    answers.append([manifest.task.plain(found.predictions), found.uncertainty.tolist()])
assert not {"torch", "transformers"} & set(sys.modules)
print(json.dumps(answers))
"""


@pytest.mark.slow
def test_a_heads_outputs_become_the_estimators_answers_without_torch():
    replay, given, expected = json.loads((SAVED / "replay.json").read_bytes()), [], []
    for name in ("classes", "label-sets", "numbers"):
        texts = replay[name]["texts"]
        model = load(SAVED / name, backbone=SAVED / replay[name]["backbone"], device="cpu")
        rows = model.row_tokenizer()(model.manifest_.read_texts(texts))
        embeddings, outputs = model.centroid_model().infer(rows)
        given.append([str(SAVED / name), embeddings[..., :32].tolist(), outputs.tolist()])
        expected.append((model.task_.plain(model.predict(texts)), model.predict_uncertainty(texts)))
    command = [sys.executable, "-c", WITHOUT_TORCH]
    printed = subprocess.check_output(command, input=json.dumps(given), text=True)
    for found, (predictions, uncertainty) in zip(json.loads(printed), expected, strict=True):
        assert found[0] == predictions
        assert_allclose(found[1], uncertainty, atol=1e-4, rtol=1e-4)


def test_uncertainty_grows_with_entropy_and_with_novelty():
    scores = np.array([[1, 0, 0], [0.5, 0.5, 0], [0.5, 0.25, 0.25], [1 / 3] * 3, [1, 0, 0]])
    novelty, bit = np.array([0, 0, 0, 0, 4]), np.log(2) / np.log(3)
    found = Classes(labels=[0, 1, 2]).uncertainty(scores, novelty, Calibration())
    assert_allclose(found, [0, bit, 1.5 * bit, 1, 0.5], atol=1e-12)


def test_a_new_models_uncertainty_follows_the_top_probability():
    task = Classes.from_y([0, 1, 2], np.ones(3, bool))
    scores = np.array([[0.5, 0.5, 0.0], [0.6, 0.2, 0.2], [0.6, 0.2, 0.2]])
    found = task.uncertainty(scores, np.array([0, 1.4, 3.5]), Calibration())
    assert_allclose(found, [0.5, 0.4, 0.7])
    familiar = task.uncertainty(scores, np.array([0, 1.4, 3.5]), Calibration(), unfamiliar_above=4)
    assert_allclose(familiar, [0.5, 0.4, 0.4])
