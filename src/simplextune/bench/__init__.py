"""The papers' experiments. Each plans its fits, and builds its tables from their saved records.

Two terms recur here, and are keys in the records. `place` identifies the table cell and the
repetition that a fit belongs to. `cuts` holds the options that shorten or change the paper's
protocol.
"""
