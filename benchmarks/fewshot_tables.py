"""The few-shot benchmark's records as Markdown tables."""

import numpy as np
import pandas as pd
from scipy.stats import binom
from speed_timing import print_table

PERCENTAGES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}
HONESTY = {
    "gap": "Estimate minus accuracy",
    "miss": "Its mean size",
    "chance": "Its size by chance alone",
    "uncertainty_auroc": "AUROC of uncertainty",
    "probability_auroc": "AUROC of top probability",
}


def over_draws(runs: pd.DataFrame, column: str, factor: float = 100, digits: int = 1) -> str:
    """The mean over the sets, with its standard deviation between draws."""
    means = runs.groupby("draw")[column].mean() * factor
    return f"{means.mean():.{digits}f}" + (f" ± {means.std():.{digits}f}" if len(means) > 1 else "")


def fit_time(runs: pd.DataFrame) -> str:
    """Times of two processors do not mix: take the draws that ran wholly on the last run's."""
    processor = runs.processor.iloc[-1]
    whole = runs.groupby("draw").filter(lambda draw: (draw.processor == processor).all())
    if whole.empty:
        return "no draw ran on one processor"
    return f"{over_draws(whole, 'fit_seconds', 1)} on {processor}"


def error_by_chance(rows: int, accuracy: float) -> float:
    """The mean error of an accuracy that is measured, with no bias, on this many rows."""
    right = np.arange(rows + 1)
    return binom.pmf(right, rows, accuracy) @ np.abs(right / rows - accuracy)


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
                    fit_time(runs),
                ]
            )
            if "validation_score" in runs and runs.validation_score.notna().all():
                gap = runs.validation_score - runs.accuracy
                chance = list(map(error_by_chance, runs.rows.astype(int), runs.accuracy))
                runs = runs.assign(gap=gap, miss=gap.abs(), chance=chance)
                honesty.append([method, *(over_draws(runs, column) for column in HONESTY)])
        header = ["Method", *of_size.set.unique(), *PERCENTAGES.values(), "Calibration error"]
        print_table(f"{shots} rows a class, {split} rows", [*header, "Fit, s"], accuracy)
        if honesty:
            print_table("What it knows of itself", ["Method", *HONESTY.values()], honesty)
