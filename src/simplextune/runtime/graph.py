"""An exported graph in onnxruntime."""

from collections.abc import Iterable, Iterator

import numpy as np
import onnxruntime

from simplextune.runtime.folder import GRAPH_DATA

Batch = tuple[list[int], dict[str, np.ndarray]]


class Graph:
    """Runs batches on the CPU. `data` holds the weights that are not in the graph's own file."""

    def __init__(self, graph: bytes, data: bytes | None, threads: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads or 0, 4
        if data is not None:
            options.add_external_initializers_from_files_in_memory(
                [GRAPH_DATA], [data], [len(data)]
            )
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.input_names = [each.name for each in self.session.get_inputs()]

    def run_all(self, batches: Iterable[Batch]) -> Iterator[tuple[list[int], list[np.ndarray]]]:
        """Each batch's rows, with the graph's outputs for them."""
        for rows, inputs in batches:
            yield rows, self.session.run(None, {name: inputs[name] for name in self.input_names})
