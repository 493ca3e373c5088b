"""Figures for a whole file from a small random audit of it. Nothing here imports torch.

`intervals` and `threshold` hold the statistics. `estimates` applies them to any part of a file's
rows, `figures` gives the figures of the file and of its groups, `levels` those of parents and
sentiments, and `summary` is the public function. `novelty` tests whether a file holds something
new, and `themes` describes it.
"""
