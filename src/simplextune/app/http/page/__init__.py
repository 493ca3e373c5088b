"""The page of `simplextune label`: a thin layer over `project`.

`api` turns each request into one call of a project. `guard` refuses requests that are not the
user's own, and `server` listens. The page itself is in `static/`, as plain JavaScript modules.
"""
