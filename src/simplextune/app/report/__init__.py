"""Two reports for a reader who is not a specialist. Nothing here imports torch.

`model_report` shows how good a model is, from the `evidence` of its answers for labelled rows.
`summary_report` shows what is in a file, in `sentences`, and `summary_workbook` is the same for a
spreadsheet. They use `charts`, `pages` and `wording`.
"""
