"""`simplextune predict`."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain

from simplextune.app.cli.destination import Destination
from simplextune.app.cli.terminal import say
from simplextune.app.report.wording import whats_new
from simplextune.app.tables import Table
from simplextune.app.workflow.model_info import ModelInfo, open_for_prediction
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.predicting import Predictions, predict, prepare_prediction, preview
from simplextune.errors import InputError, count
from simplextune.progress import progress_bar
from simplextune.runtime import is_export


def run(
    model_path: str,
    path: str,
    options: DataOptions,
    destination: Destination,
    fill: bool,
    probabilities: bool,
    min_confidence: float | None,
    explain: bool = False,
) -> None:
    """Write every row of the file with its prediction."""
    info = ModelInfo.read(model_path)
    if explain and is_export(model_path):
        raise InputError(
            f"--explain needs the saved model, and {model_path} is an export. Give the folder that "
            "train wrote."
        )
    with closing(options.read_chunks(path, info.column_names)) as chunks:
        first = next(chunks)
        plan = prepare_prediction(
            info,
            first,
            options,
            fill=fill,
            probabilities=probabilities,
            min_confidence=min_confidence,
            explain=explain,
        )
        destination.check(preview(plan, first))

        model = open_for_prediction(model_path)  # the slow step, now that everything is checked
        verbose = False if destination.is_screen else None
        with (
            destination.open(plan.text_formatted, plan.choices) as write,
            progress_bar("Predicting", first.origin.rows, verbose) as advance,
        ):
            result = predict(model, plan, _tracked(chain([first], chunks), advance), write)
    say(f"Wrote {count(result.rows, 'row')} to {destination.name}.")
    _summarise(result, is_export(model_path))


def _tracked(chunks: Iterable[Table], advance: Callable[[int], None]) -> Iterator[Table]:
    for chunk in chunks:
        yield chunk
        advance(len(chunk))


def _summarise(result: Predictions, from_export: bool) -> None:
    if (labels := result.filled) is not None:
        copied = f", copied {labels['copied']:,} from your later files" if labels["copied"] else ""
        say(f"Kept {count(labels['kept'], 'label')}{copied} and filled in {labels['filled']:,}.")
    if result.empty:
        say(f"{count(result.empty, 'row')} had no text, and got no prediction.")
    if result.withheld:
        say(f"Left {count(result.withheld, 'prediction')} blank, for too low a confidence.")
    if novelty := result.novelty:
        line = whats_new(novelty, result.rows - result.empty, can_retrain=not from_export)
        say(line + " simplextune summarize shows the themes." * bool(novelty.is_new))
