"""The experiments' pictures, as PNG files. They need no display."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simplextune.store.files import atomic_file

# The corners of an equilateral triangle, (3, 2).
_CORNERS = np.array([[0, 0], [1, 0], [0.5, math.sqrt(3) / 2]])


@dataclass
class Level:
    """One method at one size: our scores as fractions, and the paper's in percent."""

    size: int
    scores: list[float]
    paper: float | None


def score_against_size(path: Path, title: str, panels: dict[str, dict[str, list[Level]]]) -> None:
    """A panel for each task, and in it a line for each method."""
    from matplotlib import colormaps

    figure, axes = _figure(title, len(panels), columns=3)
    strong, pale = (colormaps["tab20"](np.arange(start, 20, 2)) for start in (0, 1))
    for ax, (name, methods) in zip(axes, panels.items(), strict=True):
        for colour, (method, levels) in zip([*strong, *pale], methods.items(), strict=False):
            ours = [each for each in levels if each.scores]
            ax.errorbar(
                [each.size for each in ours],
                [100 * np.mean(each.scores) for each in ours],
                [100 * np.std(each.scores, ddof=int(len(each.scores) > 1)) for each in ours],
                fmt="o-",
                capsize=3,
                color=colour,
                label=method,
            )
            theirs = [each for each in levels if each.paper is not None]
            ax.plot([x.size for x in theirs], [x.paper for x in theirs], "x:", color=colour)
        sizes = [each.size for each in levels]
        ax.set(title=name, xscale="log", xlabel="K, labelled rows", ylabel="score")
        ax.set_xticks(sizes, map(str, sizes))
        ax.minorticks_off()
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=3, title="Dotted: the paper's")
    _save(figure, path)


def heat_maps(path: Path, title: str, maps: dict[str, np.ndarray]) -> None:
    """Subspace similarities phi(i, j), all on one scale from zero."""
    figure, axes = _figure(title, len(maps), columns=math.ceil(len(maps) / 2))
    top = max(float(each.max()) for each in maps.values())
    for ax, (name, values) in zip(axes, maps.items(), strict=True):
        extent = (0.5, values.shape[1] + 0.5, values.shape[0] + 0.5, 0.5)
        image = ax.imshow(values, "magma", vmin=0, vmax=top, extent=extent, aspect="auto")
        ax.set(title=name, xlabel="j", ylabel="i")
        ax.locator_params(integer=True, min_n_ticks=1)
    figure.colorbar(image, ax=axes, label="phi(i, j)")
    _save(figure, path)


def triangles(path: Path, title: str, points: np.ndarray, losses: dict[str, list[float]]) -> None:
    """Losses at points (m, 3) of a triangle, with its vertices and its centroid marked."""
    figure, axes = _figure(title, len(losses), columns=len(losses))
    for ax, (name, values) in zip(axes, losses.items(), strict=True):
        figure.colorbar(
            ax.tricontourf(*(points @ _CORNERS).T, values, 20), shrink=0.7, label="loss"
        )
        ax.plot(*_CORNERS.T, "ko", clip_on=False, label="vertex")
        ax.plot(*_CORNERS.mean(axis=0), "r*", markersize=14, mec="white", label="centroid")
        ax.set(title=name, aspect="equal", ylim=(-0.05, 0.95))
        ax.set_axis_off()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    _save(figure, path)


def _figure(title: str, panels: int, columns: int) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure = Figure((max(4.2 * columns, 6), 3.2 * rows + 1.2), layout="constrained")
    figure.suptitle(title)
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]


def _save(figure: Any, path: Path) -> None:
    with atomic_file(path) as draft:
        figure.savefig(draft, dpi=110)
