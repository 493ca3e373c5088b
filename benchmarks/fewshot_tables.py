"""The few-shot benchmark's records as Markdown tables."""

import pandas as pd
from speed_timing import print_table

PERCENTAGES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}
HONESTY = {
    "gap": "Estimate less accuracy",
    "miss": "Its mean size",
    "uncertainty_auroc": "AUROC of uncertainty",
    "probability_auroc": "AUROC of top probability",
}


def over_draws(runs: pd.DataFrame, column: str, factor: float = 100, digits: int = 1) -> str:
    """The mean over the sets, with its standard deviation between draws."""
    means = runs.groupby("draw")[column].mean() * factor
    return f"{means.mean():.{digits}f} ± {means.std():.{digits}f}"


def print_tables(records: list[dict], split: str) -> None:
    everything = pd.DataFrame([record | record[split] for record in records])
    for shots, of_size in everything.groupby("shots", sort=False):
        accuracy, honesty = [], []
        for method, runs in of_size.groupby("method", sort=False):
            accuracy.append(
                [
                    method,
                    *(over_draws(each, "accuracy") for _, each in runs.groupby("set", sort=False)),
                    *(over_draws(runs, column) for column in PERCENTAGES),
                    over_draws(runs, "calibration_error", 1, 3),
                    over_draws(runs, "fit_seconds", 1),
                ]
            )
            if "validation_score" in runs and runs.validation_score.notna().all():
                gap = runs.validation_score - runs.accuracy
                runs = runs.assign(gap=gap, miss=gap.abs())
                honesty.append([method, *(over_draws(runs, column) for column in HONESTY)])
        header = ["Method", *of_size.set.unique(), *PERCENTAGES.values(), "Calibration error"]
        print_table(f"{shots} rows a class, {split} rows", [*header, "Fit, s"], accuracy)
        if honesty:
            print_table("What it knows of itself", ["Method", *HONESTY.values()], honesty)
