"""Two HTML pages for a reader who is not a specialist. Nothing here imports torch.

`page` shows how good a model is. `evidence` pairs its predictions with the true labels, and
`headline`, `breakdown` and `trust` compute the figures. `summary_page` shows what is in a file, in
the sentences of `summary_wording`. Both use `charts`, `templating` and `saving`.
"""
