"""The paper's recipe for a prefix, against a plain loop over a stock BERT."""

from inspect import signature

import numpy as np
import tiny
import torch
import transformers
from torch.nn import functional

from simplextune import Prefix, Recipe, TextClassifier
from simplextune.methods import supervised

STEPS, RATE = 6, 0.01


def plain_logits(stock, weights, batch):
    """The prefix goes in as the cache of earlier tokens, and leaves the positions alone."""
    config, (rows, width) = stock.config, batch["input_ids"].shape
    hidden = (weights["embedding"] @ weights["first"] + weights["first_bias"]).tanh()
    prefix = (hidden @ weights["second"] + weights["second_bias"])[0]
    prefix = prefix.unflatten(-1, (config.num_hidden_layers, config.num_attention_heads, -1))
    cache = transformers.DynamicCache()
    for layer in range(config.num_hidden_layers):
        keys, values = (x[:, layer].transpose(0, 1).expand(rows, -1, -1, -1) for x in prefix)
        cache.update(keys, values, layer)
    visible = functional.pad(batch["attention_mask"], (prefix.shape[1], 0), value=1)
    # Transformers has renamed this argument since our lowest version.
    cache_argument = (
        "cache" if "cache" in signature(stock.forward).parameters else "past_key_values"
    )
    first = stock(
        batch["input_ids"],
        attention_mask=(1.0 - visible[:, None, None]) * -1e9,
        position_ids=torch.arange(width)[None],
        **{cache_argument: cache},
    ).last_hidden_state[:, 0]
    states = functional.linear(first, weights["hidden_weight"][0], weights["hidden_bias"][0]).tanh()
    return functional.linear(states, weights["weight"][0], weights["bias"][0])


def test_prefix_tuning_takes_the_steps_of_a_plain_loop(folder_of, monkeypatch):
    texts, labels = tiny.task(12)
    codes = np.unique(labels, return_inverse=True)[1]
    weights, train = {}, supervised.train

    def copy_the_start(model, *rest):
        for name, each in model.named_parameters():
            if each.requires_grad:
                weights[name.rpartition(".")[2]] = each.detach().clone().requires_grad_()
        return train(model, *rest)

    monkeypatch.setattr(supervised, "train", copy_the_start)
    recipe = Recipe.paper(
        adapter=Prefix(3, hidden_size=8),
        n_vertices=1,
        learning_rate=RATE,
        max_epochs=STEPS,
        patience=None,
        backbone_dropout=False,
        head_dropout=0,
    )
    ours = TextClassifier(folder_of("bert"), recipe=recipe, device="cpu", random_state=0)
    ours.fit(texts, codes, validation=(texts, codes))

    stock = transformers.AutoModel.from_pretrained(folder_of("bert"), attn_implementation="eager")
    stock.requires_grad_(False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder_of("bert"))
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    optimizer = torch.optim.AdamW(weights.values(), RATE, weight_decay=0)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 0, STEPS)
    losses = []
    for _ in range(STEPS):
        loss = functional.cross_entropy(plain_logits(stock, weights, batch), torch.tensor(codes))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
        losses.append(loss.item())

    np.testing.assert_allclose([epoch["loss"] for epoch in ours.history_], losses, atol=1e-5)
    expected = plain_logits(stock, weights, batch).softmax(dim=-1).detach()
    np.testing.assert_allclose(ours.predict_proba(texts), expected, atol=1e-5)
