"""The page of `simplextune label`: a thin layer over `project`.

`server` admits only the user's own requests. `api` and `results_api` turn each into one call of the
`workspace` or its project. Most replies carry its `status`. The page itself is in `static/`, as
plain JavaScript modules.
"""
