"""`simplextune evaluate`."""

from collections import Counter
from typing import Any

import simplextune
from simplextune.cli import columns
from simplextune.cli.options import Reading
from simplextune.cli.terminal import say, show, show_json, show_table
from simplextune.cli.wording import BASELINE, metric_name, score
from simplextune.errors import InputError
from simplextune.tables import Examples, labelled_examples, read_table
from simplextune.tables.cells import count, listing, quote

_MISTAKES_SHOWN = 5


def run(model_path: str, path: str, reading: Reading, as_json: bool) -> None:
    """Print the model's scores beside the baseline's, and what it gets wrong."""
    table = read_table(path, sheet=reading.sheet, encoding=reading.encoding)

    # Only now is torch imported, so that a fault in the file is reported at once.
    from simplextune.cli.answers import classes_of, task_of
    from simplextune.estimators.manifest import text_hash

    model = simplextune.load(model_path)
    task = task_of(model._fitted)
    chosen = columns.for_model(table, reading, model, labelled=True)
    classes = {str(label): label for label in classes_of(model._fitted)}
    examples = labelled_examples(
        [table], chosen.text, chosen.label, task, pair=chosen.pair, classes=classes
    )
    if task == "classify" and not classes.keys() & set(examples.labels):
        raise InputError(
            f"The column {quote(chosen.label[0])} of {table.name} holds none of the model's "
            f"classes: {listing(classes)}. Choose another with --label."
        )
    texts, truth = examples.texts, [_in_models_type(y, classes) for y in examples.labels]

    hashes = set(model._fitted.text_hashes)
    if trained_on := sum(text_hash(text) in hashes for text in texts):
        say(
            f"{trained_on:,} of these {count(len(texts), 'row')} were trained on, so the scores "
            "are better than new rows would get. Evaluate on rows that were kept out of training."
        )
    scores = model.evaluate(texts, truth)
    baseline = None if task == "generate" else model.evaluate(texts, truth, baseline=True)
    if as_json:
        show_json({**scores, "rows": len(texts), "trained_on": trained_on, "baseline": baseline})
        return
    _show_scores(len(texts), {"model": scores} | ({BASELINE: baseline} if baseline else {}))
    if task == "classify":
        _show_mistakes(model, examples)


def _in_models_type(label: Any, classes: dict[str, Any]) -> Any:
    """A file's labels are text, and those of a model from Python may be numbers."""
    if isinstance(label, list):
        return [classes.get(each, each) for each in label]
    return classes.get(label, label)


def _show_scores(rows: int, scores: dict[str, dict[str, float]]) -> None:
    lines = [
        [metric_name(metric), *(score(metric, each[metric]) for each in scores.values())]
        for metric in scores["model"]
    ]
    show_table([[count(rows, "row"), *scores], *lines])


def _show_mistakes(model: Any, examples: Examples) -> None:
    found = model.assess(examples.texts)
    pairs = list(zip(examples.labels, map(str, found.predictions), strict=True))
    wrong = [row for row, (label, predicted) in enumerate(pairs) if label != predicted]
    if not wrong:
        return
    common = Counter(pairs[row] for row in wrong).most_common(_MISTAKES_SHOWN)
    show("\nThe commonest mistakes:")
    show_table([["rows", "label", "prediction"], *([f"{n:,}", *pair] for pair, n in common)])
    wrong.sort(key=lambda row: -found.confidence[row])
    lines = [
        [examples.places[i], *pairs[i], f"{found.confidence[i]:.0%}", quote(examples.texts[i])]
        for i in wrong[:_MISTAKES_SHOWN]
    ]
    show("\nThe most confident mistakes, where the label may be what is wrong:")
    show_table([["place", "label", "prediction", "confidence", "text"], *lines])
