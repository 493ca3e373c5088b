"""The default fit on a real sheet: its time, memory and accuracy, beside another source tree's.

Run as a module, it is one fit, by whichever simplextune is on the path.
"""

import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import pandas as pd
from accuracy_parts.protocol import Sheet, scores
from speed_timing import peak_megabytes, print_table, spread

BENCHMARKS = Path(__file__).parents[1]


def fit(options: Namespace) -> None:
    own = BENCHMARKS.parent / "src"
    contenders = {"This version": (own, {})}
    if options.float32:
        contenders["This version, float32"] = (own, {"mixed_precision": False})
    if options.against:
        if not (options.against / "simplextune").is_dir():
            sys.exit(f"{options.against} has no folder simplextune. Give another version's src.")
        contenders["The other version"] = (options.against, {})
    runs = {name: [] for name in contenders}
    for draw in range(options.draws):
        for name, (source, changes) in contenders.items():
            arguments = json.dumps(
                [str(options.sheet), options.labels, draw, options.device, changes]
            )
            settings = {"PYTHONPATH": str(source), "OMP_NUM_THREADS": str(options.threads)}
            answer = subprocess.check_output(
                [sys.executable, "-m", __name__, arguments],
                cwd=BENCHMARKS,
                env=os.environ | settings | {"SIMPLEXTUNE_CACHE": "off"},
            )
            runs[name].append(json.loads(answer.splitlines()[-1]))
            print(f"Draw {draw}. {name}: {runs[name][-1]}", flush=True)
    found = {name: pd.DataFrame(each) for name, each in runs.items()}
    *_, last = found.values()
    table = [
        [
            name,
            *(spread(each[clock], 1) for clock in ("seconds", "cpu_seconds")),
            spread(each.cpu_seconds / last.cpu_seconds),
            spread(each.peak_mb, 0),
            *(f"{100 * each[score].mean():.1f}" for score in ("micro_f1", "macro_f1")),
        ]
        for name, each in found.items()
    ]
    header = ["Fit", "Seconds", "CPU-seconds", "Share of the last row's", "Peak MB"]
    header += ["Micro-F1", "Macro-F1"]
    print_table(f"{options.sheet.name}, {options.labels} labels", header, table)


def fit_once(folder: str, labels: int, draw: int, device: str, changes: dict) -> dict[str, float]:
    """All other rows are given without labels. The clock runs from after the imports."""
    from simplextune import Recipe, TextClassifier

    sheet = Sheet.read(Path(folder))
    labelled, scored = sheet.pool(draw)[:labels], sheet.rows[sheet.rows.part == "scored"]
    texts, y = list(labelled.text), sheet.labels(labelled.label)
    model = TextClassifier(classes=list(sheet.categories), other_label=sheet.other, device=device)
    model.set_params(recipe=Recipe.auto(**changes), verbose=False)
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(texts, y, unlabeled=list(sheet.rows.text.drop(labelled.index)))
    took = {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}
    took["peak_mb"] = peak_megabytes()
    predicted = sheet.matrix(list(model.predict(list(scored.text))))
    return took | scores(sheet.matrix(sheet.labels(scored.label)), predicted)


if __name__ == "__main__":
    print(json.dumps(fit_once(*json.loads(sys.argv[1]))))
