"""Prefix subspaces (Falissard et al., 2023): P_k = sum_i a_i MLP_k,i(E_i), and likewise P_v."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Generator, Tensor, nn

from simplextune.adapters.base import Adapter, AdapterModule, normal, zeros
from simplextune.backbones.attention import NAME, Routing, site_of
from simplextune.backbones.context import ForwardContext
from simplextune.backbones.families import Family, family_of, find, key_shape, type_of
from simplextune.errors import InputError
from simplextune.schema import Count
from simplextune.simplex import mix

INITIAL_STD = 0.02


@dataclass(repr=False)
class Prefix(Adapter):
    """Trained keys and values, put before the real ones in every attention layer.

    Parameters
    ----------
    length : int
        The number of keys, and of values, in each layer.
    shift_positions : bool
        Whether the text's positions start after the prefix, as in PEFT, and not at zero, as in the
        paper. Only a shifted prefix can be exported to PEFT. Shifting lowers the maximum text
        length by `length` tokens.
    hidden_size : int, optional
        The width of the MLPs that produce the prefix during training. With None the keys and
        values are trained directly, from N(0, 0.02^2).
    init : {"pytorch", "normal"}
        How the MLPs and their embedding are initialised: as `nn.Linear` and `nn.Embedding` are, or
        from N(0, 0.02^2), which gives a much smaller prefix.
    """

    kind: ClassVar[str] = "prefix"
    length: Count = 50
    _: KW_ONLY
    shift_positions: bool = False
    hidden_size: Count | None = 512
    init: Literal["pytorch", "normal"] = "pytorch"

    def build(
        self,
        model: nn.Module,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> list[AdapterModule]:
        family = family_of(model)
        if family is None or family.attention is None:
            raise InputError(f"A {type_of(model)} model takes no prefix. Use LoRA instead.")
        if self.shift_positions and family.positions is None:
            raise InputError(
                f"A {type_of(model)} model has relative positions, which a prefix cannot shift. "
                "Use shift_positions=False."
            )
        # Generation calls an encoder on its own, so each stack computes its own prefix.
        if family.decoder:
            stacks = list(find(model, "encoder|decoder"))
        else:
            base = getattr(model, "base_model", model)
            stacks = [path for path, module in model.named_modules() if module is base]
        return [
            PrefixVertices(model, path, family, self, context, n_vertices, generator)
            for path in stacks
        ]

    def for_inference(self) -> Self:
        return self.checked(hidden_size=None)


class PrefixMLPs(nn.Module):
    """Each vertex's embedding and two MLPs, with all 2n MLPs in one batched tensor."""

    def __init__(
        self, n: int, settings: Prefix, sizes: tuple[int, int, int], generator: Generator | None
    ) -> None:
        super().__init__()
        inputs, hidden, outputs = sizes

        def linear(inputs: int, outputs: int) -> tuple[nn.Parameter, nn.Parameter]:
            weight, bias = (n, 2, inputs, outputs), (n, 2, 1, outputs)
            if settings.init == "normal":
                return normal(weight, INITIAL_STD, generator), zeros(*bias)
            bound = inputs**-0.5
            return _uniform(weight, bound, generator), _uniform(bias, bound, generator)

        std = INITIAL_STD if settings.init == "normal" else 1.0
        self.embedding = normal((n, 1, settings.length, inputs), std, generator)
        self.first, self.first_bias = linear(inputs, hidden)
        self.second, self.second_bias = linear(hidden, outputs)

    def forward(self) -> Tensor:
        """The prefixes, of shape (n, 2, length, outputs). The second axis is keys and values."""
        hidden = torch.tanh(batched_product(self.embedding, self.first) + self.first_bias)
        return batched_product(hidden, self.second) + self.second_bias


def _uniform(shape: tuple[int, ...], bound: float, generator: Generator | None) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))


class PrefixVertices(AdapterModule):
    """The prefixes of every attention layer of one stack: an encoder or a decoder."""

    def __init__(
        self,
        model: Any,
        path: str,
        family: Family,
        settings: Prefix,
        context: ForwardContext,
        n_vertices: int,
        generator: Generator | None,
    ) -> None:
        super().__init__(path, "prefix", context)
        self.family = family
        self.shift = settings.length if settings.shift_positions else 0
        layers = len(find(model.get_submodule(path), family.attention))
        heads, size = key_shape(model)
        self.shape = (n_vertices, layers, 2, heads, settings.length, size)
        self.mlps: PrefixMLPs | None = None
        if settings.hidden_size is None:
            self.vertices = normal(self.shape, INITIAL_STD, generator)
        else:
            sizes = (model.config.hidden_size, settings.hidden_size, layers * heads * size)
            self.mlps = PrefixMLPs(n_vertices, settings, sizes, generator)
        self._routing: Routing | None = None
        # Each layer's key vertices and then its value vertices, from the last forward pass.
        self._computed: tuple[Tensor, ...] = ()
        self._with_gradients: tuple[Tensor, ...] = ()  # from the last pass that built a graph
        self._reusable = False
        self._versions: list[int] = []
        self._in_graph = False

    def outputs(self) -> Tensor:
        """The vertices, (n, layers, keys and values, heads, length, head size)."""
        if self.mlps is None:
            return self.vertices
        _, layers, _, heads, _, size = self.shape
        return self.mlps().unflatten(-1, (layers, heads, size)).permute(0, 3, 1, 4, 2, 5)

    def inference_state(self) -> dict[str, Tensor]:
        return {"vertices": self.outputs()}

    def forward(self, layer: int, rows: int) -> tuple[Tensor, Tensor]:
        """A layer's prefix keys and values for each row. The two may use different points."""
        if self._in_graph and not torch.is_grad_enabled():
            # Reentrant checkpointing runs a separate backward pass for each layer. The graph that
            # computes the prefix is shared by all layers, and can be backpropagated only once.
            raise InputError(
                "A prefix cannot be trained with reentrant checkpointing. Set use_reentrant=False."
            )
        # Gradient checkpointing reruns this layer in the backward pass, and a no-grad forward pass
        # may have overwritten `_computed` by then.
        computed = (torch.is_grad_enabled() and self._with_gradients) or self._computed
        keys, values = (
            mix(self.context.weights(rows, vertices, self.training), vertices)
            for vertices in computed[2 * layer : 2 * layer + 2]
        )
        return keys, values

    def _compute(self, stack: Any, _: tuple) -> None:
        """Run the MLPs before the stack. At inference, reuse the result while it is valid."""
        if stack.config._attn_implementation != NAME and not self.family.replace_attention:
            raise InputError(
                "The model's attention implementation was changed, so its prefix would be ignored. "
                f'Call model.set_attn_implementation("{NAME}"), or remove the adapter.'
            )
        versions = [each._version for each in self.parameters() if not each.is_inference()]
        reusable = self.mlps is not None and not (self.training or torch.is_grad_enabled())
        if not (reusable and self._reusable and versions == self._versions):
            self._computed = self.outputs().contiguous().flatten(1, 2).unbind(1)
        if torch.is_grad_enabled():
            self._with_gradients = self._computed
        self._reusable, self._versions = reusable, versions
        self._in_graph = torch.is_grad_enabled() and self._computed[0].requires_grad

    def _shift_positions(self, _: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        def shifted(value: Any) -> Any:
            is_positions = isinstance(value, Tensor) and not value.is_floating_point()
            return value + self.shift if is_positions else value

        return tuple(map(shifted, args)), {name: shifted(each) for name, each in kwargs.items()}

    def connect(self, model: nn.Module) -> None:
        super().connect(model)
        stack = model.get_submodule(self.path)
        modules = find(stack, self.family.attention).values()
        if not all("simplex_site" in vars(module) for module in modules):
            self._routing = Routing(model, self.family, self.context)
        for layer, module in enumerate(find(stack, self.family.attention).values()):
            site_of(module).prefix = partial(self.forward, layer)
        self.hooks.append(stack.register_forward_pre_hook(self._compute))
        if self.shift:
            for module in find(stack, self.family.positions).values():
                hook = module.register_forward_pre_hook(self._shift_positions, with_kwargs=True)
                self.hooks.append(hook)

    def disconnect(self, model: nn.Module) -> None:
        for module in find(model.get_submodule(self.path), self.family.attention).values():
            if "simplex_site" in vars(module):
                site_of(module).prefix = None
        if self._routing is not None:
            self._routing.undo()
        self._routing, self._reusable = None, False
        self._computed = self._with_gradients = ()
        super().disconnect(model)

    # Whatever may change the parameters makes the computed vertices stale.

    def train(self, mode: bool = True) -> Self:
        self._reusable = self._reusable and not mode
        return super().train(mode)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        self._reusable = False
        return super()._apply(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._reusable = False
        super()._load_from_state_dict(*args, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_computed": (), "_with_gradients": (), "_reusable": False}


def _each_product(states: Tensor, weights: Tensor) -> Tensor:
    """states[i] @ weights[i] for every i, faster on the CPU when the result is large.

    The result is allocated by NumPy, which requests huge pages from the operating system. PyTorch's
    allocator uses ordinary pages, whose page faults take longer than the multiplication.
    """
    shape = (*states.shape[:2], weights.shape[2])
    return torch.bmm(states, weights, out=torch.from_numpy(np.empty(shape, np.float32)))


class _Batched(torch.autograd.Function):
    """`_each_product` with gradients for both factors, since `out=` does not support autograd."""

    @staticmethod
    def forward(context: Any, states: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(states, weights)
        return _each_product(states, weights)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        states, weights = context.saved_tensors
        gradient = gradient.contiguous()
        return _each_product(gradient, weights.mT), _each_product(states.mT, gradient)


def batched_product(states: Tensor, weights: Tensor) -> Tensor:
    """`states @ weights`, where `weights` is a few large matrices, (*batch, inputs, outputs)."""
    if not weights.is_cpu or weights.dtype != torch.float32 or torch.is_autocast_enabled("cpu"):
        return states @ weights
    batch = weights.shape[:-2]
    states = states.expand(*batch, -1, -1).flatten(0, -3)
    return _Batched.apply(states, weights.flatten(0, -3)).unflatten(0, batch)
