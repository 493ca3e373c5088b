"""How a problem becomes a model. Each method is one function, `fit(problem)`.

`paper` trains a head and the adapters together, as the prefix paper does. `few_shot`, the default,
also learns from the categories' names and examples, from unlabelled rows and from a teacher.
"""
