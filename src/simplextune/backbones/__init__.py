"""Frozen transformers: loading them, what differs by family, and running them on packed tokens."""
