"""A graph in onnxruntime, with its telemetry off. Other modules import onnxruntime from here."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from simplextune.cores import usable_cores
from simplextune.runtime.folder import GRAPH_DATA

# onnxruntime reports its use to Microsoft, unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

Batch = tuple[list[int], dict[str, np.ndarray]]


class Graph:
    """Runs batches on the CPU. `data` holds the weights that are not in the graph's own file.

    Each thread runs whole batches. Most operators are too small to be worth dividing.
    """

    def __init__(self, graph: bytes, data: bytes | None, threads: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if data is not None:
            options.add_external_initializers_from_files_in_memory(
                [GRAPH_DATA], [data], [len(data)]
            )
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.input_names = [each.name for each in self.session.get_inputs()]
        self.threads = threads or usable_cores()

    def run_all(self, batches: Iterable[Batch]) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        """Each batch's rows, with the graph's outputs for them."""
        batches = list(batches)
        if self.threads == 1 or len(batches) == 1:
            yield from map(self._run, batches)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            yield from pool.map(self._run, batches)

    def _run(self, batch: Batch) -> tuple[list[int], list[np.ndarray]]:
        rows, inputs = batch
        return rows, self.session.run(None, {name: inputs[name] for name in self.input_names})
