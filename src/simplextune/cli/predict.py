"""`simplextune predict`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain

from simplextune.cli.destination import Destination
from simplextune.cli.terminal import say
from simplextune.labelling.model_info import ModelInfo, open_for_prediction
from simplextune.labelling.options import DataOptions
from simplextune.labelling.predicting import Predictions, predict, prepare_prediction
from simplextune.progress import progress_bar
from simplextune.tables import Table
from simplextune.tables.cells import count
from simplextune.tasks import Generation


def run(
    model_path: str,
    path: str,
    options: DataOptions,
    destination: Destination,
    fill: bool,
    probabilities: bool,
    min_confidence: float | None,
) -> None:
    """Write every row of the file with its prediction."""
    info = ModelInfo.read(model_path)
    with closing(options.read_chunks(path, info.column_names)) as chunks:
        first = next(chunks)
        plan = prepare_prediction(
            info,
            first,
            options,
            fill=fill,
            probabilities=probabilities,
            min_confidence=min_confidence,
        )
        destination.check(first)

        model = open_for_prediction(model_path)  # the slow step, now that everything is checked
        verbose = False if destination.is_screen else None
        with (
            destination.open(plan.text_formatted, plan.choices) as write,
            progress_bar("Predicting", first.origin.rows, verbose) as advance,
        ):
            result = predict(model, plan, _tracked(chain([first], chunks), advance), write)
    say(f"Wrote {count(result.rows, 'row')} to {destination.name}.")
    _summarise(result, getattr(model, "has_novelty", info.kind is not Generation))


def _tracked(chunks: Iterable[Table], advance: Callable[[int], None]) -> Iterator[Table]:
    for chunk in chunks:
        yield chunk
        advance(len(chunk))


def _summarise(result: Predictions, has_novelty: bool) -> None:
    if (labels := result.filled) is not None:
        copied = f", copied {labels['copied']:,} from your later files" if labels["copied"] else ""
        say(f"Kept {count(labels['kept'], 'label')}{copied} and filled in {labels['filled']:,}.")
    if result.empty:
        say(f"{count(result.empty, 'row')} had no text, and got no prediction.")
    if result.withheld:
        say(f"Left {count(result.withheld, 'prediction')} blank, for too low a confidence.")
    if has_novelty and (scored := result.rows - result.empty):
        say(
            f"{result.unfamiliar / scored:.0%} of the rows ({result.unfamiliar:,}) look unlike "
            "anything that the model was trained on. About 5% is usual."
        )
