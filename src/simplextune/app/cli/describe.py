"""`simplextune describe`, and the options that it shares with `ask`."""

from typing import Annotated

from typer import Option

from simplextune.app.cli import options
from simplextune.app.cli.terminal import require_yes, say, show, show_json
from simplextune.errors import InputError, listing
from simplextune.progress import progress_bar

Classes = Annotated[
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
    classes: Classes,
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
