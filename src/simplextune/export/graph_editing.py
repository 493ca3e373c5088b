"""Edits on an ONNX graph, and rewrites that keep its results and make onnxruntime faster."""

from collections import defaultdict
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

_SWAP_HEADS_AND_TOKENS = [0, 2, 1, 3]


class Editor:
    """Replaces nodes. Look-ups describe the graph as it was, and `finish` applies the changes."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph, self.nodes = model.graph, list(model.graph.node)
        self._constants = {each.name: each for each in self.graph.initializer}
        self._types = {each.name: each.type for each in self.graph.value_info}
        self._producers = {name: node for node in self.nodes for name in node.output}
        self._consumers: dict[str, list[NodeProto | None]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self._consumers[name].append(node)
        for output in self.graph.output:
            self._consumers[output.name].append(None)
        taken = {*self._constants, *self._producers}
        self._names = (name for number in count() if (name := f"new_{number}") not in taken)
        self._added: list[NodeProto] = []
        self._replacements: dict[str, list[NodeProto]] = {}

    def shape(self, name: str) -> tuple[int, ...] | None:
        """The shape of a constant, or None if the value is computed."""
        return tuple(self._constants[name].dims) if name in self._constants else None

    def dims(self, name: str) -> list[int | str]:
        """The sizes or names of a computed value's axes. Empty if the exporter recorded none."""
        dims = self._types[name].tensor_type.shape.dim if name in self._types else []
        return [each.dim_value or each.dim_param for each in dims]

    def element_type(self, name: str) -> int | None:
        """The `TensorProto` type of a computed value, if the exporter recorded it."""
        return self._types[name].tensor_type.elem_type if name in self._types else None

    def array(self, name: str) -> np.ndarray:
        """A constant's values."""
        return numpy_helper.to_array(self._constants[name])

    def producer(self, name: str, op_type: str) -> NodeProto | None:
        """The node that computes a value, if it is of this type."""
        node = self._producers.get(name)
        return node if node is not None and node.op_type == op_type else None

    def origin(self, name: str) -> str | None:
        """The type of the node that computed a value, before any change of its layout."""
        node = self._producers.get(name)
        if node is not None and node.op_type in ("Reshape", "Transpose"):
            return self.origin(node.input[0])
        return None if node is None else node.op_type

    def only_consumer(self, name: str, op_type: str) -> NodeProto | None:
        """The node that reads a value, if it is of this type and nothing else reads the value."""
        node, *others = self._consumers[name] or [None]
        return node if node is not None and node.op_type == op_type and not others else None

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        """Add a constant, and return its name."""
        name = next(self._names)
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Make a node for the next `replace`, and return the name of its output."""
        name = next(self._names)
        self._added.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def branch(self, op_type: str, *inputs: str, **attributes: Any) -> onnx.GraphProto:
        """A branch for an If, of one node."""
        name = next(self._names)
        node = helper.make_node(op_type, inputs, [name], **attributes)
        return helper.make_graph([node], name, [], [onnx.ValueInfoProto(name=name)])

    def replace(self, node: NodeProto) -> None:
        """Put the added nodes in the place of `node`. The last of them gives its output."""
        self._added[-1].output[0] = node.output[0]
        self._replacements[node.output[0]], self._added = self._added, []

    def finish(self) -> None:
        """Apply the replacements, and drop the nodes and constants that nothing reads any more."""
        nodes = [new for old in self.nodes for new in self._replacements.get(old.output[0], [old])]
        needed, kept = {output.name for output in self.graph.output}, []
        for node in reversed(nodes):
            if needed.intersection(node.output):
                needed.update(_names_read(node))
                kept.append(NodeProto.FromString(node.SerializeToString()))
        del self.graph.node[:]
        self.graph.node.extend(reversed(kept))
        for index in reversed(range(len(self.graph.initializer))):
            if self.graph.initializer[index].name not in needed:
                del self.graph.initializer[index]


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def _names_read(node: NodeProto) -> list[str]:
    """A node's inputs, and those of the nodes in its branches."""
    inner = [x for each in node.attribute for child in each.g.node for x in _names_read(child)]
    return [*filter(None, node.input), *inner]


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
