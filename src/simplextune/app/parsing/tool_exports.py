"""What the columns mean in exports of Label Studio, doccano, Prodigy, Qualtrics and Jira."""

from simplextune.app.parsing.label_cells import HASH
from simplextune.app.tables import Table
from simplextune.app.tables.cells import Cell, clean, is_blank
from simplextune.app.tables.jsonfile import submitted_annotations

# The columns that a tool adds to every export, by a column that only that tool has.
_METADATA = {
    "annotation_id": "annotator created_at updated_at lead_time agreement",  # Label Studio
    "annotations": (  # Label Studio's full JSON
        "file_upload created_at updated_at updated_by project total_annotations "
        "cancelled_annotations total_predictions comment_count unresolved_comment_count"
    ),
    "_input_hash": (  # Prodigy
        "_task_hash _view_id _annotator_id _session_id _timestamp options config meta answer"
    ),
    "ResponseId": (  # Qualtrics
        "StartDate EndDate Status IPAddress Progress Finished RecordedDate RecipientLastName "
        "RecipientFirstName RecipientEmail ExternalReference LocationLatitude LocationLongitude "
        "DistributionChannel UserLanguage"
    ),
}
_QUALTRICS_DURATION = "Duration (in seconds)"
_QUALTRICS_UNANSWERED = "-99"
_JIRA_KEYS = ("Issue key", "Work item key")
_PRODIGY_ANSWERS = {"accept", "reject", "ignore"}


def metadata_columns(table: Table) -> set[str]:
    """The columns that describe the export itself, and are neither its text nor its labels."""
    names = [others.split() for key, others in _METADATA.items() if key in table.columns]
    if "annotations" in table.columns:  # A task's own fields, where the data has their names.
        names.append([name for name in table.columns if name.startswith("task_")])
    return {_QUALTRICS_DURATION, "ResponseId", "_input_hash"}.union(*names)


def jira_text_columns(table: Table) -> list[str]:
    """An issue's text is its summary and its description, which is often empty."""
    if "Summary" not in table.columns or not any(map(table.matching, _JIRA_KEYS)):
        return []
    return [name for name in ("Summary", "Description") if name in table.columns]


def is_doccano(table: Table) -> bool:
    """Current versions add "Comments" to each row, and older ones call the text "data"."""
    columns = set(table.columns)
    return {"id", "label"} <= columns and not columns.isdisjoint({"Comments", "data"})


def label_columns(table: Table) -> list[str]:
    """The columns that hold what was annotated in a tool, and not what was imported into it."""
    if prodigy := _prodigy_label_column(table):
        return [prodigy]
    if "annotation_id" in table.columns:  # Label Studio's flat exports, with its default name.
        return table.matching("choice")
    tasks = table.column("annotations") if "annotations" in table.columns else []
    done = (x for task in tasks for x in submitted_annotations({"data": {}, "annotations": task}))
    results = (x for each in done if isinstance(each.get("result"), list) for x in each["result"])
    names = {str(result.get("from_name")) for result in results if isinstance(result, dict)}
    return [name for name in table.columns if name in names]


def _prodigy_label_column(table: Table) -> str | None:
    """Prodigy keeps the chosen options in "accept", and a yes/no question's label in "label"."""
    if "answer" not in table.columns:
        return None
    # A spreadsheet may have an "answer" column of its own, but Prodigy exports only JSON Lines.
    if table.origin.format != "jsonl" and "_input_hash" not in table.columns:
        return None
    if not {clean(cell) for cell in table.column("answer")} <= _PRODIGY_ANSWERS | {""}:
        return None
    return next((name for name in ("accept", "label") if name in table.columns), None)


def declined_rows(table: Table, column: str) -> set[int]:
    """The rows that a Prodigy user skipped, or rejected where that implies no other label."""
    if _prodigy_label_column(table) != column:
        return set()
    declined = ("ignore",) if _only_question(table, column) else ("ignore", "reject")
    return {row for row, cell in enumerate(table.column("answer")) if clean(cell) in declined}


def answered(table: Table, column: str) -> list[Cell]:
    """The column's cells, with None for a question that Qualtrics marks as left unanswered."""
    cells = table.column(column)
    if "ResponseId" not in table.columns:
        return cells
    return [None if clean(cell) == _QUALTRICS_UNANSWERED else cell for cell in cells]


def exported_labels(table: Table, column: str, multilabel: bool) -> list[Cell]:
    """The column's cells, with None for each that the tool uses to mean "not labelled"."""
    cells = answered(table, column)
    if is_doccano(table) and column == "label":
        lists = [HASH.split(x) if isinstance(x, str) else [] for x in cells]
        cells = [parts if len(parts) > 1 else x for x, parts in zip(cells, lists, strict=True)]
        return [None if clean(cell) == "[]" else cell for cell in cells]
    if _prodigy_label_column(table) != column:
        return cells
    if question := _only_question(table, column):
        no: Cell = [] if multilabel else f"not {question}"
        answers = map(clean, table.column("answer"))
        cells = [no if x == "reject" else cell for cell, x in zip(cells, answers, strict=True)]
    declined = declined_rows(table, column)
    return [None if row in declined else cell for row, cell in enumerate(cells)]


def _only_question(table: Table, column: str) -> str | None:
    """The label, if Prodigy asked yes or no about the same label for every text."""
    rows = zip(table.column(column), table.column("answer"), strict=True)
    labels = {clean(label) for label, answer in rows if not is_blank(answer)}
    return labels.pop() if column == "label" and len(labels) == 1 else None
