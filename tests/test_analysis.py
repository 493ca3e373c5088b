"""The measures against NumPy, on whole matrices that the adapter's modules build."""

import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import torch
from scipy.linalg import subspace_angles
from scipy.stats import entropy

from simplextune import LoRA, Prefix, SimplextuneError, TextClassifier, attach
from simplextune.analysis import amplification, describe_updates, subspace_similarity

RANDOM = np.random.default_rng(0)
A, OTHER, B, W = (RANDOM.normal(size=shape) for shape in [(3, 9), (5, 9), (7, 3), (7, 9)])


def saved(folder, family="bert", adapter="lora", n_vertices=3, seed=0, **changes):
    handle = attach(tiny.model(family, **changes), adapter, n_vertices)
    tiny.randomise(handle.model, seed).requires_grad_(False)
    handle.save(folder)
    return handle


def size_and_distance(vertices):
    norm = np.linalg.norm
    apart = np.mean([norm(a - b) for a, b in itertools.combinations(vertices, 2)])
    return norm(np.mean(vertices, axis=0)), apart / np.mean([norm(each) for each in vertices])


def factor(update, frozen, rank):
    u, _, vt = np.linalg.svd(update)
    return np.linalg.norm(update) / np.linalg.norm(u[:, :rank].T @ frozen @ vt[:rank].T)


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_updates_are_described_as_their_whole_matrices_are(family, tmp_path):
    lora = LoRA(2, alpha=5, targets=["query", "value", "embedding"], bias="adapted")
    parts = saved(tmp_path, family, lora).installed.parts
    rows = {row["layer"]: row for row in describe_updates(tmp_path)}
    assert len(rows) == len(parts)
    for part in parts:
        row = rows[re.sub(r"\.lora$|lora_", "", part.key)]
        vertices = [part.change(corner).numpy() for corner in torch.eye(3)]
        assert (row["size"], row["vertex_distance"]) == pytest.approx(
            size_and_distance(vertices), rel=1e-5
        )
        if part.parameter == "bias":
            assert (row["kind"], row["effective_rank"]) == ("bias", None)
        else:
            values = np.linalg.svd(np.mean(vertices, axis=0), compute_uv=False)[:6]
            assert row["kind"] == "lora"
            assert row["effective_rank"] == pytest.approx(np.exp(entropy(values)), rel=1e-5)


def test_a_prefix_is_described_by_layer_and_in_a_checkpoint_as_a_whole(tmp_path):
    handle = saved(tmp_path / "saved", adapter=Prefix(3, hidden_size=8))
    vertices = handle.installed.parts[0].outputs().numpy()
    handle.model.save_pretrained(tmp_path / "checkpoint")
    rows = describe_updates(tmp_path / "saved") + describe_updates(tmp_path / "checkpoint")
    assert [row["layer"] for row in rows] == ["prefix.0", "prefix.1", "prefix"]
    for row, each in zip(rows, [vertices[:, 0], vertices[:, 1], vertices], strict=True):
        assert (row["kind"], row["effective_rank"]) == ("prefix", None)
        assert (row["size"], row["vertex_distance"]) == pytest.approx(
            size_and_distance(each), rel=1e-5
        )


def test_layers_come_in_the_order_of_their_numbers(tmp_path):
    saved(tmp_path, adapter=LoRA(1, targets="key"), n_vertices=1, num_hidden_layers=11)
    rows = describe_updates(tmp_path)
    assert [int(row["layer"].split(".")[2]) for row in rows] == list(range(11))
    assert {row["vertex_distance"] for row in rows} == {None}


def test_an_untrained_adapter_measures_zero(tmp_path):
    model = tiny.model("bert")
    attach(model, "lora", 2).save(tmp_path)
    row = describe_updates(tmp_path)[0]
    assert (row["size"], row["effective_rank"], row["vertex_distance"]) == (0, 0, 0)
    assert set(amplification(tmp_path, model).values()) == {0}


def test_similarity_is_the_mean_squared_cosine_of_the_principal_angles():
    found = subspace_similarity(A, torch.tensor(OTHER))
    first, second = (np.linalg.svd(each)[2] for each in (A, OTHER))
    assert found.shape == (3, 5)
    for i, j in np.ndindex(3, 5):
        angles = subspace_angles(first[: i + 1].T, second[: j + 1].T)
        assert found[i, j] == pytest.approx(np.mean(np.cos(angles) ** 2))


def test_similarity_leaves_out_directions_that_a_matrix_does_not_have():
    assert subspace_similarity(np.vstack([A, A]), A) == pytest.approx(np.ones((3, 3)))


def test_similarity_of_folders_covers_the_layers_that_both_adapt(tmp_path):
    one = saved(tmp_path / "one", adapter=LoRA(2))
    other = saved(tmp_path / "other", adapter=LoRA(4, targets=["value", "key"]), seed=1)
    found = subspace_similarity(tmp_path / "one", str(tmp_path / "other"))
    assert list(found) == [f"encoder.layer.{i}.attention.self.value" for i in range(2)]
    for layer, grid in found.items():
        matrices = [x.model.get_submodule(layer).lora.down.flatten(0, 1) for x in (one, other)]
        assert grid.shape == (6, 12)
        assert grid == pytest.approx(subspace_similarity(*matrices))


@pytest.mark.parametrize("rank", [None, 1, 5])
def test_amplification_of_plain_matrices(rank):
    assert amplification(B @ A, W, rank) == pytest.approx(factor(B @ A, W, min(rank or 3, 3)))


def test_amplification_finds_a_block_of_a_transposed_matrix(tmp_path):
    model = saved(tmp_path, "gpt2", LoRA(2, alpha=3)).model
    host = model.transformer.h[1].attn.c_attn
    update = host.lora_value.change(torch.full((3,), 1 / 3))
    found = amplification(tmp_path, model)["transformer.h.1.attn.c_attn.value"]
    expected = factor(update[:, 64:].numpy(), host.weight[:, 64:].numpy(), 6)
    assert found == pytest.approx(expected, rel=1e-4)


def test_an_estimator_needs_its_backbone_for_amplification_only(tmp_path):
    backbone, folder = tiny.save("bert", tmp_path / "backbone"), tmp_path / "model"
    model = TextClassifier(backbone, adapter=LoRA(2), n_vertices=2, max_epochs=1)
    model.fit(*tiny.task()).save(folder)
    layer = "encoder.layer.0.attention.self.query"
    frozen = tiny.model("bert").get_submodule(layer).weight.detach().numpy()
    update = model.centroid_model().runner.model.get_submodule(layer).weight.numpy() - frozen
    assert amplification(folder)[layer] == pytest.approx(factor(update, frozen, 4), rel=1e-2)
    shutil.rmtree(backbone)
    assert describe_updates(folder)[0]["size"] == pytest.approx(np.linalg.norm(update), rel=1e-3)


def test_what_cannot_be_measured_is_refused(tmp_path):
    lora, key, prefix = (tmp_path / name for name in ("lora", "key", "prefix"))
    saved(lora), saved(key, adapter=LoRA(targets="key")), saved(prefix, adapter=Prefix(2))
    for message, function, *arguments in [
        ("reads 9 inputs", subspace_similarity, A, B),
        ("Expected a matrix", subspace_similarity, A, lora),
        ("not finite", subspace_similarity, A, A * np.nan),
        ("no layer in common", subspace_similarity, lora, key),
        ("has no LoRA", subspace_similarity, lora, prefix),
        ("Expected a matrix", amplification, W),
        ("the frozen matrix", amplification, W, W.T),
        ("rank=0", amplification, W, W, 0),
        ("second argument", amplification, lora),
        ("has no layer", amplification, lora, tiny.model("gpt2")),
        ("no saved model", describe_updates, tmp_path / "nothing"),
    ]:
        with pytest.raises(SimplextuneError, match=message):
            function(*arguments)


@pytest.mark.slow
def test_the_manuals_example_runs_as_written(tmp_path, monkeypatch, folder_of):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("tickets", 0), ("tickets-again", 1)):
        model = TextClassifier(folder_of("bert"), n_vertices=2, max_epochs=1, random_state=seed)
        model.fit(*tiny.task()).save(name)
    manual = (Path(__file__).parents[1] / "docs" / "analysis.md").read_text()
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert 0 < names["overlap"][0, 0] < 1
    assert names["factor"] > 0
