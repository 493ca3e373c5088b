"""The records in benchmarks/papers, which took hours, still serve today's commands."""

from pathlib import Path

import pandas as pd
import pytest

from simplextune.bench.e2e import E2E, FILES
from simplextune.bench.fits import key_of
from simplextune.bench.glue import Glue
from simplextune.bench.records import Records

PAPERS = Path(__file__).parents[2] / "benchmarks" / "papers"


def _where(settings):
    cuts = settings["data"]["cuts"]
    return frozenset(settings["place"].items()), tuple(cuts["changes"]), cuts["test_rows"]


def test_the_documented_commands_find_the_committed_records(glue, folder_of, tmp_path):
    for name in FILES:
        pd.DataFrame({"mr": ["a"], "ref": ["b"]}).to_csv(tmp_path / name)
    tiny = {"backbone": folder_of("bert")}
    experiments = (
        E2E(data=tmp_path, share=0.01, test_rows=100, **tiny),
        Glue(
            data=glue,
            tasks="sst2,stsb",
            sizes="50",
            methods="prefix,prefix-simplex,centroid-validation,lora,full,prefix-normal",
            test_rows=500,
            grid=1,
            changes=["mixed_precision=true"],
            **tiny,
        ),
        Glue(
            data=glue,
            tasks="sst2,qnli",
            sizes="50",
            methods="prefix,prefix-simplex,line,single-head,single-prefix,bottleneck,unipelt,"
            "prefix-no-head-dropout,prefix-last-tie,prefix-last-epoch",
            test_rows=500,
            grid=1,
            **tiny,
        ),
    )
    records = Records(PAPERS)
    by_place = {_where(each.settings): each for each in records.everything()}
    found = 0
    for fit in (fit for each in experiments for fit in each.fits()):
        if record := by_place.get(_where(fit.settings)):
            # The real rows and backbone are not here, so those are taken from the record.
            theirs = record.settings
            fit.settings.update(rows=theirs["rows"], backbone=theirs["backbone"])
            fit.settings["recipe"]["backbone"] = theirs["recipe"]["backbone"]
            fit.settings["data"] = theirs["data"] | {"cuts": fit.settings["data"]["cuts"]}
            assert records.of(fit) is record, fit.title
            found += 1
    assert found == 2 + (6 * 10 + 2 * 3) + (7 * 10 + 3 * 6 + 2 * 6)


def test_a_key_ignores_a_field_that_is_gone_and_assumes_the_papers_value_of_a_new_one():
    settings = Records(PAPERS).everything()[-1].settings
    recipe = settings["recipe"] | {"batch_size": 16}
    older = {name: value for name, value in recipe.items() if name != "batch_size"} | {"gone": 1}
    keys = [key_of(settings | {"recipe": x}) for x in (recipe, older, recipe | {"batch_size": 4})]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(
    ("folder", "figures"),
    [
        (".", ["74.5 ±6.3", "70.3 ±8.7", "70.3 (66.6 to 74.0)", "1.72 to 2.86", "42.3", "53.3"]),
        (".", ["74.2 (70.7 to 77.7)", "-5.4 (-10.4 to -0.4)", "61.9 (57.3 to 66.5)"]),
        ("linear-head", ["55.2 ±8.3", "60.2 ±5.2"]),
    ],
)
def test_the_committed_records_give_the_documented_figures(folder, figures, bench):
    printed = bench(f"tables {PAPERS / folder}")
    assert all(figure in printed.out for figure in figures) and not printed.err
