"""A file's summary in sentences, which the terminal and the page share, and as one HTML page."""

from dataclasses import dataclass

from simplextune.app.report.charts import Axis
from simplextune.app.report.pages import render_template
from simplextune.app.report.wording import number, whats_new
from simplextune.app.workflow.audits import spell_labels
from simplextune.app.workflow.summarizing import FileSummary
from simplextune.audit.figures import Breakdown, Change, Interval
from simplextune.errors import count

MOST_TRENDS = 6


@dataclass
class Sentences:
    """What is said of a summary. A sentence that does not apply is empty."""

    summary: FileSummary

    def spell(self, value: float) -> str:
        """One of the summary's means: a percentage, or a plain number."""
        return f"{value:.1%}" if self.summary.labels else number(value)

    def span(self, interval: Interval) -> str:
        """The interval as "low to high", or "" if the estimate has none."""
        low, high = interval["low"], interval["high"]
        return "" if low is None or high is None else f"{self.spell(low)} to {self.spell(high)}"

    @property
    def basis(self) -> str:
        """The numbers of rows: in all, labelled, audited and set apart."""
        whole, apart = self.summary.whole, self.summary.non_answers
        parts = [f"{whole.known:,} already labelled"] if whole.known else []
        parts += [f"{whole.audited:,} audited at random"] if whole.audited else []
        line = f"{count(whole.rows, 'row')}{': ' if parts else ''}{', '.join(parts)}."
        return line + f' Not counted: {count(apart, "non-answer")}, such as "n/a".' * bool(apart)

    @property
    def unchecked(self) -> str:
        """What no audit backs."""
        summary, whole = self.summary, self.summary.whole
        if not summary.unaudited:
            return ""
        if not whole.is_guess:
            return (
                f"No audit was drawn from {summary.unaudited:,} of the rows. Their part in the "
                "figures is the model's guess, and the intervals allow for any answer there."
            )
        what = "These shares are" if summary.labels else "This mean is"
        source = "the model's guess, with your labels" if whole.known else "the model's guess"
        lack = "The audit does not cover the file" if whole.audited else "There is no audit"
        return f"{what} {source}, and may be well off. {lack}, so there is no interval."

    @property
    def accuracy(self) -> str:
        whole = self.summary.whole
        if (found := whole.accuracy) is None:
            return ""
        value = self.spell(found["estimate"])
        if whole.known == whole.rows:
            return f"Accuracy on the rows that were not trained on is {value}."
        rows = "the rows that had no label" if whole.known else "this file"
        strict = "" if self.summary.exclusive else " A row is right only if all its categories are."
        return f"Accuracy on {rows} is {value} (95% interval: {self.span(found)}).{strict}"

    @property
    def threshold(self) -> str:
        """The auto-accept threshold, or why the audit does not give one."""
        summary, whole = self.summary, self.summary.whole
        target = f"{100 * summary.target_accuracy:g}%"
        if not summary.labels or not whole.audited or summary.unaudited:
            return ""
        if safe := whole.auto_accept:
            rows = "the rows that had no label" if whole.known else "the rows"
            return (
                f"Rows with a confidence of {safe['min_confidence']} or more can go unchecked. "
                f"They are {safe['share']:.0%} of {rows}, and at least {target} of them are right "
                "(with 95% confidence)."
            )
        if more := summary.more_rows_needed:
            return (
                f"The audit is too small to show that any rows are {target} right. At the error "
                f"rates seen so far, it needs about {more:,} more rows."
            )
        return (
            f"No rows can go unchecked at {target} accuracy. Even the most confident ones were "
            "wrong too often for a larger audit to be likely to help."
        )

    @property
    def disagreements(self) -> str:
        if not (rows := len(self.summary.disagreements)):
            return ""
        return (
            f"The labels disagree on {count(rows, 'row')}. Until the files are made to agree, each "
            "of a row's labels counts equally."
        )

    @property
    def whats_new(self) -> str:
        return whats_new(self.summary.novelty, self.summary.whole.rows)

    def verdict(self, breakdown: Breakdown) -> str:
        """What is known of the differences between the groups, before any are listed."""
        groups = "the groups" if breakdown.grouping.previous is None else "a group's months"
        groups = "the months" if breakdown.grouping.is_months else groups
        if len(breakdown.groups) < 2:
            return "There is only one group, so nothing to compare."
        if breakdown.differs:
            rest = "" if self.summary.whole.is_exact else " The audit cannot tell about the others."
            return f"The marked differences are beyond chance.{rest}"
        if breakdown.differs is False:
            return f"{groups.capitalize()} differ no more than chance would make them."
        if not self.summary.whole.audited:
            return f"Without an audit, we cannot tell whether {groups} differ."
        return (
            f"The audit cannot tell whether {groups} differ: chance and its margins could explain "
            "each gap. That does not show that they are alike."
        )

    def change(self, found: Change) -> str:
        subject = [*self.summary.labels, "The mean"][found.column]
        before, after = self.spell(found.before), self.spell(found.after)
        rose, group = found.after > found.before, found.group
        if found.compared_with is not None:
            verb = "rose" if rose else "fell"
            return f"{subject} {verb} from {before} in {found.compared_with} to {after} in {group}."
        side = "higher" if rose else "lower"
        return f"{subject} is {side} in {group} ({after}) than in the other rows ({before})."

    def method(self, backbone: str, training_rows: int) -> str:
        """One paragraph that says how the figures were made, for the reader to paste."""
        summary, whole = self.summary, self.summary.whole
        verb, figures = ("categorised", "shares") if summary.labels else ("scored", "mean")
        learnt = count(training_rows, "labelled example") if training_rows else "the code book"
        sentences = [
            f"The {count(whole.rows, 'text')} in {summary.file_name} were {verb} with a language "
            f"model ({backbone}, adapted with simplextune on {learnt})."
        ]
        if summary.non_answers:
            sentences.append(f"Another {summary.non_answers:,} gave no answer, and were left out.")
        if whole.known:
            sentences.append(f"{whole.known:,} had been labelled, and count as labelled.")
        if whole.is_guess:
            sentences.append(
                f"No random sample of the whole file was checked, so no margin of error is given "
                f"for the {figures}."
            )
        elif whole.audited:
            sentences.append(
                f"A random sample of {whole.audited:,}{' of the others' * bool(whole.known)} was "
                f"labelled as a check, and used to correct the model's {figures} by "
                "prediction-powered inference (Angelopoulos et al., 2023). The 95% confidence "
                "intervals take those labels as true, and hold however accurate the model is."
            )
            sentences += filter(None, [self.unchecked, self.accuracy])
        if summary.breakdowns and (whole.audited or whole.is_exact):
            sentences.append(
                "Differences between groups were tested on the corrected figures, allowing for "
                "their margins and for chance, with Bonferroni's correction, at the 5% level."
            )
        return " ".join(sentences)


def render_summary(summary: FileSummary, backbone: str, training_rows: int) -> str:
    """The page. The backbone's id and the number of training rows go into its method paragraph."""
    say = Sentences(summary)
    ends = [x for mean in summary.whole.means for x in mean.values() if isinstance(x, float)]
    return render_template(
        "summary.html",
        summary=summary,
        say=say,
        spell_labels=spell_labels,
        axis=_axis(summary, ends),
        sections=[(each, *_trends(summary, each)) for each in summary.breakdowns],
        method=say.method(backbone.replace("\\", "/").rpartition("/")[2], training_rows),
    )


def _trends(summary: FileSummary, breakdown: Breakdown) -> tuple[list[int], Axis]:
    """The columns to chart (those that changed, and then the commonest) and their shared axis."""
    changed = {change.column for change in breakdown.changes}
    chosen = sorted(summary.order, key=lambda index: index not in changed)[:MOST_TRENDS]
    # The scale follows the estimates, since the interval of a small group can span everything.
    values = [x.means[index]["estimate"] for x in breakdown.groups.values() for index in chosen]
    margin = 0.25 * (max(values) - (0 if summary.labels else min(values)))
    axis = _axis(summary, [min(values) - margin, max(values) + margin])
    return [index for index in summary.order if index in chosen], axis


def _axis(summary: FileSummary, values: list[float]) -> Axis:
    if not summary.labels:
        return Axis.around("", min(values), max(values))
    ticks = Axis.around("", 0, min(max(*values, 0.01), 1), least_step=0.01).ticks
    return Axis("", ticks, "{:.0%}".format)
