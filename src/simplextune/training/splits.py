"""Which rows are held out. Duplicates of a text stay together, and strata are spread evenly.

`strata` has each row's stratum, such as its class. `groups` has an id that duplicate rows share.
"""

import numpy as np

from simplextune.training.model import Row

NO_FOLD = -1


def duplicate_groups(rows: list[Row]) -> np.ndarray:
    """A group id for each row. Rows with the same tokens have the same id."""
    numbers: dict[tuple[bytes, ...], int] = {}
    keys = (tuple(text.key for text in row) for row in rows)
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def assign_folds(
    strata: np.ndarray, groups: np.ndarray, n_folds: int, random: np.random.Generator
) -> np.ndarray:
    """Each row's fold, or `NO_FOLD`."""
    ranks = _stratified_ranks(strata, groups, random)
    folds = np.where(ranks == NO_FOLD, NO_FOLD, ranks % n_folds)
    # Duplicates with different labels are assigned by their first label, so all rows of another
    # label may land in one fold. Keep one text of such a label out of every fold.
    for stratum in np.unique(strata):
        if np.ptp(folds[strata == stratum]) == 0:
            folds[groups == groups[strata == stratum][0]] = NO_FOLD
    return folds


def hold_out(
    strata: np.ndarray, groups: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """A mask that holds out about `share` of the rows. Every stratum keeps a row to train on."""
    ranks = _stratified_ranks(strata, groups, random)
    held = np.floor((ranks + 1) * share + 0.5) > np.floor(ranks * share + 0.5)
    held &= ranks != NO_FOLD
    for stratum in np.setdiff1d(strata, strata[~held]):
        held[groups == groups[strata == stratum][0]] = False
    return held


def _stratified_ranks(
    strata: np.ndarray, groups: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Number the distinct texts stratum by stratum, in random order within each.

    A stratum's only text gets `NO_FOLD`, since holding it out would leave the stratum no examples.
    """
    _, first_rows, text_of_row = np.unique(groups, return_index=True, return_inverse=True)
    texts_per_stratum = np.bincount(np.unique(np.c_[strata, text_of_row], axis=0)[:, 0])
    alone = np.bincount(text_of_row, weights=texts_per_stratum[strata] == 1) > 0
    order = np.lexsort((random.random(len(first_rows)), strata[first_rows], alone))
    return np.where(alone, NO_FOLD, order.argsort())[text_of_row]
