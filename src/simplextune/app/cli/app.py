"""The commands and their arguments. Each imports its implementation lazily, to keep help fast."""

from typing import Annotated

from typer import Argument, Exit, Option, Typer

from simplextune.app.cli import options
from simplextune.app.cli.bench import bench
from simplextune.app.cli.describe import describe
from simplextune.app.cli.evaluate import evaluate
from simplextune.app.cli.label import label
from simplextune.app.cli.sample import sample
from simplextune.app.cli.summarize import summarize
from simplextune.app.cli.terminal import show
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


@app.command()
def train(
    data: Annotated[
        list[str],
        Argument(
            metavar="DATA",
            help=f"{options.FORMATS} files. For the same text, a later file's label wins.",
        ),
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="MODEL", help="The folder to save the model in.")
    ],
    text: options.Text = None,
    pair: options.Pair = None,
    label: options.Label = None,
    task: Annotated[
        options.TaskName | None, Option(help="What to learn. Without it, as the labels suggest.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(
            metavar="LIST|FILE",
            help='The classes, as "a, b, c" or in a file. With these, DATA needs no labels.',
        ),
    ] = None,
    other: Annotated[
        str | None, Option(metavar="NAME", help="A class for the texts that fit no other.")
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="FILE", help="Rows to score on, in place of held-out ones.")
    ] = None,
    report: options.Report = None,
    backbone: Annotated[
        str | None,
        Option(metavar="ID", help="fast, balanced, accurate, multilingual, a Hub id or a folder."),
    ] = None,
    adapter: Annotated[
        str | None, Option(metavar="NAME", help="Such as lora, prefix or lora+prefix.")
    ] = None,
    vertices: Annotated[
        int | None, Option(metavar="N", min=1, help="The number of vertices. 1 is ordinary tuning.")
    ] = None,
    recipe: Annotated[
        options.RecipeName | None, Option(help="Our best settings, or the prefix paper's.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", min=0, help="The same seed gives the same model.")
    ] = None,
    label_descriptions: Annotated[
        str | None, Option(metavar="FILE", help="Each label, with a phrase in plain words.")
    ] = None,
    template: Annotated[
        str | None,
        Option(metavar="TEXT", help='Classify by filling a blank: "{text} It was {mask}."'),
    ] = None,
    prompt: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="Put this before each text, in place of the backbone's prompt."
        ),
    ] = None,
    class_weight: Annotated[
        options.ClassWeight | None, Option(help="Weigh each row equally, or each class.")
    ] = None,
    max_length: Annotated[
        int | None, Option(metavar="N", help="The number of tokens at which a text is truncated.")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(metavar="RATE", help="Such as 0.0005. Lower it if training diverges.")
    ] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", min=1, help="Rows in a step. Lower it if memory runs out.")
    ] = None,
    device: Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:1 or mps.")] = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Train a model on the labelled rows of DATA."""
    from simplextune.app.cli.train import run
    from simplextune.app.workflow.options import DataOptions

    arguments = {
        "backbone": backbone,
        "adapter": adapter,
        "n_vertices": vertices,
        "recipe": recipe and recipe.value,
        "random_state": seed,
        "prompt": prompt,
        "template": template,
        "class_weight": class_weight and class_weight.value,
        "max_length": max_length,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "device": device,
    }
    typed = {name: value for name, value in arguments.items() if value is not None}
    reading = DataOptions(text, pair, label, sheet, encoding, header_row)
    run(
        data,
        reading,
        output,
        typed,
        task=task and task.value,
        validation=validation,
        classes=classes,
        other_label=other,
        descriptions=label_descriptions,
        report=report,
    )


@app.command()
def predict(
    model: options.ModelOrExport,
    data: options.Data,
    output: options.Output = None,
    fill: Annotated[
        bool, Option("--fill", help="Also fill the label column's blanks, and add label_source.")
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each label's probability.")
    ] = False,
    min_confidence: Annotated[
        float | None,
        Option(metavar="P", min=0, max=1, help="Leave less confident predictions blank."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add the runner-up, the key words and what is unfamiliar.")
    ] = False,
    force: options.Force = False,
    verbatim: options.Verbatim = False,
    text: options.Text = None,
    pair: options.Pair = None,
    label: options.Label = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Write every row of DATA with its prediction."""
    from simplextune.app.cli.destination import Destination
    from simplextune.app.cli.predict import run
    from simplextune.app.workflow.options import DataOptions

    reading = DataOptions(text, pair, label, sheet, encoding, header_row)
    destination = Destination.checked(output, data, force, verbatim)
    run(model, data, reading, destination, fill, probabilities, min_confidence, explain)


app.command()(evaluate)


@app.command()
def suggest(
    model: options.Model,
    data: options.Data,
    count: Annotated[int, Option("-n", metavar="N", min=1, help="How many rows to pick.")] = 20,
    output: options.Output = None,
    force: options.Force = False,
    verbatim: options.Verbatim = False,
    text: options.Text = None,
    pair: options.Pair = None,
    label: options.Label = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Pick the rows of DATA that are most worth labelling next."""
    from simplextune.app.cli.destination import Destination
    from simplextune.app.cli.suggest import run
    from simplextune.app.workflow.options import DataOptions

    reading = DataOptions(text, pair, label, sheet, encoding, header_row)
    run(model, data, reading, Destination.checked(output, data, force, verbatim), count)


app.command()(sample)
app.command()(summarize)


@app.command()
def inspect(model: options.Model, as_json: options.Json = False) -> None:
    """Describe a saved model or adapter."""
    from simplextune.app.cli.inspect import run

    run(model, as_json)


@app.command()
def export(
    model: options.Model,
    to: Annotated[options.ExportFormat, Option(help="The format to write.")],
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    rank: Annotated[
        int | None, Option(metavar="N", min=1, help="Reduce the centroid's LoRA to this rank.")
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise an ONNX model to 8 bits.")] = False,
) -> None:
    """Write a model in a format that other tools read."""
    from simplextune.store.files import check_writable

    check_writable(output, folder=True)
    from simplextune.export import export

    for line in export(model, to.value, output, rank=rank, int8=int8):
        show(line)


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


@app.command()
def push(
    model: Annotated[
        str, Argument(metavar="MODEL", help="The folder of a saved model, or of an export.")
    ],
    name: Annotated[
        str, Argument(metavar="USER/NAME[@BRANCH]", help="The repository. It may be new.")
    ],
    private: Annotated[
        bool | None,
        Option("--private/--public", help="A new repository is private unless you give --public."),
    ] = None,
    message: Annotated[
        str | None, Option("--message", "-m", metavar="TEXT", help="The commit's message.")
    ] = None,
) -> None:
    """Upload a model to the Hugging Face Hub, and print the name of that version."""
    from simplextune.hub import push

    commit = push(model, name, private=private, commit_message=message)
    show(f"{name.partition('@')[0]}@{commit}")


app.add_typer(bench)
