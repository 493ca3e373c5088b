"""The notice about adapted layers that their parents bypass."""

import pytest
import tiny
import torch
import transformers
from adapters.common import KINDS, batch, close, trained
from torch import nn

from simplextune import LoRA, attach
from simplextune.errors import SimplextuneWarning

pytestmark = pytest.mark.filterwarnings("error::simplextune.errors.SimplextuneWarning")


def wavlm():
    config = transformers.WavLMConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        conv_dim=[4] * 7,
        num_conv_pos_embeddings=4,
        num_conv_pos_embedding_groups=2,
        mask_time_prob=0.0,
    )
    return transformers.WavLMModel(config), {"input_values": torch.randn(2, 2000)}


def deberta():
    return tiny.model("deberta-v2"), batch("deberta-v2")


def mamba():
    config = transformers.MambaConfig(vocab_size=40, hidden_size=16, num_hidden_layers=1)
    return transformers.MambaModel(config), batch("mamba")


@pytest.mark.parametrize(
    ("build", "targets", "named"),
    [
        (wavlm, ["query", "value"], r"of \S+v_proj, \S+q_proj, but"),
        (deberta, ["query", "rel_embeddings"], r"of encoder.rel_embeddings, but"),
        (mamba, "all", r"of layers.0.mixer.dt_proj, but"),
    ],
)
def test_a_bypassed_layer_is_named_once_in_training(build, targets, named):
    model, inputs = build()
    attach(model, LoRA(2, targets=targets))
    model.eval()(**inputs)
    with pytest.warns(SimplextuneWarning, match=named):
        model.train()(**inputs)
    model(**inputs)


class Skipping(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
        self.kept, self.dropped = (nn.Sequential(nn.Linear(4, 4)) for _ in range(2))

    def forward(self, states):
        return self.kept(self.experts[0](states))


def test_an_idle_expert_and_a_dropped_block_get_no_notice():
    model = Skipping()
    assert len(attach(model, LoRA(2, targets="all")).installed.parts) == 4
    model(torch.randn(3, 4))


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_the_families_get_no_notice(family):
    model = tiny.model(family)
    prefix = KINDS["prefix"] if family in tiny.PREFIX_FAMILIES else []
    attach(model, [*prefix, LoRA(2, targets=["all", "embedding"], bias="all")])
    model.train()(**batch(family))


def test_an_adapted_model_compiles_as_one_graph():
    model, states = Skipping(), torch.randn(3, 4)
    trained(model, LoRA(2, targets="all"))
    close(torch.compile(model, fullgraph=True, backend="eager")(states), model(states))
