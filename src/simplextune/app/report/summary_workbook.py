"""A summary as a workbook: the findings, native charts, tidy tables, the quotes and the method."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from rich.cells import cell_len
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from simplextune.app.report.charts import charted
from simplextune.app.report.pages import AUTHOR
from simplextune.app.report.sentences import Sentences, basis_of
from simplextune.app.workflow.audits import spell_labels
from simplextune.app.workflow.summary import Column, FileSummary
from simplextune.errors import OutputError
from simplextune.store.files import StrPath, atomic_file
from simplextune.tasks.texts import sides_of

_BLUE, _ORANGE, _GREY, _PURPLE = "#2F6FD6", "#E26C18", "#A3ADBB", "#9467BD"
_SERIES = [_BLUE, _ORANGE, "#2A9D8F", _PURPLE, "#5B6676", "#D4A900"]
_SENTIMENT_COLOURS = [_BLUE, _ORANGE, _GREY, _PURPLE]
_DIRECTIONS = {1: "higher", -1: "lower", 0: None}
_DATA = "Chart data"
_MOST_CHARTED_GROUPS = 12
_LINE, _PAGE = 20, 960  # heights in pixels
_POINTS = 15  # the height of a line of text
_PROSE = 72  # characters in a line

Heading = tuple[str, int, str]  # a column's name, its width, and the name of its cells' format


def save_workbook(path: StrPath, summary: FileSummary, backbone: str, training_rows: int) -> None:
    with atomic_file(path) as draft, draft.open("wb") as file:
        book, say = _Book(file, summary), Sentences(summary)
        warnings = [say.unchecked, say.next_audit, say.unchecked_sentiment, *summary.doubts]
        book.prose(
            "Findings",
            [
                ("title", f"What is in {summary.file_name}?"),
                ("text", f"{say.question} {say.basis}"),
                *(("warning", each) for each in warnings),
                *(("text", f"• {each}") for each in say.findings),
            ],
        )
        book.charts()
        book.figures()
        book.quotes()
        book.prose(
            "Method",
            [
                ("title", "How were these figures made?"),
                *(("text", x) for x in (say.method(backbone, training_rows), *_KEY)),
                *(("text", x) for x in (say.threshold, say.whats_new)),
            ],
        )
        book.close()


_KEY = (
    'A figure\'s basis is "counted" if every row has a label, "estimate" if an audit backs it, and '
    '"guess" if nothing does. Low and High are the ends of its 95% interval.',
    "A parent's rows are also in its categories' lines, so filter on Level, and on Grouping, "
    "before you add lines up. A group has no line for a category and sentiment that seems to be in "
    "none of its rows.",
)


class _Book:
    def __init__(self, file: Any, summary: FileSummary) -> None:
        self.summary, self.say = summary, Sentences(summary)
        self.book = book = Workbook(file, {"in_memory": True})
        book.set_properties({"author": AUTHOR})
        styles: dict[str, dict[str, Any]] = {
            "plain": {"indent": 1, "align": "left"},
            "text": {"text_wrap": True, "indent": 1, "align": "left"},
            "title": {"bold": True, "font_size": 16, "text_wrap": True},
            "warning": {"text_wrap": True, "bg_color": "#FCE9DA"},
            "header": {"bold": True, "bg_color": "#E2E6EC", "text_wrap": True, "align": "center"},
            "count": {"num_format": "#,##0"},
            "mean": {"num_format": "0.0%" if summary.labels else "#,##0.00##"},
        }
        self.formats = {x: book.add_format(y | {"valign": "top"}) for x, y in styles.items()}
        self.chart_data: list[Sequence[Any]] = []

    def close(self) -> None:
        sheet = self._sheet(_DATA)
        sheet.set_column(0, 0, 45)
        sheet.set_column(1, 20, 14)
        for row, cells in enumerate(self.chart_data):
            for column, value in enumerate(cells):
                self._write(sheet, row, column, value, "mean")
        self.book.close()

    def _sheet(self, name: str) -> Worksheet:
        sheet = self.book.add_worksheet(name)
        sheet.fit_to_pages(1, 0)
        sheet.set_footer("&L&A&RPage &P of &N")
        return sheet

    def _write(self, sheet: Worksheet, row: int, column: int, value: Any, style: str) -> None:
        """A text is always written as one, so it is never a formula or a link."""
        if not isinstance(value, str):
            sheet.write_number(row, column, value, self.formats[style])
            return
        text = value.encode(errors="replace").decode()  # A file's name may hold any bytes.
        if text.startswith("<r>"):  # XlsxWriter would take it for its own XML.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], self.formats[style])
        else:
            sheet.write_string(row, column, text, self.formats[style])

    def prose(self, name: str, paragraphs: Iterable[tuple[str, str]]) -> None:
        sheet = self._sheet(name)
        sheet.hide_gridlines(2)
        sheet.set_column(0, 0, _PROSE)
        for row, (style, text) in enumerate(each for each in paragraphs if each[1]):
            size = 1.6 if style == "title" else 1
            sheet.set_row(row, size * _height(text, _PROSE / size) + 6)
            self._write(sheet, row, 0, text, style)

    def table(
        self,
        name: str,
        headings: Sequence[Heading],
        rows: Iterable[Sequence[Any]],
        omit: Sequence[Heading] = (),
    ) -> None:
        """A sheet with one header row and a filter. A column with nothing in it is left out."""
        if not (lines := list(rows)):
            return
        kept = [
            i
            for i, x in enumerate(headings)
            if x not in omit and any(line[i] is not None for line in lines)
        ]
        sheet = self._sheet(name)
        if len(lines) >= sheet.xls_rowmax:
            raise OutputError("The summary has too many lines for a workbook. Give fewer --by.")
        for column, index in enumerate(kept):
            title, width, style = headings[index]
            sheet.set_column(column, column, width)
            self._write(sheet, 0, column, title, "header")
            for row, line in enumerate(lines, 1):
                if line[index] is not None:
                    self._write(sheet, row, column, line[index], style)
        wrapped = [(index, width) for index, (_, width, x) in enumerate(headings) if x == "text"]
        for row, line in enumerate(lines, 1):
            if (height := max(_height(line[x] or "", width) for x, width in wrapped)) > _POINTS:
                sheet.set_row(row, height)
        sheet.set_row(0, 2 * _POINTS)
        sheet.autofilter(0, 0, len(lines), len(kept) - 1)
        sheet.freeze_panes(1, 0)
        sheet.repeat_rows(0)
        sheet.set_landscape()

    def figures(self) -> None:
        summary, mean = self.summary, "Share" if self.summary.labels else "Mean"
        headings = [
            ("Level", 24 if summary.sentiments else 12, "plain"),
            ("Parent", 24, "text"),
            code := ("Code", 8, "plain"),
            ("Category", 50, "text"),
            ("Sentiment", 12, "plain"),
            *((name, 9, "mean") for name in (mean, "Low", "High")),
            ("Rows", 10, "count"),
            *(ends := [(name, 10, "count") for name in ("Rows low", "Rows high")]),
            ("Out of", 10, "count"),
            audited := ("Audited", 10, "count"),
            ("Basis", 10, "plain"),
        ]
        outline = summary.outline
        felt = [*summary.sentiment_columns, *(x for y in outline for x in summary.by_sentiment(y))]
        self.table("Shares" if summary.labels else "Mean", headings, map(self._line, outline))
        self.table("Sentiment", headings, map(self._line, felt))
        by = list(dict.fromkeys(x for each in summary.breakdowns for x in each.grouping.by))
        headings = [("Grouping", 18, "plain"), *((x, 16, "plain") for x in by), *headings]
        headings.append(("Beyond chance", 11, "plain"))
        self.table("Groups", headings, self._group_lines(outline, by))
        # This one is by far the longest, so it omits what the others give.
        self.table(
            "Sentiment by group", headings, self._group_lines(felt, by), [code, *ends, audited]
        )
        sizes = ("Rows", "Already labelled", "Audited", "Audit needed for ±5 points")
        self.table(
            "Audits",
            [("File or month", 40, "text"), *((name, 16, "count") for name in sizes)],
            ((x.name, x.rows, x.known, x.audited, x.rows_needed) for x in summary.audits),
        )
        self.table(
            "Disagreements",
            [("Row", 28, "text"), ("Text", 70, "text"), ("Labels", 50, "text")],
            (
                (x.place, " / ".join(sides_of(x.text)), spell_labels(x.labels))
                for x in summary.disagreements
            ),
        )

    def _line(self, column: Column, index: int | None = None, group: str = "") -> list[Any]:
        summary, figures = self.summary, column.level.figures(index, group)
        names: list[Any] = [None] * 5
        counts: Iterable[Any] = [None] * 3
        if summary.labels:
            parts = column.name if isinstance(column.name, tuple) else [column.name]
            own = dict(zip(column.kind.split(" and "), parts, strict=True))
            category = own.get("category", "")
            parent, code = (
                own.get("parent", summary.parent_of.get(category)),
                summary.codes.get(category),
            )
            names = [column.kind, parent, code, category or None, own.get("sentiment")]
            counts = column.count(index, group).values()
        means = column.mean(index, group).values()
        return [*names, *means, *counts, figures.rows, figures.audited, basis_of(figures)]

    def _group_lines(self, columns: Sequence[Column], by: list[str]) -> Iterator[list[Any]]:
        for index, breakdown in enumerate(self.summary.breakdowns):
            grouping = breakdown.grouping
            for name in breakdown.groups:
                values = dict(zip(grouping.by, grouping.values.get(name, [name]), strict=True))
                start = [grouping.name, *(values.get(each, "(all)") for each in by)]
                for column in columns:
                    if isinstance(column.name, tuple) and not column.count(index, name)["estimate"]:
                        continue
                    differs = _DIRECTIONS[column.direction(index, name)]
                    yield [*start, *self._line(column, index, name), differs]

    def quotes(self) -> None:
        summary = self.summary
        by = [each.grouping.name for each in summary.breakdowns if len(each.grouping.by) == 1]
        headings = [("Parent", 18, "text"), ("Category", 30, "text"), ("Sentiment", 12, "plain")]
        headings += [("Quote", 75, "text"), ("Id", 11, "plain"), ("File", 14, "text")]
        headings += [*((name, 14, "text") for name in by), ("Category from", 11, "plain")]
        headings.append(("Sentiment from", 11, "plain"))
        lines = (
            [
                *(summary.parent_of.get(category), category, sentiment),
                " / ".join(sides_of(row.text)),
                row.id,
                row.file if len(summary.file_names) > 1 and "file" not in by else None,
                *(row.groups[name] for name in by),
                "a label" if row.is_labelled else "the model",
                sentiment and ("the model" if row.sentiment_is_guess else "a label"),
            ]
            for category, sentiment, row in summary.all_quotes()
        )
        self.table("Quotes", headings, lines)

    def charts(self) -> None:
        """One below the other, with page breaks between them."""
        if not (found := list(self._charts())):
            return
        sheet, row, top, breaks = self._sheet("Charts"), 0, 0, []
        sheet.hide_gridlines(2)
        for chart, height in found:
            if row > top and (row - top) * _LINE + height > _PAGE:
                breaks.append(top := row)
            chart.set_size({"width": 760, "height": height})
            sheet.insert_chart(row, 0, chart, {"y_offset": 4})
            row += math.ceil(height / _LINE) + 1
        sheet.print_area(0, 0, row - 1, 11)
        sheet.set_h_pagebreaks(breaks)

    def _charts(self) -> Iterator[tuple[Any, int]]:
        summary, say = self.summary, self.say
        note = {"guess": "a guess", "estimate": "with 95% intervals", "counted": "counted"}
        for kind, level in (("parent", summary.parents), ("category", summary.categories)):
            if level and level.names:
                title = f"Share of the rows by {kind} ({note[basis_of(level.whole)]})"
                lines = [
                    [level.names[x], *_with_margins(level.whole.means[x])] for x in level.order
                ]
                yield self._chart(title, {"type": "bar"}, ["Share"], lines, _SERIES)
        if summary.sentiments:
            basis = basis_of(summary.sentiments.whole)
            title = f"Share of the rows by category and sentiment ({basis})"
            columns = (Column("category", summary.categories, x) for x in summary.categories.order)
            lines = [
                [x.name, *(part.mean()["estimate"] for part in summary.by_sentiment(x))]
                for x in columns
            ]
            kind_of_chart = {"type": "bar", "subtype": "stacked"}
            yield self._chart(
                title, kind_of_chart, summary.sentiments.names, lines, _SENTIMENT_COLOURS
            )
        for index, breakdown in enumerate(summary.breakdowns):
            grouping, chosen = breakdown.grouping, charted(summary, index)
            is_few = len(grouping.by) == 1 and len(breakdown.groups) <= _MOST_CHARTED_GROUPS
            if grouping.is_months or is_few:
                lines = [
                    [
                        name + " (guess)" * x.is_guess,
                        *(y.mean(index, name)["estimate"] for y in chosen),
                    ]
                    for name, x in breakdown.groups.items()
                ]
                title = f"By {say.by(index)} (gaps may be chance)"
                names = [say.title(x) + " (guess)" * x.level.whole.is_guess for x in chosen]
                shape = {"type": "line" if grouping.is_months else "column"}
                yield self._chart(title, shape, names, lines, _SERIES)

    def _chart(
        self,
        title: str,
        shape: dict[str, str],
        series: Sequence[str],
        lines: list[list[Any]],
        colours: Sequence[str],
    ) -> tuple[Any, int]:
        """A chart and its height. A line has a name, each series' value, and perhaps two margins.

        All words come from cells, since XlsxWriter reads some as formulas otherwise.
        """
        top, is_bar = len(self.chart_data), shape["type"] == "bar"
        has_margins = len(lines[0]) > 1 + len(series)
        self.chart_data += [[title, *series, *["Below", "Above"] * has_margins], *lines, []]

        def cells(column: int) -> list[Any]:
            return [_DATA, top + 1, column, top + len(lines), column]

        chart = self.book.add_chart(shape)
        for column, colour in enumerate(colours[: len(series)], 1):
            look: dict[str, Any] = {"fill": {"color": colour}, "gap": 50}
            if shape["type"] == "line":
                marker = {"type": "circle", "fill": {"color": colour}, "border": {"color": colour}}
                look = {"line": {"color": colour, "width": 2}, "marker": marker}
            if has_margins:
                below, above = (
                    f"='{_DATA}'!${x}${top + 2}:${x}${top + 1 + len(lines)}" for x in "CD"
                )
                look["x_error_bars"] = {
                    "type": "custom",
                    "minus_values": below,
                    "plus_values": above,
                }
                look["fill"] = {"color": "#8DB1EA"}
            names = {"name": [_DATA, top, column], "categories": cells(0), "values": cells(column)}
            chart.add_series(names | look)
        grid = {"visible": True, "line": {"color": "#E2E6EC"}}
        values: dict[str, Any] = {"major_gridlines": grid, "line": {"none": True}}
        values |= {"num_format": "0%", "min": 0} if self.summary.labels else {}
        if has_margins:  # An axis does not stretch to its error bars.
            values["max"] = math.ceil(20 * max(line[1] + line[3] for line in lines)) / 20
        chart.set_x_axis(values if is_bar else {})
        chart.set_y_axis({"reverse": True, "interval_unit": 1} if is_bar else values)
        chart.set_title({"name": [_DATA, top, 0], "name_font": {"size": 13}})
        chart.set_legend({"position": "bottom", "none": len(series) == 1 and is_bar})
        return chart, 120 + 17 * len(lines) if is_bar else 380


@lru_cache(maxsize=4096)
def _height(text: str, width: float) -> float:
    """LibreOffice does not fit a row to its wrapped text. Excel allows 409 points at most."""
    lines = sum(math.ceil(1.1 * cell_len(line) / width) or 1 for line in text.split("\n"))
    return min(_POINTS * lines, 409)


def _with_margins(mean: Any) -> list[float]:
    estimate, low, high = mean.values()
    return [estimate] if low is None else [estimate, estimate - low, high - estimate]
