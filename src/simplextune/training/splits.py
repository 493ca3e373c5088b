"""Which rows are held out. Copies of one text stay together, and strata are spread evenly."""

import numpy as np

NEVER = -1


def _turns(strata: np.ndarray, copies: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Number the distinct texts stratum by stratum, at random within each.

    The only text of its stratum gets `NEVER`: a model that has not seen it cannot know its class.
    """
    _, first_rows, text_of_row = np.unique(copies, return_index=True, return_inverse=True)
    texts_per_stratum = np.bincount(np.unique(np.c_[strata, text_of_row], axis=0)[:, 0])
    alone = np.bincount(text_of_row, weights=texts_per_stratum[strata] == 1) > 0
    order = np.lexsort((random.random(len(first_rows)), strata[first_rows], alone))
    return np.where(alone, NEVER, order.argsort())[text_of_row]


def deal_folds(
    strata: np.ndarray, copies: np.ndarray, n_folds: int, random: np.random.Generator
) -> np.ndarray:
    """Each row's fold, or `NEVER`. Rows of equal `copies` hold the same text."""
    turns = _turns(strata, copies, random)
    return np.where(turns == NEVER, NEVER, turns % n_folds)


def hold_out(
    strata: np.ndarray, copies: np.ndarray, share: float, random: np.random.Generator
) -> np.ndarray:
    """Mark about `share` of the rows. Every stratum keeps a row to train on."""
    turns = _turns(strata, copies, random)
    held = (turns != NEVER) & (np.floor((turns + 1) * share + 0.5) > np.floor(turns * share + 0.5))
    for stratum in np.setdiff1d(strata, strata[~held]):
        held[copies == copies[strata == stratum][0]] = False
    return held
