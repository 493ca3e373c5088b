"""A saved estimator, as the source of an export."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from simplextune.adapters.full import Weights
from simplextune.backbones.backbone import Text
from simplextune.backbones.packing import Pack, Tokens
from simplextune.backbones.runner import padded_inputs
from simplextune.estimators.loading import load
from simplextune.export.padded import Scorer
from simplextune.export.probes import LONGEST_FOR_LOGITS, Probe, probe_texts
from simplextune.export.source import Source
from simplextune.export.tokenizing import leads
from simplextune.simplex import centroid
from simplextune.tasks import Numbers
from simplextune.training.heads import Head

HEAD_FILE = "head.safetensors"
_ACTIVATIONS = {"softmax": lambda x: x.softmax(dim=-1), "sigmoid": torch.sigmoid, None: lambda x: x}


class EstimatorSource(Source):
    """What classifiers, regressors and generators share."""

    def __init__(self, path: Path) -> None:
        self.path, self.estimator = path, load(path, device="cpu")
        self.manifest, self.backbone = self.estimator.manifest_, self.estimator.backbone_
        self.checkpoint, self.tokenizer = self.backbone.checkpoint, self.backbone.tokenizer
        saved = self.manifest.backbone
        self.origin = (saved.id, None if saved.is_local else saved.revision)
        self.model_class = type(self.backbone.model)
        self.max_length: int = self.manifest.recipe.max_length
        restored = self.estimator.build_model()
        self.kinds = {adapter.kind for adapter in self.estimator.recipe_.adapters}
        self.parts, self.whole = [], {}
        for part in restored.parts:
            part.disconnect(restored.runner.model)
            if isinstance(part, Weights):
                self.whole = part.by_every_name()
            else:
                self.parts.append(part)
        self.point = centroid(self.estimator.recipe_.adapter_vertices)
        self.probes = [self.probe(self.estimator, texts) for texts in self._texts()]
        self.unit = self._unit()

    def _texts(self) -> list[list[Text]]:
        raise NotImplementedError

    def _unit(self) -> float:
        raise NotImplementedError

    def probe(self, estimator: Any, texts: list[Text]) -> Probe:
        """Ask this estimator, or a copy of it."""
        raise NotImplementedError

    def described(self) -> dict[str, Any]:
        manifest = self.manifest
        own = {"type": manifest.type, "max_length": self.max_length, "pairs": manifest.pairs}
        return super().described() | own


class GeneratorSource(EstimatorSource):
    """A generator, which is held against its logits."""

    def _texts(self) -> list[list[Text]]:
        return probe_texts(self.tokenizer, LONGEST_FOR_LOGITS)

    def _unit(self) -> float:
        return max(float(probe.expected.abs().max()) for probe in self.probes)

    def probe(self, estimator: Any, texts: list[Text]) -> Probe:
        backbone = estimator.backbone_
        tokens = backbone.tokenize(texts, min(self.max_length, LONGEST_FOR_LOGITS))[0]
        pack, target = Pack(tokens, backbone.device), None
        if backbone.model.config.is_encoder_decoder:
            target = Pack([Tokens(text.ids[:4]) for text in tokens], backbone.device, like=pack)
        return Probe(
            texts, padded_inputs(pack, target), estimator.centroid_model().runner(pack, target)
        )

    def described(self) -> dict[str, Any]:
        frame, decoding = self.estimator.layout_, self.estimator.decoding_.get_params()
        return super().described() | {
            "separator_ids": frame.separator.tolist(),
            "generate": decoding | {"eos_token_id": frame.end},
        }


class ReadoutSource(EstimatorSource):
    """A classifier or a regressor, which is held against its scores."""

    @property
    def readout(self) -> Any:
        return self.manifest.readout

    @property
    def head(self) -> Head:
        return self.estimator.centroid_model().head

    def _texts(self) -> list[list[Text]]:
        return probe_texts(self.tokenizer, self.max_length, self.manifest.pairs)

    def _unit(self) -> float:
        scale = self.readout.targets
        # Float32 cannot show a small spread around a large mean.
        return max(scale.spread, abs(scale.mean) / 100) if isinstance(scale, Numbers) else 1.0

    def probe(self, estimator: Any, texts: list[Text]) -> Probe:
        tokens = [text for row in estimator.row_tokenizer()(texts) for text in row]
        inputs = padded_inputs(Pack(tokens, estimator.backbone_.device))
        return Probe(texts, inputs, torch.from_numpy(estimator.assess(texts).scores))

    def outputs(self, head: Head, features: Tensor) -> Tensor:
        """The centroid's calibrated outputs. A regressor's are in the units of y."""
        outputs = head(features, centroid(len(head.weight))[None]).double()
        calibration = self.readout.calibration
        return self.readout.targets.in_units(outputs * calibration.scale + calibration.shift)

    def scorer(self) -> Scorer:
        """The whole model, from token ids to scores."""
        head, task = self.head, self.readout.targets

        def scores_of(features: Tensor) -> Tensor:
            if head.settings.hidden:
                features = head.hidden_layer(features, centroid(len(head.weight))[None])
            return _ACTIVATIONS[task.activation](self.outputs(head, features).float())

        return Scorer(self.tuned(), head, scores_of)

    def write_head(self, folder: Path) -> list[str]:
        # The output layer is affine, so its values at 0 and at I give the one map.
        head, width = copy.deepcopy(self.head).double(), self.head.weight.shape[-1]
        outputs = self.outputs(head, torch.eye(width + 1, width, dtype=torch.float64))
        tensors = {"weight": (outputs[:-1] - outputs[-1]).T, "bias": outputs[-1]}
        tensors["centre"] = head.centre
        if head.settings.hidden:
            tensors["hidden_weight"] = head.hidden_weight.mean(dim=0)
            tensors["hidden_bias"] = head.hidden_bias.mean(dim=0)
        save_file({name: x.float().contiguous() for name, x in tensors.items()}, folder / HEAD_FILE)
        return [f"The head is in {HEAD_FILE}, and its pooling and labels are in export.json."]

    def answers(self, model: Any, folder: Path) -> Callable[[Probe], Tensor]:
        saved, head = load_file(folder / HEAD_FILE), copy.deepcopy(self.head)
        head.centre, task = saved["centre"], self.readout.targets

        def scores_of(states: Tensor) -> Tensor:
            if head.settings.hidden:
                states = functional.linear(states, saved["hidden_weight"], saved["hidden_bias"])
                states = states.tanh()
            return _ACTIVATIONS[task.activation](
                functional.linear(states, saved["weight"], saved["bias"])
            )

        scorer = Scorer(model, head, scores_of)
        return lambda probe: scorer(**probe.inputs)

    def described(self) -> dict[str, Any]:
        readout, settings = self.readout, self.readout.head
        return super().described() | {
            "prompts": leads(self.backbone, self.manifest),
            "lower_case": self.backbone.conventions.lower_case,
            "template": readout.template,
            "pooling": settings.pooling,
            "cosine": settings.cosine,
            "compare": settings.compare,
            "align": settings.align,
            "hidden": settings.hidden,
            "activation": readout.targets.activation,
            "labels": readout.targets.labels or None,
            "thresholds": readout.calibration.thresholds,
        }
