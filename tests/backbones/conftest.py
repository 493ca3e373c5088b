import shutil
from pathlib import Path

import pytest


@pytest.fixture
def folder(folder_of, tmp_path):
    """A copy of the tiny BERT that a test may change."""
    return Path(shutil.copytree(folder_of("bert"), tmp_path / "backbone"))
