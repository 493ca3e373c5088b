"""Statistical checks that an audit is valid.

An audit's figures hold only if its rows are a uniformly random sample that the model was not
trained on.
"""

from collections.abc import Sequence

import numpy as np
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer

from simplextune.audit.figures import Grouping
from simplextune.errors import InputError, count, notify
from simplextune.tasks import Manifest, Text
from simplextune.tasks.texts import sides_of

DRAW_AGAIN = "Draw an audit with simplextune sample"
# A p-value below this is taken for a sign that the audit is not random.
_SUSPICIOUS = 0.001
# Fewer rows cannot show that they look random, and more add nothing.
_FEWEST_TO_COMPARE, _MOST_TO_COMPARE = 30, 1000
_PERMUTATIONS, _CHARACTERS_READ = 99, 500


def find_strata(
    draws: Sequence[np.ndarray], groupings: Sequence[Grouping], rows: int
) -> tuple[np.ndarray, list[str]]:
    """Number and name the parts of the file that were audited apart, such as stacked months.

    A sheet that was drawn from the whole file is spread over any groups as their sizes are. If one
    is not, each group of the grouping that shows it most clearly is a stratum.
    """
    strata, names, least = np.zeros(rows, int), [""], _SUSPICIOUS
    for grouping in groupings:
        members = np.array(list(grouping.members.values()))
        for drawn in draws if grouping.splits_the_rows else ():
            seen, urn = members[:, drawn].sum(axis=1), (rows, members.sum(axis=1), drawn.sum())
            tails = stats.hypergeom.cdf(seen, *urn), stats.hypergeom.sf(seen - 1, *urn)
            if (p_value := len(members) * np.min(tails)) < least:
                strata, names, least = members.argmax(axis=0), list(grouping.members), p_value
    return strata, names


def check_not_trained_on(audited: np.ndarray, trained_on: np.ndarray, strata: np.ndarray) -> None:
    """Refuse an audit that has more training rows than a random draw would. Both are masks."""
    if not (both := int((audited & trained_on).sum())):
        return
    fact = f"The model was trained on {both:,} of the {count(int(audited.sum()), 'audited row')}"
    if both > audited.sum() / 2 or overlaps_beyond_chance(audited, trained_on, strata).any():
        raise InputError(
            f"{fact}, so the audit would flatter it. Train again without the audit, or draw a new "
            "one with simplextune sample and another --seed."
        )
    notify(f"{fact}. That is no more than a random draw from this file would hold.")


def warn_if_training_rows_are_unknown(manifest: Manifest) -> None:
    """A bundle, or a model from the Hub, keeps no trace of its training texts."""
    if manifest.rows and not manifest.text_hashes:
        notify(
            "This copy of the model does not know which rows it was trained on. Score it only on "
            "other rows, or use the folder that train wrote."
        )


def overlaps_beyond_chance(
    audited: np.ndarray, marked: np.ndarray, strata: np.ndarray
) -> np.ndarray:
    """For each row, whether its stratum's audit holds far more marked rows than their share."""
    both, *urn = (
        np.bincount(strata, x).astype(int) for x in (audited & marked, None, marked, audited)
    )
    return (stats.hypergeom.sf(both - 1, *urn) < _SUSPICIOUS)[strata]


def warn_unless_random(audited: np.ndarray, uncertainty: np.ndarray, name: str) -> None:
    """Compare a stratum's audited rows with its others, by position and by uncertainty."""
    if audited.all() or not audited.any():
        return
    signs = {
        "come from only part of the file": np.arange(len(audited)),
        "are harder or easier for the model than the rest": uncertainty,
    }
    for sign, values in signs.items():
        if stats.ks_2samp(values[audited], values[~audited], method="asymp").pvalue < _SUSPICIOUS:
            notify(
                f"The audited rows of {name} {sign}, so they do not look randomly drawn, and the "
                f"figures may not hold. {DRAW_AGAIN}. If they were drawn from one group of the "
                "rows, name its column with --by."
            )
            return


def looks_random(texts: Sequence[Text], chosen: np.ndarray, others: np.ndarray) -> bool:
    """Whether some rows are worded like the others, by a permutation test at the 5% level.

    Rows that `suggest` or a search picked are not. No model is asked, since it would tell its own
    training rows from any others.
    """
    if min(chosen.sum(), others.sum()) < _FEWEST_TO_COMPARE:
        return False
    random = np.random.default_rng(0)
    ours, theirs = (random.permutation(x.nonzero()[0])[:_MOST_TO_COMPARE] for x in (chosen, others))
    words = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True, max_features=20_000
    ).fit_transform(
        " ".join(sides_of(texts[row]))[:_CHARACTERS_READ] + "." for row in np.r_[ours, theirs]
    )
    sides = np.r_[np.full(len(ours), 1 / len(ours)), np.full(len(theirs), -1 / len(theirs))]
    splits = np.array([sides, *(random.permutation(sides) for _ in range(_PERMUTATIONS))])
    gaps = np.square(splits @ words).sum(axis=1)
    return bool(np.mean(gaps >= gaps[0]) > 0.05)
