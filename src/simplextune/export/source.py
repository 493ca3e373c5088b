"""What every format needs of a saved model: its parts, its stock backbone, and its answers."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from simplextune.adapters.base import AdapterModule, Update, parameters_named
from simplextune.adapters.prefix import PrefixVertices
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.pretrained import load_model, load_tokenizer
from simplextune.errors import InputError, OutputError
from simplextune.export.probes import Probe

# Float32 sums in another order differ by about a hundredth of this.
TOLERANCE = 2e-4


class Source:
    """A saved model, opened on the CPU in float32.

    Attributes
    ----------
    checkpoint
        Where the backbone's files are. `origin` is the id and revision that it was trained on,
        which differ for a bundle.
    kinds
        The kinds of its adapters.
    parts
        The vertices. Their paths are those of the stock model.
    whole
        The stock model's tensors that were trained in full, under each of their names.
    unit
        The size of the outputs, against which an error is measured.
    notes
        Lines for the summary, about what the folder does not hold and so no check can see.
    """

    path: Path
    checkpoint: Checkpoint
    origin: tuple[str | None, str | None]
    model_class: Any
    tokenizer: Any
    kinds: set[str]
    parts: list[AdapterModule]
    point: Tensor
    whole: dict[str, Tensor]
    probes: list[Probe]
    unit: float
    notes: Sequence[str] = ()
    resized_to: int | None = None  # the number of tokens, where that is not the checkpoint's

    @property
    def prefixes(self) -> list[PrefixVertices]:
        return [part for part in self.parts if isinstance(part, PrefixVertices)]

    def refuse(self, reasons: dict[str, str]) -> None:
        """Raise if the model has a kind of adapter that a format has a reason to refuse."""
        for kind, reason in reasons.items():
            if kind in self.kinds:
                raise InputError(reason)

    def stock(self, folder: Path | None = None) -> Any:
        """A new copy of the whole checkpoint, or of one that an export has written."""
        checkpoint = self.checkpoint if folder is None else locate(str(folder))
        options = self.loading_options() if folder is None else {}
        model, report = load_model(self.model_class, checkpoint, dtype=torch.float32, **options)
        missing = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        if "pooler.dense.weight" in missing - self.whole.keys():
            model.pooler = None  # a random one must not pass for a trained one
        self.check_loaded(missing & model.state_dict().keys())
        if folder is None:
            self.resize(model)
        return model.requires_grad_(False).eval()

    def tuned(self) -> Any:
        """A stock model at the centroid: LoRA is merged, and other parts are connected."""
        model = self.stock()
        ties = _count_ties(model)
        for name, tensor in self.whole.items():
            _assign(model, name, tensor)
        for part in self.parts:
            if isinstance(part, Update):
                part.merge(model, self.point)
            else:
                part.connect(model)
        if _count_ties(model) < ties:
            # A config ties all of its weights or none, so each name gets a tensor of its own.
            model.config.tie_word_embeddings = False
            seen = {name for name, _ in model.named_parameters()}
            for name, tensor in parameters_named(model).items():
                if name not in seen:
                    _assign(model, name, nn.Parameter(tensor.clone(), requires_grad=False))
        return model

    def write_tokenizer(self, folder: Path) -> None:
        """Save the tokenizer with its chat template, and read both back."""
        self.tokenizer.save_pretrained(folder)
        ours, written = self.tokenizer, load_tokenizer(Checkpoint(str(folder), "sha256:"))
        texts = [text for probe in self.probes for text in probe.texts]
        if written.chat_template != ours.chat_template or (
            written(texts)["input_ids"] != ours(texts)["input_ids"]
        ):
            raise OutputError("The tokenizer changes when it is saved, so nothing was exported.")

    def answers(self, model: Any, folder: Path) -> Callable[[Probe], Tensor]:
        """How a stock model answers a probe, with what `write_head` has put in `folder`."""
        return lambda probe: first_output(model, probe.inputs)

    def errors(self, answer: Callable[[Probe], Tensor]) -> Tensor:
        """An export's largest error in each row of outputs: a text's, or a token's."""
        pairs = [(answer(probe), probe.expected) for probe in self.probes]
        if any(found.shape != expected.shape for found, expected in pairs):
            return torch.tensor([torch.inf])
        return torch.cat([(found - expected).abs().amax(dim=-1) for found, expected in pairs])

    def check(self, answer: Callable[[Probe], Tensor], advice: str = "Export to bundle.") -> str:
        """Raise unless an export answers as the model does. Return a line of summary."""
        error = float(self.errors(answer).max())
        if not error <= TOLERANCE * self.unit:
            raise OutputError(
                f"The export's outputs differ from the model's by {error:.2g}, so nothing was "
                f"written. This format cannot hold this model. {advice}"
            )
        count = sum(len(probe.texts) for probe in self.probes)
        return f"Checked on {count} texts: outputs are within {error:.1e} of the model's."

    def described(self) -> dict[str, Any]:
        """What the side file says of the model."""
        name, revision = self.origin
        return {"backbone": name, "revision": revision, "model_class": self.model_class.__name__}

    # What only some sources have

    def loading_options(self) -> dict[str, Any]:
        return {}

    def check_loaded(self, missing: set[str]) -> None:
        """Raise if the checkpoint lacks weights that nothing else supplies."""

    def resize(self, model: Any) -> None:
        """Give the checkpoint's model the number of tokens that it was trained with."""

    def write_head(self, folder: Path) -> list[str]:
        """Save a head that is not part of the stock model. Return lines of summary."""
        return []


def first_output(model: Any, inputs: dict[str, Tensor]) -> Tensor:
    """A stock model's logits or states, without those of padding tokens."""
    output = model(**inputs)[0]
    real = inputs.get("decoder_attention_mask", inputs["attention_mask"]) == 1
    return output[real] if output.ndim == 3 else output


def _count_ties(model: nn.Module) -> int:
    return len(parameters_named(model)) - len(list(model.parameters()))


def _assign(model: nn.Module, name: str, tensor: Tensor) -> None:
    path, _, leaf = name.rpartition(".")
    setattr(model.get_submodule(path), leaf, tensor)
