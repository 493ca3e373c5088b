"""The waits and the memory of `simplextune label`, with a truthful user in Chromium.

FILE is a CSV file with the columns text and label. Its rows are repeated, each with a ticket number
that makes it distinct. The user types a row's category, presses Enter, and pauses. The run ends
when a trained model has taken over, or after --seconds.
It needs Linux and Chromium.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import Page, sync_playwright
from speed_timing import print_table

PAUSE_SECONDS = 1.0
# Gives the milliseconds from the next press of Enter to the frame that shows another row.
WATCH = """() => {
    window.waited = new Promise((resolve) => {
        let pressed;
        addEventListener("keydown", (event) => (pressed = event.timeStamp), {once: true});
        new MutationObserver((_, observer) => {
            observer.disconnect();
            requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - pressed)));
        }).observe(document.querySelector(".workbench"), {attributeFilter: ["data-key"]});
    });
}"""
STATUS = "async () => (await import('/static/api.js')).state.status"


@contextmanager
def running(*arguments: object) -> Iterator[tuple[psutil.Popen, dict[str, float]]]:
    """The command's process, and the peak resident memory so far, in GB, of its processes."""
    command = [sys.executable, "-m", "simplextune", "label", "--no-browser", *map(str, arguments)]
    environment = {name: x for name, x in os.environ.items() if not name.endswith("_NUM_THREADS")}
    peaks: dict[str, float] = defaultdict(float)

    def sample() -> None:
        while server.poll() is None:
            with suppress(psutil.NoSuchProcess):
                own = server.memory_info().rss / 1e9
                # The libraries and the weights are mapped from the same files, so they count once.
                children = [each.memory_info() for each in server.children()]
                total = own + sum(each.rss - each.shared for each in children) / 1e9
                peaks.update(server=max(peaks["server"], own), total=max(peaks["total"], total))
            time.sleep(0.2)

    with psutil.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        threading.Thread(target=sample, daemon=True).start()
        try:
            yield server, peaks
        finally:
            server.kill()


def label_a_row(page: Page, truth: dict[str, str]) -> float:
    page.keyboard.press("/")
    page.keyboard.insert_text(truth[page.locator(".row-text").text_content()])
    time.sleep(PAUSE_SECONDS / 5)
    page.evaluate(WATCH)
    page.keyboard.press("Enter")
    return page.evaluate("window.waited")


def measure(page: Page, rows: pd.DataFrame, folder: Path, options: Namespace) -> dict:
    rows[["text"]].to_csv(path := folder / f"{len(rows)}.csv", index=False)
    truth, waits = dict(zip(rows.text, rows.label, strict=True)), defaultdict(list)
    classes, start, times = ";".join(sorted(set(rows.label))), time.perf_counter(), {}
    backbone = ["--backbone", options.backbone] if options.backbone else []

    def reached(name: str) -> None:
        waited, worked = time.perf_counter() - start, sum(server.cpu_times()[:2])
        times.setdefault(f"{name}: s (the server's CPU time)", f"{waited:.1f} ({worked:.1f})")

    with running(path, "--classes", classes, *backbone) as (server, peaks):
        page.goto(server.stdout.readline().strip())
        page.locator(".preview").wait_for()
        reached("The page is up")
        page.get_by_role("button", name="Start labelling").click()
        page.locator(".row-text").wait_for()
        reached("The first row")
        page.locator(".guess .tag").wait_for()
        reached("The first guess")
        while time.perf_counter() < start + options.seconds:
            time.sleep(PAUSE_SECONDS)
            status = page.evaluate(STATUS)
            training, is_embedding = status["training"], status["embedded"] < len(rows)
            if error := status["error"] or training["error"]:
                raise RuntimeError(error)
            if not is_embedding:
                reached("Every text is embedded")
            if training["running"]:
                reached("Training starts")
            if training["scored"] is not None:
                reached("Training ends, and the model starts on every row")
            if training["usable"]:
                reached("A trained model takes over")
            if training["usable"] and not is_embedding:
                break
            if status["labelled"] < options.labels:
                waits["all rows"].append(wait := label_a_row(page, truth))
                waits["while embedding"] += [wait] * is_embedding
                waits["while training"] += [wait] * training["running"]
    return {
        **times,
        **{
            f"Next row, {name}: median, 95th percentile, ms (rows)": (
                f"{np.median(each):.0f}, {np.percentile(each, 95):.0f} ({len(each)})"
            )
            for name, each in waits.items()
            if each
        },
        "At the end: texts embedded, share scored": (
            f"{status['embedded']}, {training['scored'] or training['usable']:.0%}"
        ),
        "Load average": f"{os.getloadavg()[0]:.1f}",
        "Peak memory of the server, GB": f"{peaks['server']:.2f}",
        "With the training process, GB": f"{peaks['total']:.2f}",
    }


def page(options: Namespace) -> None:
    texts, columns = pd.read_csv(options.file, dtype=str).dropna(subset=["text", "label"]), {}
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        browser = playwright.chromium.launch(
            executable_path=options.browser or None, args=["--disable-gpu"]
        )
        for count in map(int, options.rows):
            rows = texts.iloc[np.arange(count) % len(texts)].reset_index(drop=True)
            rows["text"] = [f"{' '.join(x.split())} #{n}" for n, x in enumerate(rows.text)]
            # Without a GPU, drawing the spinner would take a share of the cores.
            with browser.new_page(reduced_motion="reduce") as tab:
                tab.set_default_timeout(300_000)
                columns[f"{count:,} rows"] = measure(tab, rows, folder, options)
    table = pd.DataFrame(columns)
    print_table(f"{os.cpu_count()} cores", ["", *table.columns], list(table.itertuples()))
