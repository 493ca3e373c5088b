"""Section 7 of the LoRA paper (Hu et al., 2021): ranks, subspace similarity and amplification.

The paper uses GPT-3. We use one draw of a GLUE task under the prefix paper's recipe, with one
learning rate and alpha for every rank, so only the trends compare. A starts from a Gaussian, as in
the paper, with the variance of its code's Kaiming-uniform.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from simplextune.adapters import LoRA
from simplextune.adapters.lora import LowRank
from simplextune.analysis import frozen_matrix, projected_norm, subspace_similarity
from simplextune.backbones.targets import find_targets
from simplextune.bench import plots, published
from simplextune.bench.experiment import OneDraw, counts, score_on_test
from simplextune.bench.fits import PlannedFit, Rows
from simplextune.bench.glue_data import TASKS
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
from simplextune.errors import InputError, count

ROLES = {"q": "query", "k": "key", "v": "value", "o": "attention_output"}
ALPHA = 8
# The set of matrices whose subspaces are compared.
COMPARED = "qv"
# The control trains the head alone: its LoRA is scaled to nothing, and all else is the same.
HEAD_ONLY = "head only"
NO_UPDATE = LoRA(1, alpha=1e-30, targets="query")
_DIRECTIONS = ("update", "frozen", "random")


@dataclass(kw_only=True)
class Ranks(OneDraw):
    """One draw of one task of GLUE, trained with each rank, set of matrices and seed.

    Each seed also trains the head alone, which shows how much of a score is LoRA's.
    """

    name = "ranks"
    fixed = ("task", "size", "learning_rate")

    task: str = "mnli"
    size: int = 500
    ranks: str = ",".join(map(str, published.RANKS))
    matrices: str = ",".join(published.TABLE_6)
    seeds: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        sets = map(_letters, self.matrices.lower().split(","))
        self._cells = {
            (matrices, rank): LoRA(rank, alpha=ALPHA, targets=[ROLES[x] for x in matrices])
            for matrices, rank in product(sets, counts(self.ranks, "ranks"))
        } | {(HEAD_ONLY, 0): NO_UPDATE}

    def count(self) -> int:
        return self.seeds * len(self._cells)

    def fits(self) -> Iterator[PlannedFit]:
        for seed, ((matrices, rank), lora) in product(range(self.seeds), self._cells.items()):
            yield self.planned(
                {"matrices": matrices, "rank": rank, "seed": seed},
                measure,
                self.recipe.checked(adapter=lora, n_vertices=1),
                # Seed by rank too. Otherwise the A matrices of two ranks would share their initial
                # values, which would inflate their subspace similarity.
                seed=int(np.random.SeedSequence([seed, rank]).generate_state(1)[0]),
            )

    @staticmethod
    def report(found: list[Record], records: Records, stem: str) -> Report:
        scores: dict[tuple[str, int], list[float]] = {}
        for each in found:
            cell = (each.place["matrices"], each.place["rank"])
            scores.setdefault(cell, []).append(each.result["test"])
        repeats = sorted({len(each) for each in scores.values()})
        control = scores.pop((HEAD_ONLY, 0), [])
        sets = sorted({matrices for matrices, _ in scores}, key=lambda x: (len(x), x))
        ranks = sorted({rank for _, rank in scores})
        rows = [["Matrices", *(f"r={rank}" for rank in ranks)]]
        for matrices in sets:
            rows.append([matrices, *(spread(scores.get((matrices, x), [])) for x in ranks)])
            if matrices in published.TABLE_6:
                theirs = dict(zip(published.RANKS, published.TABLE_6[matrices], strict=True))
                rows.append(["  paper", *(str(theirs.get(rank, "-")) for rank in ranks)])
        at = found[0].place
        lacking = [f"r={rank}" for rank in published.RANKS if rank not in ranks]
        lacking += [matrices for matrices in published.TABLE_6 if matrices not in sets]
        lacking += [f"{x} at r={r}" for x, r in product(sets, ranks) if (x, r) not in scores]
        seeds = " or ".join([*map(str, repeats[:-1]), count(repeats[-1], "seed")])
        notes = [
            f"A cell is the mean ± the standard deviation over {seeds}, "
            f"at a learning rate of {at['learning_rate']:g}.",
            *[f"The head alone, with no LoRA, scores {spread(control)}."] * bool(control),
            *_lowest_less_highest(found, ranks),
            "The paper's figures are for GPT-3 175B on all of MultiNLI. Compare trends alone.",
            *not_run(lacking),
            *["Partial: some cells have fewer seeds than others."] * (len(repeats) > 1),
            *common_notes(found),
        ]
        task = TASKS[at["task"]]
        title = f"Rank by adapted matrices: {task.metric} on {task.title}, K={at['size']}"
        title = marked(title, notes)
        tables = [ResultTable(title, rows), *amplifications(found)]
        if not (maps := similarities(found, records)):
            notes.append(f"Heat maps need the matrices {COMPARED} at two ranks, or two seeds.")
            return Report(tables, notes)
        plot = records.out / f"{stem}.png"
        plots.heat_maps(
            plot, plot_title("Subspace similarity of A in the middle layer", found), maps
        )
        tops = [[name, f"{each[0, 0]:.3f}", f"{each.max():.3f}"] for name, each in maps.items()]
        overlap = ResultTable("Subspace similarity", [["Between", "phi(1, 1)", "Largest"], *tops])
        return Report([*tables, overlap], notes, [plot])


def _lowest_less_highest(found: list[Record], ranks: list[int]) -> list[str]:
    """A note on what the lowest rank loses, if there are two ranks."""
    if len(ranks) < 2:
        return []
    lowest, highest = (
        {
            (each.place["matrices"], each.place["seed"]): each.result["test"]
            for each in found
            if each.place["rank"] == rank
        }
        for rank in (ranks[0], ranks[-1])
    )
    gaps = estimate(differences(lowest, highest), sign="+")
    return [
        f"r={ranks[0]} less r={ranks[-1]}, with a 95% t interval over matrices and seeds: {gaps}."
    ]


def measure(model: Any, rows: dict[str, Rows], place: dict[str, Any]) -> dict[str, Any]:
    """The scores and, for the middle layer's query and value, A and the norms of Table 7."""
    result = score_on_test(model, rows, place)
    if place["matrices"] == COMPARED:
        parts = {(x.path, x.name): x for x in model.simplex_model().parts if isinstance(x, LowRank)}
        result["arrays"], result["norms"] = {}, {}
        for role in ("query", "value"):
            targets = find_targets(model.backbone_.model, role)
            middle = targets[len(targets) // 2]
            part = parts[middle.path, f"lora_{middle.block}" if middle.block else "lora"]
            result["arrays"][role] = part.down[0].cpu().contiguous().numpy()
            weight = frozen_matrix(model.backbone_.model, middle.path, middle.block)
            update = part.scale * part.up[0].T @ part.down[0]
            result["norms"][role] = norms(update, weight, place["rank"])
    return result


def norms(update: Tensor, frozen: Tensor, rank: int) -> dict[str, float]:
    """|dW|, and |U^T W V| where U and V are the top directions of dW, of W, and of noise."""
    noise = torch.randn(frozen.shape, generator=torch.Generator().manual_seed(0))
    return {"size": float(update.norm())} | {
        name: projected_norm(each, frozen, rank)
        for name, each in zip(_DIRECTIONS, (update, frozen, noise), strict=True)
    }


def amplifications(found: list[Record]) -> list[ResultTable]:
    """The paper's Table 7, as means over the seeds, if any record has its norms."""
    measured: dict[tuple[str, int], list[dict[str, float]]] = {}
    for record in found:
        for role, each in record.result.get("norms", {}).items():
            measured.setdefault((role, record.place["rank"]), []).append(each)
    rows = [["Matrix", "Rank", "|dW|", "W along dW", "Along its own", "At random", "Factor"]]
    for (role, rank), seeds in sorted(measured.items()):
        means = (np.mean([x[name] for x in seeds]) for name in ("size", *_DIRECTIONS))
        factors = sorted(x["size"] / (x["update"] or math.inf) for x in seeds)
        span = " to ".join(dict.fromkeys(f"{x:.2f}" for x in (factors[0], factors[-1])))
        rows.append([role, str(rank), *(f"{mean:.3f}" for mean in means), span])
    return [ResultTable("Amplification in the middle layer", rows)] if measured else []


def similarities(found: list[Record], records: Records) -> dict[str, np.ndarray]:
    """Subspace similarities of the two highest ranks, of two seeds, and of random matrices."""
    runs = {(x.place["rank"], x.place["seed"]): x for x in found if x.place["matrices"] == COMPARED}
    if len(runs) < 2:
        return {}
    (rank, seed), *others = sorted(runs, key=lambda run: (-run[0], run[1]))
    lower = next((run for run in others if run[0] < rank), None)
    twin = next((run for run in others if run[0] == rank), None)
    pairs = {f"r={lower[0]} (i) and r={rank} (j)": lower} if lower else {}
    pairs |= {f"two seeds, r={rank}": twin} if twin else {}
    maps, random = {}, np.random.default_rng(0)
    for role, highest in sorted(records.arrays(runs[rank, seed]).items()):
        for name, run in pairs.items():
            maps[f"{role}: {name}"] = subspace_similarity(records.arrays(runs[run])[role], highest)
        noise = random.normal(size=(2, *highest.shape))
        maps[f"{role}: two random matrices"] = subspace_similarity(*noise)
    return maps


def _letters(text: str) -> str:
    if not text.strip() or not set(text.strip()) <= ROLES.keys():
        raise InputError(
            f'"{text}" is no set of matrices. Spell one with the letters q, k, v and o, as in qv.'
        )
    return "".join(letter for letter in ROLES if letter in text)
