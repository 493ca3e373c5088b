"""`simplextune predict`."""

from collections import Counter
from contextlib import closing
from itertools import chain

import simplextune
from simplextune.cli.destination import Destination
from simplextune.cli.terminal import say
from simplextune.errors import InputError, collect_notices, merge_notices
from simplextune.labelling import selection
from simplextune.labelling.columns import model_inputs
from simplextune.labelling.options import DataOptions
from simplextune.tables.cells import count


def run(
    model_path: str,
    path: str,
    reading: DataOptions,
    destination: Destination,
    fill: bool,
    probabilities: bool,
    min_confidence: float | None,
) -> None:
    """Read, predict and write a chunk at a time, so that memory does not grow with the file."""
    with closing(reading.read_chunks(path)) as chunks:
        first = next(chunks)

        # Only now is torch imported, so that a fault in the file is reported at once.
        from simplextune.labelling.answers import AddedColumns, answer, classes_of, task_of
        from simplextune.labelling.filling import Filler
        from simplextune.training.progress import progress_bar

        model = simplextune.load(model_path).set_params(verbose=False)
        task = task_of(model.manifest_)
        if task in ("regress", "generate") and (probabilities or min_confidence is not None):
            flag = "--probabilities" if probabilities else "--min-confidence"
            raise InputError(f"{flag} is for classes, and this model's task is {task}.")
        chosen = selection.for_model(first, reading, model)
        if fill:
            chosen = selection.to_label(first, reading, chosen, task, classes_of(model.manifest_))
        filler = Filler(chosen, task)
        added = AddedColumns(first, model.manifest_, chosen.typed_classes, probabilities)

        tally: Counter[str] = Counter()
        bar = progress_bar(
            "Predicting", first.origin.rows, False if destination.is_screen else None
        )
        as_text = chosen.typed_as_text(task)
        with collect_notices() as notices, destination.open(as_text) as write, bar as advance:
            for chunk in chain([first], chunks):
                texts = model_inputs(chunk, chosen.text, chosen.pair)
                answers = answer(model, texts)
                tally.update(rows=len(chunk), empty=texts.count(None))
                for each in answers:
                    tally["unfamiliar"] += each.unfamiliar
                    if each.confidence is not None and each.confidence < (min_confidence or 0):
                        tally["doubtful"] += 1
                        each.label = None
                if fill:
                    chunk = filler.filled(chunk, texts, answers)
                write(chunk.with_columns(added.cells(answers)))
                advance(len(chunk))
    for notice in merge_notices(notices):
        say(str(notice))
    say(f"Wrote {count(tally['rows'], 'row')} to {destination.name}.")
    if fill:
        filler.summarise(first)
    _summarise(tally, task)


def _summarise(tally: Counter[str], task: str) -> None:
    if tally["empty"]:
        say(f"{count(tally['empty'], 'row')} had no text, and got no prediction.")
    if tally["doubtful"]:
        say(f"Left {count(tally['doubtful'], 'prediction')} blank, for too low a confidence.")
    if task != "generate" and (scored := tally["rows"] - tally["empty"]):
        say(
            f"{tally['unfamiliar'] / scored:.0%} of the rows ({tally['unfamiliar']:,}) look unlike "
            "anything that the model was trained on. About 5% is usual."
        )
