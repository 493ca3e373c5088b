"""What a table means. It is parsed once into a `Sheet`, which is all that the workflow sees.

A row's way: `selection` chooses the columns, from what the user named, what the model saved and
what `columns` finds obvious. `sources` says whose the row's label is, and `labels` reads it, with
the spellings of a `code_book`. Nothing here imports torch, so mistakes are reported quickly.
"""
