"""Calibration for int8: the range of each feature of some values inside an ONNX graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from simplextune.runtime.engine import onnxruntime


@dataclass
class Range:
    """Each feature's lowest, highest and mean value over the tokens."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray


def measure_ranges(
    model: onnx.ModelProto, folder: Path, names: list[str], batches: Sequence[dict[str, np.ndarray]]
) -> dict[str, Range]:
    """The ranges of the named values. `folder` has the model's external data, and is written to."""
    if not (names and batches):
        return {}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    onnx.save(model, path := folder / "calibration.onnx")
    del model.graph.output[-len(names) :]
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    seen: dict[str, list[tuple]] = {name: [] for name in names}
    for batch in batches:
        for name, values in zip(names, session.run(names, batch), strict=True):
            tokens = values.reshape(-1, values.shape[-1])
            seen[name].append((tokens.min(0), tokens.max(0), tokens.sum(0), len(tokens)))
    ranges = {}
    for name in names:
        lows, highs, sums, counts = zip(*seen[name], strict=True)
        ranges[name] = Range(np.min(lows, 0), np.max(highs, 0), np.sum(sums, 0) / sum(counts))
    return ranges
