"""Each task's training loss in torch, one value for each row."""

from torch import Tensor
from torch.nn import functional

from simplextune.tasks import HeadTask


def row_losses(task: HeadTask, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """The loss that matches the task's activation. `smoothing` is label smoothing."""
    if task.activation == "softmax":
        return functional.cross_entropy(
            outputs, targets, reduction="none", label_smoothing=smoothing
        )
    targets = targets.to(outputs.dtype)
    if task.activation == "sigmoid":
        smoothed = targets * (1 - smoothing) + smoothing / 2
        each = functional.binary_cross_entropy_with_logits(outputs, smoothed, reduction="none")
        return each.sum(dim=-1)
    return (outputs[:, 0] - targets).square()
