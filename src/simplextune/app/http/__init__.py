"""The HTTP servers: `page` for `simplextune label`, and `serving` for `simplextune serve`.

Both are built on `server`.
"""
