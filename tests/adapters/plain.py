"""BERT with a bottleneck or UniPELT, written out for one text from a stock model's weights."""

import torch
from torch.nn import functional


def bottleneck(state, key, point, states):
    """Each vertex's own output, then their mix."""
    down, down_bias, up, up_bias = (
        state[f"{key}.bottleneck.{name}"] for name in ("down", "down_bias", "up", "up_bias")
    )
    return sum(
        a * ((states @ down[i].T + down_bias[i]).relu() @ up[i] + up_bias[i])
        for i, a in enumerate(point)
    )


def bert(stock, state, point, ids):
    """The last states of one text. `state` has an adapter's inference state."""

    def mixed(name):
        return sum(a * vertex for a, vertex in zip(point, state[name], strict=True))

    def heads(states):
        return states.view(len(ids), stock.config.num_attention_heads, -1).transpose(0, 1)

    x = stock.embeddings(ids[None])[0]
    for number, layer in enumerate(stock.encoder.layer):
        key, own = f"encoder.layer.{number}", layer.attention.self
        has_gates = f"{key}.attention.self.gates.weight" in state

        def gate(place, states, key=key):
            weight, bias = (mixed(f"{key}.attention.self.gates.{x}") for x in ("weight", "bias"))
            return (states @ weight[place] + bias[place]).sigmoid().mean()

        q, k, v = own.query(x), own.key(x), own.value(x)
        if has_gates:
            q = q + gate(1, x) * x @ product(state, f"{key}.attention.self", "query", point)
            v = v + gate(2, x) * x @ product(state, f"{key}.attention.self", "value", point)
        q, k, v = heads(q), heads(k), heads(v)
        if has_gates:
            first_keys, first_values = gate(0, x) * mixed("prefix.vertices")[number]
            k, v = torch.cat([first_keys, k], dim=1), torch.cat([first_values, v], dim=1)
        attended = (q @ k.mT / q.shape[-1] ** 0.5).softmax(dim=-1) @ v
        output = layer.attention.output
        x = output.LayerNorm(output.dense(attended.transpose(0, 1).flatten(1)) + x)
        h = layer.output.dense(functional.gelu(layer.intermediate.dense(x)))
        read = layer.output.LayerNorm(h + x)
        added = bottleneck(state, f"{key}.output.LayerNorm", point, read)
        x = layer.output.LayerNorm(h + (gate(3, read) if has_gates else 1) * added + x)
    return x


def product(state, key, role, point):
    """sum_i a_i (B_i A_i)^T."""
    down, up = (state[f"{key}.{role}.gated_{role}.low_rank.{name}"] for name in ("down", "up"))
    return sum(a * down[i].T @ up[i] for i, a in enumerate(point))
