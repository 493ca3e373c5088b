import re
from pathlib import Path

import markdown_it
import pytest
import tiny
import yaml

from simplextune import LoRA, TextClassifier, TextGenerator, TextRegressor, attach
from simplextune.export import export
from simplextune.hub import model_card
from simplextune.store import storage

X, Y = tiny.task(12)
README, SECOND = Path("model/README.md"), Path("model/README.simplextune.md")


def test_a_card_has_the_classes_the_score_and_the_backbone_and_no_text_or_path(models, folder_of):
    models[0].save("model")
    card = README.read_text("utf-8")
    assert yaml.safe_load(card.split("---")[1])["pipeline_tag"] == "text-classification"
    assert all(f"- `{label}`" in card for label in tiny.TOPICS)
    measured = models[0].validation_score_ - models[0].manifest_.validation.centroid_gain
    assert f"accuracy is {measured:.1%} on 9 held-out rows" in card
    backbone = Path(folder_of("bert"))
    assert f"`{backbone.name}`" in card
    assert str(backbone.parent) not in card
    assert not set(re.findall(r"\w+", card)) & {x for each in tiny.TOPICS.values() for x in each}


@pytest.mark.parametrize(
    ("kind", "family", "texts", "y", "phrase"),
    [
        (TextRegressor, "bert", [*zip(X, X, strict=True)], range(12), "pair of texts a number"),
        (
            TextClassifier,
            "bert",
            X,
            [[y, "big"][: len(x) % 3] for x, y in zip(X, Y, strict=True)],
            "any number of labels",
        ),
        (TextGenerator, "gpt2", X, Y, "The loss is"),
    ],
)
def test_each_kind_of_model_gets_an_example_that_runs(kind, family, texts, y, phrase, folder_of):
    kind(folder_of(family), n_vertices=1, max_epochs=1).fit(texts, y).save("path/to/this/folder")
    card = Path("path/to/this/folder/README.md").read_text("utf-8")
    assert phrase in card
    exec(re.search("```python\n(.*?)```", card, re.DOTALL)[1], names := {})
    assert type(names["model"]) is kind


def test_an_attached_adapter_gets_a_card():
    attach(tiny.model("bert"), LoRA(2), 3).save("model")
    card = README.read_text("utf-8")
    assert "`lora`, as a simplex of 3 vertices" in card
    assert "`BertModel`" in card


def test_a_label_stays_text_in_the_rendered_card(models):
    labels = ["<img src=x>", "a` <b>c</b> `", "```\n# Title", "[x](y)", "*x*", "--> ü"]
    manifest = models[0].manifest_.model_dump(mode="json")
    manifest["readout"]["targets"]["labels"] = labels
    section = re.search("## Categories\n(.*)## Score", model_card(manifest), re.DOTALL)[1]
    items = [x.children for x in markdown_it.MarkdownIt().parse(section) if x.children]
    assert [[(x.type, x.content) for x in item] for item in items] == [
        [("code_inline", label.replace("\n", " "))] for label in labels
    ]


def test_a_save_replaces_its_own_card_even_after_git_changed_the_line_endings(models, backbone_of):
    models[0].save("model")
    README.write_bytes(README.read_bytes().replace(b"\n", b"\r\n"))
    TextClassifier(backbone_of("bert"), max_epochs=1).fit(X, [y.upper() for y in Y]).save("model")
    assert "`BIRDS`" in README.read_text("utf-8")
    assert not SECOND.exists()


@pytest.mark.parametrize(
    "edit",
    [lambda x: b"\xff mine", lambda x: x.replace(b"# Text", b"# My"), lambda x: x + b"More"],
)
def test_a_readme_that_someone_wrote_or_edited_is_kept(edit, models):
    models[0].save("model")
    README.write_bytes(own := edit(README.read_bytes()))
    models[1].save("model")
    assert README.read_bytes() == own
    assert "`birds`" in SECOND.read_text("utf-8")
    SECOND.write_bytes(own)
    models[0].save("model")
    assert README.read_bytes() == SECOND.read_bytes() == own
    assert storage.read_manifest("model")["history"] == models[0].history_


@pytest.mark.slow
def test_a_bundle_gets_a_card_beside_the_users_readme(models):
    models[0].save("saved")
    README.parent.mkdir()
    README.write_text("Mine")
    export("saved", "bundle", "model")
    assert README.read_text() == "Mine"
    assert "with a copy in `backbone/`" in SECOND.read_text("utf-8")
