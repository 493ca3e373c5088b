"""Table 1 and the ablations of the prefix paper, ours beside the paper's."""

from itertools import product

from simplextune.bench import plots, published
from simplextune.bench.glue_data import TASKS
from simplextune.bench.glue_scores import (
    FEWEST_DRAWS,
    ByDraw,
    Scores,
    clear_winner,
    differs,
)
from simplextune.bench.methods import ABLATIONS, METHODS, PAPER
from simplextune.bench.records import Record, Records
from simplextune.bench.reports import (
    Report,
    ResultTable,
    common_notes,
    differences,
    estimate,
    marked,
    not_run,
    plot_title,
    spread,
)
from simplextune.training.recipe import Recipe

_VARIANTS = (*ABLATIONS[1:], "draw-per-batch")
_PAPER = "  paper"
# The papers' claims compare other methods with these.
_REFERENCES = ("full", "prefix", "prefix-simplex")


def report(found: list[Record], records: Records, stem: str) -> Report:
    grid = _Grid(found)
    notes = [
        "A cell is the mean ± the standard deviation over draws. * is a difference at 5% by paired "
        f"bootstrap, which takes {FEWEST_DRAWS} draws: in a method's row, above all others.",
        *grid.shortfalls(),
        *common_notes(found),
    ]
    tables = [ResultTable(marked("Table 1: test scores by K", notes), grid.table_1())]
    if grid.ablated:
        averaged = ", ".join(TASKS[task].title for task in grid.ablated)
        title = marked(f"Ablations: the average of {averaged}", notes)
        tables.append(ResultTable(title, grid.ablations()))
    tables.append(ResultTable(marked("Means, with 95% t intervals", notes), grid.intervals()))
    if found[0].settings["backbone"]["id"] != Recipe.backbone:
        notes.append(f"The paper's figures are for another backbone, {Recipe.backbone}.")
    if "auto-template" in grid.methods:
        notes.append(
            "† With a template and label words written for the task, which no other method has. "
            "STS-B has none, and runs as auto."
        )
    if 0 < len(grid.ablated) < len(TASKS):
        notes.append("The paper's ablations are averages of all eight tasks, and ours are not.")
    plot = records.out / f"{stem}.png"
    plots.score_against_size(
        plot, plot_title(marked("Test score against K", notes), found), grid.panels()
    )
    return Report(tables, notes, [plot])


class _Grid:
    """Scores by task, size and method, from which the tables and the plot are made."""

    def __init__(self, found: list[Record]) -> None:
        self.tasks = [x for x in TASKS if any(each.place["task"] == x for each in found)]
        self.methods = [x for x in METHODS if any(each.place["method"] == x for each in found)]
        self.sizes = sorted({each.place["size"] for each in found})
        self.grids = {method: list(METHODS[method].grid()) for method in self.methods}
        self.scores = Scores(found, self.grids)
        self.columns = {TASKS[task].title: [task] for task in self.tasks}
        if len(self.tasks) > 1:
            self.columns["Average"] = self.tasks
        # The ablations are averaged over the tasks that all of them have.
        run = {(task, method) for task, _, method in self.scores.cells}
        variants = [method for method in self.methods if method in _VARIANTS]
        self.ablated = [t for t in self.tasks if variants and all((t, x) in run for x in variants)]
        self.is_uneven = len({len(each) for each in self.scores.cells.values()} - {0}) > 1

    def table_1(self) -> list[list[str]]:
        rows = [["K", "Method", *self.columns]]
        for size in self.sizes:
            columns = [
                {method: self.scores.of(tasks, size, method) for method in self.methods}
                for tasks in self.columns.values()
            ]
            winners = list(map(clear_winner, columns))
            for method in self.methods:
                cells = [
                    self._cell(column[method], winner == method)
                    for column, winner in zip(columns, winners, strict=True)
                ]
                rows.append([str(size), method + "†" * (method == "auto-template"), *cells])
                if (size, method) in published.TABLE_1:
                    theirs = (published.table_1(size, method, x) for x in self.columns.values())
                    rows.append(["", _PAPER, *(f"{figure:.1f}" for figure in theirs)])
            for plain in ("lora", "prefix"):
                if {plain, f"{plain}-simplex"} <= set(self.methods):
                    gaps = (_gap(column[f"{plain}-simplex"], column[plain]) for column in columns)
                    rows.append([str(size), f"{plain}: gain of the simplex", *gaps])
        return rows

    def ablations(self) -> list[list[str]]:
        rows = [["Method", *(f"K={size}" for size in self.sizes)]]
        whole = [self.scores.of(self.ablated, size, ABLATIONS[0]) for size in self.sizes]
        for method in (each for each in (ABLATIONS[0], *_VARIANTS) if each in self.methods):
            ours = [self.scores.of(self.ablated, size, method) for size in self.sizes]
            rows.append([method, *map(self._cell, ours)])
            if method in _VARIANTS and any(whole):
                rows.append([f"  less {ABLATIONS[0]}", *map(_gap, ours, whole)])
            if method in published.ABLATIONS:
                theirs = dict(zip(published.SIZES, published.ABLATIONS[method], strict=True))
                rows.append([_PAPER, *(str(theirs.get(size, "-")) for size in self.sizes)])
        return rows

    def intervals(self) -> list[list[str]]:
        references = [method for method in _REFERENCES if method in self.methods]
        rows = [["Task", "K", "Method", "Validation", "Test", *(f"Less {x}" for x in references)]]
        for (title, tasks), size, method in product(self.columns.items(), self.sizes, self.methods):
            if not (scores := self.scores.of(tasks, size, method)):
                continue
            validation = list(self.scores.of(tasks, size, method, "validation").values())
            cells = [spread(validation), estimate(list(scores.values()))]
            for other in references:
                theirs = self.scores.of(tasks, size, other) if other != method else {}
                cells.append(estimate(differences(scores, theirs), sign="+"))
            rows.append([title, str(size), method, *cells])
        return rows

    def shortfalls(self) -> list[str]:
        """How these records fall short of the paper's grid."""
        lacking = [TASKS[task].title for task in TASKS if task not in self.tasks]
        lacking += [f"K={size}" for size in published.SIZES if size not in self.sizes]
        lacking += [method for method in PAPER if method not in self.methods]
        notes = not_run(lacking)
        cells = list(product(self.tasks, self.sizes, self.methods))
        draws = [len(self.scores.cells.get(cell, {})) for cell in cells]
        if min(draws) < published.DRAWS:
            span = " to ".join(map(str, sorted({min(draws), max(draws)})))
            notes.append(f"Partial: cells have {span} of the paper's {published.DRAWS} draws.")
        if self.is_uneven:
            notes.append("In brackets are a cell's draws. A difference takes those that both have.")
        if self.scores.uncounted:
            notes.append(f"Fits left out for their unfinished search: {self.scores.uncounted:,}.")
        for method, grid in self.grids.items():
            searched = {tuple(x) for cell, x in self.scores.searched.items() if cell[2] == method}
            notes += [
                f"Cut: {method} was searched over {', '.join(some)} alone, of {', '.join(grid)}"
                + (", in some cells." if len(searched) > 1 else ".")
                for some in sorted(searched - {tuple(grid)})
            ]
        return notes

    def panels(self) -> dict[str, dict[str, list[plots.Level]]]:
        return {
            title: {
                method: [
                    plots.Level(
                        size,
                        list(self.scores.of(tasks, size, method).values()),
                        published.table_1(size, method, tasks),
                    )
                    for size in self.sizes
                ]
                for method in self.methods
            }
            for title, tasks in self.columns.items()
        }

    def _cell(self, scores: ByDraw, wins: bool = False) -> str:
        draws = f" ({len(scores)})" if self.is_uneven and scores else ""
        return spread(list(scores.values())) + "*" * wins + draws


def _gap(first: ByDraw, second: ByDraw) -> str:
    gaps = differences(first, second)
    return f"{100 * gaps.mean():+.1f}{'*' * differs(gaps)}" if len(gaps) else "-"
