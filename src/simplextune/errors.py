"""The errors that a user can mend, and the notices that a user should read."""

import warnings
from collections.abc import Iterable


class SimplextuneError(Exception):
    """Base of every error that the user can mend."""


class InputError(SimplextuneError, ValueError):
    """An argument or the data is not usable."""


class BackboneError(SimplextuneError):
    """A backbone cannot be had, or cannot do what is asked of it."""


class SavedModelError(SimplextuneError):
    """A saved model or adapter is missing, damaged or made for something else."""


class OutputError(SimplextuneError):
    """A result cannot be written where it was asked for."""


class TrainingError(SimplextuneError):
    """Training diverged or ran out of memory."""


class SimplextuneWarning(UserWarning):
    """A notice about the data or the settings. The work goes on."""


def notify(message: str) -> None:
    """Give a notice. The command line prints it, and Python shows it as a warning."""
    warnings.warn(message, SimplextuneWarning, stacklevel=3)


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest
