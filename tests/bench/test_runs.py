"""Each experiment from its command line, on tiny backbones."""

import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import transformers
from safetensors.numpy import load_file
from sklearn.metrics import f1_score

from simplextune import LoRA, Recipe, TextClassifier
from simplextune.analysis import amplification
from simplextune.bench import e2e, ranks, runner, triangle
from simplextune.bench.fits import Rows
from simplextune.bench.glue_data import GluePool
from simplextune.bench.methods import METHODS
from simplextune.errors import TrainingError

ONE_CELL = "--tasks sst2 --sizes 20 --methods lora --draws 2"


def assert_plotted(printed):
    assert Path(re.search(r"Plot: (.+)", printed)[1]).read_bytes().startswith(b"\x89PNG")


def test_help_imports_no_torch():
    code = "import sys, simplextune.app.cli.bench; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_method_runs_and_the_tables_are_rebuilt(bench, small, records, tmp_path):
    masked = tiny.save("bert", tmp_path / "masked", auto=transformers.AutoModelForMaskedLM)
    options = "--tasks stsb,rte --sizes 20 --methods all --draws 1 --grid 1 --test-rows 9"
    done = bench(f"glue {small} --backbone {masked} {options}", plot=True)
    assert len(records()) == 2 * len(METHODS)
    assert re.search(rf"\[1/{len(records())}\] task=stsb .* \d:\d\d:\d\d left", done.err)
    for words in (
        "(partial)",
        "Ablations",
        "auto-template†",
        "written for the task",
        "9 of its 60",
    ):
        assert words in done.out
    assert_plotted(done.out)
    assert sum("template" in each["settings"]["arguments"] for each in records().values()) == 1
    assert bench("tables out").out.strip() == done.out.strip()


def test_auto_weights_the_positive_class_where_f1_is_the_metric(bench, small, records):
    bench(f"glue {small} --tasks mrpc,rte --sizes 20 --methods auto,lora --draws 1 --grid 1")
    settings = [each["settings"] for each in records().values()]
    weighted = [(x["place"]["task"], x["place"]["method"]) for x in settings if x["arguments"]]
    assert weighted == [("mrpc", "auto")]


def test_a_record_holds_what_the_same_fit_gives_by_hand(bench, small, glue, folder_of, records):
    bench(f"glue {small} --tasks mrpc --sizes 40 --methods lora-simplex --draws 1 --grid 1")
    (record,), pool = records().values(), GluePool("mrpc", glue)
    train, held = pool.draw(40, 0)
    recipe = Recipe.paper(adapter="lora", max_epochs=1, validation_metric="f1")
    model = TextClassifier(folder_of("bert"), recipe=recipe)
    model.fit(train.X, train.y, validation=(held.X, held.y))
    assert record["result"]["test"] == f1_score(pool.test.y, model.predict(pool.test.X))
    assert record["result"]["validation"] == model.validation_score_ > 0
    assert record["versions"]["transformers"] == transformers.__version__
    assert record["searched"] == ["lr:0.0005"]
    assert str(glue) not in str(record)


def test_a_change_of_the_papers_recipe_is_recorded_and_said(bench, small, records):
    options = "--methods lora,auto --draws 1 --grid 1 --set pooling=max --set patience=null"
    printed = bench(f"glue {small} {ONE_CELL} {options}").out
    assert "Changed in the paper's recipe: pooling=max, patience=None." in printed
    recipes = {
        x["settings"]["place"]["method"]: x["settings"]["recipe"] for x in records().values()
    }
    assert (recipes["lora"]["pooling"], recipes["lora"]["patience"]) == ("max", None)
    assert recipes["auto"]["pooling"] == Recipe.auto().pooling


def test_an_interrupted_grid_resumes(bench, small, records, monkeypatch):
    execute = runner.execute

    def interrupted(*arguments, **rows):
        if len(records()) == 3:
            raise KeyboardInterrupt
        return execute(*arguments, **rows)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "execute", interrupted)
        bench(f"glue {small} {ONE_CELL}", 130)
    first = records()
    assert "have 1 of the paper's 10 draws" in bench("tables out").out
    assert "3 have a record" in bench(f"glue {small} {ONE_CELL}").err
    assert len(records()) == 4 and all(records()[name] == each for name, each in first.items())


def test_a_record_of_other_settings_is_never_reused(bench, small, glue, records, tmp_path):
    folder, line = (
        tiny.save("bert", tmp_path / "own"),
        f"glue {small} {ONE_CELL} --draws 1 --grid 1",
    )
    (tmp_path / "sst2").mkdir()
    for path in (glue / "sst2").iterdir():
        frame = pd.read_parquet(path)
        frame.assign(label=1 - frame["label"]).to_parquet(tmp_path / "sst2" / path.name)
    for change in ("", "--max-epochs 2", "--test-rows 5", "--data .", f"--backbone {folder}"):
        assert "0 have a record" in bench(f"{line} {change}").err
    tiny.save("bert", folder, seed=1)
    assert "0 have a record" in bench(f"{line} --backbone {folder}").err
    assert "1 have a record" in bench(f"{line} --grid 2").err
    rebuilt = bench("tables out").out
    assert rebuilt.count("Table 1") == 5 and "left out for their older settings" in rebuilt


def test_methods_that_ran_on_other_data_share_no_table(bench, small, glue, tmp_path):
    (tmp_path / "sst2").mkdir()
    pd.read_parquet(glue / "sst2/train.parquet").to_parquet(tmp_path / "sst2/train.parquet")
    line = f"glue {small} {ONE_CELL} --draws 1 --grid 1"
    bench(line)
    bench(f"{line} --methods lora-simplex --data .")
    rebuilt = bench("tables out").out
    assert "gain of the simplex" not in rebuilt and "older settings: 1." in rebuilt


def test_a_damaged_record_is_made_again(bench, small, records):
    bench(line := f"glue {small} {ONE_CELL} --grid 1")
    before = records()
    path = Path("out/records/glue.jsonl")
    edited, cut = path.read_bytes().splitlines()
    path.write_bytes(edited.replace(b'"patience": 10', b'"patience": 9') + b"\n" + cut[:99])
    assert bench(line).err.count("damaged or was edited") == 2
    path.write_bytes(b"\n".join(path.read_bytes().splitlines()[2:]))
    assert [x["result"] for x in records().values()] == [x["result"] for x in before.values()]


def test_a_fit_that_diverges_does_not_stop_the_others(bench, small, records, monkeypatch):
    train = runner.train

    def diverging(settings, *others):
        if settings["place"]["draw"] == 0:
            raise TrainingError("Training diverged.")
        return train(settings, *others)

    monkeypatch.setattr(runner, "train", diverging)
    done = bench(f"glue {small} {ONE_CELL}", 2)
    assert len(records()) == 2 and "2 of 4 runs failed" in done.out and "diverged" in done.err


def _rank(record):
    return record["settings"]["place"]["rank"]


def _is_qv_at_4(record):
    return {"matrices": "qv", "rank": 4}.items() <= record["settings"]["place"].items()


@pytest.mark.parametrize("family", ["bert", "gpt2"])
def test_ranks_are_tabled_and_their_subspaces_compared(family, bench, small, folder_of, records):
    options = f"--size 20 --ranks 1,2,4 --matrices vq,o --backbone {folder_of(family)}"
    printed = bench(f"ranks {small} {options}", plot=family == "bert").out
    assert len(records()) == 14 and "(partial)" in printed
    assert re.search(r"The head alone, with no LoRA, scores [\d.]+ ±", printed)
    assert "Partial: not run: r=8, r=64, q, qkvo." in printed
    assert re.search(r"\nqv .*±.*\n  paper +91.3 +91.4 +91.3\n", printed)
    if family == "bert":
        assert_plotted(printed)
    size, along = (
        [x["result"]["norms"]["value"][name] for x in records().values() if _is_qv_at_4(x)]
        for name in ("size", "update")
    )
    row = re.search(r"\nvalue +4 +(\S+) +\S+ +\S+ +\S+ +(\S+)", printed)
    assert float(row[1]) == pytest.approx(np.mean(size), abs=1e-3)
    assert float(row[2]) == pytest.approx(min(np.divide(size, along)), abs=1e-2)
    lowest, highest = (
        np.mean([x["result"]["test"] for x in records().values() if _rank(x) == rank])
        for rank in (1, 4)
    )
    gap = re.search(r"r=1 less r=4, .*: (\S+) \(\S+ to \S+\)", printed)[1]
    assert float(gap) == pytest.approx(100 * (lowest - highest), abs=0.06)
    top = {}
    for name, each in records().items():
        at = each["settings"]["place"]
        if at["matrices"] == "qv":
            a = load_file(f"out/records/ranks/{name}.safetensors")["value"]
            assert a.shape == (at["rank"], 32)
            top[at["rank"], at["seed"]] = np.linalg.svd(a)[2][0]
    for name, other in (("r=2 (i) and r=4 (j)", top[2, 0]), ("two seeds, r=4", top[4, 1])):
        found = re.search(rf"value: {re.escape(name)} +(\S+)", printed)[1]
        assert float(found) == pytest.approx((top[4, 0] @ other) ** 2, abs=1e-3)


@pytest.mark.parametrize(("family", "layer"), [("bert", "value"), ("gpt2", "c_attn.value")])
def test_the_recorded_amplification_is_that_of_the_saved_model(
    family, layer, backbone_of, tmp_path
):
    texts, labels = tiny.task(20)
    lora = LoRA(2, targets=["query", "value"])
    recipe = Recipe.paper(adapter=lora, n_vertices=1, max_epochs=2, validation_metric="accuracy")
    model = TextClassifier(backbone_of(family), recipe=recipe.checked(pooling="mean"))
    model.fit(texts, labels).save(tmp_path / "model")
    rows = {"test": Rows(texts, labels)}
    norms = ranks.measure(model, rows, {"matrices": "qv", "rank": 2})["norms"]["value"]
    factors = amplification(tmp_path / "model", model.backbone_.model)
    factors = [factor for name, factor in factors.items() if name.endswith(layer)]
    assert norms["size"] / norms["update"] == pytest.approx(factors[len(factors) // 2], rel=1e-3)


def test_a_frozen_matrix_is_measured_along_the_update_and_along_its_own_top_directions():
    frozen, update = torch.diag(torch.tensor([4.0, 3, 2, 1])), torch.zeros(4, 4)
    update[2, 2] = 6
    norms = ranks.norms(update, frozen, 1)
    assert [norms[x] for x in ("size", "update", "frozen")] == pytest.approx([6, 2, 4])
    assert 0 < norms["random"] < 4


def test_the_rank_control_trains_the_head_and_leaves_the_embeddings_alone(backbone_of):
    texts, labels = tiny.task(20)
    short, long = (
        TextClassifier(
            backbone_of("bert"),
            recipe=Recipe.paper(adapter=ranks.NO_UPDATE, n_vertices=1, patience=None),
            learning_rate=0.01,
            max_epochs=epochs,
        ).fit(texts, labels)
        for epochs in (1, 5)
    )
    assert np.array_equal(short.embed(texts), long.embed(texts))
    assert not np.allclose(short.predict_proba(texts), long.predict_proba(texts))


def test_bleu_takes_each_inputs_own_references():
    references = [["a b c d x", "x B c d e", "y"], ["p q r s"]]
    # No one reference holds all of the first output, and two together do.
    assert e2e.bleu(["a b c d e", "p q r s"], references)[0] == pytest.approx(1)
    expected = math.prod([8 / 9, 6 / 7, 4 / 5, 2 / 3]) ** (1 / 4)
    assert e2e.bleu(["a b c d z", "p q r s"], references)[0] == pytest.approx(expected)


def test_e2e_runs_with_the_papers_settings(bench, folder_of, records):
    texts, topics = tiny.task(24)
    frame = pd.DataFrame({"mr": topics, "ref": texts})
    for name in ("trainset.csv.gz", "devset.csv", "testset_w_refs.csv"):
        frame.to_csv(name, index=False)
    options = "--share 0.5 --test-rows 2 --max-epochs 1 --methods lora,prefix,lora-simplex"
    printed = bench(f"e2e --data . --out out --backbone {folder_of('gpt2')} {options}").out
    assert re.search(r"\nlora +[\d.]+ +70.4 .*\nprefix +[\d.]+ +69.7 ", printed)
    for words in ("(partial)", "trained on 12 rows", "2 of its 3", "another backbone"):
        assert words in printed
    (lora,) = (x for x in records().values() if x["settings"]["place"]["method"] == "lora")
    recipe, decoding = lora["settings"]["recipe"], lora["settings"]["arguments"]
    assert [recipe["adapter"][0][name] for name in ("rank", "alpha", "dropout")] == [4, 32, 0.1]
    assert (recipe["learning_rate"], recipe["label_smoothing"]) == (2e-4, 0.1)
    assert decoding == {"num_beams": 10, "length_penalty": 0.9, "no_repeat_ngram_size": 4}


@pytest.mark.parametrize("options", ["--task mnli", "--task stsb --adapter lora"])
def test_the_triangles_middle_is_the_centroid(options, bench, small, records):
    assert_plotted(bench(f"triangle {small} --size 20 --steps 3 {options}", plot=True).out)
    (record,) = records().values()
    middle = np.isclose(triangle.lattice(3), 1 / 3).all(axis=1).argmax()
    for name, losses in record["result"]["losses"].items():
        assert len(set(losses)) == 10
        assert losses[middle] == pytest.approx(record["result"]["centroid"][name], abs=1e-4)
