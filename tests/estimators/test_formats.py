"""Models that earlier releases saved, with the answers that they gave. Never make these again."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from simplextune import TextGenerator, load

SAVED = Path(__file__).parents[1] / "saved"


def ensemble_as_released(model, texts):
    """Release 0.1 also multiplied each vertex's logits by the factor meant for the centroid."""
    factor = model.manifest_.readout.centroid_logit_scale
    if factor == 1:
        return model.assess(texts, point="ensemble").scores
    vertices = [model.predict_proba(texts, point=x) for x in np.eye(model.recipe_.n_vertices)]
    return softmax(factor * np.log(vertices), axis=-1).mean(axis=0)


@pytest.mark.parametrize("name", ["classes", "label-sets", "template", "numbers", "generator"])
def test_a_model_of_format_1_gives_the_answers_that_it_gave(name):
    folder = SAVED / "estimators-1"  # test_released.py has the later formats
    then = json.loads((folder / "replay.json").read_text())[name]
    model, texts = load(folder / name, backbone=folder / then["backbone"]), then["texts"]
    assert model.validation_score_ == then["validation_score"]
    if name != "numbers":
        predicted = model.predict(texts)
        as_list = predicted.tolist() if isinstance(predicted, np.ndarray) else predicted
        assert as_list == then["predictions"]
    if isinstance(model, TextGenerator):
        assert model.score(texts, then["targets"]) == pytest.approx(then["score"], abs=1e-4)
        return
    now = {
        "scores": model.assess(texts).scores,
        "uncertainty": model.predict_uncertainty(texts),
        "ensemble": ensemble_as_released(model, texts),
        "baseline": model.assess(texts, baseline=True).scores,
    }
    for kind, values in now.items():
        assert_allclose(values, then[kind], atol=1e-4, rtol=1e-4, err_msg=kind)
