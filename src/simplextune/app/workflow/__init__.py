"""The steps from a user's table to a trained model, and back to a filled table and its summary.

Each is a function of a parsed `Sheet`, and the commands and the page share them. None of them
prints: each says what it chose or skipped through `notify`. ::

    options = DataOptions(label=["topic"])
    table = options.read("tickets.xlsx")
    model = train(prepare_training([table], options, code_book=CodeBook.read("codes.xlsx")))

    sheet = Sheet.for_model(table, options, ModelInfo.of(model))
    form = suggest(model, sheet, open_rows(sheet), count=20)
    with table_writer("filled.xlsx", copy=True) as write:
        predict(model, Output(model.task_, fill=True), [sheet], write)
"""
