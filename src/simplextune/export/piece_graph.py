"""`tasks.pieces` in ONNX's operators, so that a graph reads a long text as its model does."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript
from onnx import TensorProto, inliner, numpy_helper

# The names of the traced graph's inputs and outputs start so, since they are a piece's.
INNER = "piece_"

op: Any = onnxscript.opset20
Integers: Any = onnxscript.INT64[...]  # type: ignore[misc]
Floats: Any = onnxscript.FLOAT[...]  # type: ignore[misc]
_INT, _FLOAT = TensorProto.INT64, TensorProto.FLOAT


@onnxscript.script(default_opset=op)
def _shared_start(rows: Integers, frame: Integers) -> Integers:
    differences = op.CumSum(op.Cast(rows != frame, to=_INT), op.Constant(value_int=1))
    return op.ReduceSum(op.Cast(differences == 0, to=_INT), [1])


@onnxscript.script(default_opset=op)
def _split(
    ids: Integers, mask: Integers, frame: Integers, limit: Integers
) -> tuple[Integers, Integers, Integers]:
    """`split_tokens` on a batch. It gives the pieces' ids and mask, and the text of each."""
    # One row for each text.
    width, length = op.Shape(ids, start=1), op.ReduceSum(mask, [1])
    is_long, in_frame = op.Cast(length > limit, to=_INT), op.Range(0, op.Size(frame), 1)
    first = op.Gather(ids, op.Min(in_frame, width - 1), axis=1)
    last = op.GatherElements(ids, op.Max(length - 1 - in_frame, in_frame * 0), axis=1)
    before = _shared_start(first, frame) * is_long
    after = _shared_start(last, op.Gather(frame, op.Size(frame) - 1 - in_frame))
    margins = op.Min(before + after * is_long, op.Size(frame))
    body, room = length - margins, op.Max(limit - margins, 1)
    count = op.Max((body + room - 1) / room, 1)

    # One row for each piece.
    pieces = op.NonZero(op.Range(0, op.ReduceMax(count, keepdims=0), 1) < count)
    owners, place = op.Gather(pieces, 0), op.Transpose(op.Gather(pieces, [1]))
    before, margins = op.Gather(before, owners), op.Gather(margins, owners)
    body, count = op.Gather(body, owners), op.Gather(count, owners)
    size = body / count + op.Cast(place < body % count, to=_INT)
    start = place * (body / count) + op.Min(place, body % count)
    tokens = op.Min(size + margins, limit)

    # One column for each token of a piece.
    at = op.Range(0, op.Max(op.ReduceMax(tokens, keepdims=0), 1), 1)
    source = op.Where(at < before, at, at + op.Where(at < before + size, start, body - size))
    piece_ids = op.GatherElements(op.Gather(ids, owners), op.Min(source, width - 1), axis=1)
    return piece_ids, op.Cast(at < tokens, to=_INT), owners


@onnxscript.script(default_opset=op)
def _combine(
    scores: Floats, embeddings: Floats, owners: Integers, power: Floats
) -> tuple[Floats, Floats]:
    """`combine_pieces` for the scores, and `mean_of_pieces` for the embeddings."""
    texts = op.Range(0, op.ReduceMax(owners, keepdims=0) + 1, 1)
    owns = op.Cast(op.Unsqueeze(texts, [1]) == owners, to=_FLOAT)  # (texts, pieces)
    weights = owns * (op.Pow(op.ReduceMax(scores, [1], keepdims=0), power) + 1e-30)
    mean = op.Einsum(owns / op.ReduceSum(owns, [1]), embeddings, equation="tp,psw->tsw")
    return op.MatMul(weights / op.ReduceSum(weights, [1]), scores), mean


def read_in_pieces(path: Path, frame: list[int], max_length: int, power: float) -> None:
    """Make the graph at `path`, which scores pieces, score whole texts of any length.

    `frame` has the tokens of an empty text, and `power` weighs a piece by its highest score.
    """
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    inner_inputs, inner_outputs = ([x.name for x in each] for each in (graph.input, graph.output))
    inputs, outputs = ([x.removeprefix(INNER) for x in y] for y in (inner_inputs, inner_outputs))
    constants: dict[str, np.ndarray] = {
        "frame": np.array(frame or [-1], np.int64),
        "max_length": np.array(max_length, np.int64),
        "piece_power": np.array(power, np.float32),
    }
    graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in constants.items())
    nodes = [
        *_nodes(_split, [*inputs, "frame", "max_length"], [*inner_inputs, "owners"]),
        *graph.node,
        *_nodes(_combine, [*inner_outputs, "owners", "piece_power"], outputs),
    ]
    del graph.node[:]
    graph.node.extend(nodes)
    graph.value_info.extend([*graph.input, *graph.output])
    for value in (*graph.input, *graph.output):
        value.name = value.name.removeprefix(INNER)
        for axis in value.type.tensor_type.shape.dim:
            if axis.dim_param:
                axis.dim_param = axis.dim_param.removeprefix(INNER)
    onnx.save(model, path)


def _nodes(function: Any, inputs: list[str], outputs: list[str]) -> list[onnx.NodeProto]:
    """A function's nodes, with those that it calls inlined, on the values of these names."""
    graph = inliner.inline_local_functions(function.to_model_proto()).graph
    own = [value.name for value in (*graph.input, *graph.output)]
    names = dict(zip(own, inputs + outputs, strict=True))
    for node in graph.node:
        node.name = f"{function.name}.{node.output[0]}"
        if node.op_type == "CastLike":  # Each literal has its type. onnxruntime warns of the cast.
            node.op_type = "Identity"
            del node.input[1]
        for values in (node.input, node.output):
            values[:] = [names.get(x, f"{function.name}.{x}") for x in values]
    return list(graph.node)
