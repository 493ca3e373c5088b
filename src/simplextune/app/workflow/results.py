"""The result of a step of the workflow, with the notices that the step gave."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import ParamSpec, TypeVar

from simplextune.errors import Notice, collect_notices


@dataclass
class Result:
    """The base of every step's result. `notices` holds each distinct notice, in order."""

    notices: list[Notice] = field(default_factory=list, kw_only=True)


_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result", bound=Result)


def keeps_notices(step: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Put a step's notices in its result, in place of warnings.

    A caller that wants each notice as soon as it is given can also use `handle_notices`.
    """

    @wraps(step)
    def run(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        with collect_notices(forward=True) as notices:
            result = step(*arguments, **keywords)
        result.notices = list(dict.fromkeys(notices))
        return result

    return run
