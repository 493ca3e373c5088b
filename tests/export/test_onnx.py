"""ONNX exports, run by onnxruntime. Tracing is slow, so each model has several traits."""

import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
import tiny
from accelerator import simulated_mps
from export import served
from export.served import CLASSIFIER, PAIRS, TEXTS, attached, close, side_of, token_batch
from export.systems import mapped_files_block_renames, size_limit
from tokenizers import Tokenizer

from simplextune import LoRA, Prefix, SimplextuneError, TextGenerator, TextRegressor, UniPELT, load
from simplextune.errors import OutputError
from simplextune.export import export, onnx_graph
from simplextune.export.onnx_graph import serving_tokenizer
from simplextune.runtime import Predictor

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning"),
]

BOTH_KINDS = [LoRA(2, targets="all"), Prefix(3, hidden_size=None)]
SHIFTED = Prefix(3, shift_positions=True, hidden_size=None)


def serve(folder, rows, size):
    side, tokenizer = side_of(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    session, scores = onnxruntime.InferenceSession(folder / "model.onnx"), []
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    for start in range(0, len(rows), size):
        texts = [served.prepared(side, row) for row in rows[start : start + size]]
        together = side["pairs"] and not side["compare"]
        batch = tokenizer.encode_batch(
            [tuple(row) for row in texts] if together else [x for row in texts for x in row]
        )
        inputs = {
            each.name: np.array([getattr(x, fields[each.name]) for x in batch])
            for each in session.get_inputs()
        }
        scores.append(session.run(None, inputs)[0])
    return np.concatenate(scores)


def assert_serves(saved, folder, rows):
    model = load(saved)
    expected, found = model.assess(rows), Predictor(folder).assess(rows)
    for size in (1, 3, len(rows)):
        close(serve(folder, rows, size), expected.scores)
    close(found.scores, expected.scores)
    assert found.cut == expected.cut
    if expected.confidence is not None:
        assert list(found.predictions) == list(expected.predictions)
    median = model.manifest_.readout.usual_distances[0]
    close(found.novelty * median, expected.novelty * median, 2e-6)  # the distances
    close(found.uncertainty, expected.uncertainty, max(1e-4, 1e-6 / median))


@pytest.fixture(scope="module")
def tickets(fitted, dense_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    with simulated_mps():
        saved = fitted(dense_encoder, BOTH_KINDS, device="mps", other_label="none of these")
    export(saved, "onnx", folder / "tickets-onnx")
    return saved, folder / "tickets-onnx"


def test_the_graph_has_prefix_dense_modules_and_head_for_any_batch_and_length(tickets):
    assert_serves(*tickets, TEXTS)
    assert b".py" not in (tickets[1] / "model.onnx").read_bytes()


def test_the_manuals_ten_lines_serve_it_without_torch(tickets):
    saved, folder = tickets
    assert len(served.ONNX_EXAMPLE.splitlines()) <= 10
    without = "import sys; sys.modules.update(torch=None, transformers=None, simplextune=None)"
    script = f"{without}\n{served.ONNX_EXAMPLE}print(*probabilities.flat)"
    labels, probabilities = subprocess.check_output(
        [sys.executable, "-c", script], cwd=folder.parent, text=True
    ).splitlines()
    model, texts = load(saved), ["I was billed twice", "The app crashes"]
    assert labels == str(model.predict(texts).tolist())
    close(np.array(probabilities.split(), float), model.predict_proba(texts).flatten())


def test_a_regressor_of_pairs_that_are_embedded_apart(fitted, sentence_encoder, tmp_path):
    data = (served.PAIR_DATA[0], served.NUMBER_DATA[1])
    saved = fitted(sentence_encoder, SHIFTED, TextRegressor, data, {"pooling": "first"})
    export(saved, "onnx", tmp_path)
    assert side_of(tmp_path)["compare"]
    assert_serves(saved, tmp_path, PAIRS)


def test_unipelt_and_the_alignment_of_pairs_are_in_the_graph(fitted, tmp_path_factory, tmp_path):
    one_block = tiny.save("bert", tmp_path_factory.mktemp("bert"), num_hidden_layers=1)
    unipelt = UniPELT(length=3, hidden_size=4, rank=2)  # it has bottlenecks in it
    saved = fitted(one_block, unipelt, data=served.PAIR_DATA, learning_rate=0.05)
    export(saved, "onnx", tmp_path)
    assert side_of(tmp_path)["align"]
    assert_serves(saved, tmp_path, PAIRS)


def test_a_fully_tuned_model_with_a_template_that_is_never_truncated(
    fitted, masked_model, tmp_path
):
    arguments = {"template": "the {text} is a {mask}", "learning_rate": 0.05, "n_vertices": 1}
    saved = fitted(masked_model, "full", data=served.SET_DATA, **arguments)
    export(saved, "onnx", tmp_path)
    assert_serves(saved, tmp_path, TEXTS)


def test_a_template_of_pairs_may_put_the_second_text_first(fitted, masked_model):
    template = "{text_pair} is {mask} and {text}"
    model = load(fitted(masked_model, data=served.PAIR_DATA, template=template))
    tokenizer = serving_tokenizer(model.backbone_, model.recipe_.max_length, template)
    for pair, (tokens,) in zip(PAIRS, model.row_tokenizer()(PAIRS), strict=True):
        assert tokenizer.encode(*pair).ids == tokens.ids.tolist()


def test_int8_reports_its_error_and_leaves_the_head_in_float(fitted, folder_of, tmp_path, capfd):
    saved = fitted(folder_of("gpt2"), BOTH_KINDS, recipe={"pooling": "last", "head": "mlp"})
    capfd.readouterr()
    summary = export(saved, "onnx", tmp_path, int8=True)[-1]
    assert capfd.readouterr() == ("", "")
    kinds = [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert kinds.count("MatMulIntegerToFloat") == 2 * 4  # blocks, and matrices in each
    assert {"README.md", *side_of(tmp_path)["files"]} == {x.name for x in tmp_path.iterdir()}
    assert len(side_of(tmp_path)["files"]) == 4
    rows = ["", *TEXTS]  # this tokenizer gives the first no token at all
    moved = np.abs(serve(tmp_path, rows, 3) - load(saved).predict_proba(rows)).max()
    assert moved / 5 < float(re.search(r"(\S+) at most", summary)[1]) < moved * 5
    assert moved < 0.15
    assert_alone_as_in_a_batch(tmp_path, rows)


def assert_alone_as_in_a_batch(folder, rows):
    model = Predictor(folder)
    alone = np.concatenate([model.predict_proba([row]) for row in rows])
    close(model.predict_proba(rows * 2)[: len(rows)], alone, 1e-6)


def test_int8_of_an_encoder_follows_the_model_on_texts_that_calibration_never_saw(plain, tmp_path):
    export(plain, "onnx", tmp_path, int8=True)
    graph = onnx.load(tmp_path / "model.onnx").graph
    kinds = [x.op_type for x in graph.node if not x.output[0].startswith(("_split", "_combine"))]
    assert kinds.count("MatMulIntegerToFloat") == 2 * 6 and kinds.count("QuantizeLinear") == 2 * 4
    assert kinds.count("ReduceMax") == kinds.count("If") == 2 and "Transpose" not in kinds
    rows = tiny.task(60, seed=9)[0]
    expected = load(plain).predict_proba(rows)
    for found in (Predictor(tmp_path).predict_proba(rows), serve(tmp_path, rows, 16)):
        assert np.abs(found - expected).mean() < expected.std(axis=0).mean() / 10
    assert_alone_as_in_a_batch(tmp_path, rows)


def test_an_attached_classifier_gives_its_logits(folder_of, tmp_path):
    saved, inputs = tmp_path / "saved", token_batch("bert")
    model = attached(folder_of("bert"), saved, BOTH_KINDS, CLASSIFIER, "classifier", num_labels=3)
    export(saved, "onnx", tmp_path / "out")
    inputs["token_type_ids"] = (inputs["input_ids"] > 20).long()
    session = onnxruntime.InferenceSession(tmp_path / "out" / "model.onnx")
    found = session.run(["logits"], {name: each.numpy() for name, each in inputs.items()})[0]
    close(found, model(**inputs).logits)


@pytest.fixture
def traced(tickets, monkeypatch):
    """The saved model of `tickets`, whose export now reuses that graph in place of tracing."""
    saved, folder = tickets
    monkeypatch.setattr(onnx_graph, "_save", lambda *x: shutil.copy(folder / "model.onnx", x[-2]))
    return saved


def test_an_export_that_is_right_only_without_padding_is_caught(traced, tmp_path, monkeypatch):
    def pads_left(*arguments):
        tokenizer = serving_tokenizer(*arguments)
        tokenizer.enable_padding(direction="left")
        return tokenizer

    monkeypatch.setattr(onnx_graph, "serving_tokenizer", pads_left)
    with pytest.raises(SimplextuneError, match="differ from the model's"):
        export(traced, "onnx", tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("size", [500, 20_000])  # the tokenizer fails, or the graph
def test_a_full_disk_is_one_message(traced, tmp_path, size):
    with size_limit(size), pytest.raises(OutputError, match=r"Cannot write .* Free some space"):
        export(traced, "onnx", tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_no_file_is_mapped_when_the_export_is_put_in_place(traced, tmp_path):
    with mapped_files_block_renames():
        export(traced, "onnx", tmp_path / "out")


def test_the_readme_says_that_the_bare_graph_does_not_clean(tickets):
    readme = (tickets[1] / "README.md").read_text("utf-8")
    assert "quoted replies" in readme and "pieces" not in readme


def test_a_regressor_takes_the_mean_of_a_long_texts_pieces(fitted, sentence_encoder, tmp_path):
    saved = fitted(sentence_encoder, kind=TextRegressor, data=served.NUMBER_DATA)
    export(saved, "onnx", tmp_path)
    assert_serves(saved, tmp_path, TEXTS)


def test_a_generator_is_refused(fitted, folder_of, tmp_path):
    with pytest.raises(SimplextuneError, match="an output for each token"):
        export(fitted(folder_of("gpt2"), kind=TextGenerator), "onnx", tmp_path)
