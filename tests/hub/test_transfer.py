"""Pushing and loading, with the real client and a mock of the Hub."""

import json
import re
import shutil
from pathlib import Path

import pytest
import tiny
from hub.mock import TOKEN, Refusal
from numpy.testing import assert_allclose, assert_array_equal

from simplextune import TextClassifier, load
from simplextune.app.cli import main
from simplextune.errors import InputError, OutputError, SavedModelError, collect_notices
from simplextune.export import export
from simplextune.hub import find_model, push
from simplextune.store import storage

pytestmark = pytest.mark.filterwarnings("ignore:The backbone is the folder")

X = tiny.task(5, seed=3)[0]
NAME, FILES = "acme/tickets", {".gitattributes", storage.MANIFEST, storage.WEIGHTS, "README.md"}


def assert_same(found, expected):
    assert_array_equal(found.predict_proba(X), expected.predict_proba(X))


def hang_up(method, path):
    raise ConnectionError


def test_each_revision_loads_the_model_that_was_pushed_to_it(hub, models):
    first = models[0].push_to_hub(NAME, commit_message="First")
    assert_same(load(NAME), models[0])
    models[1].push_to_hub(NAME)
    models[0].push_to_hub(NAME, revision="old/one")
    assert_same(load(NAME), models[1])
    assert_same(load(NAME, revision=first), models[0])
    assert_same(load(f"hf://{NAME}@old/one"), models[0])
    repository = hub.repositories[NAME]
    assert set(repository.files) == FILES
    assert repository.messages[1] == "First"
    assert models[1].push_to_hub(NAME) == repository.branches["main"]
    assert len(repository.commits) == 4
    with pytest.raises(SavedModelError, match='no branch, tag or commit "v9"'):
        load(NAME, revision="v9")


def test_another_machine_gets_the_backbone_too_and_runs_the_cards_example(hub, folder_of, capsys):
    hub.create("acme/tiny", {x.name: x.read_bytes() for x in Path(folder_of("bert")).iterdir()})
    with collect_notices() as notices:
        model = TextClassifier("acme/tiny", n_vertices=2, max_epochs=1).fit(*tiny.task(9))
        model.push_to_hub(NAME)
    assert not any("not uploaded" in notice.text for notice in notices)
    shutil.rmtree("cache")
    card = hub.repositories[NAME].files["README.md"].decode()
    assert 'base_model: "acme/tiny"' in card
    exec(re.search("```python\n(.*?)```", card, re.DOTALL)[1], names := {})
    assert_same(names["model"], model)


def test_a_new_repository_is_private_unless_asked(hub, models, monkeypatch):
    models[0].push_to_hub(NAME)
    models[0].push_to_hub("acme/open", private=False)
    with pytest.raises(OutputError, match="is public, so nothing was pushed"):
        models[1].push_to_hub("acme/open", private=True)
    load(NAME)
    monkeypatch.delenv("HF_TOKEN")
    assert_same(load("acme/open"), models[0])
    with pytest.raises(SavedModelError, match="If it is private, run `hf auth login`"):
        load(NAME)
    assert_same(load(NAME, token=TOKEN), models[0])


@pytest.mark.parametrize(
    ("name", "token", "message"),
    [
        (NAME, "hf_wrong", "Invalid username or password. Run `hf auth login`"),
        ("other/tickets", None, "Use your own user name"),
        ("tickets", None, "Give user/name"),
        ("acme/a--b", None, "Cannot push to acme/a--b"),
    ],
)
def test_a_refused_push_is_one_message(name, token, message, hub, models):
    with pytest.raises((OutputError, InputError), match=message) as error:
        models[0].push_to_hub(name, token=token)
    assert "\n" not in str(error.value)
    assert not hub.repositories


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "export.json"])
def test_another_kind_of_model_is_not_overwritten_or_loaded(name, hub, models):
    repository = hub.create(NAME, {name: b"{}"})
    with pytest.raises(OutputError, match=f"holds {name}"):
        models[0].push_to_hub(NAME)
    assert len(repository.commits) == 1
    with pytest.raises(SavedModelError, match=r"not a saved model|cannot read"):
        load(NAME)
    assert not list(Path("cache").rglob("model.safetensors"))


def test_a_readme_on_the_hub_is_kept_even_if_it_is_written_during_the_push(hub, models):
    repository = hub.create(NAME)

    def edit(method, path):
        if "/preupload/" in path and "README.md" not in repository.files:
            repository.commit(repository.files | {"README.md": b"Ours"})

    hub.before = edit
    with pytest.raises(OutputError, match="Someone else has just pushed"):
        models[0].push_to_hub(NAME)
    with collect_notices() as notices:
        models[0].push_to_hub(NAME)
    assert repository.files["README.md"] == b"Ours"
    assert b"`birds`" in repository.files["README.simplextune.md"]
    assert "README.md of its own, which is kept" in notices[-1].text


def test_only_the_model_and_the_readme_leave_a_clone(hub, models):
    Path("clone/.git").mkdir(parents=True)
    for name in ("README.md", "tickets.csv", ".env"):
        Path("clone", name).write_text(name)
    models[0].save("clone")
    push("clone", NAME)
    files = hub.repositories[NAME].files
    assert set(files) == FILES | {"README.simplextune.md"}
    assert files["README.md"] == b"README.md"


def test_a_damaged_model_is_not_pushed(hub, models):
    models[0].save("model")
    Path("model", storage.WEIGHTS).write_bytes(b"short")
    with pytest.raises(SavedModelError, match="is damaged"):
        push("model", NAME)
    assert not hub.requests


@pytest.mark.slow
def test_a_bundle_travels_whole_and_a_later_push_removes_its_backbone(hub, models):
    models[0].save("model")
    export("model", "bundle", "bundle")
    with collect_notices() as notices:
        push("bundle", NAME)
    assert not notices
    loaded = load(NAME)
    assert Path("cache").resolve() in Path(loaded.backbone_.checkpoint.id).parents
    assert_allclose(loaded.predict_proba(X), models[0].predict_proba(X), atol=1e-6)
    with collect_notices() as notices:
        push("model", NAME)
    assert "which is not uploaded" in notices[0].text
    assert set(hub.repositories[NAME].files) == FILES


def test_an_export_travels_with_the_files_that_it_lists(hub):
    Path("out/pool").mkdir(parents=True)
    for files in (["old.bin"], ["model.onnx", "pool/config.json"]):
        listed = [name.partition("/")[0] for name in files]
        side = {"format": "onnx", "files": ["export.json", *listed]}
        Path("out/export.json").write_text(json.dumps(side))
        for name in files:
            Path("out", name).write_text(name)
        push("out", NAME)
    folder = find_model(NAME)
    found = {x.relative_to(folder).as_posix() for x in folder.rglob("*") if x.is_file()}
    assert found == {"export.json", *files}
    assert {*hub.repositories[NAME].files} == found | {".gitattributes", "README.md"}
    Path("out/export.json").write_text(json.dumps({"files": ["../token"]}))
    with pytest.raises(SavedModelError, match="is not whole"):
        push("out", NAME)


def test_without_the_hub_a_download_still_loads_and_a_commit_never_asks(hub, models):
    commit = models[0].push_to_hub(NAME)
    load(NAME)
    hub.before, hub.requests[:] = hang_up, []
    assert_same(load(NAME, revision=commit), models[0])
    assert not hub.requests
    with collect_notices() as notices:
        assert_same(load(NAME), models[0])
    assert "in the cache" in notices[0].text


def test_a_download_that_was_cut_off_is_completed(hub, models):
    def fail(method, path):
        if path.endswith(storage.WEIGHTS):
            raise Refusal(500, "Out of order")

    commit, hub.before = models[0].push_to_hub(NAME), fail
    with pytest.raises(SavedModelError, match="cannot be downloaded"):
        load(NAME, revision=commit)
    hub.before = lambda method, path: None
    assert_same(load(NAME, revision=commit), models[0])


@pytest.mark.parametrize("name", ["tikets", "models/tikets", "./a/b", "a/b/c", Path("a/b"), "é/b"])
def test_a_mistyped_folder_is_reported_without_asking_the_hub(name, hub):
    Path("models").mkdir()
    with pytest.raises(SavedModelError, match="There is no saved model at"):
        load(name)
    assert not hub.requests


@pytest.mark.parametrize("reachable", [True, False])
def test_a_name_that_could_be_either_costs_one_request(reachable, hub, capsys):
    if not reachable:
        hub.before = hang_up
    assert main(["inspect", "modles/tickets"]) == 2
    message = capsys.readouterr().err
    assert message.startswith("Error: There is no saved model at modles/tickets")
    assert (message.count("\n"), len(hub.requests)) == (1, 1)
    assert ("cannot be reached" in message) != reachable


def test_a_folder_wins_over_the_hub_unless_the_name_says_otherwise(hub, models):
    models[0].push_to_hub(NAME)
    models[1].save(NAME)
    assert_same(load(NAME), models[1])
    assert_same(load(f"hf://{NAME}"), models[0])
    with pytest.raises(InputError, match="names a folder"):
        load(NAME, revision="main")


def test_the_command_line_pushes_and_predicts_from_a_revision(hub, models, capsys):
    Path("t.csv").write_text("text\n" + "\n".join(X))
    versions = []
    for model in models:
        model.save("model")
        assert main(["push", "model", NAME, "--public", "-m", "Retrained"]) == 0
        versions.append(capsys.readouterr().out.strip())
    assert not hub.repositories[NAME].private
    assert hub.repositories[NAME].messages[-1] == "Retrained"
    for name, model in zip([versions[0], NAME], models, strict=True):
        assert main(["predict", name, "t.csv"]) == 0
        rows = [line.split(",") for line in capsys.readouterr().out.splitlines()[1:]]
        assert [row[1] for row in rows] == model.predict(X).tolist()
