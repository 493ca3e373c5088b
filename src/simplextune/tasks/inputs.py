"""Validate X, y and weights, and convert them to plain lists. Errors name the bad row."""

import math
import sys
from collections.abc import Iterable, Mapping, Set, Sized
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from simplextune.errors import InputError
from simplextune.tasks.texts import Text

if TYPE_CHECKING:
    import pandas as pd


def is_frame(value: Any) -> TypeGuard["pd.DataFrame"]:
    """Whether a value is a pandas DataFrame. This does not import pandas."""
    return isinstance(value, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def as_rows(values: Any, name: str) -> "list[Any] | np.ndarray | pd.DataFrame":
    """An array or a DataFrame where `values` is a table of several columns, and else a list."""
    if isinstance(values, str | bytes):
        raise InputError(f"{name} is one string. Give a list, with one item for each row.")
    if hasattr(values, "toarray") and not hasattr(values, "iloc"):  # SciPy's sparse matrices
        values = values.toarray()
    elif hasattr(values, "to_pandas"):  # Arrow and Polars
        values = values.to_pandas()
    if getattr(values, "ndim", None) == 2:
        if not is_frame(values):
            values = np.asarray(values if isinstance(values, np.ndarray) else plain(values))
        if values.shape[-1] != 1:
            return values
        values = np.asarray(values, object)[:, 0]
    values = plain(values)
    if not isinstance(values, Iterable) or isinstance(values, Mapping | Set | str):
        raise InputError(
            f"{name} is a {type(values).__name__}. Give a list, an array, a Series or a DataFrame."
        )
    return [plain(value) for value in values]


def as_list(values: Any, name: str) -> list[Any]:
    """One plain Python value for each row. A row of several columns is a list."""
    rows = as_rows(values, name)
    if is_frame(rows):
        rows = rows.to_numpy(dtype=object)
    return plain(rows)


def index_of(X: Any) -> Any:
    """The index of a Series or a DataFrame, and None for anything else."""
    return X.index if hasattr(X, "iloc") else None


def plain(value: Any) -> Any:
    """A NumPy, pandas or torch value as a Python one."""
    return value.tolist() if hasattr(value, "tolist") else value


def is_missing(value: Any) -> bool:
    """Whether a value is None, NaN, or text with nothing in it."""
    if isinstance(value, str):
        return not value.strip()
    if value is None or isinstance(value, float):
        return value is None or math.isnan(value)
    pandas = sys.modules.get("pandas")  # for its own missing values, such as NA
    return pandas is not None and pandas.api.types.is_scalar(value) and bool(pandas.isna(value))


def as_texts(X: Any, name: str = "X", *, empty: bool, pairs: bool | None = None) -> list[Text]:
    """Validate X as texts or pairs of texts.

    `empty` allows empty strings. `pairs` requires pairs if True and single texts if False. With
    None, the first row decides.
    """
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


def as_training_texts(X: Any) -> list[Text]:
    """The texts of `fit`: at least one, and none empty."""
    if texts := as_texts(X, empty=False):
        return texts
    raise InputError("X has no rows, so there is nothing to learn from.")


def pair_names(X: Any) -> tuple[str, str] | None:
    """The column names of a table of pairs. As in scikit-learn, only strings count as names."""
    names = list(getattr(X, "column_names" if hasattr(X, "num_rows") else "columns", ()))
    named = len(names) == 2 and all(isinstance(name, str) for name in names)
    return (names[0], names[1]) if named else None


def check_pair_names(X: Any, expected: tuple[str, str] | None, name: str = "X") -> None:
    """Raise if a table of pairs has other column names than in `fit`, or has them swapped."""
    found = pair_names(X)
    if expected and found and found != expected:
        raise InputError(
            f"The feature names should match those that were passed during fit: {name} has the "
            f"columns {list(found)}, and the model was trained on {list(expected)}, in that order."
        )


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


def as_validation(
    validation: Any, pairs: bool, names: tuple[str, str] | None
) -> tuple[list[Text], Any]:
    """The texts and the targets of `validation=(X, y)`."""
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise InputError("validation is not a pair. Give validation=(texts, labels).")
    check_pair_names(validation[0], names, "the validation X")
    texts = as_texts(validation[0], "the validation X", empty=False, pairs=pairs)
    if not texts:
        raise InputError("validation has no rows. Leave it out, and some rows are held out.")
    return texts, validation[1]
