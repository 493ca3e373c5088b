"""A summary as the page shows it. Each figure and each sentence is worked out here, or earlier."""

from dataclasses import asdict
from typing import Any

from simplextune.app.report.sentences import Sentences
from simplextune.app.workflow.summary import Column, FileSummary


def audit_figures(summary: FileSummary) -> dict[str, Any]:
    say, whole = Sentences(summary), summary.whole
    return {
        "accuracy": whole.accuracy,
        "auto_accept": whole.auto_accept,
        "more_rows_needed": summary.more_rows_needed,
        "is_exact": whole.is_exact,
        "warnings": summary.doubts,
        "said": {name: getattr(say, name) for name in ("accuracy", "basis", "threshold")},
    }


def report_figures(summary: FileSummary, notices: list[str]) -> dict[str, Any]:
    """`rows` in a figure are the arguments of `Rows.behind`."""
    say, outline = Sentences(summary), summary.outline

    def figure(column: Column, *group: Any) -> dict[str, Any]:
        is_pair = column.kind == "category and sentiment"
        rows = dict(zip(("category", "sentiment"), column.name, strict=True)) if is_pair else {}
        mean = column.mean(*group)
        return {
            "rows": rows or {column.kind: column.name},
            "share": mean,
            "text": say.spell(mean["estimate"]),
            "span": say.span(mean),
            "direction": column.direction(*group) if group else 0,
        }

    def line(column: Column) -> dict[str, Any]:
        return figure(column) | {
            "estimated": column.count()["estimate"],
            "counted": len(summary.rows.behind(**{column.kind: column.name})),
            "sentiments": list(map(figure, summary.by_sentiment(column))),
        }

    def grouping(index: int) -> dict[str, Any]:
        groups, columns = summary.breakdowns[index].groups, outline + summary.sentiment_columns
        return {
            "by": summary.breakdowns[index].grouping.name,
            "title": say.by(index),
            "said": [say.verdict(index), *(sentence for _, sentence in say.changes(index))],
            "groups": [
                {"name": name, "rows": each.rows, "is_guess": each.is_guess}
                for name, each in groups.items()
            ],
            "lines": [[figure(column, index, name) for name in groups] for column in columns],
        }

    notes = (say.basis, say.unchecked, say.unchecked_sentiment, say.next_audit, *notices)
    return {
        "findings": [each for each in say.findings if each not in notes],
        "notes": list(filter(None, notes)),
        "is_exact": summary.whole.is_exact,
        "lines": list(map(line, outline)),
        "groupings": list(map(grouping, range(len(summary.breakdowns)))),
        "quotes": [
            asdict(row) | {"category": category, "sentiment": sentiment, "unchecked": row.unchecked}
            for category, sentiment, row in summary.all_quotes()
        ],
    }
