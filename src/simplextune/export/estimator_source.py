"""A saved estimator, as the source of an export."""

import copy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from simplextune.adapters.full import Weights
from simplextune.backbones.conventions import write_conventions
from simplextune.backbones.packing import Pack, Tokens
from simplextune.backbones.runner import padded_inputs
from simplextune.estimators.loading import load
from simplextune.export.padded import Scorer
from simplextune.export.reference import LONGEST_FOR_LOGITS, ReferenceBatch, reference_texts
from simplextune.export.source import BatchRunner, ExportSource
from simplextune.runtime.folder import RUNTIME_VERSION, exported_manifest
from simplextune.simplex import centroid
from simplextune.tasks.pieces import DECISIVENESS, combine_pieces, shared_start
from simplextune.tasks.texts import SLOT, Text

HEAD_FILE = "head.safetensors"


_CLEANING = (
    "The model leaves out an e-mail's quoted replies, signature and HTML. These files hold no "
    "code, so they read those too, and may answer differently. {} To train a model that reads "
    "texts as they are, set clean_texts=False in its recipe."
)
_PIECES = (
    "The model reads a text of over {0.max_length} tokens in pieces. A checkpoint reads one piece, "
    "so truncating there may change its answer. For the model's answer, split the tokens between "
    "the first {0.margins[0]} and the last {0.margins[1]} into the fewest equal parts that fit, "
    "give each part those margins, and average the scores, each weighted by its highest to the "
    "power {0.power}. An onnx export does that itself."
)


@dataclass
class Pieces:
    """How a model reads a long text. See `tasks.pieces`.

    `frame` has the tokens of an empty text. `margins` counts those before a text, and after it.
    """

    max_length: int
    frame: list[int]
    margins: tuple[int, int]
    power: int


def open_estimator(path: Path) -> "EstimatorSource":
    estimator = load(path, device="cpu")
    return (ReadoutSource if estimator.manifest_.readout else GeneratorSource)(path, estimator)


class EstimatorSource(ExportSource):
    """What classifiers, regressors and generators share."""

    def __init__(self, path: Path, estimator: Any, longest: int) -> None:
        self.path, self.estimator = path, estimator
        self.manifest, self.backbone = estimator.manifest_, estimator.backbone_
        self.checkpoint, self.tokenizer = self.backbone.checkpoint, self.backbone.tokenizer
        saved = self.manifest.backbone
        self.origin = (saved.id, None if saved.is_local else saved.revision)
        self.model_class = type(self.backbone.model)
        self.max_length: int = self.manifest.recipe.max_length
        restored = estimator.build_model()
        self.kinds = {adapter.kind for adapter in estimator.recipe_.adapters}
        self.parts, self.trained = [], {}
        for part in restored.parts:
            part.disconnect(restored.runner.model)
            if isinstance(part, Weights):
                self.trained = part.by_every_name()
            else:
                self.parts.append(part)
        self.point = centroid(estimator.recipe_.adapter_vertices)
        batches = reference_texts(self.tokenizer, longest, self.manifest.pairs)
        self.references = [self.reference(estimator, texts) for texts in batches]

    def reference(self, estimator: Any, texts: list[Text]) -> ReferenceBatch:
        """The outputs of this estimator, or of a copy of it, on some texts."""
        raise NotImplementedError

    def prompts(self) -> list[str]:
        """What is put before a text, or before each text of a pair."""
        return self.backbone.prompts(self.manifest.pairs)

    def metadata(self) -> dict[str, Any]:
        return super().metadata() | {
            "type": self.manifest.type,
            "max_length": self.max_length,
            "pairs": self.manifest.pairs,
            "prompts": self.prompts(),
            "lower_case": self.backbone.conventions.lower_case,
        }


class GeneratorSource(EstimatorSource):
    """A generator. Its exports are checked on their logits."""

    def __init__(self, path: Path, estimator: Any) -> None:
        super().__init__(path, estimator, LONGEST_FOR_LOGITS)

    def reference(self, estimator: Any, texts: list[Text]) -> ReferenceBatch:
        backbone = estimator.backbone_
        tokens = backbone.tokenize(texts, min(self.max_length, LONGEST_FOR_LOGITS))[0]
        pack, target = Pack(tokens, backbone.device), None
        if backbone.model.config.is_encoder_decoder:
            target = Pack([Tokens(text.ids[:4]) for text in tokens], backbone.device, like=pack)
        logits = estimator.centroid_model().runner(pack, target)
        return ReferenceBatch(texts, padded_inputs(pack, target), logits)

    def metadata(self) -> dict[str, Any]:
        layout, decoding = self.estimator.layout_, self.estimator.decoding_.get_params()
        return super().metadata() | {
            "separator_ids": layout.separator.tolist(),
            "generate": decoding | {"eos_token_id": layout.end},
        }


class ReadoutSource(EstimatorSource):
    """A classifier or a regressor. Its exports are checked on their scores."""

    def __init__(self, path: Path, estimator: Any) -> None:
        super().__init__(path, estimator, estimator.manifest_.recipe.max_length)
        self.readout, self.task = self.manifest.readout, estimator.task_
        self.head = estimator.centroid_model().head
        self.conventions = replace(self.backbone.conventions, max_length=self.max_length)
        self.is_sentence_encoder = self.conventions.pooling == self.head.settings.pooling
        self.read_length = max(self.manifest.recipe.read_length or 0, self.max_length)
        self.pieces = self._pieces() if self.read_length > self.max_length else None

    def _pieces(self) -> Pieces:
        frame, text = (
            x.ids.tolist() for x in self.backbone.tokenize(["", "a"], self.max_length)[0]
        )
        before = shared_start(frame, text)
        after = shared_start(frame[before:][::-1], text[::-1])
        return Pieces(self.max_length, frame, (before, after), DECISIVENESS * self.task.has_labels)

    @property
    def output_scale(self) -> float:
        mean = self.task.in_units(0.0)
        # Float32 cannot resolve a small spread around a large mean.
        return max(self.task.in_units(1.0) - mean, abs(mean) / 100)

    def reference(self, estimator: Any, texts: list[Text]) -> ReferenceBatch:
        rows = estimator.row_tokenizer()(texts)  # a checkpoint reads one piece
        inputs = padded_inputs(Pack([x for row in rows for x in row], estimator.backbone_.device))
        outputs = estimator.centroid_model().infer(rows)[1].numpy()
        scores = estimator.task_.in_units(estimator.manifest_.readout.scores(outputs))
        return ReferenceBatch(texts, inputs, torch.from_numpy(scores))

    def read_in_pieces(self) -> Pieces | None:
        """From now on, check the export against the model's answers on whole texts."""
        tokenizer = replace(self.estimator.row_tokenizer(), clean_texts=False)
        for batch in self.references if self.pieces else []:
            read = tokenizer.read(batch.texts)
            outputs = self.estimator.centroid_model().infer(read.rows)[1].numpy()
            scores = combine_pieces(self.readout.scores(outputs), read.owners, self.task)
            batch.expected = torch.from_numpy(self.task.in_units(scores))
        return self.pieces

    def differences(self, to: str) -> list[str]:
        if to == "bundle":
            return []
        found = [_PIECES.format(self.pieces)] if self.pieces and to != "onnx" else []
        if self.manifest.recipe.clean_texts:
            runs = "this export" if to == "onnx" else "an onnx export"
            found.append(_CLEANING.format(f"simplextune cleans the texts when it runs {runs}."))
        return found

    def head_tensors(self) -> dict[str, Tensor]:
        """The head's centroid, with the calibration and a regressor's units in its last layer."""
        vertices = self.head.named_parameters(recurse=False)
        tensors = {name: each.double().mean(dim=0) for name, each in vertices}
        calibration, in_units = self.readout.calibration, self.task.in_units
        tensors["weight"] = in_units(tensors["weight"] * calibration.scale) - in_units(0.0)
        tensors["bias"] = torch.from_numpy(in_units(calibration(tensors["bias"].numpy())))
        return {name: each.float() for name, each in tensors.items()} | {"centre": self.head.centre}

    def scorer(self) -> Scorer:
        """The whole model, from token ids to scores and embeddings."""
        return Scorer(self.tuned(), self.head, self.head_tensors(), self.task.activation)

    def write_head(self, folder: Path) -> list[str]:
        safetensors.torch.save_file(self.head_tensors(), folder / HEAD_FILE)
        lines = [f"The head is in {HEAD_FILE}, and its pooling and labels are in export.json."]
        if self.is_sentence_encoder:
            write_conventions(self.conventions, self.checkpoint, self.backbone.width, folder)
            if self.conventions.projection:
                lines += ["Apply its Dense modules after the pooling, as SentenceTransformer does."]
        return lines

    def runner(self, model: Any, folder: Path) -> BatchRunner:
        # `load_file` would keep the file mapped, and Windows could not rename its folder.
        tensors, head = safetensors.torch.load((folder / HEAD_FILE).read_bytes()), self.head
        if head.pooler is not None:
            head = copy.deepcopy(head)
            head.pooler = model.pooler
        scorer = Scorer(model, head, tensors, self.task.activation)
        return lambda batch: scorer(**batch.inputs)[0]

    def prompts(self) -> list[str]:
        if self.readout.template:
            spaces = {slot: space for space, slot in SLOT.findall(self.readout.template)}
            return [spaces[slot] for slot in ("text", "text_pair") if slot in spaces]
        return self.backbone.prompts(False) * 2 if self.head.settings.compare else super().prompts()

    def runtime_metadata(self) -> dict[str, Any]:
        return {"runtime_version": RUNTIME_VERSION, "manifest": exported_manifest(self.manifest)}

    def metadata(self) -> dict[str, Any]:
        settings = self.head.settings
        declared = asdict(self.conventions) if self.is_sentence_encoder else {}
        return super().metadata() | {
            "read_length": self.read_length,
            "piece_margins": self.pieces.margins if self.pieces else (0, 0),
            "piece_power": self.pieces.power if self.pieces else 0,
            "template": self.readout.template,
            "pooling": settings.pooling,
            "unpooled_tokens": self.head.unpooled_tokens,
            "projection": declared.get("projection", []),
            "truncate_dim": declared.get("truncate_dim"),
            "cosine": settings.cosine,
            "compare": settings.compare,
            "align": settings.align,
            "hidden": settings.hidden,
            "activation": self.task.activation,
            "labels": self.task.labels or None,
            "thresholds": self.readout.calibration.thresholds,
            "never_empty": getattr(self.readout.targets, "never_empty", False),
        }
