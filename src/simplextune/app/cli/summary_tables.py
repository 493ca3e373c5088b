"""A file's summary, for a terminal."""

from simplextune.app.cli.terminal import show, show_table
from simplextune.app.report import summary_wording as wording
from simplextune.app.tables.cells import quote
from simplextune.app.workflow.summary import FileSummary, Summary
from simplextune.tasks.texts import sides_of

_MARKS = {1: "higher *", -1: "lower *", 0: ""}


def show_summary(summary: FileSummary) -> None:
    show(f"{summary.file_name}, {wording.basis(summary)}")
    if summary.whole.is_guess:
        show(wording.guess_warning(summary))
    show()
    _show_means(summary, summary.whole, None)
    if sentences := [x for x in (wording.accuracy(summary), wording.threshold(summary)) if x]:
        show("\n".join(["", *sentences]))
    if safe := summary.whole.auto_accept:
        show(f"To leave the others blank: predict --min-confidence {safe['min_confidence']}")
    for name, group in summary.groups.items():
        _show_group(summary, name, group)
    if summary.changes:
        show("\n* Changes beyond chance, in the model's own counts:")
        show("\n".join(wording.change(summary, each) for each in summary.changes))
        if summary.novelty.is_new:
            show(wording.CHANGE_MAY_BE_NEW)
    elif summary.groups:
        show("\nThe groups differ no more than chance would make them.")
    show(f"\n{wording.whats_new(summary)}")
    for theme in summary.themes:
        show(f"\n{theme.share:.1%} of the rows: {', '.join(theme.key_words) or 'no key words'}")
        for text in theme.examples:
            show("  " + " / ".join(map(quote, sides_of(text))))


def _show_group(summary: FileSummary, name: str, group: Summary) -> None:
    line = f"\n{summary.by} {name}: {group.rows:,} rows, {group.audited:,} audited."
    if found := group.accuracy:
        line += f" Accuracy {found['estimate']:.1%} ({wording.span(found)})."
    if safe := group.auto_accept:
        line += f" {safe['share']:.0%} can go unchecked, from confidence {safe['min_confidence']}."
    show(line)
    _show_means(summary, group, name)


def _show_means(summary: FileSummary, figures: Summary, group: str | None) -> None:
    spell, counts = wording.speller(summary), figures.counts
    kind = "share" if summary.labels else "mean"
    header = [f"{kind} (the model's guess)", ""] if figures.is_guess else [kind, "95% interval"]
    if summary.labels:
        header = ["class" if summary.exclusive else "label", *header, "rows", header[1]]
    lines = [[*header, ""]]
    for index in summary.order:
        mean, rows = figures.means[index], counts[index]
        line = [spell(mean["estimate"]), wording.span(mean, spell)]
        if summary.labels:
            ends = "" if figures.is_guess else f"{rows['low']:,} to {rows['high']:,}"
            line = [summary.labels[index], *line, f"{rows['estimate']:,}", ends]
        lines.append([*line, _MARKS[summary.direction(group, index) if group else 0]])
    show_table(lines)
