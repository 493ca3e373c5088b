"""The list of commands. Each imports its implementation lazily, to keep help fast."""

from typing import Annotated

from typer import Exit, Option, Typer

from simplextune.app.cli.agree import agree
from simplextune.app.cli.bench import bench
from simplextune.app.cli.evaluate import evaluate
from simplextune.app.cli.installation import cache, examples
from simplextune.app.cli.language_model import ask, describe
from simplextune.app.cli.predict import predict, suggest
from simplextune.app.cli.saved_model import export, inspect, push
from simplextune.app.cli.servers import label, serve
from simplextune.app.cli.summarize import sample, summarize
from simplextune.app.cli.terminal import show
from simplextune.app.cli.train import train

app = Typer(
    help="Train a text model on a few labelled rows, and label the rest.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(f"simplextune {version('simplextune')}")
        raise Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool,
        Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


for command in (
    *(label, describe, ask),
    *(train, predict, evaluate, suggest, sample, summarize, agree),
    *(inspect, export, serve, push, examples, cache),
):
    app.command()(command)
app.add_typer(bench)
