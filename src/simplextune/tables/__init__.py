"""Reading and writing users' files: CSV, TSV, xlsx, JSON Lines, JSON and Parquet.

To train or evaluate::

    tables = [read_table(path, sheet=sheet, encoding=encoding) for path in paths]
    text, label = choose_columns(tables[0], text=named_text, label=named_label)
    examples = labelled_examples(tables, text, label, task or guess_task(tables, label))
    model.fit(examples.texts, examples.labels)

To predict, in memory that does not grow with the file::

    check_output(output, inputs=[path], force=force)
    with table_writer(output) as add:  # A path, or a text stream for CSV.
        for chunk in read_chunks(path):
            predictions = model.predict(texts(chunk, text))  # A row with no text gives "".
            add(chunk.with_columns({chunk.free_name("prediction"): predictions}))

`model_inputs`, `class_labels`, `label_sets` and `numbers` give one value for every row, with None
where it has none. `sources` tells a person's labels from those that a model filled in. Column names
match whatever their case and spacing. Faults raise `InputError` or `OutputError`, and whatever is
skipped or merged gets a notice.
"""

from simplextune.tables.cells import is_blank
from simplextune.tables.columns import (
    choose_columns,
    choose_text_columns,
    model_inputs,
    text_pairs,
    texts,
)
from simplextune.tables.descriptions import read_descriptions
from simplextune.tables.examples import Examples, guess_task, labelled_examples
from simplextune.tables.labels import class_labels, join_labels, label_sets, typed_classes
from simplextune.tables.numeric import numbers
from simplextune.tables.reading import read_chunks, read_table
from simplextune.tables.table import Table
from simplextune.tables.writing import check_output, table_writer, write_table

__all__ = [
    "Examples",
    "Table",
    "check_output",
    "choose_columns",
    "choose_text_columns",
    "class_labels",
    "guess_task",
    "is_blank",
    "join_labels",
    "label_sets",
    "labelled_examples",
    "model_inputs",
    "numbers",
    "read_chunks",
    "read_descriptions",
    "read_table",
    "table_writer",
    "text_pairs",
    "texts",
    "typed_classes",
    "write_table",
]
