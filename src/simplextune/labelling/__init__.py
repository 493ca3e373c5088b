"""The labelling workflow: which columns to read, what a label means, and who gave it."""
