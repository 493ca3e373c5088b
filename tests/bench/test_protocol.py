"""The data and the fits of the GLUE experiment, before anything is trained."""

import shutil
from collections import defaultdict

import pandas as pd
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from simplextune import SimplextuneError
from simplextune.bench import glue_data, published, runner
from simplextune.bench.glue import Glue
from simplextune.bench.glue_data import GluePool


@pytest.mark.parametrize(
    ("line", "printed"),
    [
        ("glue", f"{8 * 4 * 10 * (2 + 3 + 2 + 2 + 3 + 3)} runs"),
        ("glue --tasks sst2,rte --sizes 50 --methods lora,prefix,lora --draws 3", "30 runs"),
        ("glue --methods ablations,auto --grid 1", f"{320 * 6} runs"),
        ("ranks", "32 runs"),
        ("e2e", "2 runs"),
        ("triangle", "1 run"),
    ],
)
def test_a_dry_run_counts_and_writes_nothing(line, printed, bench, tmp_path):
    assert bench(f"{line} --dry-run").out == f"{printed}\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("glue --tasks wnli", 'no task "wnli". Choose from: mnli'),
        ("glue --methods lora,", 'no method ""'),
        ("glue --sizes 50,many", "whole numbers"),
        ("glue --sizes 3", "too small"),
        ("glue --tasks rte --sizes 61", "RTE has 60 rows beside its test set"),
        ("glue --data nowhere", "There is no nowhere/mnli/train.parquet"),
        ("glue --set pooling", "NAME=VALUE"),
        ("glue --set pooling=best", "pooling='best' is not allowed"),
        ("glue --set learning_rate=1", "decides learning_rate"),
        ("glue --set cls=1", "no setting 'cls'"),
        ("glue --set self=1", "no setting 'self'"),
        ("glue --tasks rte --sizes 20 --device meta", 'no device "meta"'),
        ("ranks --ranks 99999999999999999999", "from 1 to 999999"),
        ("ranks --matrices qx", "letters q, k, v and o"),
        ("ranks --task rte,cola", "takes one task"),
        ("ranks --learning-rate -1", "learning_rate=-1.0"),
        ("e2e --share 0", "share of 0"),
        ("e2e", "trainset.csv"),
        ("triangle --adapter full", 'no adapter "full"'),
    ],
)
def test_bad_options_are_one_message(line, message, bench, small):
    command, _, options = line.partition(" ")
    assert message in bench(f"{command} {small} {options}", 2).err


@pytest.mark.parametrize("labels", [[0, 1, 2], [1, 2], [0, 0.5]])
def test_labels_that_are_not_glues_are_refused(labels, tmp_path):
    (tmp_path / "sst2").mkdir()
    pd.DataFrame({"sentence": "a", "label": labels}).to_parquet(tmp_path / "sst2/train.parquet")
    with pytest.raises(SimplextuneError, match=f"SST-2 has not: {labels[-1]}. .* 0, 1"):
        GluePool("sst2", tmp_path)


def test_a_limit_on_epochs_that_shortens_nothing_changes_no_record(glue, folder_of):
    options = {"tasks": "rte", "sizes": "20", "draws": 1, "backbone": str(folder_of("bert"))}
    keys = [next(Glue(data=glue, max_epochs=x, **options).fits()).key for x in (None, 100, 49)]
    assert keys[0] == keys[1] != keys[2]


def test_a_method_that_cannot_run_stops_the_grid_before_any_fit(bench, small, folder_of, records):
    line = f"glue {small} --sizes 20 --draws 1 --backbone {folder_of('deberta-v2')}"
    assert "takes no prefix" in bench(line, 2).err
    assert not records()


def test_a_missing_extra_is_named(bench, small, monkeypatch):
    monkeypatch.setattr(runner, "find_spec", lambda name: None)
    assert 'pip install ".[bench]"' in bench(f"e2e {small}", 2).err
    assert ".[bench,cluster]" in bench(f"glue {small} --scheduler unused", 2).err


def test_half_of_the_pool_is_the_test_set_and_draws_come_from_the_rest(glue):
    pool = GluePool("mnli", glue)
    train, validation = pool.draw(50, 0)
    assert (len(pool.rows), len(pool.test), len(train), len(validation)) == (120, 60, 35, 15)
    assert len({*pool.test.X, *train.X, *validation.X}) == 110
    assert pool.draw(50, 1)[0] != train
    cut = GluePool("mnli", glue, test_rows=7)
    assert pool.test.X[:7] == cut.test.X
    assert cut.draw(50, 0) == (train, validation)


def test_the_test_set_is_capped_and_unusable_rows_are_left_out(tmp_path):
    (tmp_path / "cola").mkdir()
    texts = [*map(str, range(12_000)), " ", None, "hidden"]
    frame = pd.DataFrame({"sentence": texts, "label": [0, 1] * 6001 + [-1]})
    frame.to_parquet(tmp_path / "cola" / "train-00000-of-00001.parquet")
    pool = GluePool("cola", tmp_path)
    assert (len(pool.rows), len(pool.test), len(pool.rest)) == (12_000, 5000, 7000)
    frame.rename(columns={"sentence": "text"}).to_parquet(tmp_path / "cola" / "train.parquet")
    with pytest.raises(SimplextuneError, match="needs the columns sentence, label"):
        GluePool("cola", tmp_path)


def test_every_method_gets_the_same_draws_whatever_the_filter(glue, folder_of):
    options = {"data": glue, "backbone": folder_of("bert")}
    wide = Glue(tasks="sst2,stsb", sizes="20,30", methods="all", draws=2, **options)
    fits, seen = list(wide.fits()), defaultdict(set)
    assert len({fit.key for fit in fits}) == wide.count()
    for fit in fits:
        rows = [x for name in ("train", "validation") if name in fit.rows for x in fit.rows[name].X]
        seen[fit.place["task"], fit.place["size"], fit.place["draw"]].add(tuple(rows))
    assert [len(each) for each in seen.values()] == [1] * 8
    assert len({fit.rows["test"].digest for fit in fits}) == 2
    (narrow,) = Glue(tasks="stsb", sizes="30", methods="lora", draws=1, grid=1, **options).fits()
    assert narrow.key in {fit.key for fit in fits}


def test_the_grid_is_the_papers(glue, folder_of):
    found = defaultdict(list)
    for fit in Glue(
        data=glue, tasks="cola", sizes="20", draws=1, backbone=folder_of("bert")
    ).fits():
        recipe = fit.settings["recipe"]
        limits = [recipe[x] for x in ("max_epochs", "patience", "batch_size", "validation_metric")]
        assert limits == [50, 10, 16, "matthews"]
        reduction = recipe["adapter"][0].get("reduction")
        found[fit.place["method"], recipe["n_vertices"]].append(
            (recipe["learning_rate"], reduction)
        )
    prefix = [(5e-4, None), (2e-4, None), (1e-4, None)]
    assert found == {
        ("full", 1): [(2e-5, None), (1e-5, None)],
        ("bottleneck", 1): [(1e-4, 3), (1e-4, 6), (1e-4, 12)],
        ("lora", 1): [(5e-4, None), (1e-4, None)],
        ("unipelt", 1): [(5e-4, 16), (2e-4, 16)],
        ("prefix", 1): prefix,
        ("prefix-simplex", 6): prefix,
    }


def test_the_papers_averages_agree_with_its_columns():
    for *tasks, average in published.TABLE_1.values():
        assert sum(tasks) / 8 == pytest.approx(average, abs=0.11)


def test_without_data_it_reads_the_hub(glue, monkeypatch, tmp_path):
    asked = []

    def download(repository, name, repo_type):
        asked.append((repository, name, repo_type))
        return shutil.copy(glue / name.replace("-00000-of-00001", ""), tmp_path)

    monkeypatch.setattr(glue_data, "hf_hub_download", download)
    assert GluePool("mnli", None).rows == GluePool("mnli", glue).rows
    assert asked == [
        ("nyu-mll/glue", f"mnli/{split}-00000-of-00001.parquet", "dataset")
        for split in ("train", "validation_matched")
    ]


def test_an_unreachable_hub_is_one_message(bench, monkeypatch):
    def download(*_, **__):
        raise LocalEntryNotFoundError("No connection.")

    monkeypatch.setattr(glue_data, "hf_hub_download", download)
    assert "give a copy of GLUE with --data" in bench("glue --tasks rte", 2).err
