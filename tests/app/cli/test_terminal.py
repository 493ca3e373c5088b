import io
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from simplextune.app.cli import main

COMMANDS = ["train", "predict", "evaluate", "suggest", "inspect", "export", "bench"]
EARLY_FAULTS = [
    "train missing.csv -o m",
    "train t.csv -o t.csv",
    *(f"{name} {folder} t.csv" for name in ("predict", "evaluate", "suggest") for folder in "m."),
    "inspect m",
    "export m --to bundle -o b",
]
STYLED = "[bold]x[/red]\x1b]0;title\x07"


@pytest.mark.slow
def test_help_and_mendable_faults_import_nothing_heavy(files, model):
    files.tickets("t.csv")
    script = f"""
import sys
from simplextune.app.cli import main
assert [main([*name.split(), "--help"]) for name in ["", *{COMMANDS}]] == [0] * 8
assert not {{"torch", "pandas", "sklearn", "numpy"}} & set(sys.modules)
assert main(["--version"]) == 0
assert [main(line.split()) for line in {EARLY_FAULTS}] == [2] * {len(EARLY_FAULTS)}
assert not {{"torch", "sklearn"}} & set(sys.modules)
for command in ("predict", "evaluate", "suggest"):
    assert main([command, {str(model)!r}, "t.csv", "--text", "nothing"]) == 2
assert main("train t.csv -o m --label nothing".split()) == 2
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(f"simplextune {name}" in done.stdout for name in COMMANDS)
    assert f"simplextune {version('simplextune')}\n" in done.stdout


def test_closed_pipe_ends_quietly(files, model, capsys, monkeypatch):
    files.tickets("t.csv")
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb", buffering=0) as pipe, monkeypatch.context() as patched:
        # Only a process of its own shows what Python prints as it exits.
        command = [sys.executable, "-m", "simplextune", "--version"]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE)
        patched.setattr(sys, "stdout", io.TextIOWrapper(pipe))
        patched.setattr(sys, "stderr", sys.stderr)  # Typer replaces it.
        assert main(["predict", str(model), "t.csv"]) == 1
    assert (done.returncode, done.stderr, capsys.readouterr().err) == (1, b"", "")


@pytest.mark.parametrize(
    "line", ["train t.csv", "predict m", "train t.csv -o m --task sort", "fly"]
)
def test_wrong_usage_has_status_2(run, line):
    assert "Error: " in run(line, 2).err


def test_users_text_cannot_control_the_terminal(run, train, files):
    rows = files.tickets("t.csv")
    rows[0]["topic"], rows[1]["message"] = STYLED, STYLED
    files.write("t.csv", rows)
    trained = train("t.csv -o m --encoding utf-8")
    shown = run("predict m t.csv --encoding utf-8", terminal=True)
    for text in (trained.out, trained.err, shown.out, run("inspect m").out):
        assert r"[bold]x[/red]\x1b]0;title\x07" in text
        assert "\x1b" not in text
    assert run("predict m t.csv --encoding utf-8").rows[1]["message"] == STYLED


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_full_disk_behind_stdout_is_one_message(model, capsys, monkeypatch):
    with Path("/dev/full").open("wb", buffering=0) as full, monkeypatch.context() as patched:
        patched.setattr(sys, "stdout", io.TextIOWrapper(full))
        assert main(["inspect", str(model)]) == 2
    assert "No space left" in capsys.readouterr().err


def test_windows_leaves_a_question_mark_in_an_argument_alone():
    """Typer expands the arguments only on Windows, and only if it is allowed to."""
    with patch("typer.core.TyperGroup.main") as started:
        main(["--version"])
    assert started.call_args.kwargs["windows_expand_args"] is False


def test_pattern_that_the_shell_did_not_expand_names_the_files_to_train_on(run, files):
    files.tickets("round2.csv", 3)
    files.tickets("round1.csv", 3)
    result = run("train round?.csv -o m --backbone ./nowhere", 2)
    assert "round2.csv labels 3 rows of an earlier file again" in result.err


def test_rows_on_stdout_start_with_a_byte_order_mark_on_windows(run, files, monkeypatch):
    files.write("t.csv", [{"text": "größer"}, {"text": "日本"}])
    plain = run("sample t.csv").out
    monkeypatch.setattr("simplextune.app.cli.destination.sys", SimpleNamespace(platform="win32"))
    assert run("sample t.csv").out == f"\ufeff{plain}" and plain.startswith("text")
