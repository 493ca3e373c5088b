"""Bundles, and what any export does to the folders around it."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from accelerator import simulated_mps
from export.served import (
    CLASSIFIER,
    TEXTS,
    attached,
    close,
    drop_random_layers,
    side_of,
    token_batch,
)
from export.systems import mapped_files_block_renames, size_limit
from safetensors.torch import load_file

from simplextune import LoRA, Prefix, SimplextuneError, TextGenerator, attach, load
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.errors import OutputError
from simplextune.export import export, peft_adapter

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

BOTH_KINDS = [LoRA(2), Prefix(3, hidden_size=None)]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.slow
@pytest.mark.parametrize("case", ["pooler", "template", "conventions", "generator"])
def test_a_bundle_needs_no_backbone_and_can_move(
    case, fitted, folder_of, masked_model, dense_encoder, tmp_path
):
    stock, arguments = {
        "pooler": (folder_of("bert"), {"recipe": {"pooling": "pooler"}}),
        "template": (masked_model, {"template": "{text} is a {mask}"}),
        "conventions": (dense_encoder, {"prompt": "one "}),
        "generator": (folder_of("t5"), {"kind": TextGenerator}),
    }[case]
    backbone = shutil.copytree(stock, tmp_path / "backbone")
    saved = fitted(str(backbone), BOTH_KINDS, **arguments)

    def answers(model):
        if case == "generator":
            return model.score(TEXTS, TEXTS[::-1])
        return model.predict_proba(TEXTS, point="ensemble")

    expected = answers(load(saved))
    export(saved, "bundle", tmp_path / "bundle")
    shutil.rmtree(backbone)
    close(answers(load((tmp_path / "bundle").rename(tmp_path / "moved"))), expected, 1e-6)


def test_a_bundle_can_be_exported_in_turn(plain, folder_of, tmp_path):
    export(plain, "bundle", tmp_path / "bundle")
    export(tmp_path / "bundle", "peft", tmp_path / "peft")
    assert side_of(tmp_path / "peft")["backbone"] == f"./{Path(folder_of('bert')).name}"


def test_an_attached_adapters_bundle_holds_its_model(folder_of, tmp_path):
    backbone, bundle = shutil.copytree(folder_of("bert"), tmp_path / "stock"), tmp_path / "bundle"
    adapters = [LoRA(2), Prefix(3, hidden_size=4)]
    model = attached(backbone, tmp_path / "saved", adapters, CLASSIFIER, "classifier", num_labels=3)
    model.save_pretrained(tmp_path / "checkpoint")  # as Trainer does, with the prefix MLPs
    export(tmp_path / "checkpoint", "bundle", tmp_path / "first")
    shutil.rmtree(backbone)
    export(tmp_path / "first", "bundle", bundle)
    copy = attach(CLASSIFIER.from_pretrained(bundle / "backbone"), bundle).model
    close(copy(**token_batch("bert"))[0], model(**token_batch("bert"))[0])


def test_a_pooler_that_the_checkpoint_lacks_is_not_exported(fitted, tmp_path):
    backbone = tiny.save("bert", tmp_path / "stock", auto=transformers.AutoModelForMaskedLM)
    export(fitted(backbone), "merged", tmp_path / "out")
    assert not any("pooler" in name for name in load_file(tmp_path / "out" / "model.safetensors"))


def test_an_earlier_export_of_any_format_is_replaced_whole(plain, tmp_path):
    for to in ("peft", "bundle", "merged"):
        export(plain, to, tmp_path)
    assert {x.name for x in tmp_path.iterdir()} == {"README.md", *side_of(tmp_path)["files"]}
    assert not (tmp_path / "backbone").exists()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


@pytest.mark.slow
def test_a_clone_can_be_exported_and_exported_into(plain, tmp_path):
    model, out = shutil.copytree(plain, tmp_path / "model"), tmp_path / "out"
    kept = [".git/HEAD", ".gitattributes", "README.md", "notes.txt"]
    for clone in (model, out):
        (clone / ".git").mkdir(parents=True)
        for name in kept:
            (clone / name).write_text(name)
    for to in ("bundle", "merged", "peft"):
        export(model, to, out)
    assert [(out / name).read_text() for name in kept] == kept
    names = {path.name for path in out.iterdir()}
    assert names == {*side_of(out)["files"], ".git", "README.simplextune.md", *kept[1:]}


def test_a_bundles_backbone_is_still_a_sentence_encoder(fitted, dense_encoder, tmp_path):
    export(fitted(dense_encoder, prompt="one "), "bundle", tmp_path)
    copy, stock = (load_backbone(locate(str(x))) for x in (tmp_path / "backbone", dense_encoder))
    assert copy.conventions == stock.conventions


@pytest.mark.parametrize("to", ["peft", "merged", "bundle"])
def test_a_full_disk_is_one_message(to, plain, tmp_path):
    for size in (100, 3000):  # a JSON file fails, or the weights
        with size_limit(size), pytest.raises(OutputError, match=r"Cannot write .* Free some space"):
            export(plain, to, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("to", ["peft", "merged", "bundle"])
def test_no_file_is_mapped_when_an_export_is_put_in_place(to, plain, folder_of, tmp_path):
    attached(folder_of("bert"), tmp_path / "adapter", LoRA(2), CLASSIFIER, "classifier")
    with mapped_files_block_renames():
        export(plain, to, tmp_path / "first")
        export(tmp_path / "adapter", to, tmp_path / "second")


def test_a_loaded_bundle_does_not_keep_its_files_mapped(plain, tmp_path):
    export(plain, "bundle", tmp_path / "bundle")
    with mapped_files_block_renames():
        model = load(tmp_path / "bundle")
        (tmp_path / "bundle").replace(tmp_path / "moved")
    close(model.predict_proba(TEXTS), load(plain).predict_proba(TEXTS))


@pytest.mark.slow
def test_a_model_that_was_trained_on_an_accelerator_is_exported(fitted, dense_encoder, tmp_path):
    with simulated_mps():
        saved = fitted(dense_encoder, device="mps")
        for to in ("peft", "merged", "bundle"):
            assert "Checked on 20 texts" in export(saved, to, tmp_path / to)[-1]
        found = load(tmp_path / "bundle", device="mps").predict_proba(TEXTS)
    close(found, load(saved).predict_proba(TEXTS))


@pytest.mark.slow
def test_no_other_folder_is_replaced(plain, fitted, tmp_path):
    export(plain, "merged", backbone := tmp_path / "backbone")
    export(plain, "bundle", bundle := tmp_path / "bundle")
    model = shutil.copytree(fitted(str(backbone)), tmp_path / "model")
    shutil.copytree(plain, tmp_path / "other-model")
    (shutil.copytree(backbone, tmp_path / "added-to") / "notes.txt").write_text("mine")
    (tmp_path / "lookalike").mkdir()
    (tmp_path / "lookalike" / "export.json").write_text(json.dumps({"files": ["export.json"]}))
    export(model, "bundle", its_bundle := tmp_path / "its-bundle")
    shutil.copytree(model, inner := bundle / "backbone" / "inner")
    shutil.copytree(backbone, shutil.copytree(plain, tmp_path / "no-bundle") / "backbone")
    (shutil.copytree(plain, tmp_path / "clone") / ".git").mkdir()
    (tmp_path / "link").symlink_to(model)
    before = contents(tmp_path)
    for source, output, reason in [
        (model, "model", "the model itself"),
        (model, "link", "the model itself"),
        (model, "model/inside", "the model itself"),
        (model, ".", "the model itself"),
        (bundle, "bundle", "the model itself"),
        (model, "backbone", "the model's backbone"),
        (its_bundle, "backbone", "the model's backbone"),
        (inner, "bundle", "the model itself"),
        (model, "no-bundle", "not part of an export"),
        (model, "clone", "not part of an export"),
        (model, "other-model", "not part of an export"),
        (model, "added-to", "holds notes.txt"),
        (model, "lookalike", "not part of an export"),
        (model, "added-to/notes.txt", "it is a file"),
    ]:
        with pytest.raises(SimplextuneError, match=reason):
            export(source, "merged", tmp_path / output)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("to", ["peft", "merged", "bundle"])
def test_a_wrong_export_is_caught_and_the_earlier_one_stays(to, plain, tmp_path, monkeypatch):
    export(plain, to, tmp_path / "out")
    before, save = contents(tmp_path), transformers.PreTrainedModel.save_pretrained

    def save_wrongly(model, folder):
        model.encoder.layer[0].output.dense.weight.mul_(1.1)
        save(model, folder)

    monkeypatch.setattr(transformers.PreTrainedModel, "save_pretrained", save_wrongly)
    monkeypatch.setattr(peft_adapter.PeftWriter, "factors", halved(peft_adapter.PeftWriter.factors))
    with pytest.raises(SimplextuneError, match="differ from the model's"):
        export(plain, to, tmp_path / "out")
    assert contents(tmp_path) == before


def halved(factors):
    return lambda writer: {path: (b / 2, a) for path, (b, a) in factors(writer).items()}


@pytest.mark.parametrize(
    ("to", "options", "reason"),
    [
        ("gguf", {}, "Choose from: peft, merged, pipeline, onnx, bundle"),
        ("merged", {"rank": 4}, "peft format alone"),
        ("peft", {"rank": 0}, "whole number from 1"),
        ("peft", {"int8": True}, "onnx format alone"),
    ],
)
def test_bad_arguments_are_refused(to, options, reason, plain, tmp_path):
    with pytest.raises(SimplextuneError, match=reason):
        export(plain, to, tmp_path, **options)


def test_peft_is_not_needed(plain, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    assert "Checked on 20 texts" in export(plain, "peft", tmp_path)[-1]


def test_an_adapter_whose_model_cannot_be_built_again_is_refused(folder_of, tmp_path):
    attach(torch.nn.Sequential(torch.nn.Linear(2, 2)), LoRA(targets="all")).save(tmp_path / "own")
    attach(tiny.model("bert"), "lora").save(tmp_path / "unsaved")
    attached(folder_of("bert"), tmp_path / "headless", LoRA(2), CLASSIFIER)
    drop_random_layers(tmp_path / "headless")
    for name, reason in [
        ("own", "saved from a Sequential"),
        ("unsaved", "no checkpoint"),
        ("headless", "classifier.bias is neither"),
        ("absent", "no saved model"),
    ]:
        with pytest.raises(SimplextuneError, match=reason):
            export(tmp_path / name, "merged", tmp_path / "out")


def test_an_export_prints_nothing_and_leaves_the_random_state_alone(folder_of, tmp_path, capfd):
    attached(folder_of("bert"), tmp_path / "saved", LoRA(2), CLASSIFIER, "classifier")
    state, _ = torch.get_rng_state(), capfd.readouterr()
    export(tmp_path / "saved", "merged", tmp_path / "out")
    assert capfd.readouterr() == ("", "")
    assert torch.equal(torch.get_rng_state(), state)
