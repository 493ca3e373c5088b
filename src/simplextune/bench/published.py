"""The figures that the two papers print, in percent."""

# Falissard, Guigue and Soulier, 2023 (arXiv 2310.15793), on BERT-base.
SIZES = (50, 100, 200, 500)
DRAWS = 10
# Table 1, by K and method.
COLUMNS = ("mnli", "qnli", "sst2", "qqp", "cola", "stsb", "mrpc", "rte", "average")
TABLE_1 = {
    (50, "full"): (35.5, 65.9, 57.6, 45.6, 3.5, 45.1, 81.1, 50.6, 48.1),
    (50, "bottleneck"): (35.6, 62.6, 64.7, 35.3, 0.0, 59.7, 80.2, 53.1, 48.9),
    (50, "lora"): (35.7, 63.9, 68.4, 47.0, 1.0, 56.5, 81.4, 52.8, 50.8),
    (50, "unipelt"): (35.3, 62.4, 73.1, 42.3, 1.1, 64.3, 80.7, 51.8, 51.4),
    (50, "prefix"): (37.8, 63.5, 74.9, 53.1, 1.8, 59.2, 80.4, 52.6, 52.9),
    (50, "prefix-simplex"): (36.6, 66.6, 80.1, 54.3, 0.8, 61.1, 80.0, 52.2, 54.0),
    (100, "full"): (35.5, 68.9, 73.9, 52.6, 3.0, 64.1, 81.3, 52.1, 53.9),
    (100, "bottleneck"): (36.3, 66.7, 72.8, 54.0, 7.2, 63.8, 80.5, 53.0, 54.3),
    (100, "lora"): (37.3, 64.9, 73.2, 54.2, 7.3, 60.4, 81.3, 52.9, 53.9),
    (100, "unipelt"): (37.7, 66.9, 79.1, 53.6, 5.1, 68.4, 79.7, 52.0, 55.3),
    (100, "prefix"): (38.3, 69.4, 80.8, 57.2, 8.1, 66.6, 81.1, 54.2, 57.0),
    (100, "prefix-simplex"): (38.5, 70.8, 82.5, 59.6, 7.8, 68.3, 81.5, 54.1, 57.9),
    (200, "full"): (42.3, 71.9, 80.8, 63.0, 20.2, 69.0, 80.8, 54.6, 60.3),
    (200, "bottleneck"): (42.7, 69.1, 83.1, 59.5, 26.5, 70.3, 80.7, 56.2, 61.0),
    (200, "lora"): (41.0, 67.1, 82.2, 61.2, 19.8, 67.8, 80.1, 54.5, 59.2),
    (200, "unipelt"): (41.6, 70.2, 82.8, 58.7, 16.4, 72.8, 81.7, 54.9, 59.9),
    (200, "prefix"): (44.9, 71.4, 84.2, 63.0, 22.2, 71.3, 79.6, 56.0, 61.6),
    (200, "prefix-simplex"): (44.7, 71.2, 84.1, 64.4, 21.1, 72.3, 81.6, 55.9, 61.9),
    (500, "full"): (52.7, 74.3, 85.4, 66.8, 32.2, 78.0, 82.5, 59.8, 66.5),
    (500, "bottleneck"): (51.1, 72.4, 85.4, 65.7, 38.9, 76.1, 81.9, 59.8, 66.4),
    (500, "lora"): (50.1, 73.6, 84.6, 66.5, 35.3, 75.6, 82.3, 58.3, 65.8),
    (500, "unipelt"): (50.7, 74.2, 85.4, 63.4, 34.2, 77.2, 82.1, 57.8, 65.6),
    (500, "prefix"): (54.0, 74.7, 85.6, 66.2, 35.7, 77.8, 82.0, 60.0, 67.0),
    (500, "prefix-simplex"): (55.7, 75.4, 86.1, 67.2, 36.0, 78.1, 83.1, 60.8, 67.8),
}
# The average of the eight tasks at each size. The English paper's table seems to swap the last two
# rows, so they follow its text and its French version.
ABLATIONS = {
    "prefix-simplex": (54.0, 57.9, 61.9, 67.8),
    "line": (53.6, 57.9, 62.1, 67.6),
    "centroid-validation": (49.5, 56.0, 61.4, 67.8),
    "single-head": (53.5, 56.8, 61.3, 67.2),
    "single-prefix": (52.6, 57.7, 62.2, 67.6),
}

# Hu et al., 2021 (arXiv 2106.09685). Table 6: GPT-3 175B on MultiNLI, by adapted matrices.
RANKS = (1, 2, 4, 8, 64)
TABLE_6 = {
    "q": (90.7, 90.9, 91.1, 90.7, 90.7),
    "qv": (91.3, 91.4, 91.3, 91.6, 91.4),
    "qkvo": (91.2, 91.7, 91.7, 91.5, 91.4),
}
# BLEU of GPT-2 medium on E2E.
E2E_BLEU = {"lora": 70.4, "prefix": 69.7}


def table_1(size: int, method: str, tasks: list[str]) -> float | None:
    """The paper's figure for one task, or its average over several."""
    if (size, method) not in TABLE_1:
        return None
    row = dict(zip(COLUMNS, TABLE_1[size, method], strict=True))
    if len(tasks) == len(COLUMNS) - 1:
        return row["average"]
    return sum(row[task] for task in tasks) / len(tasks)
