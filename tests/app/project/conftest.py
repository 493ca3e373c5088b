from contextlib import ExitStack

import pytest
from projects import CLASSES, TRUTH, write_csv

from simplextune import Recipe
from simplextune.app.project import Project


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    auto, brief = Recipe.auto, {"max_epochs": 2, "max_steps": None}
    monkeypatch.setattr(Recipe, "auto", lambda **changes: auto(**brief | changes))


@pytest.fixture
def file(tmp_path):
    return write_csv(tmp_path / "t.csv", TRUTH)


@pytest.fixture
def open_project(file, folder_of):
    with ExitStack() as stack:

        def open_project(path=file, **arguments):
            arguments.setdefault("backbone", folder_of("bert"))
            return stack.enter_context(Project(path, **arguments))

        yield open_project


@pytest.fixture
def project(open_project):
    project = open_project()
    project.start(CLASSES)
    return project
