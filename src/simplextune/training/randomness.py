"""All random number generators of a fit, from one seed. Global random state is left alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from simplextune.training.model import Model


class Randomness:
    """Separate streams, so that the rows' order does not depend on the adapter or its vertices."""

    def __init__(self, seed: int | None, device: torch.device) -> None:
        seeds = np.random.SeedSequence(seed).generate_state(5).tolist()
        self.rows = np.random.default_rng(seeds[0])
        self.init = torch.Generator().manual_seed(seeds[1])
        self.points = torch.Generator(device).manual_seed(seeds[2])
        self.extras = np.random.default_rng(seeds[3])
        self._dropout_seed = seeds[4]

    @contextmanager
    def dropout_for(self, model: Model) -> Iterator[None]:
        """Seed a model's dropout for the duration of the block."""
        model.context.noise = np.random.SFC64(self._dropout_seed)
        device, on_cpu = model.device, model.device.type == "cpu"
        if on_cpu and model.runner.family is not None:
            yield
            return
        # Dropout in stock attention and on accelerators uses the global generator, so fork it.
        kind = None if on_cpu else device.type
        with torch.random.fork_rng([] if on_cpu else [device.index], device_type=kind or "cuda"):
            state = torch.Generator(device).manual_seed(self._dropout_seed).get_state()
            if on_cpu:
                torch.set_rng_state(state)
            else:
                torch.get_device_module(device).set_rng_state(state, device)
            yield
