"""Plot the loss over a simplex of three trained vertices, which is a triangle."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from simplextune.adapters import KINDS
from simplextune.bench import plots
from simplextune.bench.experiment import OneDraw, one_of, score_on_test
from simplextune.bench.fits import PlannedFit, Rows
from simplextune.bench.glue_data import TASKS
from simplextune.bench.records import Record, Records
from simplextune.bench.reports import Report, ResultTable, common_notes, plot_title
from simplextune.tasks.metrics import log_loss

_SHOWN = {"train": "Training rows", "test": "Test rows"}


@dataclass(kw_only=True)
class Triangle(OneDraw):
    """One fit of the paper's recipe with three vertices, on one draw of a task of GLUE."""

    name = "triangle"
    fixed = ("task", "size", "adapter", "learning_rate", "steps")

    task: str = "sst2"
    size: int = 200
    test_rows: int | None = 300
    adapter: str = "prefix"
    steps: int = 9

    def __post_init__(self) -> None:
        super().__post_init__()
        self.adapter = one_of(self.adapter, [x for x in KINDS if x != "full"], "adapter")

    def count(self) -> int:
        return 1

    def fits(self) -> Iterator[PlannedFit]:
        recipe = self.recipe.checked(adapter=self.adapter, n_vertices=3)
        yield self.planned({"adapter": self.adapter, "steps": self.steps}, measure, recipe, seed=0)

    @staticmethod
    def report(found: list[Record], records: Records, stem: str) -> Report:
        (record,) = found
        at, result, plot = record.place, record.result, records.out / f"{stem}.png"
        title = (
            f"Loss over three {at['adapter']} vertices: {TASKS[at['task']].title}, K={at['size']}"
        )
        points = lattice(at["steps"])
        panels = {shown: result["losses"][name] for name, shown in _SHOWN.items()}
        plots.triangles(plot, plot_title(title, found), points, panels)
        rows = [["Loss", "Centroid", "Vertex 1", "Vertex 2", "Vertex 3", "Lowest"]]
        for name, shown in _SHOWN.items():
            losses = np.array(result["losses"][name])
            figures = (result["centroid"][name], *losses[points.argmax(axis=0)], losses.min())
            rows.append([shown, *(f"{figure:.3f}" for figure in figures)])
        kind = "mean squared error" if TASKS[at["task"]].is_regression else "cross-entropy"
        notes = [f"The loss is the {kind}, with every layer at one point.", *common_notes(found)]
        return Report([ResultTable(title, rows)], notes, [plot])


def lattice(steps: int) -> np.ndarray:
    """The points of a triangle whose weights are multiples of 1 / steps, (points, 3)."""
    counts = [(i, j, steps - i - j) for i in range(steps + 1) for j in range(steps + 1 - i)]
    return np.array(counts) / steps


def measure(model: Any, rows: dict[str, Rows], place: dict[str, Any]) -> dict[str, Any]:
    """The loss at each point of the lattice, and at the centroid."""

    def loss(some: Rows, point: Any) -> float:
        if TASKS[place["task"]].is_regression:
            return float(np.square(model.predict(some.X, point=point) - some.y).mean())
        codes = {label: code for code, label in enumerate(model.classes_.tolist())}
        truth = np.array([codes.get(label, -1) for label in some.y])
        return log_loss(truth, model.predict_proba(some.X, point=point))

    return score_on_test(model, rows, place) | {
        "losses": {x: [loss(rows[x], point) for point in lattice(place["steps"])] for x in _SHOWN},
        "centroid": {name: loss(rows[name], "centroid") for name in _SHOWN},
    }
