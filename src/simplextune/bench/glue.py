"""The prefix paper's protocol (Falissard et al., 2023): few-shot GLUE, with a grid search."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from simplextune.bench import glue_report, published
from simplextune.bench.experiment import Experiment, counts, estimator_for, names, score_on_test
from simplextune.bench.fits import PlannedFit
from simplextune.bench.glue_data import TASKS, GluePool, check_size
from simplextune.bench.methods import F1_WEIGHTS, GROUPS, METHODS, TEMPLATES


@dataclass(kw_only=True)
class Glue(Experiment):
    """The GLUE experiment. With no options, it runs the whole of the paper's Table 1."""

    name = "glue"
    repeated_over = ("draw",)
    report = staticmethod(glue_report.report)

    tasks: str = ",".join(TASKS)
    sizes: str = ",".join(map(str, published.SIZES))
    methods: str = "paper"
    draws: int = published.DRAWS
    grid: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._tasks = names(self.tasks, TASKS, "task")
        self._sizes = [check_size(size) for size in counts(self.sizes, "sizes")]
        self._grid = []
        for method in names(self.methods, METHODS, "method", GROUPS):
            changes = {} if METHODS[method].is_auto else self.cuts["changes"]
            for choice, recipe in list(METHODS[method].grid().items())[: self.grid]:
                self._grid.append((method, choice, self.shortened(recipe).checked(**changes)))

    def count(self) -> int:
        return len(self._tasks) * len(self._sizes) * self.draws * len(self._grid)

    def fits(self) -> Iterator[PlannedFit]:
        pools = [GluePool(task, self.data, self.test_rows) for task in self._tasks]
        # Draws are the outer loop, so an interrupted run still fills every cell, with fewer draws.
        for draw, size, pool in product(range(self.draws), self._sizes, pools):
            train, validation = pool.draw(size, draw)
            split, whole = {"train": train, "validation": validation}, {"train": train + validation}
            place = {"task": pool.name, "size": size, "draw": draw}
            for method, choice, recipe in self._grid:
                yield PlannedFit(
                    self.name,
                    place | {"method": method, "choice": choice},
                    score_on_test,
                    self.checkpoint,
                    recipe.checked(validation_metric=pool.task.metric),
                    estimator_for(pool.name),
                    seed=draw,
                    # The auto recipe holds rows out by itself.
                    rows=(whole if METHODS[method].is_auto else split) | {"test": pool.test},
                    data=pool.described() | {"cuts": self.cuts},
                    arguments=_arguments(method, pool.name),
                    searched=[each for name, each, _ in self._grid if name == method and each],
                )


def _arguments(method: str, task: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    if METHODS[method].is_auto and TASKS[task].metric == "f1":
        arguments["class_weight"] = F1_WEIGHTS
    if method == "auto-template" and task in TEMPLATES:
        arguments["template"], arguments["label_descriptions"] = TEMPLATES[task]
    return arguments
