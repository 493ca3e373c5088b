"""The LoRA paper's GPT-2 on the E2E NLG data (Hu et al., 2021), scored by BLEU.

- The model reads the input as it is in the file, a line break and the reference.
- The paper's 500 warm-up steps are 1.9% of all, and that share is kept under `--share`.
- The last epoch is kept. The prefix is trained under LoRA's settings, which are not tuned for it.
- The ban on repeated 4-grams covers the output alone.
- BLEU is sacreBLEU's in lower case, so it may differ a little from that of E2E's own script.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from simplextune.adapters import Prefix
from simplextune.bench import published
from simplextune.bench.experiment import Experiment, names
from simplextune.bench.fits import PlannedFit, Rows
from simplextune.bench.records import Record, Records
from simplextune.bench.reports import (
    Report,
    ResultTable,
    common_notes,
    differences,
    estimate,
    marked,
    not_run,
    spread,
)
from simplextune.errors import InputError, count
from simplextune.estimators.decoding import PAPER_DECODING
from simplextune.estimators.generator import TextGenerator
from simplextune.store.files import expand
from simplextune.training.recipe import Recipe

FILES = ("trainset.csv", "devset.csv", "testset_w_refs.csv")
TRAINING_ROWS = 42_061
# Validation selects no epoch or setting here, so it runs at the centroid and not stochastically.
_SIMPLEX = {"n_vertices": Recipe.n_vertices, "validate_on_centroid": True}
_PREFIX = {"adapter": Prefix(10)}
METHODS: dict[str, dict[str, Any]] = {
    "lora": {},
    "prefix": _PREFIX,
    "lora-simplex": _SIMPLEX,
    "prefix-simplex": _PREFIX | _SIMPLEX,
}


@dataclass(kw_only=True)
class E2E(Experiment):
    """The E2E experiment. With no options, it runs the paper's settings on all of the data."""

    name = "e2e"
    packages = ("sacrebleu",)

    methods: str = "lora,prefix"
    seeds: int = 1
    share: float = 1.0
    beams: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise InputError(f"A share of {self.share:g} is not allowed. Give one in (0, 1].")
        super().__post_init__()
        self._methods = names(self.methods, METHODS, "method")
        self.cuts.update(share=self.share, beams=self.beams)

    @staticmethod
    def papers_recipe() -> Recipe:
        return TextGenerator(recipe="paper").resolve_recipe()

    def count(self) -> int:
        return self.seeds * len(self._methods)

    def fits(self) -> Iterator[PlannedFit]:
        train, validation, test = map(self._read, FILES)
        references: dict[str, list[str]] = {}
        for source, target in zip(test.X, test.y, strict=True):
            references.setdefault(source, []).append(target)
        test = Rows(list(references), list(references.values()))
        share, backbone = self.share, self.checkpoint
        rows = {
            "train": _some(train, max(1, round(share * len(train)))),
            "validation": _some(validation, max(1, round(share * len(validation)))),
            "test": _some(test, self.test_rows),
        }
        data = {"whole_test": len(test), "test_rows": len(rows["test"]), "cuts": self.cuts}
        decoding = PAPER_DECODING.get_params()
        del decoding["max_new_tokens"]  # the fit takes it from the targets
        decoding["num_beams"] = self.beams or decoding["num_beams"]
        for seed, method in product(range(self.seeds), self._methods):
            recipe, place = self.recipe.checked(**METHODS[method]), {"method": method, "seed": seed}
            yield PlannedFit(
                self.name, place, measure, backbone, recipe, "generator", seed, rows, data, decoding
            )

    def _read(self, name: str) -> Rows:
        folder = expand(self.data or "")
        paths = [path for path in (folder / name, folder / f"{name}.gz") if path.is_file()]
        if self.data is None or not paths:
            lack = "" if self.data is None else f"There is no {folder / name}. "
            raise InputError(f"{lack}Give --data, a folder with E2E's {', '.join(FILES)}.")
        try:
            frame = pd.read_csv(paths[0], usecols=["mr", "ref"], dtype=str).dropna()
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{paths[0]} needs the columns mr and ref, as CSV: {error}") from None
        if frame.empty:
            raise InputError(f"{paths[0]} has no rows.")
        return Rows(frame["mr"].tolist(), frame["ref"].tolist())

    @staticmethod
    def report(found: list[Record], records: Records, stem: str) -> Report:
        rows = [["Method", "BLEU", "Paper", "Seeds", "Validation loss", "Less lora"]]
        runs = {x: [each for each in found if each.place["method"] == x] for x in METHODS}
        scores = {x: {each.place["seed"]: each.result["test"] for each in runs[x]} for x in METHODS}
        for method in filter(runs.get, METHODS):
            bleu = spread(list(scores[method].values()))
            loss = -np.mean([each.result["validation"] for each in runs[method]])
            paper = str(published.E2E_BLEU.get(method, "-"))
            gaps = differences(scores[method], {} if method == "lora" else scores["lora"])
            rows.append(
                [method, bleu, paper, str(len(runs[method])), f"{loss:.3f}", estimate(gaps, "+")]
            )
        settings, paper_backbone = found[0].settings, E2E.papers_recipe().backbone
        used, beams = settings["rows"]["train"][0], settings["arguments"]["num_beams"]
        notes = ["A difference has its 95% t interval over the seeds, if there are several."]
        notes += not_run([x for x in published.E2E_BLEU if not runs[x]]) + common_notes(found)
        if used != TRAINING_ROWS:
            notes.append(f"Cut: trained on {used:,} rows, and E2E has {TRAINING_ROWS:,}.")
        if beams != (theirs := PAPER_DECODING.num_beams):
            notes.append(f"Cut: {count(beams, 'beam')}, and the paper has {theirs}.")
        if settings["backbone"]["id"] != paper_backbone:
            notes.append(f"The paper's figures are for another backbone, {paper_backbone}.")
        notes.append(f"BLEU is sacreBLEU's: {found[0].result['signature']}.")
        return Report([ResultTable(marked("E2E: BLEU against all references", notes), rows)], notes)


def measure(model: Any, rows: dict[str, Rows], _: dict[str, Any]) -> dict[str, Any]:
    """BLEU of the texts that the centroid writes."""
    score, signature = bleu(model.predict(rows["test"].X), rows["test"].y)
    return {"validation": model.validation_score_, "test": score, "signature": signature}


def bleu(outputs: list[str], references: list[list[str]]) -> tuple[float, str]:
    """Corpus BLEU as a fraction, and sacreBLEU's signature. The number of references may vary."""
    from sacrebleu.metrics import BLEU

    scorer = BLEU(lowercase=True)
    streams: list[Any] = list(zip_longest(*references))  # None stands for no reference
    return scorer.corpus_score(outputs, streams).score / 100, str(scorer.get_signature())


def _some(rows: Rows, count: int | None) -> Rows:
    """A random sample, in the file's order. A smaller one is part of a larger one."""
    return rows.at(sorted(np.random.default_rng(0).permutation(len(rows))[:count]))
