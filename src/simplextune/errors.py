"""The errors that a user can fix, and the notices that a user should read."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


class SimplextuneError(Exception):
    """Base of every error that the user can fix."""


class InputError(SimplextuneError, ValueError):
    """An argument or the data is not usable."""


class BackboneError(SimplextuneError):
    """A backbone cannot be found or loaded, or cannot do what is asked of it."""


class SavedModelError(SimplextuneError):
    """A saved model or adapter is missing, damaged or made for something else."""


class OutputError(SimplextuneError):
    """A result cannot be written where it was asked for."""


class TrainingError(SimplextuneError):
    """Training diverged or ran out of memory."""


class SimplextuneWarning(UserWarning):
    """A notice about the data or the settings. The work goes on."""


@dataclass(frozen=True)
class Notice:
    """Something that the user should know about the data or the settings.

    Attributes
    ----------
    text : str
        A whole message, or the words that follow the count: "texts were cut.".
    count, total : int, optional
        How many items the notice is about, and out of how many.
    """

    text: str
    count: int | None = None
    total: int | None = None

    def __str__(self) -> str:
        numbers = " of ".join(f"{n:,}" for n in (self.count, self.total) if n is not None)
        return f"{numbers} {self.text}" if numbers else self.text


# Each thread and each asyncio task has its own value, so concurrent calls do not mix notices.
_handler: ContextVar[Callable[[Notice], None] | None] = ContextVar("handler", default=None)


def notify(text: str, *, count: int | None = None, total: int | None = None) -> None:
    """Pass a notice to the current handler, or issue a `SimplextuneWarning` if there is none."""
    notice, handler = Notice(text, count, total), _handler.get()
    if handler is None:
        warnings.warn(str(notice), SimplextuneWarning, stacklevel=_callers_level())
    else:
        handler(notice)


def _callers_level() -> int:
    """The `stacklevel` of the user's own line, past our frames and those of our decorators."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("simplextune", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    return level


@contextmanager
def handle_notices(handler: Callable[[Notice], None]) -> Iterator[None]:
    """Call `handler` with each notice that this thread gives inside the block."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


@contextmanager
def collect_notices(*, forward: bool = False) -> Iterator[list[Notice]]:
    """Yield a list that fills with the block's notices. None of them becomes a warning.

    With `forward`, an enclosing handler also gets each notice as it is given.
    """
    notices: list[Notice] = []
    outer = _handler.get() if forward else None

    def keep(notice: Notice) -> None:
        notices.append(notice)
        if outer is not None:
            outer(notice)

    with handle_notices(keep):
        yield notices


def merge_notices(notices: Iterable[Notice]) -> list[Notice]:
    """One notice for each text, with the counts added up."""
    merged: dict[str, Notice] = {}
    for notice in notices:
        if (earlier := merged.get(notice.text)) and earlier.count and notice.count:
            # The total is unknown, because a batch with nothing to count gave no notice.
            notice = Notice(notice.text, earlier.count + notice.count)
        merged[notice.text] = notice
    return list(merged.values())


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items as text for a message: "a, b, c and 4 more"."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
