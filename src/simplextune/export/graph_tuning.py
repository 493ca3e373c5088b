"""Rewrites of an ONNX graph that keep its results, and that onnxruntime runs faster."""

from typing import Any

from onnx import NodeProto, TensorProto

from simplextune.export.graph_editing import Editor, attributes_of

_SWAP_HEADS_AND_TOKENS = [0, 2, 1, 3]


def tune(editor: Editor) -> None:
    for node in editor.nodes:
        if node.op_type == "Attention":
            _skip_transposes(editor, node)
        # onnxruntime fuses Add and LayerNormalization into a kernel slower than the two apart.
        if node.op_type == "LayerNormalization" and (add := editor.producer(node.input[0], "Add")):
            add.op_type = "Sum"


def _skip_transposes(editor: Editor, attention: NodeProto) -> None:
    """Give attention (texts, length, width), where nothing else needs the heads apart."""
    inputs = [_before_split(editor, name) for name in attention.input[:3]]
    swap = editor.only_consumer(attention.output[0], "Transpose")
    join = swap and editor.only_consumer(swap.output[0], "Reshape")
    if None in inputs or not (swap and join and _swaps(swap)):
        return
    split, joined = editor.dims(attention.output[0]), editor.dims(join.output[0])
    heads = [editor.dims(name)[1] for name in attention.input[:2]]
    if len(joined) == 3 and joined[:2] == split[::2] and all(isinstance(x, int) for x in heads):
        options = attributes_of(attention) | {"q_num_heads": heads[0], "kv_num_heads": heads[1]}
        _add_attention(editor, [*map(str, inputs), *attention.input[3:]], options)
        editor.replace(join)


def _add_attention(editor: Editor, inputs: list[str], options: dict[str, Any]) -> None:
    """Attention that leaves out its mask in a batch where that hides nothing."""
    if len(inputs) != 4 or editor.element_type(inputs[3]) != TensorProto.BOOL:
        editor.add("Attention", *inputs, **options)
        return
    visible = editor.add("Cast", inputs[3], to=TensorProto.INT32)
    hides_nothing = editor.add("Cast", editor.add("ReduceMin", visible), to=TensorProto.BOOL)
    plain, masked = (editor.branch("Attention", *inputs[:n], **options) for n in (3, 4))
    editor.add("If", hides_nothing, then_branch=plain, else_branch=masked)


def _before_split(editor: Editor, name: str) -> str | None:
    """The (texts, length, width) of which a value is the (texts, heads, length, head size)."""
    swap = editor.producer(name, "Transpose")
    split = editor.producer(swap.input[0], "Reshape") if swap and _swaps(swap) else None
    whole = editor.dims(split.input[0]) if split else []
    return split.input[0] if split and whole[:-1] == editor.dims(name)[::2] != [] else None


def _swaps(transpose: NodeProto) -> bool:
    return attributes_of(transpose).get("perm") == _SWAP_HEADS_AND_TOKENS
