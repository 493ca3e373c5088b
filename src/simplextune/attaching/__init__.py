"""`attach`, the handle that it returns, and the files that it reads and writes."""
