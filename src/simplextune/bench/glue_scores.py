"""The GLUE experiment's statistics: the grid search, and paired tests over draws."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import stats

from simplextune.bench.records import Record
from simplextune.bench.reports import differences

# With fewer draws, all paired differences have the same sign by chance more than 5% of the time.
FEWEST_DRAWS = 6

# A score for each draw, by its number.
ByDraw = dict[int, float]


class Scores:
    """For each task, size, method and draw, the scores of the fit that validated best.

    A draw counts only if every setting of the grid search was run on it. If a cell was searched
    with several grids, the one with the most complete draws is used, and in a tie the widest.
    """

    def __init__(self, found: list[Record], grids: dict[str, list[str]]) -> None:
        cells: dict[tuple, dict[int, dict[str, dict]]] = defaultdict(lambda: defaultdict(dict))
        begun: dict[tuple, set[tuple[str, ...]]] = defaultdict(set)
        for record in found:
            at = record.place
            cell = (at["task"], at["size"], at["method"])
            cells[cell][at["draw"]][at["choice"]] = record.result
            if record.searched:
                begun[cell].add(tuple(record.searched))
        self.searched: dict[tuple[str, int, str], list[str]] = {}
        self.cells: dict[tuple[str, int, str], dict[int, dict]] = {}
        for cell, draws in cells.items():
            widest = [x for x in grids[cell[2]] if any(x in each for each in draws.values())]
            options = [(_search(x, draws), list(x)) for x in (widest, *sorted(begun[cell]))]
            chosen = max(options, key=lambda option: (len(option[0]), len(option[1])))
            self.cells[cell], self.searched[cell] = chosen
        counted = sum(len(draws) * len(self.searched[cell]) for cell, draws in self.cells.items())
        self.uncounted = len(found) - counted

    def of(self, tasks: Sequence[str], size: int, method: str, split: str = "test") -> ByDraw:
        """The mean score over some tasks, for each draw that all of them have."""
        cells = [self.cells.get((task, size, method), {}) for task in tasks]
        draws = sorted(set(cells[0]).intersection(*cells))
        draws = [x for x in draws if all(cell[x][split] is not None for cell in cells)]
        return {draw: float(np.mean([cell[draw][split] for cell in cells])) for draw in draws}


def _search(grid: Sequence[str], draws: dict[int, dict[str, dict]]) -> dict[int, dict]:
    return {
        draw: max((results[x] for x in grid), key=lambda x: x["validation"])
        for draw, results in sorted(draws.items())
        if results.keys() >= set(grid)
    }


def interval(gaps: np.ndarray) -> tuple[float, float] | None:
    """The bootstrap's 95% interval of the mean difference, or None with too few draws."""
    if len(gaps) < FEWEST_DRAWS:
        return None
    found = stats.bootstrap((gaps,), np.mean, method="percentile", rng=np.random.default_rng(0))
    return float(found.confidence_interval.low), float(found.confidence_interval.high)


def differs(gaps: np.ndarray) -> bool:
    """Whether a difference is significant at 5%, in either direction."""
    low, high = interval(gaps) or (0, 0)
    return low > 0 or high < 0


def clear_winner(by_method: dict[str, ByDraw]) -> str | None:
    """The method that is significantly above every other, if there is one."""
    scored = {method: scores for method, scores in by_method.items() if scores}
    if len(scored) < 2:
        return None
    best = max(scored, key=lambda method: float(np.mean(list(scored[method].values()))))
    gaps = [differences(scored[best], other) for name, other in scored.items() if name != best]
    return best if all(differs(each) and each.mean() > 0 for each in gaps) else None
