"""The base classes of the experiments, with the options that they share."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from simplextune.backbone_spec import Checkpoint
from simplextune.backbones.checkpoints import locate
from simplextune.bench.fits import PlannedFit, Rows, current_recipe, digest_of
from simplextune.bench.glue_data import TASKS, GluePool, check_size
from simplextune.bench.records import Record, Records
from simplextune.bench.reports import Report
from simplextune.errors import InputError
from simplextune.tasks.metrics import CLASS_METRICS, NUMBER_METRICS
from simplextune.training.recipe import Recipe

# Recipe settings that `--set` may not change: the experiment fixes them, or has its own option.
_DECIDED = (
    "adapter",
    "presets",
    "backbone",
    "n_vertices",
    "learning_rate",
    "validation_metric",
    "max_epochs",
)


@dataclass(kw_only=True)
class Experiment:
    """Plans fits, and reports on their records. The constructor only checks the options.

    Each of `changes` is "name=value" for a setting of the recipe, with JSON or a word as the value.
    """

    data: str | None = None
    backbone: str | None = None
    test_rows: int | None = None
    max_epochs: int | None = None
    changes: Sequence[str] = ()

    name: ClassVar[str]
    packages: ClassVar[tuple[str, ...]] = ("matplotlib",)
    # The keys of a record's `place` that differ between repetitions of one setting.
    repeated_over: ClassVar[tuple[str, ...]] = ("seed",)
    # The keys of `place` that have the same value throughout one report.
    fixed: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        changed, paper = dict(map(_change, self.changes)), self.papers_recipe()
        epochs = self.max_epochs if (self.max_epochs or 0) < paper.max_epochs else None
        self.cuts: dict[str, Any] = {
            "test_rows": self.test_rows,
            "max_epochs": epochs,
            "changes": changed,
        }
        self.recipe = self.shortened(paper).checked(**changed)

    @staticmethod
    def papers_recipe() -> Recipe:
        return Recipe.paper()

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return locate(self.backbone or self.recipe.backbone)

    def shortened(self, recipe: Recipe) -> Recipe:
        most = self.cuts["max_epochs"] or recipe.max_epochs
        return recipe.checked(max_epochs=min(recipe.max_epochs, most))

    def count(self) -> int:
        """The number of fits."""
        raise NotImplementedError

    def fits(self) -> Iterator[PlannedFit]:
        raise NotImplementedError

    @staticmethod
    def report(found: list[Record], records: Records, stem: str) -> Report:
        """The tables of some records. The names of its plots start with `stem`."""
        raise NotImplementedError

    @classmethod
    def studies(cls, found: list[Record]) -> Iterator[tuple[list[Record], int]]:
        """Group records, given oldest first, into sets that can be compared in one table.

        Where a task's data or a cell's recipe has changed, only records with the newest are kept.
        Yields each set with the number of outdated records that were left out.
        """
        by_study: dict[str, list[Record]] = {}
        for record in found:
            by_study.setdefault(cls.stem(record), []).append(record)
        for study in by_study.values():
            current = _newest(study, _data, within=lambda each: each.place.get("task"))
            current = _newest(current, _recipe, within=cls._setting_place)
            kept = list({digest_of(each.place): each for each in current}.values())
            yield kept, len(study) - len(kept)

    @classmethod
    def stem(cls, record: Record) -> str:
        """The file stem of the report that a record belongs to, from its backbone and options."""
        backbone, cuts = record.settings["backbone"], record.settings["data"]["cuts"]
        same = digest_of([backbone, cuts, [record.place[name] for name in cls.fixed]])
        return f"{cls.name}-{Path(backbone['id']).name}-{same[:6]}"

    @classmethod
    def _setting_place(cls, record: Record) -> str:
        return digest_of({k: x for k, x in record.place.items() if k not in cls.repeated_over})


@dataclass(kw_only=True)
class OneDraw(Experiment):
    """An experiment whose fits all read one draw of one task of GLUE."""

    task: str
    size: int
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.task, self.size = one_of(self.task, TASKS, "task"), check_size(self.size)
        rate = {} if self.learning_rate is None else {"learning_rate": self.learning_rate}
        self.recipe = self.recipe.checked(validation_metric=TASKS[self.task].metric, **rate)

    @cached_property
    def _pool(self) -> GluePool:
        return GluePool(self.task, self.data, self.test_rows)

    def planned(
        self, place: dict[str, Any], measure: Callable, recipe: Recipe, seed: int
    ) -> PlannedFit:
        train, validation = self._pool.draw(self.size, 0)
        return PlannedFit(
            self.name,
            {"task": self.task, "size": self.size, "learning_rate": recipe.rate} | place,
            measure,
            self.checkpoint,
            recipe,
            estimator_for(self.task),
            seed,
            rows={"train": train, "validation": validation, "test": self._pool.test},
            data=self._pool.described() | {"cuts": self.cuts},
        )


def names(
    text: str, known: Collection[str], what: str, groups: Mapping[str, Sequence[str]] | None = None
) -> list[str]:
    """The names in "a,b", each once and in the order of `known`. A group stands for its names."""
    groups, chosen = groups or {}, set()
    for word in (each.strip().lower() for each in text.split(",")):
        if word not in known and word not in groups:
            raise InputError(
                f'There is no {what} "{word}". Choose from: {", ".join([*known, *groups])}.'
            )
        chosen |= set(groups.get(word, [word]))
    return [name for name in known if name in chosen]


def one_of(text: str, known: Collection[str], what: str) -> str:
    """Like `names`, for an option that takes exactly one."""
    first, *others = names(text, known, what)
    if others:
        raise InputError(f'This experiment takes one {what}, not "{text}".')
    return first


def counts(text: str, what: str) -> list[int]:
    """The whole numbers in "1,2", sorted and without duplicates."""
    words = [each.strip() for each in text.split(",")]
    if not all(word.isdecimal() and len(word) <= 6 and int(word) > 0 for word in words):
        raise InputError(
            f'The {what} are whole numbers from 1 to 999999 with commas between, not "{text}".'
        )
    return sorted(set(map(int, words)))


def _change(text: str) -> tuple[str, Any]:
    setting, equals, value = text.partition("=")
    if not equals:
        raise InputError(f'--set takes NAME=VALUE, as in pooling=mean, not "{text}".')
    if setting in _DECIDED:
        raise InputError(f"The experiment decides {setting}, so --set cannot. See --help.")
    try:
        return setting, json.loads(value)
    except ValueError:
        return setting, value


def _newest(
    found: list[Record], value: Callable[[Record], Any], within: Callable[[Record], Any]
) -> list[Record]:
    """Group records by `within`, and keep those whose `value` equals that of the group's last."""
    last = {within(each): value(each) for each in found}
    return [each for each in found if value(each) == last[within(each)]]


def _data(record: Record) -> list[Any]:
    return [record.settings["data"], record.settings["rows"]["test"]]


def _recipe(record: Record) -> list[Any]:
    return [current_recipe(record.settings), record.settings["arguments"]]


def score_on_test(model: Any, rows: dict[str, Rows], _: dict[str, Any]) -> dict[str, Any]:
    """The task's metric, on the validation rows and at the centroid on the test set."""
    metric = (CLASS_METRICS | NUMBER_METRICS)[model.recipe_.validation_metric]
    test = rows["test"]
    return {
        "validation": None if np.isnan(model.validation_score_) else model.validation_score_,
        "test": metric(np.array(test.y), np.array(model.predict(test.X))),
    }


def estimator_for(task: str) -> str:
    return "regressor" if TASKS[task].is_regression else "classifier"
