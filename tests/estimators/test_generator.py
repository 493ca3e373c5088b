import pickle

import numpy as np
import pytest
import tiny
import torch
from sklearn.base import clone
from torch.nn import functional

from simplextune import LoRA, Prefix, Recipe, TextGenerator, load
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
from simplextune.backbones.packing import Tokens
from simplextune.errors import BackboneError, InputError, SimplextuneWarning
from simplextune.simplex import Fixed
from simplextune.training import language_model
from simplextune.training.model import Model

pytestmark = pytest.mark.filterwarnings("ignore:.*had not ended")

X, TOPICS = tiny.task(12)
Y = [f"{topic} is {'big red' if topic == 'fruit' else 'old'}" for topic in TOPICS]
BOTH = [LoRA(2, targets="all"), Prefix(3, hidden_size=8)]
ROWS = [
    (Tokens(np.array(source)), Tokens(np.array(target)))
    for source, target in [([5, 6], [9, 2]), ([7, 8, 9, 10, 11], [12, 13, 14, 2]), ([6], [2])]
]
END = 2


@pytest.fixture
def generator(backbone_of):
    def build(family="gpt2", **options):
        options = {"adapter": BOTH, "max_epochs": 1, "learning_rate": 0.05} | options
        return TextGenerator(backbone_of(family, "generate"), **options)

    return build


def stock_loss(stock, source, target, smoothing):
    source, target = torch.tensor(source.ids)[None], torch.tensor(target.ids)[None]
    if stock.config.is_encoder_decoder:
        logits = stock(input_ids=source, labels=target).logits[0]
    else:
        logits = stock(torch.cat([source, target], 1)).logits[0, source.shape[1] - 1 : -1]
    return functional.cross_entropy(logits, target[0], reduction="sum", label_smoothing=smoothing)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("family", tiny.WRITING_FAMILIES)
def test_loss_is_the_stock_models_on_the_target_alone(backbone_of, monkeypatch, family, packed):
    backbone = backbone_of(family, "generate")
    if not packed:
        monkeypatch.setattr(backbone, "family", None)
    found = language_model.target_losses(Model(backbone, [], 1, None), ROWS, smoothing=0.1)
    expected = [stock_loss(backbone.model, *row, 0.1) for row in ROWS]
    torch.testing.assert_close(found, torch.stack(expected), atol=1e-4, rtol=1e-5)


def test_a_source_gets_no_logits(backbone_of):
    model, shapes = Model(backbone_of("gpt2", "generate"), [], 1, None), []
    model.runner.model.lm_head.register_forward_hook(lambda *call: shapes.append(call[2].shape))
    language_model.target_losses(model, ROWS)
    assert shapes == [(1, 7, len(tiny.WORDS))]


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5"])
def test_each_row_of_a_batch_is_scored_at_its_own_point(backbone_of, family):
    model = tiny.randomise(Model(backbone_of(family, "generate"), BOTH, 3, None))
    points = torch.tensor([[1, 0, 0], [0.2, 0.3, 0.5], [0, 0.9, 0.1]])
    alone = [language_model.target_losses(model, [ROWS[i]], Fixed(points[i])) for i in range(3)]
    torch.testing.assert_close(
        language_model.target_losses(model, ROWS, Fixed(points)), torch.cat(alone)
    )


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5"])
def test_it_learns_the_targets_and_where_they_end(generator, family):
    model = generator(family, adapter="lora", n_vertices=2, max_epochs=40, learning_rate=0.02)
    model.set_params(batch_size=3, recipe=Recipe.auto()).fit(
        X[:3], Y[:3], validation=(X[:3], Y[:3])
    )
    assert model.predict(X[:3]) == Y[:3]
    scores = model.evaluate([X[0], X[0], X[1]], ["owl", Y[0], "owl"])
    assert scores["exact_match"] == 0.5
    assert scores["perplexity"] == pytest.approx(np.exp(scores["loss"]))


@pytest.mark.parametrize("adapter", [BOTH[:1], BOTH[1:], BOTH], ids=["lora", "prefix", "both"])
@pytest.mark.parametrize("family", ["gpt2", "llama", "t5"])
def test_a_text_is_the_same_alone_in_a_batch_and_after_a_reload(
    generator, tmp_path, family, adapter
):
    model = generator(family, adapter=adapter, learning_rate=0.01).fit(X, Y)
    texts = ["", *X[:3]]
    for decoding in ({}, {"num_beams": 3, "no_repeat_ngram_size": 1, "length_penalty": 0.5}):
        together = model.set_params(**decoding).predict(texts)
        assert together == [model.predict([text])[0] for text in texts]
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", backbone=model.backbone_)
    assert loaded.predict(texts) == together
    assert (loaded.num_beams, loaded.score(X, Y)) == (3, model.score(X, Y))


@pytest.mark.parametrize("family", ["gpt2", "qwen3", "t5"])
def test_decoding_with_the_cache_picks_what_the_packed_loss_ranks_first(generator, family):
    adapter = [BOTH[0], Prefix(3, hidden_size=8, shift_positions=family != "t5")]
    model = generator(family, adapter=adapter, n_vertices=2, max_new_tokens=5).fit(X, Y)
    (source,), written = model.layout_.sources(X[:1]), []
    while len(written) < 5 and END not in written:
        rows = [(source, Tokens(np.array([*written, word]))) for word in range(len(tiny.WORDS))]
        losses = language_model.target_losses(
            model.simplex_model(), rows, Fixed(torch.tensor([0.9, 0.1]))
        )
        written.append(int(losses.argmin()))
    expected = model.backbone_.tokenizer.decode(written, skip_special_tokens=True)
    assert model.predict(X[:1], point=[0.9, 0.1]) == [expected]


def test_repeats_are_forbidden_in_the_output_but_the_source_may_be_quoted(generator):
    sources, targets = ["apple pear"] * 4, ["apple pear apple pear"] * 4
    model = generator(max_epochs=30, n_vertices=1).fit(sources, targets)
    assert model.predict(sources[:1]) == targets[:1]
    words = model.set_params(no_repeat_ngram_size=2).predict(sources[:1])[0].split()
    assert words[:3] == ["apple", "pear", "apple"]
    assert words[3:4] != ["pear"]


def test_a_checkpoints_own_sampling_settings_are_not_used(generator, tmp_path):
    stock = tiny.model("gpt2")
    stock.generation_config.update(do_sample=True, temperature=9.0, repetition_penalty=9.0)
    stock.save_pretrained(tmp_path)
    tiny.tokenizer("gpt2").save_pretrained(tmp_path)
    sampling = generator().set_params(
        backbone=load_backbone(locate(str(tmp_path)), purpose="generate")
    )
    assert sampling.fit(X, Y).predict(X) == generator().fit(X, Y).predict(X)


def test_sources_are_truncated_so_that_the_target_fits(generator):
    long = "owl " * 100
    adapter = Prefix(4, shift_positions=True, hidden_size=None)
    with pytest.warns(SimplextuneWarning, match="1 of 13 texts are longer than 5 tokens"):
        model = generator(adapter=adapter, max_new_tokens=30)
        model.fit([long, *["owl"] * 12], ["red " * 29, *Y])
    with pytest.warns(SimplextuneWarning, match="1 of 1 texts are longer than 5 tokens"):
        assert model.predict([long]) == model.predict(["owl " * 5])
    with pytest.raises(InputError, match="positions for 30 new tokens"):
        model.set_params(max_new_tokens=31).predict([long])
    with pytest.raises(InputError, match="no room for a source"):
        generator(max_new_tokens=tiny.POSITIONS).fit(X, Y)


def test_truncated_targets_and_unfinished_outputs_are_counted(generator):
    with pytest.warns(SimplextuneWarning, match="4 of 12 targets are longer than 4 tokens"):
        model = generator(max_new_tokens=4, max_epochs=3).fit(X, Y)
    with pytest.warns(SimplextuneWarning, match="2 of 2 outputs had not ended"):
        model.set_params(max_new_tokens=1).predict(X[:2])


@pytest.mark.parametrize("on_centroid", [True, False])
def test_validation_holds_out_whole_sources(generator, monkeypatch, on_centroid):
    trained, scored, stock = set(), [], language_model.target_losses

    def spy(model, rows, point=None, smoothing=0.0):
        sources = [source.ids.tobytes() for source, _ in rows]
        (trained.update if torch.is_grad_enabled() else scored.extend)(sources)
        return stock(model, rows, point, smoothing)

    monkeypatch.setattr(language_model, "target_losses", spy)
    recipe = Recipe(validation_share=0.25, validate_on_centroid=on_centroid)
    generator(recipe=recipe).fit(X + X, Y + Y[::-1])
    assert (len(trained), len(set(scored)), len(scored)) == (9, 3, 6 if on_centroid else 60)
    assert trained.isdisjoint(scored)


def test_the_validation_score_is_the_best_epochs_and_the_kept_models(generator):
    held = (X[:3], ["owl crow gull"] * 3)
    model = generator(max_epochs=12).fit(X, Y, validation=held)
    assert len(model.history_) < 12
    assert model.validation_score_ == max(epoch["validation_score"] for epoch in model.history_)
    assert model.validation_score_ == pytest.approx(model.score(*held), abs=1e-4)


def test_weights_reach_the_loss(generator):
    for weights, expected in (([20, 1], "owl"), ([1, 20], "saw"), ([0, 1], "saw")):
        model = generator(max_epochs=15, n_vertices=1)
        model.fit(["red", "red"], ["owl", "saw"], sample_weight=weights)
        assert model.predict(["red"]) == [expected]


def test_pairs_clones_and_pickles(generator):
    pairs = list(zip(X, X[::-1], strict=True))
    model = generator().fit(pairs, Y)
    assert model.predict([]) == []
    for copy in (pickle.loads(pickle.dumps(model)), clone(model).fit(pairs, Y)):
        assert copy.predict(pairs[:2]) == model.predict(pairs[:2])
        assert copy.score(pairs, Y) == model.score(pairs, Y)


def test_the_paper_recipe_is_the_lora_papers(generator):
    model = generator(recipe="paper", adapter=None, learning_rate=None).fit(X, Y)
    (lora,), recipe = model.recipe_.adapters, model.recipe_
    assert (lora.rank, lora.alpha, lora.dropout, recipe.n_vertices) == (4, 32, 0.1, 1)
    assert (recipe.rate, recipe.batch_size, recipe.label_smoothing) == (2e-4, 8, 0.1)
    assert (model.decoding_.num_beams, model.decoding_.no_repeat_ngram_size) == (10, 4)


def test_what_cannot_be_honoured_is_refused_or_noticed(generator, folder_of):
    with pytest.warns(SimplextuneWarning, match="not faces"):
        model = generator(recipe=Recipe.auto()).fit(X, Y)
    with pytest.raises(InputError, match="ensemble"):
        model.predict(X, point="ensemble")
    with pytest.raises(InputError, match="Row 1 of y has no text"):
        generator().fit(X[:2], ["owl", None])
    with pytest.raises(InputError, match="num_beams=0"):
        generator(num_beams=0).fit(X, Y)
    with pytest.raises(InputError, match="Use: loss"):
        generator(recipe=Recipe(validation_metric="accuracy")).fit(X, Y)
    with pytest.raises(BackboneError, match="does not write text"):
        TextGenerator(folder_of("bert")).fit(X, Y)
