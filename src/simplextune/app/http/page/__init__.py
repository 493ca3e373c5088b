"""The page of `simplextune label`: a thin layer over `project`.

`server` admits only the user's own requests, and `api` turns each into one call of a project. The
page itself is in `static/`, as plain JavaScript modules.
"""
