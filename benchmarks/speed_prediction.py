"""The speed benchmark's other side: prediction, growth with the rows, and start-up."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from fewshot_data import draw_rows
from speed_timing import print_table, race, run_apart, seconds, spread

from simplextune import TextClassifier
from simplextune.export import export

SETS = ("trec", "ag_news")
TEXTS_PER_ONNX_BATCH = 32


def onnx_server(folder: Path):
    """`predict_proba` without torch, on batches of like length."""
    import onnxruntime
    import tokenizers

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def predict_proba(texts: list[str]) -> np.ndarray:
        order, answers = np.argsort([len(text) for text in texts]), []
        for start in range(0, len(texts), TEXTS_PER_ONNX_BATCH):
            places = order[start : start + TEXTS_PER_ONNX_BATCH]
            batch = tokenizer.encode_batch([texts[place] for place in places])
            ids, mask = np.array([(x.ids, x.attention_mask) for x in batch]).transpose(1, 0, 2)
            answers.append(session.run(None, {"input_ids": ids, "attention_mask": mask})[0])
        return np.concatenate(answers)[order.argsort()]

    return predict_proba


def prediction(data: Path, device: str, rounds: int) -> None:
    """`predict`, and the int8 export, against sentence-transformers' `encode`."""
    from sentence_transformers import SentenceTransformer

    table = []
    for name in SETS:
        draw = draw_rows(data / "tasks" / name, shots=8, seed=0)
        texts, truth = list(draw.test.text), draw.test.label.to_numpy()
        model = TextClassifier(device=device).fit(draw.train.text, draw.train.label)
        encoder = SentenceTransformer(model.backbone_.checkpoint.id, device=device)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model"))
            export(Path(folder, "model"), "onnx", Path(folder, "onnx"), int8=True)
            int8 = onnx_server(Path(folder, "onnx"))

        ours = {"predict": model.predict_proba, "int8": int8}
        ways = {"encode": encoder.encode} | ours
        times = race({way: partial(call, texts) for way, call in ways.items()}, rounds)[1]
        for way, each in times.items():
            right = (
                model.classes_[ours[way](texts).argmax(axis=1)] == truth if way in ours else None
            )
            accuracy = "" if right is None else f"{right.mean():.1%}"
            rate, ratio = spread(len(texts) / each, 0), spread(times["encode"] / each)
            table.append([f"{name}, {len(texts)} texts", way, rate, ratio, accuracy])
    print_table("Prediction", ["Set", "Way", "Texts a second", "Against encode", "Accuracy"], table)


def growth(data: Path, device: str, rounds: int) -> None:
    """Time and memory at ten times the rows. Each size runs once."""
    rows = pd.read_csv(data / "tasks" / "trec" / "train.csv").sample(frac=1, random_state=0)
    model, table = TextClassifier(max_epochs=1, device=device), []
    model.fit(rows.text[:100], rows.label[:100])  # warm-up
    for count in (500, 5000):
        took = seconds(partial(model.fit, rows.text[:count], rows.label[:count]))
        table.append(["fit, one epoch", count, f"{took:.1f}", ""])
    with tempfile.TemporaryDirectory() as folder:
        saved, source = Path(folder, "model"), Path(folder, "rows.csv")
        model.save(saved)
        for count in (100, 10_000, 100_000):
            texts = np.resize(rows.text, count)
            numbered = [f"{text} {number}" for number, text in enumerate(texts)]  # no two alike
            pd.DataFrame({"text": numbered}).to_csv(source, index=False)
            output = Path(folder, f"{count}.csv")
            took, peak = run_apart("simplextune", "predict", saved, source, "-o", output)
            table.append(["simplextune predict", count, f"{took:.1f}", f"{peak:.0f}"])
    print_table("Growth", ["Job", "Rows", "Seconds", "Peak memory, MB"], table)


def start(data: Path, device: str, rounds: int) -> None:
    """How long the command takes to answer at all."""
    times = [run_apart("simplextune", "--help")[0] for _ in range(1 + 3 * rounds)]
    print(f"\nsimplextune --help, seconds: {spread(np.array(times[1:]))}")
