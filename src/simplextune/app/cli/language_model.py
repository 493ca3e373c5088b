"""The commands that ask a language model: `describe` and `ask`."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import require_yes, say, show, show_json
from simplextune.errors import InputError, collect_notices, count, listing
from simplextune.progress import progress_bar

if TYPE_CHECKING:
    from simplextune.app.llm.asking import Answer, Plan
    from simplextune.app.parsing.code_book import CodeBook
    from simplextune.app.parsing.options import DataOptions
    from simplextune.app.tables import Table
    from simplextune.tasks import Text

Categories = Annotated[
    str, Option(metavar="LIST|FILE", help='The categories, as "a, b, c" or in a code book.')
]
About = Annotated[
    str, Option(metavar="TEXT", help="A line on what the texts are, and in which language.")
]
Yes = Annotated[bool, Option("--yes", help="Agree to send, if the server is another machine.")]
URL = Option(
    "--llm",
    metavar="URL",
    help="An OpenAI-compatible server, such as http://localhost:11434/v1. Its key, if any, is "
    "read from SIMPLEXTUNE_LLM_KEY.",
)
MODEL = Option("--llm-model", metavar="NAME", help="The model on that server.")


def describe(
    classes: Categories,
    about: About = "",
    reply: Annotated[
        str | None, Option(metavar="FILE", help="A chat's reply to the prompt, or - for stdin.")
    ] = None,
    url: Annotated[str | None, URL] = None,
    model: Annotated[str | None, MODEL] = None,
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="The code book to write: JSON, CSV or xlsx."),
    ] = None,
    yes: Yes = False,
    force: options.Force = False,
) -> None:
    """Have a chat model write a description and examples for each category. No text is sent.

    Alone, this prints a prompt to paste into a chat. With --reply or --llm, it writes a code book.
    """
    from simplextune.app.llm import describing
    from simplextune.app.llm.client import Server
    from simplextune.app.parsing.code_book import CodeBook
    from simplextune.app.tables import check_output, read_text

    if (url is None) != (model is None) or (url is not None and reply is not None):
        raise InputError("Give --reply, or --llm with --llm-model, or none of them for the prompt.")
    book = CodeBook.parse(classes)
    if reply is None and url is None:
        if output is not None:
            raise InputError("-o writes a code book, which needs --reply or --llm.")
        show(describing.prompt(book, about))
        say("\nPaste this into a chat, save its reply, and run again with --reply FILE -o FILE.")
        return
    if output is not None:
        check_output(output, inputs=[reply] if reply else [], force=force)
    if reply is not None:
        result = describing.read_reply(book, read_text(reply), about)
    else:
        server = Server(url or "", model or "")
        if notice := describing.consent_notice(book, server):
            say(notice)
            if not yes:
                require_yes("the descriptions")
        with progress_bar("Describing", len(describing.wanted(book)), None) as advance:
            result = describing.describe(book, server, about, advance)
    if output is None:
        show_json(result.code_book.to_json())
    else:
        result.code_book.write(output)
        say(f"Wrote {output}. Edit it as you like, and give it to --classes.")
    if result.rest_prompt:
        say(
            f"{len(result.missing):,} of {len(book):,} categories still lack a description or "
            f"examples: {listing(result.missing, 50)}. Paste the prompt below into the chat, and "
            f"run this again with --classes {output or 'THIS_CODE_BOOK'} and the new reply.\n"
        )
        (show if output else say)(result.rest_prompt)


@options.reads_data(without=["label"])
def ask(
    reading: "DataOptions",
    data: options.Data,
    classes: Categories,
    url: Annotated[str, URL],
    model: Annotated[str, MODEL],
    output: Annotated[
        str, Option("--output", "-o", metavar="FILE", help="DATA with the column llm_label.")
    ],
    about: About = "",
    sample: Annotated[
        int | None, Option("-n", metavar="N", min=1, help="Ask about a random N texts only.")
    ] = None,
    yes: Yes = False,
    other: options.Other = None,
    task: Annotated[
        Literal["classify", "multilabel"] | None,
        Option(help="One category a row, or several. Without it, as your labels suggest."),
    ] = None,
    force: options.Force = False,
    verbatim: options.Verbatim = False,
) -> None:
    """Send each text of DATA to a language model, and record its answer for train --teacher.

    Answers are saved as they come, so the same command resumes a run that was stopped.
    """
    from simplextune.app.cli.destination import Destination
    from simplextune.app.llm.asking import plan_asking
    from simplextune.app.llm.client import Server
    from simplextune.app.parsing import selection
    from simplextune.app.parsing.code_book import Category, CodeBook
    from simplextune.app.parsing.label_cells import join_labels
    from simplextune.app.parsing.sheet import Sheet
    from simplextune.app.parsing.sources import LLM_LABEL
    from simplextune.tasks import Classes

    server, book = Server(url, model), CodeBook.parse(classes)
    if other and other.strip() and not book.find(other):
        book = book.updated([Category(other.strip(), description="Fits no other category.")])
    if len(book) < 2:
        raise InputError("--classes names one category. Give at least two, or add --other.")
    destination = Destination.checked(output, data, force, verbatim)
    table = reading.read(data)
    parsed = Sheet.parse(table, selection.text_columns(table, reading), Classes, book)
    if not (texts := [each for each in parsed.texts if each is not None]):
        raise InputError(
            f"{table.name} has no text to ask about. Choose another column with --text."
        )
    column = table.free_name(LLM_LABEL)
    destination.check(table.with_blank_columns([column]))  # Before anything is paid for.

    several = task == "multilabel" if task else _has_several_labels(table, reading, book)
    plan = plan_asking(server, book, texts, multilabel=several, about=about, sample=sample)
    answers = _answers(plan, yes)
    names = [None if each is None else answers.get(each) for each in parsed.texts]
    cells = [None if each is None else join_labels(each) for each in names]
    with destination.open(as_text=[column]) as write:
        write(table.with_columns({column: cells}))
    answered = sum(cell is not None for cell in cells)
    say(f"Wrote {count(len(table), 'row')} to {destination.name}, {answered:,} with an answer.")
    if unanswered := sum(answer is None for answer in answers.values()):
        say(f"{count(unanswered, 'text')} got no answer, or one outside the categories.")
    say(f"To learn from the answers, train with the same categories and --teacher {column}.")


def _has_several_labels(table: "Table", reading: "DataOptions", book: "CodeBook") -> bool:
    """Whether the labels that the user has so far show that a row may have several."""
    from simplextune.app.parsing.labels import guess_kind
    from simplextune.app.parsing.selection import columns_for_training
    from simplextune.tasks import LabelSets

    several = False
    with collect_notices(), suppress(InputError):  # There need be no labels, and none is sent.
        label = columns_for_training([table], reading, book).label
        several = guess_kind(table, label, book.spellings) is LabelSets
    say(f"A row gets {'several categories' if several else 'one category'}. See --task.")
    return several


def _answers(plan: "Plan", agreed: bool) -> dict["Text", "Answer"]:
    from simplextune.app.llm import asking

    answers = dict(plan.known)
    if answers:
        say(f"{count(len(answers), 'text')} had been asked about before, and will not be sent.")
    if not plan.rows:
        return answers
    say(plan.notice)
    if plan.needs_consent and not agreed:
        require_yes("the texts")
    total = sum(map(len, plan.waiting.values()))
    with (
        progress_bar("Asking", total, None) as advance,
        closing(asking.ask(plan, agreed=True)) as arriving,
    ):
        try:
            for text, answer in arriving:
                answers[text] = answer
                advance(1)
        except BaseException:
            if any(answer is not None for answer in answers.values()):
                say("The answers so far are saved. The same command asks about the rest.")
            raise
    return answers
