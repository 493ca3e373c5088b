"""What every format needs of a saved model: its adapters, its backbone and reference outputs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from simplextune.adapters.base import AdapterModule, Update, owner_of, parameters_named
from simplextune.adapters.prefix import PrefixVertices
from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.pretrained import load_model, load_tokenizer
from simplextune.errors import InputError, OutputError
from simplextune.export.reference import ReferenceBatch
from simplextune.store.sharing import shared_name

# About 100 times the difference that the order of float32 sums makes.
TOLERANCE = 2e-4

ELSEWHERE = "Export to onnx or bundle."
_NOT_PLAIN = f"so a plain checkpoint cannot hold it. {ELSEWHERE}"
# The kinds of adapter that cannot be merged into the backbone's weights, for `refuse`.
UNMERGEABLE = {
    "prefix": f"A prefix has no weights to be merged into, {_NOT_PLAIN}",
    "bottleneck": f"A bottleneck is a layer that the stock model lacks, {_NOT_PLAIN}",
    "unipelt": f"UniPELT has a prefix, bottlenecks and gates, {_NOT_PLAIN}",
}

# Runs an export on a batch, and returns its outputs.
BatchRunner = Callable[[ReferenceBatch], Tensor]


class ExportSource:
    """A saved model, opened on the CPU in float32.

    Attributes
    ----------
    checkpoint
        Where the backbone's files are. `origin` is the id and revision that it was trained on,
        which differ for a bundle.
    kinds
        The kinds of its adapters.
    parts
        The adapters' modules, with their vertices. Their paths are those of the stock model.
    trained
        The stock model's tensors that were trained in full, under each of their names.
    references
        Batches of texts with the model's outputs, which an export must reproduce.
    notes
        Warnings for the summary, about problems that the check of the outputs cannot detect.
    """

    path: Path
    checkpoint: Checkpoint
    origin: tuple[str | None, str | None]
    model_class: Any
    tokenizer: Any
    kinds: set[str]
    parts: list[AdapterModule]
    point: Tensor
    trained: dict[str, Tensor]
    references: list[ReferenceBatch]
    notes: Sequence[str] = ()
    resized_to: int | None = None  # the number of tokens, where that is not the checkpoint's

    @property
    def output_scale(self) -> float:
        """The size of the outputs, relative to which an error is measured."""
        return max(float(batch.expected.abs().max()) for batch in self.references)

    @property
    def prefixes(self) -> list[PrefixVertices]:
        return [part for part in self.parts if isinstance(part, PrefixVertices)]

    def refuse(self, reasons: dict[str, str]) -> None:
        """Raise if the model has a kind of adapter in `reasons`, with that kind's message."""
        for kind, reason in reasons.items():
            if kind in self.kinds:
                raise InputError(reason)

    def stock(self, folder: Path | None = None) -> Any:
        """A new copy of the whole checkpoint, or of one that an export has written."""
        checkpoint = self.checkpoint if folder is None else locate(str(folder))
        options = self.loading_options() if folder is None else {}
        model, report = load_model(self.model_class, checkpoint, dtype=torch.float32, **options)
        missing = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        if "pooler.dense.weight" in missing - self.trained.keys():
            model.pooler = None  # it is randomly initialised, so it is not exported
        self.check_loaded(missing & model.state_dict().keys())
        if folder is None:
            self.resize(model)
        return model.requires_grad_(False).eval()

    def tuned(self) -> Any:
        """A stock model at the centroid: LoRA is merged, and other adapters are inserted."""
        model = self.stock()
        ties = _count_ties(model)
        for name, tensor in self.trained.items():
            setattr(*owner_of(model, name), tensor)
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
                    setattr(
                        *owner_of(model, name), nn.Parameter(tensor.clone(), requires_grad=False)
                    )
        return model

    def write_tokenizer(self, folder: Path) -> None:
        """Save the tokenizer with its chat template, and read both back."""
        self.tokenizer.save_pretrained(folder)
        ours, written = self.tokenizer, load_tokenizer(Checkpoint(str(folder), "sha256:"))
        texts = [text for batch in self.references for text in batch.texts]
        if written.chat_template != ours.chat_template or (
            written(texts)["input_ids"] != ours(texts)["input_ids"]
        ):
            raise OutputError("The tokenizer changes when it is saved, so nothing was exported.")

    def runner(self, model: Any, folder: Path) -> BatchRunner:
        """Runs a stock model, followed by any head that `write_head` has put in `folder`."""
        return lambda batch: first_output(model, batch.inputs)

    def errors(self, run: BatchRunner) -> Tensor:
        """An export's largest error in each row of outputs: a text's, or a token's."""
        pairs = [(run(batch), batch.expected) for batch in self.references]
        if any(found.shape != expected.shape for found, expected in pairs):
            return torch.tensor([torch.inf])
        return torch.cat([(found - expected).abs().amax(dim=-1) for found, expected in pairs])

    def check(self, run: BatchRunner, advice: str = "Export to bundle.") -> str:
        """Raise unless an export gives the model's outputs. Return a line for the summary."""
        error = float(self.errors(run).max())
        if not error <= TOLERANCE * self.output_scale:
            raise OutputError(
                f"The export's outputs differ from the model's by {error:.2g}, so nothing was "
                f"written. This format cannot hold this model. {advice}"
            )
        count = sum(len(batch.texts) for batch in self.references)
        return f"Checked on {count} texts: outputs are within {error:.1e} of the model's."

    def metadata(self) -> dict[str, Any]:
        """The model's description in export.json."""
        name, revision = self.origin
        return {
            "backbone": shared_name(name),
            "revision": revision,
            "model_class": self.model_class.__name__,
        }

    # Hooks for subclasses

    def runtime_metadata(self) -> dict[str, Any]:
        """What `Predictor` needs in the export.json of an ONNX export."""
        return {}

    def differences(self, to: str) -> list[str]:
        """Where an export in this format cannot answer as its model does, for the user."""
        return []

    def loading_options(self) -> dict[str, Any]:
        return {}

    def check_loaded(self, missing: set[str]) -> None:
        """A subclass raises here if the checkpoint lacks weights that it cannot supply."""

    def resize(self, model: Any) -> None:
        """Give the checkpoint's model the number of tokens that it was trained with."""

    def write_head(self, folder: Path) -> list[str]:
        """Save a head that is not part of the stock model. Return lines for the summary."""
        return []


def first_output(model: Any, inputs: dict[str, Tensor]) -> Tensor:
    """A stock model's logits or states, without those of padding tokens."""
    output = model(**inputs)[0]
    real = inputs.get("decoder_attention_mask", inputs["attention_mask"]) == 1
    return output[real] if output.ndim == 3 else output


def _count_ties(model: nn.Module) -> int:
    return len(parameters_named(model)) - len(list(model.parameters()))
