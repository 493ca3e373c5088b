"""The prefix paper's protocol (Falissard et al., 2023): few-shot GLUE, with a grid search."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from simplextune.backbones.checkpoints import locate
from simplextune.bench import choices, glue_report, published
from simplextune.bench.experiment import Experiment, estimator_for, score_on_test
from simplextune.bench.fits import PlannedFit
from simplextune.bench.glue_data import TASKS, GluePool, check_size
from simplextune.bench.methods import F1_WEIGHTS, GROUPS, METHODS, TEMPLATES
from simplextune.training.recipe import Recipe


class Glue(Experiment):
    """The GLUE experiment. With no options, it runs the whole of the paper's Table 1."""

    name = "glue"
    repeated_over = ("draw",)
    report = staticmethod(glue_report.report)

    def __init__(
        self,
        data: str | None = None,
        tasks: str = ",".join(TASKS),
        sizes: str = ",".join(map(str, published.SIZES)),
        methods: str = "paper",
        draws: int = published.DRAWS,
        backbone: str = Recipe.backbone,
        test_rows: int | None = None,
        grid: int | None = None,
        max_epochs: int | None = None,
        changes: Sequence[str] = (),
    ) -> None:
        self.data, self.draws, self.backbone = data, draws, backbone
        self.tasks = choices.names(tasks, TASKS, "task")
        self.sizes = [check_size(size) for size in choices.counts(sizes, "sizes")]
        self.cuts = choices.cuts(test_rows, max_epochs, changes)
        # `--set` changes only the paper's recipe, and not the auto recipe.
        own: dict[str, Any] = self.cuts | {"changes": {}}
        self.grid = [
            (
                method,
                choice,
                choices.with_cuts(recipe, own if METHODS[method].is_auto else self.cuts),
            )
            for method in choices.names(methods, METHODS, "method", GROUPS)
            for choice, recipe in list(METHODS[method].grid().items())[:grid]
        ]

    def count(self) -> int:
        return len(self.tasks) * len(self.sizes) * self.draws * len(self.grid)

    def fits(self) -> Iterator[PlannedFit]:
        pools = [GluePool(task, self.data, self.cuts["test_rows"]) for task in self.tasks]
        backbone = locate(self.backbone)
        # Draws are the outer loop, so an interrupted run still fills every cell, with fewer draws.
        for draw, size, pool in product(range(self.draws), self.sizes, pools):
            train, validation = pool.draw(size, draw)
            split, whole = {"train": train, "validation": validation}, {"train": train + validation}
            for method, choice, recipe in self.grid:
                yield PlannedFit(
                    self.name,
                    {
                        "task": pool.name,
                        "size": size,
                        "draw": draw,
                        "method": method,
                        "choice": choice,
                    },
                    score_on_test,
                    backbone,
                    recipe.checked(validation_metric=pool.task.metric),
                    estimator_for(pool.name),
                    seed=draw,
                    # The auto recipe holds rows out by itself.
                    rows=(whole if METHODS[method].is_auto else split) | {"test": pool.test},
                    data=pool.described() | {"cuts": self.cuts},
                    arguments=_arguments(method, pool.name),
                    searched=[each for name, each, _ in self.grid if name == method and each],
                )


def _arguments(method: str, task: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    if METHODS[method].is_auto and TASKS[task].metric == "f1":
        arguments["class_weight"] = F1_WEIGHTS
    if method == "auto-template" and task in TEMPLATES:
        arguments["template"], arguments["label_descriptions"] = TEMPLATES[task]
    return arguments
