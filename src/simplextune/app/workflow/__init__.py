"""The labelling workflow, from a user's table to a trained model and back to a filled table.

Each step takes tables and returns a value, whose `notices` say what was chosen, skipped or merged.
No step prints, so the command line only has to parse arguments and show results::

    options = DataOptions(label=["topic"])
    table = options.read("tickets.xlsx")
    model = train(prepare_training([table], options)).model

    info = ModelInfo.of(model)
    picks = suggest(model, prepare_suggestions(info, table, options), count=20)
    with table_writer("filled.xlsx", copy=True) as write:
        predict(model, prepare_prediction(info, table, options, fill=True), [table], write)

The `prepare_` steps check the data without importing torch, so that mistakes are reported quickly.
They are in `training`, `suggesting`, `predicting` and `evaluation`.
"""
