import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[3]


def content(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_a_wheel_gives_the_examples_outside_the_clone(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "lib" / "site-packages")
    command = [sys.executable, "-m", "simplextune", "examples"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(site)}, check=True)
    assert content("examples") == content(site / "simplextune" / "examples")
    assert content("examples")["inbox.csv"] == (ROOT / "examples" / "inbox.csv").read_bytes()


def test_an_example_that_the_user_has_changed_is_kept(run):
    run("examples mine")
    Path("mine/inbox.csv").write_text("my labels")
    Path("mine/tickets.csv").unlink()
    assert "Wrote 1 file." in run("examples mine").err
    assert Path("mine/inbox.csv").read_text() == "my labels"
    assert Path("mine/tickets.csv").read_bytes() == (ROOT / "examples/tickets.csv").read_bytes()
