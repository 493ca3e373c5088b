"""`onnx`: one graph from token ids to scores, with the prefix and the head in it."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors.torch
import torch
from tokenizers import Tokenizer, processors
from torch import Tensor, nn
from torch.fx import config as fx_config

from simplextune.backbones.backbone import Backbone
from simplextune.backbones.templates import template_tokens
from simplextune.errors import InputError, OutputError
from simplextune.export import quantizing
from simplextune.export.adapter_source import AdapterSource
from simplextune.export.estimator_source import Pieces, ReadoutSource
from simplextune.export.padded import FirstOutput
from simplextune.export.reference import ReferenceBatch, calibration_texts
from simplextune.export.source import BatchRunner, ExportSource
from simplextune.methods import problem
from simplextune.runtime.batching import Batcher
from simplextune.runtime.engine import onnxruntime
from simplextune.runtime.folder import CLASS_MEANS, GRAPH, TOKENIZER
from simplextune.store import storage
from simplextune.tasks.texts import SLOT, Text, TextFormat

OPSET = 20
# int8 is refused if the average error is above this.
INT8_TOLERANCE = 0.2


def write(source: ExportSource, folder: Path, int8: bool) -> list[str]:
    module: nn.Module
    pieces = None
    if isinstance(source, ReadoutSource):
        pieces = source.read_in_pieces()
        _write_tokenizer(source, folder)
        module = source.scorer()
        outputs = ["probabilities" if source.task.has_labels else "values", "embeddings"]
        means = storage.read(source.path)[1][problem.CLASS_MEANS].float()
        safetensors.torch.save_file({"class_means": means}, folder / CLASS_MEANS)
    elif isinstance(source, AdapterSource) and source.classifies:
        source.write_tokenizer(folder)
        module, outputs = FirstOutput(source.tuned()), ["logits"]
    else:
        raise InputError(
            f"An ONNX export scores whole texts, and a {source.model_class.__name__} gives an "
            "output for each token. Export to merged, peft or bundle."
        )
    example = source.references[2].inputs
    lines = [f"{GRAPH} takes {', '.join(example)}, and gives {', '.join(outputs)}."]
    with _silence():
        if not int8:
            _save(module, example, outputs, pieces, folder / GRAPH, int8)
            return [*lines, source.check(_runner(source, folder, folder / GRAPH))]
        with TemporaryDirectory(dir=folder) as scratch:
            _save(module, example, outputs, pieces, exact := Path(scratch, GRAPH), int8)
            lines.append(source.check(_runner(source, folder, exact)))
            quantizing.quantize(exact, folder / GRAPH, _calibration(source, folder))
    errors = source.errors(_runner(source, folder, folder / GRAPH))
    moved = f"moves those outputs by {errors.mean():.2g} on average and {errors.max():.2g} at most"
    if not errors.mean() <= INT8_TOLERANCE * source.output_scale:
        raise OutputError(f"int8 {moved}, so nothing was written. Export without int8.")
    return [*lines, f"Then quantised to int8, which {moved}."]


def _write_tokenizer(source: ReadoutSource, folder: Path) -> None:
    if not hasattr(source.tokenizer, "backend_tokenizer"):
        raise InputError(
            f"A {type(source.tokenizer).__name__} has no form that runs without transformers. "
            "Export to merged or bundle."
        )
    tokenizer = serving_tokenizer(source.backbone, source.read_length, source.readout.template)
    tokenizer.save(str(folder / TOKENIZER))


def _save(
    module: nn.Module,
    example: dict[str, Tensor],
    outputs: list[str],
    pieces: Pieces | None,
    path: Path,
    for_int8: bool,
) -> None:
    """Write the module's graph, in float32."""
    from simplextune.export import piece_graph  # onnxscript takes a while to import

    prefix = piece_graph.INNER if pieces else ""
    program = _trace(module, example, outputs, prefix, quantizing.OPSET if for_int8 else OPSET)
    if not for_int8:  # the quantiser finds the blocks by the exporter's debugging notes
        for node in program.model.graph:
            node.metadata_props.clear()
    program.save(path)
    if pieces:
        piece_graph.read_in_pieces(path, pieces.frame, pieces.max_length, pieces.power)


def _trace(
    module: nn.Module, example: dict[str, Tensor], outputs: list[str], prefix: str, opset: int
) -> Any:
    """`prefix` goes before the names of the graph's inputs, outputs and axes."""
    # The first input names the axes, and the exporter finds that the others share them.
    shapes: dict[str, Any] = dict.fromkeys(example, (torch.export.Dim.DYNAMIC,) * 2)
    shapes["input_ids"] = (f"{prefix}texts", f"{prefix}length")
    try:
        with _no_stack_traces():
            return torch.onnx.export(
                module,
                kwargs=example,
                input_names=[prefix + name for name in example],
                output_names=[prefix + name for name in outputs],
                dynamic_shapes=shapes,
                opset_version=opset,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".:")
        raise OutputError(
            f"PyTorch cannot turn this model into ONNX ({reason}). Export to merged or bundle."
        ) from error


@contextmanager
def _no_stack_traces() -> Iterator[None]:
    """Stack traces take long to record. PyTorch 2.11 has no switch for them."""
    before = getattr(fx_config, "do_not_emit_stack_traces", None)
    if before is None:
        yield
        return
    fx_config.do_not_emit_stack_traces = True
    try:
        yield
    finally:
        fx_config.do_not_emit_stack_traces = before


def _calibration(source: ExportSource, folder: Path) -> list[dict[str, Any]]:
    """Unpadded batches for int8. An attached adapter has none, since its inputs are unknown."""
    if not isinstance(source, ReadoutSource):
        return []
    tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
    batcher = Batcher(tokenizer, source.metadata(), source.manifest.recipe)
    tokens = batcher.tokenize(calibration_texts(source.tokenizer, source.manifest.pairs))
    names = source.references[2].inputs
    return [{name: inputs[name] for name in names} for _, inputs in batcher.batches(tokens)]


def _runner(source: ExportSource, folder: Path, graph: Path) -> BatchRunner:
    """Run the folder's files as a server would. For an estimator that includes tokenising."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def run(batch: ReferenceBatch) -> Tensor:
        inputs = {name: tensor.numpy() for name, tensor in batch.inputs.items()}
        if isinstance(source, ReadoutSource):
            tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
            encoded = encode(tokenizer, source.metadata(), batch.texts)
            inputs = {name: encoded[name] for name in inputs}
        return torch.from_numpy(session.run(None, inputs)[0])

    return run


@contextmanager
def _silence() -> Iterator[None]:
    """Hide the exporter's and the quantiser's warnings. The outputs are checked anyway."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def serving_tokenizer(backbone: Backbone, max_length: int, template: str | None) -> Tokenizer:
    """A copy of the tokenizer that truncates, applies the template, and pads on the right."""
    stock = backbone.tokenizer
    tokenizer = Tokenizer.from_str(stock.backend_tokenizer.to_str())
    if template is not None:
        tokenizer.post_processor = _template_processor(backbone, template)
    tokenizer.enable_truncation(max_length, direction=stock.truncation_side)
    # Where an empty text has no token at all, the estimator reads this one in its place.
    padding = stock.pad_token_id if stock.num_special_tokens_to_add() else None
    padding = (stock.eos_token_id or 0) if padding is None else padding
    tokenizer.enable_padding(pad_id=padding, pad_token=tokenizer.id_to_token(padding))
    return tokenizer


def encode(tokenizer: Tokenizer, metadata: dict[str, Any], texts: Sequence[Text]) -> dict[str, Any]:
    """An ONNX graph's inputs, from an export's tokenizer and the content of its export.json."""
    joined, length = not metadata["compare"], metadata["read_length"]
    text_format = TextFormat(metadata["prompts"], metadata["lower_case"], joined, length)
    encoded = tokenizer.encode_batch(text_format.inputs(texts))
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(each, field) for each in encoded], np.int64)
        for name, field in fields.items()
    }


def _template_processor(backbone: Backbone, template: str) -> processors.TemplateProcessing:
    """The template's words become special tokens, which are never truncated."""
    slots = {"text": "$A", "text_pair": "$B", "mask": backbone.tokenizer.mask_token_id}
    before, *between = template_tokens(backbone, template)
    pieces: list[Any] = before
    for (_, slot), words in zip(SLOT.findall(template), between, strict=True):
        pieces += [slots[slot], *words]
    special = [(f"<{each}>", each) for each in sorted({*pieces} - {"$A", "$B"})]
    names = [each if isinstance(each, str) else f"<{each}>" for each in pieces]
    if "$B" in names:
        return processors.TemplateProcessing("$A", names, special)
    return processors.TemplateProcessing(names, None, special)
