"""A summary in plain sentences, which the terminal, the page and both reports share."""

from collections.abc import Sequence
from dataclasses import dataclass

from simplextune.app.report.wording import whats_new, without_folder
from simplextune.app.workflow.summary import MARGIN, Column, FileSummary
from simplextune.audit.estimates import FEWEST_TO_PLAN
from simplextune.audit.figures import Change, Figures, Interval
from simplextune.errors import count, listing
from simplextune.tasks.metrics import format_number

_LEADING = 3  # how many of a kind the findings name


@dataclass
class Sentences:
    """What is said of a summary. A sentence that does not apply is empty."""

    summary: FileSummary

    def spell(self, value: float) -> str:
        """One of the summary's means: a percentage, or a plain number."""
        return f"{value:.1%}" if self.summary.labels else format_number(value)

    def roughly(self, interval: Interval) -> tuple[str, str]:
        """An estimate and its likely range, with whole percentages unless they are small."""
        is_large = self.summary.labels and interval["estimate"] >= 0.05
        spell = "{:.0%}".format if is_large else self.spell
        low, high = interval["low"], interval["high"]
        has_range = low is not None and high is not None and low < high
        span = f" (likely range {spell(low or 0)} to {spell(high or 0)})" if has_range else ""
        return spell(interval["estimate"]), span

    def span(self, interval: Interval) -> str:
        """The interval as "low to high", or "" if the estimate has none."""
        low, high = interval["low"], interval["high"]
        return "" if low is None or high is None else f"{self.spell(low)} to {self.spell(high)}"

    @property
    def findings(self) -> list[str]:
        """What a reader who reads nothing else should know."""
        summary = self.summary
        found = [self._largest(kind) for kind in summary.compared if kind != "sentiment"]
        found += self._sentiment_findings()
        verdicts: dict[str, list[str]] = {}
        for index, breakdown in enumerate(summary.breakdowns):
            if changes := self.changes(index)[:_LEADING]:
                found.append(" ".join(sentence for _, sentence in changes))
            elif len(breakdown.grouping.by) == 1 and len(breakdown.groups) > 1:
                verdicts.setdefault(self.verdict(index, "the groups"), []).append(self.by(index))
        found += [f"By {' and by '.join(names)}: {said}" for said, names in verdicts.items()]
        return found + [self.whats_new] * bool(summary.novelty.is_new)

    def _largest(self, kind: str) -> str:
        level = self.summary.compared[kind]
        first, *others = (Column(kind, level, index) for index in level.order[:_LEADING])
        hedge = {"guess": "perhaps ", "estimate": "about ", "counted": ""}[basis_of(level.whole)]
        value, span = self.roughly(first.mean())
        if not level.names:
            return f"The mean is {hedge}{value}{span}."
        noun = "parent category" if kind == "parent" else "category"
        return (
            f"The commonest {noun} is {self._name(first)}, in {hedge}{value} of the rows{span}."
        ) + f" Next: {self._listed(others)}." * bool(others)

    def _sentiment_findings(self) -> list[str]:
        summary, found = self.summary, []
        for index, column in enumerate(summary.sentiment_columns[:2]):
            parts = [x[index] for x in map(summary.by_sentiment, summary.outline) if x]
            parts = [x for x in parts if x.count()["estimate"]]
            parts.sort(key=lambda part: -part.mean()["estimate"])
            value, span = self.roughly(column.mean())
            found.append(
                f"{value} of the rows are {column.name} about something"
                + (" (a guess)" if column.level.whole.is_guess else span)
                + f", most often {self._listed(parts[:_LEADING])}" * bool(parts)
                + "."
            )
        return found

    def _listed(self, columns: Sequence[Column]) -> str:
        return _joined([f"{self._name(x)} ({self.roughly(x.mean())[0]})" for x in columns])

    def _name(self, column: Column) -> str:
        return f"“{column.name[0] if isinstance(column.name, tuple) else column.name}”"

    @property
    def question(self) -> str:
        """Which of the file's texts are summarised, since it may answer several questions."""
        columns = self.summary.rows.data.sheets[0].columns
        names = [f"“{name}”" for name in (*columns.text, columns.pair) if name]
        return f"The texts are those under {_joined(names)}."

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
            names = listing((x.name for x in summary.audits if x.is_guess), 3) or "too few audited"
            return (
                f"No audit was drawn from {summary.unaudited:,} of the rows ({names}). Their part "
                "in the figures is the model's guess, and the intervals allow for any answer there."
            )
        what = "These shares are" if summary.labels else "This mean is"
        source = "the model's guess, with your labels" if whole.known else "the model's guess"
        lack = "The audit does not cover the file" if whole.audited else "There is no audit"
        return f"{what} {source}, and may be well off. {lack}, so there is no interval."

    @property
    def unchecked_sentiment(self) -> str:
        summary = self.summary
        if self.sentiment_is_guess:
            return "The sentiments are the model's guess, which no audit has checked."
        if summary.unaudited_sentiments <= summary.unaudited:
            return ""
        return (
            f"No audit has checked the sentiments of {summary.unaudited_sentiments:,} of the rows. "
            "They are the model's guess, and the intervals allow for any answer there."
        )

    @property
    def sentiment_is_guess(self) -> bool:
        return bool(self.summary.sentiments and self.summary.sentiments.whole.is_guess)

    @property
    def next_audit(self) -> str:
        """How large an audit each part that has none needs."""
        summary = self.summary
        plans = [x for x in summary.audits if x.is_guess and x.rows_needed]
        if not plans:
            return ""
        sizes = listing(f"{x.rows_needed:,} rows of {x.name}" for x in plans)
        aim = f"To know each share to within {100 * MARGIN:g} points, audit"
        if summary.whole.audited < FEWEST_TO_PLAN:
            return f"{aim} at most {sizes}. The better the model, the fewer will do."
        return f"{aim} about {sizes}, going by the model's errors in the audits so far."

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
            f"The labels disagree on {count(rows, 'row')}. Until they are settled, each "
            "of a row's labels counts equally."
        )

    @property
    def whats_new(self) -> str:
        return whats_new(self.summary.novelty, self.summary.whole.rows)

    def by(self, index: int) -> str:
        """What makes a breakdown's groups, such as "Service and month"."""
        groupings = [each.grouping for each in self.summary.breakdowns]
        dates = [each.name for each in groupings if each.is_months]
        return " and ".join("month" if dates == [x] else x for x in groupings[index].by)

    def verdict(self, index: int, groups: str = "") -> str:
        """What is known of the differences between the groups, before any are listed."""
        breakdown, differs = self.summary.breakdowns[index], self.summary.differs(index)
        months = "the months" if breakdown.grouping.is_months else "a group's months"
        groups = groups or ("the groups" if breakdown.grouping.previous is None else months)
        if len(breakdown.groups) < 2:
            return "There is only one group, so nothing to compare."
        if differs:
            rest = "" if self.summary.whole.is_exact else " The audit cannot tell about the others."
            return f"The marked differences are beyond chance.{rest}"
        if differs is False:
            return f"{groups.capitalize()} differ no more than chance would make them."
        if not self.summary.whole.audited:
            return f"Without an audit, we cannot tell whether {groups} differ."
        if self.summary.unaudited and breakdown.grouping.previous is None:
            return f"While some rows have no audit, we cannot tell whether {groups} differ."
        return (
            f"The audit cannot tell whether {groups} differ: chance and its margins could explain "
            "each gap. That does not show that they are alike."
        )

    def changes(self, index: int) -> list[tuple[Change, str]]:
        """A grouping's differences beyond chance, the largest first, each with its sentence."""
        found = [
            (change, self._change(Column(kind, level, change.column), change))
            for kind, level in self.summary.compared.items()
            for change in level.breakdowns[index].changes
        ]
        return sorted(found, key=lambda each: -each[0].size)

    def _change(self, column: Column, found: Change) -> str:
        subject = self.title(column)
        before, after = self.spell(found.before), self.spell(found.after)
        rose, group = found.after > found.before, found.group
        if found.compared_with is not None:
            verb = "rose" if rose else "fell"
            return f"{subject} {verb} from {before} in {found.compared_with} to {after} in {group}."
        side = "higher" if rose else "lower"
        return f"{subject} is {side} in {group} ({after}) than in the other rows ({before})."

    def title(self, column: Column) -> str:
        """A column's name, where columns of several kinds stand together."""
        if column.kind == "sentiment":
            return f"{column.name.capitalize()} sentiment"
        is_ambiguous = column.kind == "parent" and column.name in self.summary.labels
        return column.name + " (parent)" * is_ambiguous

    def method(self, backbone: str, training_rows: int) -> str:
        """One paragraph that says how the figures were made, for the reader to paste."""
        summary, whole = self.summary, self.summary.whole
        verb, figures = ("categorised", "shares") if summary.labels else ("scored", "mean")
        learnt = count(training_rows, "labelled example") if training_rows else "the code book"
        sentences = [
            f"The {count(whole.rows, 'text')} in {summary.file_name} were {verb} with a language "
            f"model ({without_folder(backbone)}, adapted with simplextune on {learnt})."
        ]
        if summary.non_answers:
            sentences.append(f"That leaves out {count(summary.non_answers, 'non-answer')}.")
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
        if summary.parents:
            sentences.append(
                "A row counts once in a parent, however many of its categories it has."
            )
        if level := summary.sentiments:
            sentences.append("The model also gave each of a row's categories a sentiment.")
            if not level.whole.is_guess and (rows := level.whole.audited):
                sentences.append(f"These were corrected likewise, on {count(rows, 'row')}.")
            sentences += filter(None, [self.unchecked_sentiment])
        if summary.breakdowns and (whole.audited or whole.is_exact):
            sentences.append(
                "Differences between groups were tested on the corrected figures, allowing for "
                "their margins and for chance, with Bonferroni's correction, at the 5% level."
            )
        return " ".join(sentences)


def _joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def basis_of(figures: Figures) -> str:
    """One word for how a figure is known."""
    return "guess" if figures.is_guess else "counted" if figures.is_exact else "estimate"
