"""How the speed benchmark measures: contenders take turns, and memory has a process of its own."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(contenders: dict[Any, Callable[[], object]], rounds: int) -> tuple[dict, dict]:
    """Each contender's warm-up, and its time in each round. Turns spread the machine's moods."""
    warm_up = {name: seconds(work) for name, work in contenders.items()}
    times = np.array([[seconds(work) for work in contenders.values()] for _ in range(rounds)])
    return warm_up, dict(zip(contenders, times.T, strict=True))


def spread(values: np.ndarray, digits: int = 2) -> str:
    """The median, then the lowest and the highest."""
    low, median, high = np.quantile(values, [0, 0.5, 1])
    return f"{median:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def run_apart(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak resident megabytes of a new Python process. Linux only."""
    # A child's ru_maxrss starts at its parent's size, so the child reads its own high-water mark.
    report = (
        "import atexit, runpy, sys;"
        "atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr));"
        "sys.argv.pop(0); runpy.run_module(sys.argv[0], run_name='__main__')"
    )
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", report, *map(str, arguments)],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, _peak_in(done.stderr)


def peak_megabytes() -> float:
    """This process's peak resident memory so far. NaN except on Linux."""
    return _peak_in(Path("/proc/self/status").read_text()) if sys.platform == "linux" else np.nan


def _peak_in(status: str) -> float:
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
