"""An ONNX graph with its blocks' matrix products in int8, laid out for onnxruntime on a CPU."""

import re
from pathlib import Path

import onnx
from onnx.external_data_helper import uses_external_data
from onnxruntime.quantization import quantize_dynamic

# This opset has Attention and Gelu as single operators, so no pattern has to be found and fused.
OPSET = 23


def quantize(source: Path, target: Path) -> None:
    """Write the graph at `source`, which is modified, to `target`."""
    model = onnx.load(source, load_external_data=False)
    graph = model.graph
    # onnxruntime fuses Add and LayerNormalization into a kernel that is slower than the two apart.
    normalised = {node.input[0] for node in graph.node if node.op_type == "LayerNormalization"}
    for node in graph.node:
        if node.op_type == "Add" and node.output[0] in normalised:
            node.op_type = "Sum"
    # The pooler, Dense modules and head stay in float: they are cheap, and their errors count most.
    in_blocks = [
        node.name for node in graph.node if re.search(r"\bmodel\.[\w.]*\d+\.", _module_path(node))
    ]
    del graph.value_info[:]  # the quantiser transposes weights, but not their recorded shapes
    for node in graph.node:
        del node.metadata_props[:]  # the exporter's debugging notes
    onnx.save(model, source)
    quantize_dynamic(
        source,
        target,
        op_types_to_quantize=["MatMul"],
        nodes_to_quantize=in_blocks + [f"{name}_MatMul" for name in in_blocks],  # a Gemm's new name
        per_channel=True,
        # Full 8-bit weights overflow on an x86 processor without VNNI, which a server may have.
        reduce_range=True,
        use_external_data_format=any(map(uses_external_data, graph.initializer)),
    )


def _module_path(node: onnx.NodeProto) -> str:
    notes = {note.key: note.value for note in node.metadata_props}
    return notes.get("pkg.torch.onnx.name_scopes", "")
