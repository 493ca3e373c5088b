"""The base class of adapters and recipes: dataclasses with `get_params` and `set_params`."""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError
from sklearn.base import BaseEstimator

from simplextune.errors import InputError

_validator: Callable[[type], TypeAdapter] = cache(TypeAdapter)


class Settings(BaseEstimator):
    """A dataclass that stores its arguments as given, and checks them when they are used."""

    __pydantic_config__ = ConfigDict(
        extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True
    )

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Build from named values, each checked against its annotation."""
        values = {name: x.item() if isinstance(x, np.generic) else x for name, x in values.items()}
        try:
            return _validator(cls).validate_python(values)
        except ValidationError as error:
            first = error.errors()[0]
            name = first["loc"][0]
            if first["type"] == "unexpected_keyword_argument":
                known = ", ".join(cls._get_param_names())
                problem = f"{cls.__name__} has no setting {name!r}. Its settings are: {known}."
            else:
                problem = f"{name}={values.get(str(name))!r} is not allowed. {first['msg']}."
            raise InputError(problem) from None

    def checked(self, /, **changes: Any) -> Self:
        """Return a checked copy, with some values changed."""
        return self.parse({**self.get_params(deep=False), **changes})
