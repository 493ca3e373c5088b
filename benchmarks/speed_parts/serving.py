"""Load-test `simplextune serve`, beside offline prediction of the same texts.

MODEL is a saved classifier or its ONNX export, and the file has a column "text". Each client keeps
one connection, and sends one text at a time. Every answer is compared with the offline one. The
clients run on the same machine. --threads applies to the model, both offline and served.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import psutil
from speed_timing import spread

from simplextune.app.parsing.model_info import open_for_prediction

# How far a served probability may be from the offline one.
TOLERANCE = 1e-4


@contextmanager
def served(model: str, threads: int | None) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "simplextune", "serve", model, "--port", "0"]
    command += ["--threads", str(threads)] if threads else []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not (address := process.stdout.readline().strip()):
                sys.exit("The server did not start.")
            yield address, psutil.Process(process.pid)
        finally:
            process.terminate()


async def load(address: str, texts: list[str], clients: int) -> tuple[list, list[float]]:
    """Each text's response body, or None if it got no answer, and each request's seconds."""
    url, rows = urlsplit(address), iter(enumerate(texts))
    bodies, latencies = [None] * len(texts), []

    # An HTTP library would take more of the processor than the server does.
    async def client() -> None:
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        for row, text in rows:
            body, start = json.dumps({"inputs": text}).encode(), time.perf_counter()
            head = f"POST / HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Length: {len(body)}\r\n\r\n"
            writer.write(head.encode() + body)
            reply = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(reply.split(b"content-length:")[1].split()[0]))
            bodies[row] = body if reply.startswith(b"http/1.1 200") else None
            latencies.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)), return_exceptions=True)
    return bodies, latencies


def errors(bodies: list, labels: list[str], expected: np.ndarray) -> list[float]:
    """The largest error in each answer that arrived."""
    found = []
    for body, row in zip(bodies, expected, strict=True):
        if body is not None:
            scores = {each["label"]: each["score"] for each in json.loads(body)[0]}
            found.append(np.abs([scores[label] for label in labels] - row).max())
    return found


def processor_seconds(server: psutil.Process) -> tuple[float, float]:
    return time.process_time(), sum(server.cpu_times()[:2])


def serving(options: argparse.Namespace) -> None:
    warnings.filterwarnings("ignore", ".*longer than")
    column = pd.read_csv(options.texts, keep_default_na=False).text
    texts = column.sample(min(options.rows, len(column)), random_state=0).tolist()
    model = open_for_prediction(options.model, options.threads)
    labels, rates, latencies, found, memory = list(map(str, model.classes_)), [], [], [], []
    work = []  # the processor time of this process offline, and of the server
    with served(options.model, options.threads) as (address, process):
        model.predict(texts[:100])
        for _ in range(options.rounds):
            before, start = processor_seconds(process), time.perf_counter()
            expected = model.predict_proba(texts)
            middle, own = time.perf_counter(), time.process_time()
            bodies, seconds = asyncio.run(load(address, texts, options.clients))
            rates.append(len(texts) / np.diff([start, middle, time.perf_counter()]))
            work.append([own - before[0], processor_seconds(process)[1] - before[1]])
            latencies += seconds
            found += errors(bodies, labels, expected)
            memory.append(process.memory_info().rss / 2**20)
        info = json.load(build_opener(ProxyHandler({})).open(f"{address}/info"))
        alone = asyncio.run(load(address, texts[:50], 1))[1]
    (offline, online), sent = np.array(rates).T, len(texts) * options.rounds
    median, slowest = 1000 * np.quantile(latencies, [0.5, 0.99])
    for name, value in {
        "Offline, texts a second": spread(offline, 0),
        "Served, texts a second": spread(online, 0),
        "Served against offline": spread(online / offline),
        "Processor time for a text, offline and served": "{:.2f} ms, {:.2f} ms".format(
            *1000 * np.median(work, axis=0) / len(texts)
        ),
        "Texts in a batch": f"{info['answered'] / info['batches']:.1f}",
        "Latency, median and 99th percentile": f"{median:.0f} ms, {slowest:.0f} ms",
        "Latency of one client, median": f"{1000 * np.median(alone):.1f} ms",
        "Requests": f"{sent:,}",
        "Lost": sent - len(found),
        "Wrong": f"{np.sum(np.array(found) > TOLERANCE)} (largest error {max(found):.0e})",
        "Server's memory after each round, MB": ", ".join(f"{each:.0f}" for each in memory),
    }.items():
        print(f"| {name} | {value} |")
