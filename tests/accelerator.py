"""A simulated Apple GPU, so that code written for accelerators is tested on any machine.

    with simulated_mps():
        TextClassifier(device="mps").fit(texts, labels)

Every tensor is really in main memory, and a flag on its storage says that it is on the device.
As on MPS, these raise:

- an operation on tensors, or with a generator, of two devices;
- float64, and conversion to NumPy;
- an operator with no MPS kernel in the installed PyTorch, also in the backward pass;
- fused attention with dropout when no input needs a gradient (pytorch/pytorch#184126).

It says nothing of speed, memory or rounding. `with torch.device("mps")` is not simulated.
"""

from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from unittest.mock import patch

import torch
import yaml
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

MPS = torch.device("mps:0")
_PROPERTIES = {
    torch.Tensor.device.__get__: MPS,
    torch.Tensor.is_mps.__get__: True,
    torch.Tensor.is_cpu.__get__: False,
}
# These take tensors of different devices.
_ACROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "backward", "grad"}
# PyTorch runs these on the CPU by itself.
_FALLBACKS = {"_linalg_svd", "_linalg_svd.U"}
_HOLDERS = (torch.Tensor, list, tuple)


@contextmanager
def simulated_mps():
    """Make the device "mps" exist until the block ends."""
    # Dropout on the device really draws from the CPU's global generator.
    module = {
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "empty_cache": lambda: None,
        "synchronize": lambda: None,
    }
    with (
        patch.multiple(torch.mps, **module),
        patch.multiple(torch, Generator=_Generator, Event=_Event),
        _Placement(),
        _Kernels(),
    ):
        yield


def on_device(tensor):
    """Whether a tensor is on the simulated device. This also works after the block."""
    with torch._C.DisableTorchFunction():
        return _has_storage(tensor) and "mps" in vars(tensor.untyped_storage())


def _has_storage(tensor):
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return plain and tensor.is_cpu and tensor.layout == torch.strided


def _place(value, mps):
    """Record where the tensors in `value` are."""
    for tensor in filter(_has_storage, _tensors(value)):
        if not mps:
            vars(tensor.untyped_storage()).pop("mps", None)
        elif tensor.dtype in (torch.float64, torch.complex128):
            raise TypeError(f"MPS does not support {tensor.dtype}.")
        else:
            vars(tensor.untyped_storage())["mps"] = True
    return value


def _tensors(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, _HOLDERS):
        nested = (item for item in value if isinstance(item, _HOLDERS))
        return [tensor for item in nested for tensor in _tensors(item)]
    return []


def _is_mps(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "mps"


class _Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        vars(generator)["mps"] = _is_mps(device)
        return generator

    def __init__(self, device="cpu"):
        pass

    @property
    def device(self):
        return MPS if self.mps else torch.device("cpu")


class _Event:
    """The simulated device works at once, so there is never anything to wait for."""

    def __init__(self, *args, **kwargs):
        self.record = self.synchronize = lambda *_: None


class _Transfer(torch.autograd.Function):
    """A copy to the other device, whose gradient is copied back."""

    @staticmethod
    def forward(ctx, tensor, dtype, mps):
        ctx.back = (tensor.dtype, not mps)
        # MPS converts before it copies, so `to("cpu", torch.float64)` is refused too.
        return _place(tensor.to(dtype, copy=True), mps)

    @staticmethod
    def backward(ctx, gradient):
        dtype, mps = ctx.back
        return _place(_place(gradient.clone(), False).to(dtype), mps), None, None


class _Placement(TorchFunctionMode):
    """The Python side: where a tensor says it is, transfers, and the checks on arguments."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__":
            faked = function in _PROPERTIES and on_device(args[0])
            return _PROPERTIES[function] if faked else function(*args)
        if name in ("to", "cpu", "type_as") and _has_storage(args[0]):
            return self._move(name, *args, **kwargs)
        if name in _ACROSS_DEVICES or name in ("device", "_parse_to"):
            return function(*args, **kwargs)

        tensors = _tensors([args, list(kwargs.values())])
        device = kwargs.get("device")
        mps = any(map(on_device, tensors)) if device is None else _is_mps(device)
        generator = kwargs.get("generator")
        if generator is not None and _is_mps(generator.device) != mps:
            raise RuntimeError(
                f"{name}: the generator is on {generator.device}, the tensor is not."
            )
        if device is not None:
            result = function(*args, **kwargs | {"device": "cpu" if mps else device})
            if not isinstance(result, torch.Tensor) or on_device(result) == mps:
                return result
            return _Transfer.apply(result, result.dtype, mps) if _has_storage(result) else result
        if not mps:
            return function(*args, **kwargs)
        self._check(name, args, kwargs, tensors)
        if function is scaled_dot_product_attention:
            return self._attend(*args, **kwargs)
        result = function(*args, **kwargs)
        # `new_tensor` and the like reach the dispatcher with no tensor to take the device from.
        return _place(result, True) if name.startswith("new_") or name == "new" else result

    @staticmethod
    def _move(name, tensor, *args, copy=False, **kwargs):
        if name == "cpu":
            args = ("cpu",)
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], torch.Tensor) and on_device(args[0]):
            device = MPS
        if device is not None and device.type not in ("cpu", "mps"):
            return tensor.to(device, dtype)
        if device is None or _is_mps(device) == on_device(tensor):
            return tensor.to(dtype=dtype, copy=copy)
        return _Transfer.apply(tensor, dtype or tensor.dtype, _is_mps(device))

    @staticmethod
    def _check(name, args, kwargs, tensors):
        if name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("An MPS tensor cannot be converted to NumPy. Call .cpu() first.")
        if name in ("__getitem__", "__setitem__"):
            indices = [index for index in _tensors(args[1]) if index.ndim]
            if on_device(args[0]):  # the indices may be anywhere, and a slice is set by a copy
                mixed = indices and any(x.ndim and not on_device(x) for x in _tensors(args[2:]))
            else:
                mixed = any(map(on_device, indices + (_tensors(args[2:]) if indices else [])))
        else:  # a CPU tensor of no dimensions counts as a number, unless it is written to
            in_place = name.startswith("__i") or (name[-1] == "_" and name[0] != "_")
            written = args[0] if in_place and args else None
            mixed = any((x.ndim or x is written) and not on_device(x) for x in tensors)
        if mixed:
            raise RuntimeError(f"{name}: expected all tensors on one device, found mps:0 and cpu.")

    @staticmethod
    def _attend(query, key, value, attn_mask=None, dropout_p=0.0, *args, **kwargs):
        gradient = torch.is_grad_enabled() and any(x.requires_grad for x in (query, key, value))
        if dropout_p and not gradient:
            raise NotImplementedError("scaled_dot_product_attention on MPS has no dropout.")
        with sdpa_kernel(SDPBackend.MATH):  # the CPU's fused kernel is not one that MPS would call
            return scaled_dot_product_attention(
                query, key, value, attn_mask, dropout_p, *args, **kwargs
            )


class _Kernels(TorchDispatchMode):
    """The operators' side: a result is on its inputs' device, if MPS has a kernel for it."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        with torch._C.DisableTorchFunction():
            name = operator.name()
            inputs = args[:1] if name == "aten::copy_" else [args, list(kwargs.values())]
            if not any(map(on_device, _tensors(inputs))):
                return operator(*args, **kwargs)
            if name.removeprefix("aten::") in _missing_kernels() or name.startswith("mkldnn::"):
                raise NotImplementedError(f"The operator {name} is not implemented for MPS.")
            if not _is_composite(operator):
                return _place(operator(*args, **kwargs), True)
            with self:  # In inference mode, composite operators arrive here whole.
                result = operator.decompose(*args, **kwargs)
            return _place(result, True)


@cache
def _is_composite(operator):
    return operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)


@cache
def _missing_kernels():
    """The operators that have kernels for some devices and none for MPS, by PyTorch's own table."""
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = yaml.load(table.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    by_name = {entry["func"].partition("(")[0]: entry for entry in entries}

    def backends(entry):
        own = {key.strip() for keys in entry.get("dispatch", ()) for key in keys.split(",")}
        own |= {"CPU"} if "ufunc_inner_loop" in entry else set()
        delegate = entry.get("structured_delegate")
        return own | backends(by_name[delegate]) if delegate else own

    return {
        name
        for name, entry in by_name.items()
        if (keys := backends(entry))
        and not any(key == "MPS" or key.startswith("Composite") for key in keys)
    } - _FALLBACKS
