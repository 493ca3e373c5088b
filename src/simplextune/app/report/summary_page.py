"""A file's summary as one page, for a reader who will not run the program."""

from dataclasses import dataclass

from simplextune.app.report import summary_wording
from simplextune.app.report.charts import Axis
from simplextune.app.report.templating import render_template
from simplextune.app.workflow.summary import FileSummary

MOST_BARS = 25
MOST_TRENDS = 6
MOST_EXAMPLES = 12
MOST_CHANGES = 12


@dataclass
class Trend:
    """One label's figure in each group."""

    index: int  # into the summary's means
    axis: Axis


def render_summary(summary: FileSummary, backbone: str, training_rows: int) -> str:
    """The page. The backbone's id and the number of training rows go into its method paragraph."""
    ends = [x for mean in summary.whole.means for x in mean.values() if x is not None]
    changes = sorted(summary.changes, key=lambda change: -abs(change.after - change.before))
    backbone = backbone.replace("\\", "/").rpartition("/")[2]
    return render_template(
        "summary.html",
        summary=summary,
        wording=summary_wording,
        spell=summary_wording.speller(summary),
        axis=_axis(summary, ends),  # type: ignore[arg-type]
        bars=summary.order[:MOST_BARS],
        smaller=summary.order[MOST_BARS:],
        trends=_trends(summary),
        changes=changes[:MOST_CHANGES],
        with_examples=summary.order[:MOST_EXAMPLES] if summary.labels else [],
        method=summary_wording.method(summary, backbone, training_rows),
    )


def _trends(summary: FileSummary) -> list[Trend]:
    """Trend charts on a shared axis, for the labels that changed and then the commonest ones."""
    if not summary.groups:
        return []
    changed = {change.label for change in summary.changes}
    names: list[str | None] = [*summary.labels] or [None]
    chosen = sorted(summary.order, key=lambda index: names[index] not in changed)[:MOST_TRENDS]
    # The scale follows the estimates, since the interval of a small group can span everything.
    values = [
        group.means[index]["estimate"] for group in summary.groups.values() for index in chosen
    ]
    margin = 0.25 * (max(values) - (0 if summary.labels else min(values)))
    axis = _axis(summary, [min(values) - margin, max(values) + margin])
    return [Trend(index, axis) for index in summary.order if index in chosen]


def _axis(summary: FileSummary, values: list[float]) -> Axis:
    if not summary.labels:
        return Axis.around("", min(values), max(values))
    ticks = Axis.around("", 0, min(max(*values, 0.01), 1), least_step=0.01).ticks
    return Axis("", ticks, "{:.0%}".format)
