"""A description and examples for each category, from a chat or a server. No text is sent."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from simplextune.app.llm.client import Chat, Server, ServerError, object_schema
from simplextune.app.llm.messages import as_json, background, json_in
from simplextune.app.parsing.code_book import Category, CodeBook
from simplextune.app.tables.cells import quote
from simplextune.app.tables.names import name_key
from simplextune.errors import InputError, count, listing, notify

EXAMPLES = 8
CATEGORIES_PER_REQUEST = 6  # A local model writes this many within its context and our time-out.
LONGEST_REPLY = 2_000_000
_TEXT = {"type": "string"}


@dataclass(frozen=True)
class Described:
    """The code book with what was written, the names that still lack it, and a prompt for them."""

    code_book: CodeBook
    missing: list[str]
    rest_prompt: str | None


def prompt(code_book: CodeBook, about: str = "", names: Sequence[str] = ()) -> str:
    """The prompt for `names`, by default for those that are `wanted`."""
    names = list(names or wanted(code_book))
    which = "every category" if names == code_book.names else f"only these: {as_json(names)}"
    return "\n".join(
        [
            "I am sorting the texts of a spreadsheet into categories.",
            *background(code_book, about),
            "",
            f"Write a description and {EXAMPLES} examples for {which}.",
            "- The description is one sentence on what belongs in the category, and not in others.",
            "- An example is a made-up text that belongs in that category alone, as its real "
            "writers would put it. Vary the wording, length, tone and sub-topic, and seldom use "
            "the category's name.",
            "- Write in the language of the texts. If that is not given, use that of the names.",
            "",
            "Reply with one JSON object, and keep each name exactly as it is above:",
            '{"<name>": {"description": "...", "examples": ["...", "..."]}}',
        ]
    )


def read_reply(code_book: CodeBook, reply: str, about: str = "") -> Described:
    """Add a chat's reply to the code book. The user's own descriptions and examples are kept."""
    if len(reply) > LONGEST_REPLY:
        raise InputError(f"The reply has over {LONGEST_REPLY:,} characters. Give the reply alone.")
    if not (written := _written(code_book, reply)):
        raise InputError(
            "The reply describes none of the categories in JSON. Copy the chat's whole reply, or "
            "ask it to answer again in the form that the prompt gives."
        )
    return _described(code_book.updated(written), about)


def consent_notice(code_book: CodeBook, server: Server) -> str | None:
    """What to ask a user who has not read the prompt, if it takes more than names off the machine.

    Examples are of little use unless they follow the user's descriptions. But a description may
    quote the sheet, or be a column of texts that was taken for one.
    """
    descriptions = [each.description for each in code_book if each.description]
    if server.is_local or not descriptions:
        return None
    return (
        f"With the names, {count(len(descriptions), 'description')} of yours will be sent to "
        f"{server.route}: {listing(map(quote, descriptions), 3)}."
    )


def describe(
    code_book: CodeBook,
    server: Server,
    about: str = "",
    advance: Callable[[int], None] = lambda _: None,
) -> Described:
    """Have the server's model describe the categories, and ask once more for any that it skips.

    `advance` is called with each number of categories done, out of those that are `wanted`.
    If the server fails after its first answer, what it has written is returned, with a notice.
    """
    waiting, done = wanted(code_book), 0
    entry = {
        "description": _TEXT,
        "examples": {"type": "array", "items": _TEXT, "maxItems": EXAMPLES},
    }
    with Chat(server) as chat:
        for size in (CATEGORIES_PER_REQUEST, 1):
            for names in [waiting[at : at + size] for at in range(0, len(waiting), size)]:
                message = {"role": "user", "content": prompt(code_book, about, names)}
                schema = object_schema(dict.fromkeys(names, object_schema(entry)))
                try:
                    written = _written(code_book, chat.reply([message], schema).text)
                except ServerError as error:
                    if not done:
                        raise
                    notify(str(error))
                    return _described(code_book, about)
                written = [each for each in written if each.name in names]
                code_book, done = code_book.updated(written), done + len(written)
                waiting = [x for x in waiting if x not in {each.name for each in written}]
                advance(len(written))
    if not done:
        raise ServerError(f"{server.model} described no category in JSON. Try a larger model.")
    return _described(code_book, about)


def wanted(code_book: CodeBook) -> list[str]:
    """The categories that are not fully described. If all are, more is asked for each."""
    short = [x.name for x in code_book if not x.description or len(x.examples) < EXAMPLES]
    return short or code_book.names


def _described(code_book: CodeBook, about: str) -> Described:
    missing = [each.name for each in code_book if not (each.description and each.examples)]
    return Described(code_book, missing, prompt(code_book, about, missing) if missing else None)


def _written(code_book: CodeBook, reply: str) -> list[Category]:
    """The code book's categories that the reply describes, with its words added."""
    entries = [entry for value in json_in(reply) for entry in _entries(value) if entry.name]
    taken = {found.name for entry in entries if (found := code_book.find(entry.name))}
    written: dict[str, Category] = {}
    unknown = []
    for entry in entries:
        if (own := code_book.find(entry.name)) is None:
            if (own := _renamed(code_book, entry.name)) is None or own.name in taken:
                unknown.append(quote(entry.name))
                continue
            notify(f"Took the reply's {quote(entry.name)} for {quote(own.name)}.")
            taken.add(own.name)
        own = written.get(own.name, own)
        written[own.name] = replace(
            own,
            description=own.description or entry.description,
            examples=tuple(dict.fromkeys(own.examples + entry.examples)),
        )
    if unknown:
        notify(f"Left out what the reply says of {listing(unknown)}: no category has that name.")
    return list(written.values())


def _entries(value: Any, name: str = "") -> Iterator[Category]:
    """Each object with a description or examples, under its own name or its key, at any depth."""
    if isinstance(value, list):
        for each in value:
            yield from _entries(each, name)
    elif isinstance(value, dict):
        fields = {key.strip().lower(): each for key, each in value.items()}
        description, examples = _sentences(fields.get("description")), fields.get("examples")
        if description or _sentences(examples):
            own = fields.get("name") or fields.get("category") or name
            yield Category(str(own), "", "", " ".join(description), _sentences(examples))
        for key, each in value.items():
            yield from _entries(each, key)


def _sentences(value: Any) -> tuple[str, ...]:
    """The strings of a field, each on one line, but for the "..." of the prompt's own form."""
    listed = value if isinstance(value, list) else [value]
    lines = (" ".join(each.split()) for each in listed if isinstance(each, str))
    return tuple(line.encode(errors="replace").decode() for line in lines if line.strip(".\u2026"))


def _renamed(code_book: CodeBook, name: str) -> Category | None:
    """The one category whose words are among the name's, or the reverse, whatever their endings."""
    theirs = _stems(re.sub(r"^\d+[.)] ", "", name))
    same: list[Category] = []
    alike: list[Category] = []
    for each in code_book:
        ours = _stems(each.name)
        changes_meaning = any(x.isdigit() or x in ("no", "non", "not") for x in ours ^ theirs)
        if name_key(each.name) == name_key(name):
            same.append(each)
        elif ours and theirs and (ours <= theirs or theirs <= ours) and not changes_meaning:
            (same if ours == theirs else alike).append(each)
    found = same or alike
    return found[0] if len(found) == 1 else None


def _stems(name: str) -> set[str]:
    words = re.findall(r"[^\W_]+", name.casefold())
    return {word.removesuffix("s")[:6] for word in words if word != "and"}
