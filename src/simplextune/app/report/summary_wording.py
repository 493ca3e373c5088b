"""The sentences of a file's summary, which the terminal and the page share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from simplextune.app.report.novelty_wording import HOW_TO_TEST_NOVELTY, novelty
from simplextune.app.report.wording import number
from simplextune.audit.estimates import Interval
from simplextune.errors import count

if TYPE_CHECKING:
    from simplextune.app.workflow.summary import FileSummary, GroupChange

CHANGE_MAY_BE_NEW = (
    "The file also holds a new kind of text. The model mistakes it for what it knows, which can "
    "look like a change."
)


def speller(summary: "FileSummary") -> Callable[[float], str]:
    """The function that formats the summary's means: as percentages, or as plain numbers."""
    return "{:.1%}".format if summary.labels else number


def span(interval: Interval, spell: Callable[[float], str] = "{:.1%}".format) -> str:
    """The interval as "low to high", or "" if the estimate has no interval."""
    low, high = interval["low"], interval["high"]
    return "" if low is None or high is None else f"{spell(low)} to {spell(high)}"


def basis(summary: "FileSummary") -> str:
    """A sentence with the numbers of rows: in all, labelled by the user, and audited."""
    whole = summary.whole
    parts = [f"{whole.known:,} labelled by you"] if whole.known else []
    parts += [f"{whole.audited:,} audited at random"] if whole.audited else []
    return f"{count(whole.rows, 'row')}{': ' if parts else ''}{', '.join(parts)}."


def guess_warning(summary: "FileSummary") -> str:
    what = "These shares are" if summary.labels else "This mean is"
    lack = "The audit is too small" if summary.whole.audited else "There is no audit"
    return f"{what} the model's guess, and may be well off. {lack}, so there is no interval."


def accuracy(summary: "FileSummary") -> str:
    """The accuracy, where the audit gives one."""
    if (found := summary.whole.accuracy) is None:
        return ""
    whole = summary.whole
    rows = "the rows that you did not label" if whole.known else "this file"
    if whole.known == whole.rows:
        return f"Accuracy on the rows that were not trained on is {found['estimate']:.1%}."
    strict = "" if summary.exclusive else " A row is right only if all of its labels are."
    return f"Accuracy on {rows} is {found['estimate']:.1%} (95% interval: {span(found)}).{strict}"


def threshold(summary: "FileSummary") -> str:
    """A sentence on the auto-accept threshold, or on why the audit does not give one."""
    whole, target = summary.whole, f"{100 * summary.target_accuracy:g}%"
    if not summary.labels or not whole.audited:
        return ""
    if safe := whole.auto_accept:
        rows = "the rows that you did not label" if whole.known else "the rows"
        return (
            f"Rows with a confidence of {safe['min_confidence']} or more can go unchecked. They "
            f"are {safe['share']:.0%} of {rows}, and at least {target} of them are right (with 95% "
            "confidence)."
        )
    if more := summary.more_rows_needed:
        return (
            f"The audit is too small to show that any rows are {target} right. At the error rates "
            f"seen so far, it needs about {more:,} more rows."
        )
    return (
        f"No rows can go unchecked at {target} accuracy. Even the most confident ones were wrong "
        "too often for a larger audit to be likely to help."
    )


def change(summary: "FileSummary", found: "GroupChange") -> str:
    """A sentence on one change between groups, from predictions not corrected by the audit."""
    spell, subject = speller(summary), found.label or "The mean"
    before, after, rose = spell(found.before), spell(found.after), found.after > found.before
    if found.compared_with is not None:
        verb = "rose" if rose else "fell"
        return (
            f"{subject} {verb} from {before} in {found.compared_with} to {after} in {found.group}."
        )
    side = "higher" if rose else "lower"
    return f"{subject} is {side} in {found.group} ({after}) than in the other rows ({before})."


def whats_new(summary: "FileSummary") -> str:
    rows = summary.whole.rows
    line = novelty(summary.novelty, round(summary.novelty.unfamiliar_share * rows), rows)
    return f"{line} {HOW_TO_TEST_NOVELTY}" if summary.novelty.is_new is None else line


def method(summary: "FileSummary", backbone: str, training_rows: int) -> str:
    """One paragraph that says how the figures were made, for the reader to paste."""
    whole, spell = summary.whole, "{:.0%}".format
    verb, figures = ("categorised", "shares") if summary.labels else ("scored", "mean")
    learnt = count(training_rows, "labelled example") if training_rows else "the class names"
    sentences = [
        f"The {count(whole.rows, 'text')} in {summary.file_name} were {verb} with a language model "
        f"({backbone}, adapted with simplextune on {learnt})."
    ]
    if whole.known:
        sentences.append(f"{whole.known:,} of them had been labelled, and count as labelled.")
    if whole.is_guess:
        sentences.append(
            f"No random sample was checked, so the {figures} given here come from the model's "
            "unverified predictions, and have no margin of error."
        )
    elif whole.audited:
        rest = "the others" if whole.known else "them"
        sentences.append(
            f"A uniformly random sample of {whole.audited:,} of {rest} was labelled as a check, "
            f"and used to correct the model's {figures} by prediction-powered inference "
            "(Angelopoulos et al., 2023). The 95% confidence intervals take those labels as true, "
            "and hold however accurate the model is."
        )
        if whole.accuracy:
            sentences.append(
                f"The model's accuracy is estimated at {spell(whole.accuracy['estimate'])} "
                f"({span(whole.accuracy, spell)})."
            )
    if summary.groups:
        test = "Fisher's exact test" if summary.labels else "Welch's t-test"
        sentences.append(
            f"Differences by {'month' if summary.by_month else summary.by} were tested on the "
            f"model's predictions ({test}, with Bonferroni's correction, at the 5% level)."
        )
    return " ".join(sentences)
