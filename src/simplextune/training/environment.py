"""Run with torch's default settings whatever the caller's are, and explain memory errors."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from simplextune.errors import TrainingError

_OUT_OF_MEMORY = (
    "out of memory",
    "allocate memory",
    "not enough memory",
    "bad_alloc",
    "alloc_failed",
)


class _Float32Default:
    """Keeps torch's process-wide default dtype at float32 until the last thread exits."""

    def __init__(self) -> None:
        self.lock, self.users, self.before = threading.Lock(), 0, torch.float32

    def __enter__(self) -> None:
        with self.lock:
            if not self.users:
                self.before = torch.get_default_dtype()
                torch.set_default_dtype(torch.float32)
            self.users += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users and self.before != torch.float32:
                torch.set_default_dtype(self.before)


_float32_default = _Float32Default()


@contextmanager
def torch_defaults() -> Iterator[None]:
    """Suspend the caller's autocast, inference mode, default dtype and default device.

    An estimator's own `dtype` and `device` decide instead. This also works as a decorator.
    """
    with ExitStack() as stack:
        stack.enter_context(_float32_default)
        for device_type in ("cpu", "cuda", "mps", "xpu"):
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        yield


@contextmanager
def memory_advice(
    advice: str = "Lower the maximum length or the batch size, or choose a smaller backbone.",
) -> Iterator[None]:
    """Turn running out of memory into an error that says what to change."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        message = str(error).lower()
        if isinstance(error, RuntimeError) and not any(x in message for x in _OUT_OF_MEMORY):
            raise
        raise TrainingError(f"Ran out of memory. {advice}") from None
