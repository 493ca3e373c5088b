import numpy as np
import pytest
import torch
from torch.testing import assert_close
from transformers import get_linear_schedule_with_warmup

from simplextune import LoRA, Recipe
from simplextune.errors import TrainingError
from simplextune.training.environment import memory_advice
from simplextune.training.heads import HeadSettings
from simplextune.training.loop import shuffled_batches, train
from simplextune.training.model import Model
from simplextune.training.randomness import Randomness


@pytest.fixture
def model(backbone_of):
    head = HeadSettings(outputs=2, n_vertices=2, pooling="mean")
    return Model(backbone_of("bert"), [LoRA(1)], 2, head, torch.Generator().manual_seed(0))


def run(model, loss_of, validate=None, rows=4, **settings):
    recipe, random = Recipe.paper(n_vertices=2, **settings), Randomness(0, model.device)
    epochs = shuffled_batches(rows, recipe.batch_size, recipe.epochs(rows), random.rows)
    return train(model, epochs, loss_of, validate, recipe.schedule, random)


def bowl(weight):
    return 40 * (weight - 0.1).square().sum()


def test_steps_are_those_of_adamw_with_clipping_and_the_trainers_linear_decay(model):
    weight = model.head.weight.detach().clone().requires_grad_()
    optimizer = torch.optim.AdamW([weight], 0.03, weight_decay=0.1)
    schedule = get_linear_schedule_with_warmup(optimizer, 0, 6)
    for _ in range(6):
        optimizer.zero_grad()
        bowl(weight).backward()
        torch.nn.utils.clip_grad_norm_(weight, 1.0)
        optimizer.step()
        schedule.step()
    settings = {"learning_rate": 0.03, "weight_decay": 0.1, "max_epochs": 3, "batch_size": 2}
    trained = run(model, lambda _: bowl(model.head.weight), **settings)
    assert_close(trained.state["head.weight"], weight.detach())


def test_each_epoch_has_every_row_once_in_a_new_order(model):
    batches = []
    loss_of = lambda rows: batches.append(rows) or bowl(model.head.weight)  # noqa: E731
    trained = run(model, loss_of, rows=10, batch_size=4, max_steps=5)
    assert [len(rows) for rows in batches] == [4, 4, 2] * 2
    first, second = np.concatenate(batches).reshape(2, 10).tolist()
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))
    assert trained.epoch == len(trained.history) == 2


@pytest.mark.parametrize(
    ("stopping", "epochs", "best"),
    [
        ({"patience": 2}, 4, 2),
        ({"patience": 2, "keep_last_tie": True}, 4, 3),
        ({"patience": 3}, 6, 5),
        ({"patience": None}, 6, 6),
    ],
)
def test_early_stopping_keeps_the_best_epoch(model, stopping, epochs, best):
    scores, states = [0.1, 0.5, 0.5, 0.2, 0.9, 0.3], []

    def validate():
        assert not model.training
        states.append(model.head.weight.detach().clone())
        return scores[len(states) - 1]

    trained = run(model, lambda _: bowl(model.head.weight), validate, max_epochs=6, **stopping)
    assert [epoch["validation_score"] for epoch in trained.history] == scores[:epochs]
    same = [torch.equal(state, trained.state["head.weight"]) for state in states]
    assert np.flatnonzero(same).tolist() == [best - 1] == [trained.epoch - 1]


def test_the_cosine_penalty_turns_the_vertices_apart(model):
    def cosine():
        vertices = [each.flatten(1) for each in model.parameters() if each.requires_grad]
        return torch.cosine_similarity(*torch.cat(vertices, dim=1), dim=0).abs().item()

    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data.add_(0.2)
    assert cosine() > 0.7
    run(model, lambda _: 0 * model.head.bias.sum(), cosine_penalty=1, learning_rate=0.02)
    assert cosine() < 0.1


def test_a_loss_that_is_not_finite_stops_training_with_advice(model):
    with pytest.raises(TrainingError, match="Lower the learning rate"):
        run(model, lambda _: bowl(model.head.weight) / 0)


def test_only_a_lack_of_memory_becomes_advice_on_memory():
    with pytest.raises(TrainingError, match="Ran out of memory"), memory_advice():
        torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(RuntimeError, match="size"), memory_advice():
        torch.ones(2) @ torch.ones(3)
