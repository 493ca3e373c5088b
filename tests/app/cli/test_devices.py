"""Every command that loads a model, on a machine whose default device is a simulated GPU."""

from unittest.mock import patch

import pytest
from accelerator import simulated_mps

from simplextune.backbones import loading


@pytest.fixture
def devices():
    """The devices that the commands were given, where a machine with CUDA would give that."""
    resolve, given = loading.resolve_device, []

    def resolve_to_gpu(device):
        given.append(resolve("mps" if device is None else device))
        return given[-1]

    with simulated_mps(), patch.object(loading, "resolve_device", resolve_to_gpu):
        yield given


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "family", "lines"),
    [
        (
            "classify --report r.html",
            "bert",
            [
                "evaluate m t.csv --report r.html",
                "suggest m t.csv -n 2",
                "export m --to bundle -o b",
            ],
        ),
        ("generate", "gpt2", ["evaluate m t.csv"]),
    ],
)
def test_commands_run_on_an_accelerator(run, train, files, devices, task, family, lines):
    files.tickets("t.csv", 12, labelled=9)
    assert "mps" in train(f"t.csv -o m --task {task}", family=family).out
    for line in ("predict m t.csv --fill", *lines):
        devices.clear()
        run(line)
        assert line.startswith("export") or {device.type for device in devices} == {"mps"}, line
    run("inspect m")
