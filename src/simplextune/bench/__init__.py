"""The papers' experiments. Each plans its fits, and builds its tables from their saved records.

Two keys of a record give their names to the code here. `place` says which cell and repetition of
a table a fit belongs to. `cuts` holds the options that shorten or change the paper's protocol.
"""
