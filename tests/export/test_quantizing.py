"""The int8 rewrite, on small graphs that need no tracing."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from simplextune.export.quantizing import quantize, quantize_columns

WIDTH = 32
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize("inputs", [1, 7, 64])
def test_weight_codes_are_near_and_cannot_overflow_16_bits_in_pairs(inputs):
    weight = normal(inputs, 200) + normal(200)
    weight[:, 0] = 0
    codes, scales = quantize_columns(weight)
    assert (np.abs(codes * scales - weight) <= scales * 0.501).all()
    assert np.abs(codes).max() > 64
    wide = codes.astype(int)
    assert 255 * np.abs(wide[:-1:2] + wide[1::2]).max(initial=0) < 2**15


def save_layer(path, before, external):
    """x -> `before` -> a transposed Gemm. After a normalisation, one feature is 50 times larger."""
    gain = np.where(np.arange(WIDTH) == 3, 50, 1).astype(np.float32)
    normalises = before == "LayerNormalization"
    constants = {"w": normal(48, WIDTH) / (gain if normalises else 1), "b": normal(48), "g": gain}
    nodes = [
        helper.make_node(before, ["x", "g"] if normalises else ["x"], ["h"]),
        helper.make_node("Gemm", ["h", "w", "b"], ["y"], transB=1),
    ]
    helper.set_metadata_props(nodes[1], {"pkg.torch.onnx.name_scopes": "model.layer.0.dense"})
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xy")
    tensors = [numpy_helper.from_array(values, name) for name, values in constants.items()]
    graph = helper.make_graph(nodes, "layer", [x], [y], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)], ir_version=10)
    onnx.save(model, path, save_as_external_data=external, location="weights")


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("before", ["LayerNormalization", "Gelu", "Neg"])
def test_a_row_is_precise_and_the_same_beside_a_far_larger_one(before, external, tmp_path):
    (tmp_path / "float").mkdir()
    source, target = tmp_path / "float" / "model.onnx", tmp_path / "model.onnx"
    save_layer(source, before, external)
    quantize(source, target, [{"x": normal(200, WIDTH)}])
    assert (tmp_path / "model.onnx.data").exists() == external
    assert "Gemm" not in [node.op_type for node in onnx.load(target).graph.node]
    exact, int8 = map(onnxruntime.InferenceSession, (source, target))
    rows = normal(20, WIDTH)
    found, expected = (each.run(None, {"x": rows})[0] for each in (int8, exact))
    assert (found - expected).std() < 0.03 * expected.std()
    batch = np.concatenate([rows, 1000 * rows, 0 * rows])
    beside = int8.run(None, {"x": batch})[0]
    assert np.array_equal(beside[:20], found) and np.isfinite(beside).all()
