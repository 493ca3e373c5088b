import pytest
import tiny
import transformers
from numpy.testing import assert_allclose

from simplextune import TextClassifier, TextGenerator
from simplextune.errors import BackboneError

X, Y = tiny.task(9)
BLOCKS = tiny.CONFIGS["bert"]
STACKS = {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 48))
}


def unlisted(family, folder, auto=transformers.AutoModel, **config):
    transformers.set_seed(0)
    auto.from_config(transformers.AutoConfig.for_model(family, **config)).save_pretrained(folder)
    tiny.tokenizer("bert").save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("family", "reason"),
    [
        ("convbert", "reads its padding"),
        ("fnet", "reads its padding"),
        ("mobilebert", "reads its padding"),
        ("squeezebert", "does not run as a backbone"),
    ],
)
def test_a_family_that_batches_wrongly_is_refused_by_name(tmp_path, family, reason):
    sizes = {"embedding_size": 32, "intra_bottleneck_size": 16}
    with pytest.raises(BackboneError, match=f"{family} model {reason}"):
        TextClassifier(unlisted(family, tmp_path, **BLOCKS, **sizes)).fit(X, Y)


def test_an_unlisted_encoder_with_no_limit_of_length_scores_a_text_alone_as_in_a_batch(tmp_path):
    sizes = {"vocab_size": len(tiny.WORDS), "d_model": 32, "n_layer": 2, "n_head": 4, "d_inner": 48}
    model = TextClassifier(unlisted("xlnet", tmp_path, **sizes), max_epochs=1).fit(X, Y)
    alone = [model.predict_proba([text])[0] for text in X]
    assert_allclose(model.predict_proba(X), alone, atol=1e-5)


def test_an_unlisted_encoder_decoder_passes_the_check_and_learns(tmp_path):
    auto, sizes = transformers.AutoModelForSeq2SeqLM, {"vocab_size": len(tiny.WORDS), "d_model": 32}
    model = TextGenerator(unlisted("bart", tmp_path, auto, **sizes, **STACKS), max_epochs=3)
    model.fit(X, Y)
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]
