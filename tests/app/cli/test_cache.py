"""The cache and the start without torch, each against the estimator alone."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
import tiny

import simplextune
from simplextune import LoRA, Recipe, TextClassifier, TextRegressor, load
from simplextune.app.workflow import cached_model
from simplextune.app.workflow.cached_model import _GRAPH, open_cached
from simplextune.errors import collect_notices
from simplextune.estimators.readout import ReadoutEstimator
from simplextune.runtime.engine import Graph
from simplextune.runtime.outputs import GraphModel, TracedBackbone

TEXTS, LABELS = tiny.task(24)
# Some are read in pieces, and the last is cut.
NEW = [*tiny.task(40, seed=2)[0], "", "owl " * 15 + "saw " * 9, "<p>plum</p>", "nail pear " * 40]
TARGETS = {
    "classes": LABELS,
    "several": [[label, "fruit"][: 1 + row % 2] for row, label in enumerate(LABELS)],
    "numbers": [len(label) + row % 3 for row, label in enumerate(TEXTS)],
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SIMPLEXTUNE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def read(monkeypatch):
    """The number of texts that the estimator and the graph have read."""
    counts = {ReadoutEstimator: 0, GraphModel: 0}
    for source in counts:

        def counted(self, texts, reading, source=source, plain=source.outputs):
            counts[source] += len(texts)
            return plain(self, texts, reading)

        monkeypatch.setattr(source, "outputs", counted)

    def take():
        taken = tuple(counts.values())
        counts.update(dict.fromkeys(counts, 0))
        return taken

    return take


@pytest.fixture(scope="session")
def fit(backbone_of):
    def fit(path, targets="classes", family="bert", texts=TEXTS, pool=70, **options):
        recipe = Recipe.auto(max_epochs=2, max_length=12, read_length=36, learning_rate=0.02)
        estimator = TextRegressor if targets == "numbers" else TextClassifier
        # As by default, the lower blocks have no adapter.
        options.setdefault("adapter", LoRA(2, alpha=8, targets="all", last_blocks=1))
        model = estimator(backbone_of(family), recipe=recipe, n_vertices=3, **options)
        pool = tiny.task(pool, seed=1)[0] if texts is TEXTS else None
        with collect_notices():
            model.fit(texts, TARGETS[targets], unlabeled=pool).save(path)
        return path

    return fit


@pytest.fixture(scope="session")
def saved(fit, tmp_path_factory):
    return fit(tmp_path_factory.mktemp("saved"))


def results(model, texts):
    """All that the workflow asks of a model, as arrays, and the notices."""
    with collect_notices() as notices:
        found = model.assess(texts, embed=True)
        frozen = model.assess(texts, baseline=True, embed=True)
        drift = model.compare_with_usual(texts, found.unfamiliar)
        arrays = [model.embed(texts), drift.rows, found.cut]
    for each in (found, frozen):
        arrays += [each.scores, each.uncertainty, each.novelty, each.unfamiliar, each.embeddings]
    return arrays, [each for each in notices if each.count], drift.is_new


def assert_same(found, wanted):
    for ours, theirs in zip(found[0], wanted[0], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    assert found[1:] == wanted[1:]


@pytest.mark.parametrize(
    ("targets", "options"),
    [
        ("classes", {"pool": 240}),
        ("several", {"family": "xlm-roberta", "adapter": "lora"}),
        ("numbers", {"family": "mpnet"}),
    ],
    ids=["self-trained", "every block adapted", "numbers"],
)
def test_the_estimator_the_graph_and_the_cache_answer_alike(fit, read, targets, options):
    path = fit("model", targets, **options)
    wanted = {x: results(load(path), x) for x in (tuple(NEW[::2]), tuple(NEW[1::2]))}
    first, second = wanted
    assert wanted[second][0][2] == 1  # the text that is cut
    assert_same(results(open_cached(path), first), wanted[first])
    read()
    assert_same(results(open_cached(path), second), wanted[second])
    by_estimator, by_graph = read()
    assert not by_estimator
    assert by_graph
    for texts in wanted:
        assert_same(results(open_cached(path), texts), wanted[texts])
    assert read() == (0, 0)


@pytest.mark.parametrize(
    "options",
    [
        {"adapter": "prefix"},
        {"adapter": LoRA(2, bias="all")},
        {"family": "gpt2"},
        {"texts": list(zip(TEXTS, TEXTS[::-1], strict=True))},
    ],
    ids=["prefix", "biases", "fused and transposed", "pairs"],
)
def test_a_model_that_the_graph_cannot_run_is_still_cached(fit, read, options):
    path = fit("model", **options)
    texts = list(zip(NEW, NEW[::-1], strict=True)) if "texts" in options else NEW
    wanted = results(load(path), texts)
    results(open_cached(path), texts[:3])
    read()
    assert_same(results(open_cached(path), texts), wanted)
    assert read()[1] == 0
    assert_same(results(open_cached(path), texts), wanted)
    assert read() == (0, 0)


def test_a_text_passes_the_lower_blocks_once_for_all_its_readings(saved, monkeypatch):
    open_cached(saved).assess(["owl"])
    model, run, products = open_cached(saved), Graph._run, []
    graphs = TracedBackbone.from_bytes(model._backbones_cache.get([_GRAPH])[_GRAPH]).graphs
    for nodes in (onnx.load_from_string(each).graph.node for each in graphs):
        products.append(sum(node.op_type == "MatMul" for node in nodes))
    assert products[1] <= products[0] + 1  # each has one block of two, and the upper one pools

    rows = Counter()
    monkeypatch.setattr(Graph, "_run", lambda x, y: rows.update({x: len(y[0])}) or run(x, y))
    model.compare_with_usual(NEW[:20], model.assess(NEW[:20]).unfamiliar)
    assert rows[model._graph._lower] <= 20 < rows[model._graph._upper]


def test_a_second_run_writes_the_same_bytes_as_the_first(run, files, saved):
    mail = "owl saw\n\nOn Monday, Sam wrote:\n> nail pear"
    files.write("new.csv", [{"text": text} for text in [*NEW, mail, mail.upper(), *NEW[:5]]])
    first, second = (run(f"predict {saved} new.csv --probabilities") for _ in range(2))
    assert first == second


def test_a_teachers_answers_are_weighed_anew_for_cached_texts(saved):
    for label in sorted(set(LABELS))[:2]:
        teacher = dict.fromkeys(NEW[:9], label)
        found, wanted = (x(saved).assess(NEW[:20], teacher=teacher) for x in (open_cached, load))
        assert found.scores == pytest.approx(wanted.scores, abs=1e-5)


def test_a_library_under_another_name_is_no_obstacle(saved, monkeypatch):
    monkeypatch.setattr(cached_model, "_code_digest", cached_model._code_digest.__wrapped__)
    with monkeypatch.context() as patch:
        patch.setattr("importlib.metadata.Distribution.discover", lambda **_: iter([]))
        model = open_cached(saved)
    assert model.predict_proba(TEXTS[:2]) == pytest.approx(
        load(saved).predict_proba(TEXTS[:2]), abs=1e-5
    )


def test_each_command_writes_what_it_does_without_the_cache(run, files, saved, read, monkeypatch):
    files.write("new.csv", [{"text": text, "label": ""} for text in NEW])
    commands = [
        f"predict {saved} new.csv --probabilities --fill --min-confidence 0.4",
        f"predict {saved} new.csv --sentiment",
        f"suggest {saved} new.csv -n 5",
        f"summarize {saved} new.csv",
    ]
    open_cached(saved).assess(["owl"])
    read()
    by_graph, by_cache = ([run(command) for command in commands] for _ in range(2))
    assert read()[0] == 0
    assert by_graph == by_cache
    explained = run(f"predict {saved} new.csv --explain")
    monkeypatch.setenv("SIMPLEXTUNE_CACHE", "off")
    assert explained == run(f"predict {saved} new.csv --explain")
    for command, found in zip(commands, by_graph, strict=True):
        wanted = run(command)
        assert found.err == wanted.err
        assert cells(found.out) == pytest.approx(cells(wanted.out), abs=1e-4)


def cells(output):
    """The decimals of a command's output as numbers, and what lies between them."""
    parts = re.split(r"(\d\.\d+(?:e-\d+)?)", output)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


@pytest.mark.slow
def test_a_later_run_on_new_rows_imports_no_torch(run, files, saved):
    files.write("new.csv", [{"text": text} for text in NEW])
    open_cached(saved).assess(["owl"])
    code = (
        "import sys; from simplextune.app.cli import main;"
        f"assert main(['predict', {str(saved)!r}, 'new.csv', '-o', 'out.csv']) == 0;"
        "assert not {'torch', 'transformers', 'scipy', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(files.read("out.csv")) == len(NEW)


def test_an_install_for_exports_says_that_a_saved_model_needs_torch(run, files, saved, monkeypatch):
    files.write("new.csv", [{"text": "owl"}])
    for module in ("simplextune.store.cache", "simplextune.estimators.loading"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    monkeypatch.delitem(vars(simplextune), "load", raising=False)
    for module in ("torch", "cryptography.exceptions"):
        monkeypatch.setitem(sys.modules, module, None)
    assert "This needs torch" in run(f"predict {saved} new.csv", 2).err


def test_another_model_gets_its_own_answers(fit, saved):
    shutil.copytree(saved, "model")
    before, opened = open_cached("model").predict_proba(TEXTS), open_cached("model")
    manifest = json.loads(Path("model/simplextune.json").read_bytes())
    manifest["readout"]["calibration"]["scale"] *= 0.01
    for change in (
        lambda: Path("model/simplextune.json").write_text(json.dumps(manifest)),
        lambda: fit("model", random_state=1),
    ):
        change()
        after = open_cached("model").predict_proba(TEXTS)
        assert after == pytest.approx(load("model").predict_proba(TEXTS), abs=1e-5)
        assert after != pytest.approx(before, abs=1e-3)
    # One that was opened before its folder changed is still the model that it was.
    wanted = load(saved).assess(NEW[:9], explain=True).scores
    assert opened.assess(NEW[:9], explain=True).scores == pytest.approx(wanted, abs=1e-5)


def test_other_code_reads_the_texts_again(saved, read, monkeypatch):
    open_cached(saved).assess(TEXTS)
    read()
    monkeypatch.setattr(cached_model, "_code_digest", lambda: "a later version")
    open_cached(saved).assess(TEXTS)
    assert read()[0] >= len(TEXTS)


def test_a_changed_backbone_is_refused_even_for_cached_rows(run, files):
    files.tickets("tickets.csv")
    run(f"train tickets.csv -o model --backbone {tiny.save('bert', Path('bert').resolve())}")
    run("predict model tickets.csv")
    tiny.save("bert", "bert", seed=1)
    assert "has changed since this model was trained" in run("predict model tickets.csv", 2).err


def test_much_text_goes_to_torch(saved, read, monkeypatch):
    open_cached(saved).assess(["owl"])
    read()
    monkeypatch.setattr(cached_model, "MOST_CHARACTERS_FOR_GRAPH", 100)
    open_cached(saved).assess(TEXTS)
    assert read() == (len(TEXTS), 0)


def test_nothing_is_prepared_where_it_cannot_be_kept(saved, folder, read):
    folder.write_text("a file is in the way")
    found = open_cached(saved).predict_proba(TEXTS)
    assert read() == (len(TEXTS), 0)
    assert found == pytest.approx(load(saved).predict_proba(TEXTS), abs=1e-5)


def test_the_cache_holds_no_text_and_can_be_cleared(run, saved, folder):
    embeddings = open_cached(saved).assess(TEXTS, embed=True).embeddings
    (file,) = folder.iterdir()
    content = file.read_bytes()
    assert not any(x in content for x in (b"hammer", b"melon", embeddings[0, :4].tobytes()))
    assert str(file) in run("cache").out
    run("cache --clear")
    assert not list(folder.iterdir())
