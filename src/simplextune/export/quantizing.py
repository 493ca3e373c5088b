"""An ONNX graph with its blocks' matrix products in int8, laid out for onnxruntime on a CPU.

No scale depends on the batch. The input of a product has one of three kinds of scale:

- After a LayerNormalization, a fixed one for each feature, since a few features are far larger
  than the rest. Half of that difference moves into the weights, as in SmoothQuant.
- After attention, one fixed scale.
- Anywhere else, one for each token. An activation function's largest outputs come from rare
  tokens, so calibration cannot foresee them.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import NodeProto, TensorProto
from onnx.external_data_helper import load_external_data_for_model, uses_external_data

from simplextune.backbones.precision import quantize_rows
from simplextune.export.graph_editing import Editor, attributes_of, tune
from simplextune.runtime.engine import onnxruntime
from simplextune.runtime.folder import GRAPH_DATA

# This opset has Attention and Gelu as single operators, so no pattern has to be found and fused.
OPSET = 23
# A fixed scale covers this many times the largest value that calibration saw.
HEADROOM = 1.25
# GELU is never below minus this, so its outputs need few codes under the zero point.
_GELU_FLOOR, _GELU_ZERO = 0.17, 24
_ZERO, _TINY = 128, 1e-12
# onnxruntime's own operators. Its version 1.23 lacks the standard QuantizeLinear of this opset.
_CONTRIB = "com.microsoft"


@dataclass
class Linear:
    """input @ weight + bias, whose result is the output of `last`."""

    weight: str
    transposed: bool
    bias: str | None
    last: NodeProto

    def matrix(self, editor: Editor) -> np.ndarray:
        """The weights as (inputs, outputs)."""
        return editor.array(self.weight).T if self.transposed else editor.array(self.weight)


@dataclass
class Range:
    """Each feature's lowest, highest and mean value over the tokens."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


def quantize(source: Path, target: Path, calibration: Sequence[dict[str, np.ndarray]]) -> None:
    """Write the graph at `source` to `target`. With no calibration batches, no scale is fixed."""
    model = onnx.load(source, load_external_data=False)
    is_large = any(map(uses_external_data, model.graph.initializer))
    editor = Editor(model)
    linears = _linears_by_input(editor)
    ranges = measure_ranges(model, source.parent, list(linears), calibration)
    load_external_data_for_model(model, str(source.parent))
    for name, readers in linears.items():
        if ranges and editor.origin(name) in ("LayerNormalization", "Attention"):
            _with_fixed_scales(editor, name, readers, ranges[name])
        else:
            _with_token_scales(editor, name, readers, ranges.get(name))
    _quantize_token_table(editor)
    tune(editor)
    editor.finish()
    model.opset_import.append(onnx.helper.make_opsetid(_CONTRIB, 1))
    del model.graph.value_info[:]
    for node in model.graph.node:
        del node.metadata_props[:]  # the exporter's debugging notes
    onnx.save(model, target, save_as_external_data=is_large, location=GRAPH_DATA)


def quantize_columns(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 codes, and a scale for each column, of a matrix (inputs, outputs)."""
    codes, scales = quantize_rows(torch.tensor(weight.T))
    return codes.numpy().T, scales.numpy()


def _linears_by_input(editor: Editor) -> dict[str, list[Linear]]:
    """The blocks' linear layers. The pooler, Dense modules and head are cheap and stay in float."""
    linears = defaultdict(list)
    for node in editor.nodes:
        notes = {note.key: note.value for note in node.metadata_props}
        in_block = re.search(r"\bmodel\.[\w.]*\d+\.", notes.get("pkg.torch.onnx.name_scopes", ""))
        if in_block and node.op_type in ("MatMul", "Gemm") and (linear := _linear(editor, node)):
            linears[node.input[0]].append(linear)
    # The nodes that several layers share go with the first, so it must come first in the graph.
    order = {node.output[0]: index for index, node in enumerate(editor.nodes)}
    return {x: sorted(linears[x], key=lambda each: order[each.last.output[0]]) for x in linears}


def _linear(editor: Editor, node: NodeProto) -> Linear | None:
    options = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | attributes_of(node)
    weight, bias = node.input[1], node.input[2] if len(node.input) > 2 else None
    shape, transposed = editor.shape(weight) or (), bool(options["transB"])
    if len(shape) != 2 or (options["alpha"], options["beta"], options["transA"]) != (1, 1, 0):
        return None
    outputs = (shape[0 if transposed else 1],)
    if bias:
        return Linear(weight, transposed, bias, node) if editor.shape(bias) == outputs else None
    add = editor.only_consumer(node.output[0], "Add")
    if add and editor.shape(add.input[1]) == outputs:
        return Linear(weight, transposed, add.input[1], add)
    return Linear(weight, transposed, None, node)


def _with_fixed_scales(editor: Editor, name: str, readers: list[Linear], seen: Range) -> None:
    weights, smoothing = [each.matrix(editor) for each in readers], np.ones_like(seen.mean)
    if editor.origin(name) == "LayerNormalization":
        peak = np.maximum(seen.high, -seen.low)
        # A feature that calibration found quiet may not be so in other texts.
        peak = np.maximum(peak, np.median(peak) / 2 + _TINY)
        weight_peak = np.abs(np.hstack(weights)).max(axis=1)
        smoothing = np.sqrt(peak / np.maximum(weight_peak, weight_peak.max() / 100 + _TINY))
        name = editor.add("Mul", name, editor.constant(1 / smoothing))
    low, high = (seen.low / smoothing).min(initial=0), (seen.high / smoothing).max(initial=_TINY)
    scale = editor.constant(HEADROOM * (high - low) / 255)
    zero = editor.constant(round(255 * low / (low - high)), np.uint8)
    inputs = (editor.add("QuantizeLinear", name, scale, zero, domain=_CONTRIB), scale, zero)
    for linear, weight in zip(readers, weights, strict=True):
        tensors = _tensors(editor, linear, weight * smoothing[:, None], seen.mean / smoothing)
        _add_product(editor, *inputs, *tensors)
        editor.replace(linear.last)


def _with_token_scales(
    editor: Editor, name: str, readers: list[Linear], seen: Range | None
) -> None:
    add, constant = editor.add, editor.constant
    zero_code, least, magnitudes = _GELU_ZERO, _GELU_FLOOR / _GELU_ZERO, name
    if editor.origin(name) != "Gelu":
        zero_code, least, magnitudes = _ZERO, _TINY, add("Abs", name)
    peaks = add("ReduceMax", magnitudes, constant([-1], np.int64))
    scales = add("Max", add("Mul", peaks, constant(1 / (255 - zero_code))), constant(least))
    # With the tokens on one axis, QuantizeLinear divides and rounds in one pass.
    zero, flat = constant(zero_code, np.uint8), add("Reshape", scales, constant([-1], np.int64))
    zeros = add("Expand", zero, add("Shape", flat))
    codes = add(
        "QuantizeLinear", add("Flatten", name, axis=-1), flat, zeros, axis=0, domain=_CONTRIB
    )
    codes = add("Reshape", codes, add("Shape", name))
    for linear in readers:
        mean = seen.mean if seen else None
        *weight, bias = _tensors(editor, linear, linear.matrix(editor), mean)
        product = _add_product(editor, codes, constant(1), zero, *weight)
        add("Add", add("Mul", product, scales), bias)
        editor.replace(linear.last)


def _tensors(
    editor: Editor, linear: Linear, weight: np.ndarray, mean: np.ndarray | None
) -> list[str]:
    """A layer's codes, scales and bias. The bias undoes the codes' error on the mean input."""
    codes, scales = quantize_columns(weight)
    bias = editor.array(linear.bias) if linear.bias else np.zeros_like(scales)
    if mean is not None:
        bias = bias + mean @ (weight - codes * scales)
    return [editor.constant(codes, np.int8), editor.constant(scales), editor.constant(bias)]


def _add_product(editor: Editor, codes: str, scale: str, zero: str, *tensors: str) -> str:
    weight, weight_scales, *bias = tensors
    inputs = [codes, weight, scale, weight_scales, zero, *(["", *bias] if bias else [])]
    return editor.add("MatMulIntegerToFloat", *inputs, domain=_CONTRIB)


def _quantize_token_table(editor: Editor) -> None:
    """The embedding table, with a scale for each token. It would be most of the file."""
    for node in editor.nodes:
        is_lookup = node.op_type == "Gather" and (ids := node.input[1]).endswith("input_ids")
        if is_lookup and len(editor.shape(node.input[0]) or ()) == 2:
            table = editor.array(node.input[0])
            scales = np.maximum(np.abs(table).max(axis=1, keepdims=True), _TINY) / 127
            codes = editor.constant(np.rint(table / scales), np.int8)
            rows = editor.add("Gather", codes, ids)
            rows = editor.add("Cast", rows, to=TensorProto.FLOAT)
            editor.add("Mul", rows, editor.add("Gather", editor.constant(scales), ids))
            editor.replace(node)


def measure_ranges(
    model: onnx.ModelProto, folder: Path, names: list[str], batches: Sequence[dict[str, np.ndarray]]
) -> dict[str, Range]:
    """The ranges of the named values. `folder` has the model's external data, and is written to."""
    if not (names and batches):
        return {}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, path := folder / "calibration.onnx")
    del model.graph.output[-len(names) :]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    seen: dict[str, list[tuple]] = {name: [] for name in names}
    for batch in batches:
        for name, values in zip(names, session.run(names, batch), strict=True):
            tokens = values.reshape(-1, values.shape[-1])
            seen[name].append((tokens.min(0), tokens.max(0), tokens.sum(0), len(tokens)))
    ranges = {}
    for name in names:
        lows, highs, sums, counts = zip(*seen[name], strict=True)
        ranges[name] = Range(np.min(lows, 0), np.max(highs, 0), np.sum(sums, 0) / sum(counts))
    return ranges
