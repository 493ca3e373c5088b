"""The labelling workflow, from a user's table to a trained model and back to a filled table.

A table is parsed once, into a `Sheet`. The other steps are functions of that, which the commands
and the page share. None of them prints: each says what it chose or skipped through `notify`. ::

    options = DataOptions(label=["topic"])
    table = options.read("tickets.xlsx")
    model = train(prepare_training([table], options, code_book=CodeBook.read("codes.xlsx")))

    sheet = Sheet.for_model(table, options, ModelInfo.of(model))
    form = suggest(model, sheet, open_rows(sheet), count=20)
    fill_file(model, sheet, "filled.xlsx")

A row's way: `selection` and `columns` choose its columns, `sources` says whose its label is, and
`labels` and `label_cells` read it. None of that imports torch, so mistakes are reported quickly.
"""
