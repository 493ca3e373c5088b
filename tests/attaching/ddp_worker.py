"""A helper that runs torchrun on loopback, and the worker that `test_loops.py` runs with it."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from adapters.common import CLASSIFIER, KINDS, batch, gradients, loss_of, run, trained, trainer_in
from safetensors.torch import save_file
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

# Importing takes longer than training, so torchrun imports once and then forks its workers.
LAUNCHER = """
import gc
gc.disable()
from transformers import AutoModel, BertModel, Trainer
from torch.distributed.run import main
gc.freeze()
gc.enable()
main()
"""


def torchrun(arguments, folder):
    if sys.platform == "win32":
        pytest.skip("the loopback interface is found by its POSIX name")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    address = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    start = ["--run-path", f"--start-method={'fork' if sys.platform == 'linux' else 'spawn'}"]
    command = [sys.executable, "-c", LAUNCHER, *address, *start, *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback}
    subprocess.run(command, check=True, cwd=folder, env=environment, timeout=300)


def main(folder):
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    model = tiny.model("bert", CLASSIFIER).train()
    adapter = trained(model, KINDS["both"], 3, ["classifier"], seed=rank)
    model.activation_checkpointing_enable()
    parallel, inputs = DistributedDataParallel(model), batch("bert", lengths=[4 + rank, 3])
    optimizer = torch.optim.AdamW([each for each in model.parameters() if each.requires_grad], 0.01)

    def gradient():
        optimizer.zero_grad()
        torch.manual_seed(rank)
        loss_of(run(parallel, inputs)).backward()
        return torch.cat([each.flatten() for each in gradients(model).values()])

    with parallel.no_sync():
        results = {"own_gradient": gradient()}
    results["shared_gradient"] = gradient()
    for _ in range(3):
        gradient()
        optimizer.step()
    results["output"] = run(model.eval(), batch("bert")).detach()
    trainer = trainer_in(folder / "trainer", seed=rank, ddp_backend="gloo")
    trainer.train()
    results["trainer_output"] = run(trainer.model.eval(), batch("bert")).detach()
    save_file(results, folder / f"rank-{rank}.safetensors")
    if rank == 0:
        adapter.save(folder / "adapter")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
