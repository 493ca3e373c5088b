"""A backbone as a graph without its weights, from which `runtime.outputs` predicts."""

import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx.utils import Extractor
from safetensors import safe_open
from torch import Tensor, nn

from simplextune.backbones.checkpoints import cached_folder
from simplextune.backbones.runner import share_weights
from simplextune.export.onnx_graph import OPSET, serving_tokenizer
from simplextune.export.padded import FirstOutput
from simplextune.runtime.outputs import STATES, TracedBackbone
from simplextune.training.heads import Head


class _Embedder(FirstOutput):
    """Gives the states that enter one of the model's blocks, and the embeddings."""

    def __init__(self, model: Any, head: Head, block: nn.Module) -> None:
        super().__init__(model)
        self.head, self.entered = head, list[Tensor]()
        block.register_forward_pre_hook(lambda _, inputs: self.entered.append(inputs[0]))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        states = super().forward(input_ids, attention_mask)
        return self.entered[0], self.head.embed(states, input_ids, attention_mask != 0)[:, 0]


def trace_backbone(estimator: Any) -> TracedBackbone:
    """Trace a fitted estimator's backbone and pooling. Any exception means that it cannot be."""
    backbone = estimator.backbone_
    checkpoint, model = backbone.checkpoint, share_weights(backbone.model)
    folder = checkpoint.id if checkpoint.is_local else cached_folder(checkpoint)
    file = Path(str(folder), "model.safetensors").absolute()
    with safe_open(file, "numpy") as saved:
        in_file = {x.removeprefix(f"{model.base_model_prefix}."): x for x in saved.keys()}  # noqa: SIM118
    names = {f"model.{name}": in_file[name] for name in model.state_dict()}
    tokenizer = serving_tokenizer(backbone, estimator.manifest_.recipe.max_length, None)
    first = min(each.first_block(model) for each in estimator.recipe_.adapters)
    block = next(x for path, x in model.named_modules() if path.endswith(f".{first}"))

    ids, graph = torch.ones(2, 3, dtype=torch.long), io.BytesIO()
    inputs = ["input_ids", "attention_mask"]
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The user waits for this, and the older exporter is several times as fast as the default.
        torch.onnx.export(
            _Embedder(model, estimator.centroid_model().head, block).eval(),
            (ids, torch.tril(ids)),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            input_names=inputs,
            output_names=[STATES, "embeddings"],
            dynamic_axes={name: {0: "texts", 1: "length"} for name in [*inputs, STATES]},
            opset_version=OPSET,
            export_params=False,
            do_constant_folding=False,
        )
    whole = Extractor(onnx.load_from_string(graph.getvalue()))
    inputs = [each.name for each in whole.graph.input]
    lower = whole.extract_model(inputs, [STATES])
    upper = whole.extract_model([*inputs, STATES], ["embeddings"])
    graphs = [lower.SerializeToString(), upper.SerializeToString()]
    return TracedBackbone(graphs, tokenizer.to_str(), str(file), names)
