"""Batches and comparisons that the tests of `attach` share."""

import tiny
import torch
import transformers

from simplextune import LoRA, Prefix, attach

CLASSIFIER = transformers.AutoModelForSequenceClassification
LENGTHS = (7, 3, 5)
KINDS = {
    "lora": [LoRA(2, alpha=3)],
    "prefix": [Prefix(3, hidden_size=8)],
    "both": [LoRA(2, alpha=3), Prefix(3, hidden_size=8)],
}


def batch(family, side="right", lengths=LENGTHS):
    """Padded token ids, with a target of four tokens for T5."""
    generator = torch.Generator().manual_seed(1)
    ids = torch.randint(5, len(tiny.WORDS), (len(lengths), max(lengths)), generator=generator)
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    mask = mask if side == "right" else mask.flip(1)
    inputs = {"input_ids": ids.masked_fill(mask == 0, 1), "attention_mask": mask}
    if family == "t5":
        inputs["decoder_input_ids"] = ids[:, :4]
    return inputs


def run(model, inputs):
    """The first output, without that of padding tokens."""
    output = model(**inputs)[0]
    has_padding = output.ndim == 3 and "attention_mask" in inputs
    if has_padding and "decoder_input_ids" not in inputs:
        return output[inputs["attention_mask"] == 1]
    return output


def loss_of(output):
    """A number that depends on every output, and on each differently."""
    return (output.float().flatten() * torch.arange(output.numel()).cos()).mean()


def trained(model, adapter, n_vertices=1, also_train=(), seed=0):
    """Attach, and randomise the adapter so that it changes the outputs."""
    handle = attach(model, adapter, n_vertices, also_train)
    tiny.randomise(model, seed)
    return handle


def gradients(model):
    return {name: each.grad for name, each in model.named_parameters() if each.requires_grad}


def close(found, expected, tolerance=1e-5):
    torch.testing.assert_close(found, expected, atol=tolerance, rtol=tolerance)


def differ(first, second):
    return (first - second).abs().max() > 1e-3


def bits(tensor):
    return tensor.detach().flatten().view(torch.uint8).numpy().tobytes()


def snapshot(model):
    """All of a model that an adapter might leave changed, in a form that `==` compares."""
    tensors = {
        name: (id(each), each.requires_grad, each.dtype, bits(each))
        for name, each in model.state_dict(keep_vars=True).items()
    }
    modules = {
        path: (
            id(each),
            each.training,
            sorted(vars(each)),
            [len(hooks) for name, hooks in vars(each).items() if "_hooks" in name and hooks],
            getattr(getattr(each, "config", None), "_attn_implementation", None),
        )
        for path, each in model.named_modules()
    }
    return tensors, modules


def tiny_vit():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = transformers.ViTConfig(
        **sizes, num_hidden_layers=2, image_size=8, patch_size=4, initializer_range=0.2
    )
    torch.manual_seed(0)
    return transformers.ViTForImageClassification(config).eval()


def trainer_in(folder, seed=0, compute_metrics=None, **arguments):
    torch.manual_seed(seed)
    model, tokenizer = tiny.model("bert", CLASSIFIER, num_labels=3), tiny.tokenizer("bert")
    attach(model, KINDS["both"], 3, ["classifier"])
    rows = [
        {**tokenizer(text), "labels": list(tiny.TOPICS).index(label)}
        for text, label in zip(*tiny.task(24), strict=True)
    ]
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=3,
        learning_rate=0.02,
        save_strategy="epoch",
        use_cpu=True,
        disable_tqdm=True,
        **arguments,
    )
    return transformers.Trainer(
        model,
        arguments,
        train_dataset=rows,
        eval_dataset=rows,
        processing_class=tokenizer,
        compute_metrics=compute_metrics,
    )
