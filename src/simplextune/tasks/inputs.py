"""From what users pass as X, y and weights to plain lists, or to an error that names the row."""

from collections.abc import Iterable, Mapping, Set, Sized
from typing import Any

import numpy as np
import pandas as pd

from simplextune.backbones.backbone import Text
from simplextune.errors import InputError


def as_list(values: Any, name: str) -> list[Any]:
    """One plain Python value for each row. A row of several columns is a list."""
    if isinstance(values, str | bytes):
        raise InputError(f"{name} is one string. Give a list, with one item for each row.")
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy(dtype=object)
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.shape[1] == 1:
        values = np.asarray(values)[:, 0]
    values = values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, Iterable) or isinstance(values, Mapping | Set | str):
        raise InputError(
            f"{name} is a {type(values).__name__}. Give a list, an array, a Series or a DataFrame."
        )
    return [plain(value) for value in values]


def plain(value: Any) -> Any:
    """A NumPy value as a Python one."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, or text with nothing in it."""
    if isinstance(value, str):
        return not value.strip()
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def as_texts(X: Any, name: str = "X", *, empty: bool, pairs: bool | None = None) -> list[Text]:
    """Texts, or pairs of texts. `pairs` says which a fitted model needs."""
    texts: list[Text] = []
    for row, value in enumerate(as_list(X, name)):
        sides = value if isinstance(value, list | tuple) else [value]
        if len(sides) not in (1, 2):
            raise InputError(
                f"Row {row} of {name} has {len(sides)} values. Give one text a row, or two."
            )
        for side in sides:
            if is_missing(side) and not (empty and isinstance(side, str)):
                raise InputError(f"Row {row} of {name} has no text. Fill it in, or leave it out.")
            if not isinstance(side, str):
                raise InputError(f"Row {row} of {name} is {side!r:.40}, which is not a string.")
        pairs = len(sides) == 2 if pairs is None else pairs
        if pairs != (len(sides) == 2):
            found, wanted = ("one text", "pairs") if pairs else ("a pair", "single texts")
            raise InputError(f"Row {row} of {name} is {found}, and this model reads {wanted}.")
        texts.append((sides[0], sides[1]) if pairs else sides[0])
    return texts


def check_lengths(texts: Sized, values: Any, name: str) -> None:
    """Raise unless there is one value for each text."""
    if (rows := len(as_list(values, name))) != len(texts):
        raise InputError(f"There are {len(texts):,} texts, and {name} has {rows:,} rows.")


def as_numbers(values: Any, name: str) -> np.ndarray:
    """Finite numbers, one a row."""
    numbers = []
    for row, value in enumerate(as_list(values, name)):
        if is_missing(value):
            raise InputError(f"Row {row} of {name} has no number. Fill it in, or leave it out.")
        try:
            numbers.append(float(value))
        except (TypeError, ValueError, OverflowError):
            numbers.append(np.nan)
        if not abs(numbers[-1]) < 1e150:
            raise InputError(f"Row {row} of {name} is {value!r:.40}, which is not a usable number.")
    return np.array(numbers)


def as_weights(sample_weight: Any, texts: Sized) -> np.ndarray:
    """Each row's weight."""
    if sample_weight is None:
        return np.ones(len(texts))
    weights = as_numbers(sample_weight, "sample_weight")
    check_lengths(texts, weights, "sample_weight")
    if (weights < 0).any():
        raise InputError(f"Row {weights.argmin()} of sample_weight is negative.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so no row counts.")
    return weights


def as_validation(validation: Any, pairs: bool) -> tuple[list[Text], Any]:
    """The texts and the targets of `validation=(X, y)`."""
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise InputError("validation is not a pair. Give validation=(texts, labels).")
    texts = as_texts(validation[0], "the validation X", empty=False, pairs=pairs)
    if not texts:
        raise InputError("validation has no rows. Leave it out, and some rows are held out.")
    return texts, validation[1]
