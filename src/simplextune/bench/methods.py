"""The methods of the GLUE experiment: each one's recipe, and the grid that is searched for it."""

from dataclasses import dataclass, field
from typing import Any

from simplextune.adapters import Bottleneck, LoRA, Prefix, UniPELT
from simplextune.adapters.base import Adapter
from simplextune.adapters.full import Full
from simplextune.training.recipe import Recipe


@dataclass(frozen=True)
class Method:
    """Adapters and rates to search, and what else differs from the paper's recipe."""

    adapters: tuple[Adapter, ...] = ()
    rates: tuple[float, ...] = ()
    changes: dict[str, Any] = field(default_factory=dict)

    @property
    def is_auto(self) -> bool:
        return not self.rates

    def grid(self) -> dict[str, Recipe]:
        """The recipes to search, by name. `--grid N` keeps the first N. The earlier wins a tie."""
        if self.is_auto:
            return {"": Recipe.auto(max_length=Recipe.paper().max_length)}
        return {
            self._name(adapter, rate): Recipe.paper(
                adapter=adapter, learning_rate=rate, **self.changes
            )
            for adapter in self.adapters
            for rate in self.rates
        }

    def _name(self, adapter: Adapter, rate: float) -> str:
        return (
            f"reduction:{adapter.reduction}" if isinstance(adapter, Bottleneck) else f"lr:{rate:g}"
        )


def _prefix(**changes: Any) -> Method:
    return Method((Prefix(),), (5e-4, 2e-4, 1e-4), changes)


_ONE = {"n_vertices": 1}
METHODS = {
    "full": Method((Full(),), (2e-5, 1e-5), _ONE),
    "bottleneck": Method((Bottleneck(3), Bottleneck(6), Bottleneck(12)), (1e-4,), _ONE),
    "lora": Method((LoRA(8, alpha=8),), (5e-4, 1e-4), _ONE),
    "unipelt": Method((UniPELT(),), (5e-4, 2e-4), _ONE),
    "prefix": _prefix(**_ONE),
    "prefix-simplex": _prefix(),
    "line": _prefix(n_vertices=2),
    "centroid-validation": _prefix(validate_on_centroid=True),
    "single-head": _prefix(single_head=True),
    "single-prefix": _prefix(single_adapter=True),
    "draw-per-batch": _prefix(draw_per_example=False, draw_per_layer=False),
    "prefix-normal": Method((Prefix(init="normal"),), (5e-4, 2e-4, 1e-4), _ONE),
    "prefix-no-head-dropout": _prefix(head_dropout=0.0, **_ONE),
    "prefix-last-tie": _prefix(keep_last_tie=True, **_ONE),
    "prefix-last-epoch": _prefix(patience=None, **_ONE),
    "lora-simplex": Method((LoRA(8, alpha=8),), (5e-4, 1e-4)),
    "auto": Method(),
    "auto-template": Method(),
}
PAPER = ("full", "bottleneck", "lora", "unipelt", "prefix", "prefix-simplex")
ABLATIONS = ("prefix-simplex", "line", "centroid-validation", "single-head", "single-prefix")
GROUPS = {"paper": PAPER, "ablations": ABLATIONS, "all": tuple(METHODS)}

# Class weights for the auto recipe on tasks scored by F1. The best threshold for F1 is half the
# best F1, about 1/3, and weights of 1:2 move the threshold there. The paper's methods select their
# best epoch by F1 instead.
F1_WEIGHTS = [1, 2]

# For auto-template: a sentence with a blank, and a word for each label in the labels' order. STS-B
# is a regression task, so it has no template.
_QUESTION = "{text}? {mask}, {text_pair}"
_STATEMENT = "{text} {mask}, {text_pair}"
TEMPLATES = {
    "mnli": (_QUESTION, ["Yes", "Maybe", "No"]),
    "qnli": (_STATEMENT, ["Yes", "No"]),
    "sst2": ("{text} All in all, it was {mask}.", ["bad", "good"]),
    "qqp": (_STATEMENT, ["No", "Yes"]),
    "cola": ("{text} That sentence is {mask}.", ["wrong", "correct"]),
    "mrpc": (_STATEMENT, ["No", "Yes"]),
    "rte": (_QUESTION, ["Yes", "No"]),
}
