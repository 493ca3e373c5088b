"""A summary as one HTML page, which can be mailed and printed."""

from itertools import groupby

from simplextune.app.report.charts import Axis, charted, is_tabled_whole
from simplextune.app.report.pages import is_workbook, render_template, save_report
from simplextune.app.report.sentences import Sentences
from simplextune.app.workflow.audits import spell_labels
from simplextune.app.workflow.summary import Column, FileSummary
from simplextune.store.files import StrPath
from simplextune.tasks import Manifest


def save_summary(path: StrPath, summary: FileSummary, manifest: Manifest) -> None:
    """Write the page or, if the name ends in .xlsx, the workbook."""
    if is_workbook(path):
        from simplextune.app.report.summary_workbook import save_workbook

        save_workbook(path, summary, manifest.backbone.id, manifest.rows)
    else:
        save_report(path, render_summary(summary, manifest.backbone.id, manifest.rows))


def render_summary(summary: FileSummary, backbone: str, training_rows: int) -> str:
    """The page. The backbone's id and the number of training rows go into its method paragraph."""
    say, outline = Sentences(summary), summary.outline
    ends = [x for column in outline for x in column.mean().values() if isinstance(x, float)]
    largest = max(mean["estimate"] for mean in summary.whole.means)
    charts = [charted(summary, index) for index in range(len(summary.breakdowns))]
    return render_template(
        "summary.html",
        summary=summary,
        say=say,
        spell_labels=spell_labels,
        outline=outline,
        is_tabled_whole=is_tabled_whole,
        axis=_axis(summary, ends),
        sentiment_axis=_axis(summary, [largest]),
        sections=[(x, _group_axis(summary, index, x)) for index, x in enumerate(charts)],
        quotes=[(x, list(y)) for x, y in groupby(summary.all_quotes(), lambda each: each[0])],
        method=say.method(backbone, training_rows),
    )


def _group_axis(summary: FileSummary, index: int, columns: list[Column]) -> Axis:
    """The scale follows the estimates, since the interval of a small group can span everything."""
    groups = summary.breakdowns[index].groups
    values = [column.mean(index, name)["estimate"] for name in groups for column in columns]
    margin = 0.25 * (max(values) - (0 if summary.labels else min(values)))
    return _axis(summary, [min(values) - margin, max(values) + margin])


def _axis(summary: FileSummary, values: list[float]) -> Axis:
    if not summary.labels:
        return Axis.around("", min(values), max(values))
    ticks = Axis.around("", 0, min(max(*values, 0.01), 1), least_step=0.01).ticks
    return Axis("", ticks, "{:.0%}".format)
