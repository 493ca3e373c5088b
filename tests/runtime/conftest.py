import json
import shutil
from pathlib import Path

import pytest

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture(scope="session")
def replay():
    """Texts and answers of the saved models from which the stored exports were made."""
    return json.loads((SAVED / "estimators-1" / "replay.json").read_bytes())


@pytest.fixture(scope="session")
def saved():
    return SAVED


@pytest.fixture
def export(tmp_path):
    """A copy of a classifier's int8 export."""
    return shutil.copytree(SAVED / "export-1", tmp_path / "export")
