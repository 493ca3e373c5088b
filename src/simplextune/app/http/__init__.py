"""The HTTP servers: the labelling page, and the API of `simplextune serve`."""
