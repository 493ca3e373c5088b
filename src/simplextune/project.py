"""The public home of `Project`, which does from Python all that the labelling page does."""

from simplextune.app.project import Project

__all__ = ["Project"]
