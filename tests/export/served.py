"""Exports as their users run them: by the manual, with nothing of simplextune."""

import json
import re
from pathlib import Path

import numpy as np
import tiny
import torch
import transformers
from safetensors.torch import load_file
from torch.nn import functional

from simplextune import attach, load
from simplextune.store import storage

MANUAL = Path(__file__).parents[2] / "docs" / "export.md"
ONNX_EXAMPLE, PEFT_EXAMPLE, PIPELINE_EXAMPLE = re.findall(
    r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL
)
CLASSIFIER = transformers.AutoModelForSequenceClassification

TEXTS = [*tiny.task(6, seed=5)[0], "The OWL", "big red plum " * 20]
PAIRS = [(text, other[:9]) for text, other in zip(TEXTS, tiny.task(8, seed=6)[0], strict=True)]
_TEXTS, _LABELS = tiny.task(18)
PAIR_DATA = (list(zip(_TEXTS, reversed(_TEXTS), strict=True)), _LABELS)
NUMBER_DATA = (_TEXTS, [1000 + 50 * len(text) for text in _TEXTS])
SET_DATA = (_TEXTS, [[x, "long"][: 1 + row % 2] for row, x in enumerate(_LABELS)])


def truncating(saved):
    """A saved model that cuts a long text as other tools do, and does not read it in pieces."""
    model = load(saved)
    model.manifest_.recipe.read_length = None
    return model


def side_of(folder):
    return json.loads((folder / "export.json").read_text())


def close(found, expected, tolerance=2e-5):
    found, expected = (torch.as_tensor(each).detach().double() for each in (found, expected))
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def prepared(side, row):
    texts = [a + b for a, b in zip(side["prompts"], row if side["pairs"] else [row], strict=True)]
    return [text.lower() if side["lower_case"] else text for text in texts]


@torch.no_grad()
def scores_by_the_manual(model, folder, rows):
    """Each row alone, as the manual's table of export.json says."""
    side, head = side_of(folder), load_file(folder / "head.safetensors")
    tokenizer, blanks = transformers.AutoTokenizer.from_pretrained(folder), []
    if side["template"]:
        model.get_output_embeddings().register_forward_pre_hook(lambda _, x: blanks.append(x[0][0]))

    def embed(*texts):
        if side["template"]:
            texts = [side["template"].format(text=texts[0], mask=tokenizer.mask_token)]
        ids = tokenizer(*texts, truncation=True, max_length=side["max_length"], return_tensors="pt")
        output = model(**ids)
        states = output[0][0]
        pooled = states[side["unpooled_tokens"] :]
        embedding = {
            "mean": lambda: pooled.mean(0),
            "max": lambda: pooled.amax(0),
            "first": lambda: pooled[0],
            "last": lambda: states[-1],
            "pooler": lambda: output.pooler_output[0],
            "mask": lambda: blanks[-1][ids["input_ids"][0] == tokenizer.mask_token_id][0],
        }[side["pooling"]]()
        for step in side["projection"]:
            if step == "normalize":
                embedding = functional.normalize(embedding, dim=0)
            else:
                dense = load_file(folder / step["path"] / "model.safetensors")
                embedding = dense["linear.weight"] @ embedding + dense["linear.bias"]
                embedding = getattr(torch.nn, step["activation"])()(embedding)
        if side["cosine"]:
            embedding = functional.normalize(embedding - head["centre"], dim=0)
        return embedding, list(zip(ids["input_ids"][0].tolist(), states, strict=True))

    def features(row):
        if side["compare"]:
            (u, first), (v, second) = map(embed, prepared(side, row))
            found = [8 * torch.cosine_similarity(u, v, 0)[None], u * v, abs(u - v), u / 2, v / 2]
        else:
            embedding, tokens = embed(*prepared(side, row))
            ids, found = [each for each, _ in tokens], [embedding]
            middle = ids.index(tokenizer.sep_token_id) if side["align"] else 0
            first, second = tokens[:middle], tokens[middle:]
        if side["align"]:
            found.append(8 * torch.tensor([coverage(first, second), coverage(second, first)]))
        return torch.cat(found)

    def coverage(*sides):
        marks = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
        own, other = ([state for token, state in each if token not in marks] for each in sides)
        best = [max([0, *(torch.cosine_similarity(a, b, 0) for b in other)]) for a in own]
        return float(sum(best)) / max(len(best), 1)

    states = torch.stack([features(row) for row in rows])
    if side["hidden"]:
        states = (states @ head["hidden_weight"].T + head["hidden_bias"]).tanh()
    outputs = states @ head["weight"].T + head["bias"]
    return {"softmax": outputs.softmax(1), "sigmoid": outputs.sigmoid(), None: outputs}[
        side["activation"]
    ]


def attached(backbone, folder, adapter, auto, also_train=(), new_tokens=0, **options):
    """Someone's own model with a trained adapter, which is saved in `folder`."""
    torch.manual_seed(0)
    model = auto.from_pretrained(backbone, **options)
    if new_tokens:
        model.resize_token_embeddings(len(tiny.WORDS) + new_tokens, mean_resizing=False)
    handle = attach(model, adapter, 3, also_train)
    tiny.randomise(model).eval()
    handle.save(folder)
    return model


def token_batch(family):
    ids = torch.from_numpy(np.random.default_rng(0).integers(5, len(tiny.WORDS), (2, 7)))
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
    return inputs | ({"decoder_input_ids": ids[:, :3]} if family == "t5" else {})


def drop_random_layers(folder):
    """Make a saved adapter one of version 0.1, which left out the layers that it did not train."""
    manifest, tensors = storage.read(folder)
    frozen = manifest.pop("frozen")
    storage.write(folder, manifest, {x: tensors[x] for x in tensors if x not in frozen})
