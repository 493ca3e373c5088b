"""The list of commands. Each imports its implementation lazily, to keep help fast."""

from typing import Annotated

from typer import Exit, Option, Typer

from simplextune.app.cli import options
from simplextune.app.cli.ask import ask
from simplextune.app.cli.bench import bench
from simplextune.app.cli.describe import describe
from simplextune.app.cli.evaluate import evaluate
from simplextune.app.cli.label import label
from simplextune.app.cli.predict import predict, suggest
from simplextune.app.cli.sample import sample
from simplextune.app.cli.saved_model import export, inspect, push
from simplextune.app.cli.summarize import summarize
from simplextune.app.cli.terminal import show
from simplextune.app.cli.train import train
from simplextune.app.http.serving.limits import Limits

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


app.command()(label)
app.command()(describe)
app.command()(ask)


app.command()(train)
app.command()(predict)
app.command()(evaluate)
app.command()(suggest)
app.command()(sample)
app.command()(summarize)


app.command()(inspect)
app.command()(export)


@app.command()
def serve(
    model: options.ModelOrExport,
    host: Annotated[
        str, Option(metavar="H", help="The address to listen on. 0.0.0.0 admits other machines.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 is any free port.")] = 8000,
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", envvar="SIMPLEXTUNE_API_KEY", help="Require this bearer token."),
    ] = None,
    threads: Annotated[
        int | None, Option(metavar="N", min=1, help="The model's threads. By default, one a core.")
    ] = None,
    max_bytes: Annotated[
        int, Option(metavar="N", min=1, help="Refuse a larger request, with 413.")
    ] = Limits.max_bytes,
    max_texts: Annotated[
        int, Option(metavar="N", min=1, help="Refuse a request with more inputs, with 413.")
    ] = Limits.max_texts,
    max_requests: Annotated[
        int, Option(metavar="N", min=1, help="Refuse more open requests, with 429.")
    ] = Limits.max_requests,
) -> None:
    """Answer HTTP requests, as Hugging Face's text-classification endpoints do."""
    from simplextune.app.cli.serve import run

    run(model, host, port, api_key, threads, Limits(max_bytes, max_texts, max_requests))


app.command()(push)
app.add_typer(bench)
