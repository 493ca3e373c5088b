"""Matching filled audit sheets to the rows of their file, and checking that they are valid samples.

An audit's figures hold only if its rows are a uniformly random sample of the file that the model
was not trained on. Each check here looks for a sign that they are not.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer

from simplextune.app.tables import Table
from simplextune.app.tables.cells import fold, is_void, quote
from simplextune.app.workflow import selection
from simplextune.app.workflow.columns import answer_columns
from simplextune.app.workflow.label_cells import join_labels
from simplextune.app.workflow.model_info import Columns, ModelInfo
from simplextune.app.workflow.options import DataOptions
from simplextune.app.workflow.sampling import how_to_give_no_label, sample_label_columns
from simplextune.app.workflow.sheet import Sheet
from simplextune.app.workflow.sources import NO_ANSWER
from simplextune.audit.figures import Grouping
from simplextune.errors import InputError, collect_notices, count, listing, notify
from simplextune.tasks import LabelSets, Manifest, Text
from simplextune.tasks.texts import sides_of, text_key

# A p-value below this is taken for a sign that the audit is not random.
_SUSPICIOUS = 0.001
# Up to this share of an audit's texts may have been edited since it was drawn.
_MOST_UNMATCHED = 0.1
# Fewer rows cannot show that they look random, and more add nothing.
_FEWEST_TO_COMPARE, _MOST_TO_COMPARE = 30, 1000
_PERMUTATIONS, _CHARACTERS_READ = 99, 500
_NO_CATEGORY = None, NO_ANSWER, [NO_ANSWER]  # what an audit may say of a non-answer
_DRAW_AGAIN = "Draw an audit with simplextune sample"


@dataclass
class Audit:
    """What the audit sheets say about a file's rows.

    Attributes
    ----------
    answers : dict
        For each audited row, its label in each sheet that has it, by the sheet's name.
    from_files : bool
        Whether the sheets came from the user, so that nothing vouches for how they were drawn.
    doubts : list of str
        The notices about the sheets.
    """

    answers: dict[int, dict[str, Any]] = field(default_factory=dict)
    from_files: bool = False
    doubts: list[str] = field(default_factory=list)

    @property
    def labels(self) -> dict[int, Any]:
        """The label of each row on which the sheets agree."""
        found = {row: distinct_labels(each.values()) for row, each in self.answers.items()}
        return {row: labels[0] for row, labels in found.items() if len(labels) == 1}

    @property
    def disputed(self) -> list[int]:
        """The rows that the sheets label differently."""
        return sorted(self.answers.keys() - self.labels.keys())

    def draws(self, rows: int) -> list[np.ndarray]:
        """A mask of each sheet's rows, in a file of this many."""
        found: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(rows, bool))
        for row, answers in self.answers.items():
            for name in answers:
                found[name][row] = True
        return list(found.values())


def read_audits(paths: Sequence[str], sheet: Sheet, info: ModelInfo, options: DataOptions) -> Audit:
    """Read and merge the filled audit sheets of a whole file. Their order does not matter."""
    # `sample` writes a new file, so the worksheet and the encoding of DATA say nothing about it.
    plain, table = replace(options, sheet=None, encoding=None), sheet.table
    forms = _by_name([plain.read_another(path, table) for path in paths])
    rows_of = defaultdict(list)
    # In a random order, so that an audited text with many copies favours no part of the file.
    for row in np.random.default_rng(0).permutation(len(sheet)).tolist():
        if (text := sheet.texts[row]) is not None:
            rows_of[text_key(text)].append(row)
    answers: dict[int, dict[str, Any]] = defaultdict(dict)
    with collect_notices(forward=True) as doubts:
        for name, each in forms.items():
            columns = _columns(each, table, sheet.columns, info, options)
            form = Sheet.parse(each, columns, sheet.kind, sheet.code_book)
            if form.categories and set(form.categories).isdisjoint(info.labels):
                raise InputError(
                    f"{name} holds none of the model's categories: {listing(info.labels)}. Choose "
                    "the column of labels with --label."
                )
            rows = {
                index: row
                for index, row in _match(form, table, rows_of).items()
                if row not in sheet.set_apart or form.labels[index] not in _NO_CATEGORY
            }
            _check_form(form, table, rows)
            for index, row in rows.items():
                if row is not None and form.labels[index] is not None:
                    answers[row][name] = form.labels[index]
        audit = Audit(dict(sorted(answers.items())), from_files=bool(paths))
        if disputed := audit.disputed:
            cases = (f"{table.where(row)} is {spell_labels(answers[row])}" for row in disputed)
            notify(
                f"The audits disagree on {count(len(disputed), 'row')}: {listing(cases, 3)}. To "
                "settle a row, give it the same label in each sheet."
            )
    return replace(audit, doubts=list(map(str, doubts)))


def distinct_labels(labels: Iterable[Any]) -> list[Any]:
    """The different ones among a row's labels, each a category, a list of them or a number."""
    return list({frozenset(x) if isinstance(x, list) else x: x for x in labels}.values())


def spell_labels(labels: dict[str, Any]) -> str:
    """A row's label in each file, for a message."""
    return " and ".join(
        f"{quote(join_labels(label) if isinstance(label, list) else label)} in {name}"
        for name, label in labels.items()
    )


def _by_name(sheets: Sequence[Table]) -> dict[str, Table]:
    """The sheets in an order of their own. Those from two folders may have one name."""
    found: dict[str, Table] = {}
    for sheet in sorted(sheets, key=lambda sheet: (sheet.name, repr(sheet.rows))):
        found[f"{sheet.name} ({len(found) + 1})" if sheet.name in found else sheet.name] = sheet
    return found


def _columns(
    sheet: Table, table: Table, columns: Columns, info: ModelInfo, options: DataOptions
) -> Columns:
    """The sheet's text columns, and the first likely label column that has anything in it."""
    present = [name for name in columns.text if sheet.matching(name)]
    named = DataOptions(present if present == columns.text else None, columns.pair)
    with collect_notices():
        found = selection.columns_for_model(sheet, named, info)
    of_sample = sample_label_columns(table, columns.text, columns.pair)
    obvious = sample_label_columns(sheet, found.text, found.pair)
    candidates = [options.label] if options.label else [of_sample, columns.label, obvious]
    for names in candidates:
        own = [sheet.spelling(name) for name in names]
        if all(x in sheet.columns for x in own) and any(
            not is_void(cell) for name in own for cell in sheet.column(name)
        ):
            return found.model_copy(update={"label": own})
    empty = next((names[0] for names in candidates if sheet.matching(names[0])), candidates[0][0])
    raise InputError(
        f"No row of {sheet.name} has a label. Fill in the column {quote(empty)} and "
        "save the file, or choose another column with --label."
    )


def _match(
    form: Sheet, table: Table, rows_of: dict[tuple[str, ...], list[int]]
) -> dict[int, int | None]:
    """For each sheet row with a text, a row of the table with that text, or None if none is left.

    Among copies of a text, it is the one whose other cells, such as an id, agree best.
    """
    sheet, own = form.table, form.columns
    shared = [
        (position, table.columns.index(table.spelling(name)))
        for position, name in enumerate(sheet.columns)
        if table.matching(name) and name not in (*own.text, *own.label)
    ]

    def agreement(index: int, row: int) -> int:
        return sum(fold(sheet.rows[index][i]) == fold(table.rows[row][j]) for i, j in shared)

    found: dict[int, int | None] = {}
    taken: set[int | None] = set()
    for index, text in enumerate(form.texts):
        if text is not None:
            free = (row for row in rows_of.get(text_key(text), ()) if row not in taken)
            found[index] = max(free, key=lambda row: agreement(index, row), default=None)
            taken.add(found[index])
    return found


def _check_form(form: Sheet, table: Table, rows: dict[int, int | None]) -> None:
    sheet, own = form.table, form.columns
    foreign = [index for index, row in rows.items() if row is None]
    if len(foreign) > _MOST_UNMATCHED * len(rows):
        raise InputError(
            f"{len(foreign):,} of the {count(len(rows), 'row')} of {sheet.name} are not in "
            f"{table.name}, or not that often ({sheet.where(*foreign)}). An audit speaks only for "
            f"the file that it was drawn from. {_DRAW_AGAIN} {table.name}."
        )
    if foreign:
        notify(
            f"Left out {count(len(foreign), 'audited row')} whose text is not in {table.name}, or "
            f"not that often: {sheet.where(*foreign)}."
        )
    blank = [index for index in rows if form.labels[index] is None]
    if len(blank) == len(rows):
        raise InputError(
            f"No row of {sheet.name} has a label of yours in the column {quote(own.label[0])}. "
            f"{_DRAW_AGAIN}, and fill it in."
        )
    if blank:
        stopped_early = blank == list(rows)[-len(blank) :]
        notify(
            f"{len(blank):,} of the {count(len(rows), 'audited row')} are blank, and are left out "
            f"({sheet.where(*blank)}). "
            + (
                "They are the last rows, so the audit is only smaller, unless you sorted the sheet."
                if stopped_early
                else "If they are the hard ones, the figures are biased. Label them all."
            )
            + (f" {how_to_give_no_label(own.label)}" if form.kind is LabelSets else "")
        )
    if shown := sorted(answer_columns(sheet) - {*own.text, *own.label}):
        notify(
            f"{sheet.name} shows a model's answers ({listing(map(quote, shown), 2)}), so it is not "
            "a blind audit. If its rows were picked by suggest or by you, and not at random, the "
            f"figures do not hold. {_DRAW_AGAIN}."
        )


def find_strata(
    draws: Sequence[np.ndarray], groupings: Sequence[Grouping], rows: int
) -> np.ndarray:
    """Number the parts of the file that were audited apart, such as months that were stacked.

    A sheet that was drawn from the whole file is spread over any groups as their sizes are. If one
    is not, each group of the grouping that shows it most clearly is a stratum.
    """
    strata, least = np.zeros(rows, int), _SUSPICIOUS
    for grouping in groupings:
        members = np.array(list(grouping.members.values()))
        for drawn in draws if grouping.splits_the_rows else ():
            seen, urn = members[:, drawn].sum(axis=1), (rows, members.sum(axis=1), drawn.sum())
            tails = stats.hypergeom.cdf(seen, *urn), stats.hypergeom.sf(seen - 1, *urn)
            if (p_value := len(members) * np.min(tails)) < least:
                strata, least = members.argmax(axis=0), p_value
    return strata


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


def warn_unless_random(audited: np.ndarray, uncertainty: np.ndarray) -> None:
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
                f"The audited rows {sign}, so they do not look randomly drawn, and the figures "
                f"may not hold. {_DRAW_AGAIN}. If they were drawn from one group of the rows, "
                "name its column with --by."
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
