"""Nothing that `push` or `export` writes holds a local path, or a trace of a user's text."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import transformers
from numpy.testing import assert_allclose

from simplextune import LoRA, TextClassifier, attach, load
from simplextune.errors import BackboneError, collect_notices
from simplextune.export import export
from simplextune.hub import find_model, push
from simplextune.store import storage
from simplextune.store.sharing import shared_name
from simplextune.tasks import text_hash

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

X, Y = tiny.task(12)
USER, LATER, EXAMPLE = "someones-home", "a later text", "an example of fruit"
SECRETS = [USER, EXAMPLE, "usual.sketches", *map(text_hash, [*X, LATER])]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    home = tmp_path_factory.mktemp(USER)
    model = TextClassifier(tiny.save("bert", home / "bert"), n_vertices=2, max_epochs=1)
    if "label_examples" in model.get_params():
        model.set_params(label_examples={"fruit": [EXAMPLE]})
    model.fit(X, Y, unlabeled=tiny.task(250, seed=1)[0])
    model.columns_ = {"later_labels": {text_hash(LATER): "fruit"}}
    model.save(home / "model")
    assert {USER, "usual.sketches", text_hash(X[0])} <= leaks(files_of(home / "model"))
    return home / "model"


def files_of(folder):
    return [path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()]


def leaks(contents):
    return {secret for secret in SECRETS for each in contents if secret.encode() in each}


@pytest.mark.parametrize(
    "to", ["bundle", "peft", "merged", "pipeline", pytest.param("onnx", marks=pytest.mark.slow)]
)
def test_an_export_holds_nothing_private_and_says_where_it_differs(saved, to, hub):
    export(saved, to, "out")
    assert not leaks(files_of("out"))
    assert not any(b"site-packages" in content for content in files_of("out"))
    if to == "bundle":
        assert_allclose(load("out").predict_proba(X), load(saved).predict_proba(X), atol=1e-6)
        return
    push("out", "acme/export")
    pushed = hub.repositories["acme/export"].files
    differences = json.loads(pushed["export.json"])["differences"]
    assert differences and all(each.encode() in pushed["README.md"] for each in differences)
    assert not leaks(pushed.values())


def test_a_pushed_model_holds_nothing_private_and_answers_as_before(saved, hub):
    push(saved, "acme/tickets")
    assert not leaks(hub.repositories["acme/tickets"].files.values())
    expected = load(saved).predict_proba(X)
    assert_allclose(load("acme/tickets").predict_proba(X), expected)
    shutil.rmtree("assets")  # as on another machine
    with pytest.raises(BackboneError, match="give its path"):
        load("acme/tickets")
    elsewhere = load("acme/tickets", backbone=saved.with_name("bert"))
    assert_allclose(elsewhere.predict_proba(X), expected)


def test_a_pushed_adapter_names_only_the_last_part_of_its_backbones_path(saved, hub):
    models = [transformers.AutoModel.from_pretrained(saved.with_name("bert")) for _ in range(2)]
    attach(models[0], LoRA(2)).save("adapter")
    push("adapter", "acme/adapter")
    assert not leaks(hub.repositories["acme/adapter"].files.values())
    with collect_notices() as notices:
        attach(models[1], find_model("acme/adapter"))
    assert not notices


def test_an_export_of_an_earlier_release_is_pushed_without_what_it_held(saved, hub):
    backbone, files = str(saved.with_name("bert")), ["export.json", "adapter_config.json"]
    side = {"backbone": backbone, "manifest": storage.read_manifest(saved), "files": files}
    Path("old").mkdir()
    Path("old/export.json").write_text(json.dumps(side))
    Path("old/adapter_config.json").write_text(json.dumps({"base_model_name_or_path": backbone}))
    push("old", "acme/old")
    assert leaks(files_of("old")) and not leaks(hub.repositories["acme/old"].files.values())


@pytest.mark.parametrize("path", ["/home/a/bert", "C:\\Users\\a\\bert", "../a/bert", "./bert"])
def test_a_path_of_any_system_is_cut_to_its_last_part(path):
    assert (shared_name(path), shared_name("acme/bert")) == ("./bert", "acme/bert")
