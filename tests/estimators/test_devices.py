"""Every estimator, adapter kind and recipe on a simulated accelerator, compared with the CPU."""

import pickle

import numpy as np
import pytest
import tiny
import transformers
from accelerator import simulated_mps
from numpy.testing import assert_allclose

from simplextune import Recipe, TextClassifier, TextGenerator, TextRegressor, load

X, Y = tiny.task(9)
PAIRS = list(zip(X, X[::-1], strict=True))
TARGETS = {
    "classes": (TextClassifier, X, Y),
    "label sets": (TextClassifier, X, [sorted({y, Y[row // 4]}) for row, y in enumerate(Y)]),
    "numbers": (TextRegressor, X, [len(text) / 4 for text in X]),
    "pairs": (TextClassifier, PAIRS, Y),
}
KINDS = ["lora", "prefix", "bottleneck", "unipelt", "full"]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning"),
]


def brief(recipe, adapter):
    """The arguments of a fit of one epoch."""
    changes = {"validation_repeats": 1} if recipe == "paper" else {"max_steps": None}
    return {
        "recipe": getattr(Recipe, recipe)(max_epochs=1, **changes),
        "adapter": adapter,
        "n_vertices": 1 if adapter == "full" else 2,
        "device": "mps",
    }


def answers(model, texts, targets):
    scores = getattr(model, "predict_proba", model.predict)
    return [
        scores(texts),
        scores(texts, point="ensemble"),
        model.predict_uncertainty(texts),
        model.embed(texts),
        list(model.evaluate(texts, targets, baseline=True).values()),
    ]


def assert_answers_as_on_the_cpu(model, texts, targets, folder, **options):
    with simulated_mps():
        model.fit(texts, targets, **options).save(folder)
        assert model.device_.type == "mps"
        found = answers(model, texts[:4], targets[:4])
    expected = answers(load(folder, device="cpu"), texts[:4], targets[:4])
    for now, then in zip(found, expected, strict=True):
        assert_allclose(now, then, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
@pytest.mark.parametrize("adapter", KINDS)
def test_each_adapter_kind(folder_of, tmp_path, adapter, recipe):
    model = TextClassifier(folder_of("bert"), **brief(recipe, adapter))
    assert_answers_as_on_the_cpu(model, X, Y, tmp_path)


@pytest.mark.parametrize("recipe", ["auto", "paper"])
@pytest.mark.parametrize("kind", list(TARGETS)[1:])
def test_each_kind_of_target(folder_of, tmp_path, kind, recipe):
    estimator, texts, targets = TARGETS[kind]
    model = estimator(folder_of("bert"), **brief(recipe, "lora"))
    assert_answers_as_on_the_cpu(model, texts, targets, tmp_path, sample_weight=np.arange(1, 10))


@pytest.mark.parametrize("family", ["mpnet", "modernbert", "deberta-v2", "llama", "t5"])
def test_each_way_of_running_a_backbone(folder_of, tmp_path, family):
    adapter = "lora+prefix" if family in tiny.PREFIX_FAMILIES else "lora"
    model = TextClassifier(folder_of(family), **brief("auto", adapter))
    assert_answers_as_on_the_cpu(model, X, Y, tmp_path)


def test_validation_rows_unlabelled_texts_and_class_weights(folder_of, tmp_path):
    model = TextClassifier(folder_of("bert"), class_weight="balanced", **brief("auto", "lora"))
    assert_answers_as_on_the_cpu(model, X, Y, tmp_path, validation=(X, Y), unlabeled=X[::-1])


def test_a_template(tmp_path):
    masked = tiny.save("bert", tmp_path / "masked", auto=transformers.AutoModelForMaskedLM)
    model = TextClassifier(masked, template="{text} is {mask}", **brief("auto", "lora"))
    assert_answers_as_on_the_cpu(model, X, Y, tmp_path / "model")


def test_a_model_from_the_cpu_loads_and_pickles_on_the_device(folder_of, tmp_path):
    model = TextClassifier(folder_of("bert"), **brief("auto", "lora+prefix") | {"device": "cpu"})
    model.fit(X, Y).save(tmp_path)
    with simulated_mps():
        moved = pickle.loads(pickle.dumps(load(tmp_path, device="mps")))
        found = moved.predict_proba(X, point=[0.25, 0.75])
        assert moved.device_.type == "mps"
    assert_allclose(found, model.predict_proba(X, point=[0.25, 0.75]), atol=1e-4)


@pytest.mark.parametrize(
    ("family", "recipe", "adapter", "beams"),
    [
        ("gpt2", "auto", "lora+prefix", 1),
        ("gpt2", "paper", "lora", 2),
        ("llama", "auto", "bottleneck", 1),
        ("gpt2", "auto", "full", 1),
        ("t5", "auto", "lora+prefix", 2),
    ],
)
def test_generation(folder_of, tmp_path, family, recipe, adapter, beams):
    options = brief(recipe, adapter) | {"recipe": recipe, "max_epochs": 1}
    model = TextGenerator(folder_of(family), num_beams=beams, max_new_tokens=2, **options)
    with simulated_mps():
        model.fit(X, Y).save(tmp_path)
        written, score = model.predict(X[:3]), model.score(X, Y)
        assert model.device_.type == "mps"
    on_cpu = load(tmp_path, device="cpu")
    assert written == on_cpu.predict(X[:3])
    assert score == pytest.approx(on_cpu.score(X, Y), abs=1e-3)
