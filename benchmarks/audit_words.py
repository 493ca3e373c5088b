"""Whether the key words of `explain` are the ones that counted, and what they cost.

    python benchmarks/audit_words.py DATA [--sets ...] [--backbone NAME] [--cache DIR] [--cost]

DATA is as in fewshot.py. Each model learns from 8 rows a class, and is kept in the cache folder.
Words are deleted from test texts, and the predicted class's probability is measured again.
"""

import argparse
import re
from functools import partial
from pathlib import Path

import numpy as np
from fewshot_data import draw_rows
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from speed_timing import print_table, race, spread

from simplextune import TextClassifier, load

SETS = ["banking77", "ag_news", "cr"]
SHOTS, MOST_CLASSES, TEXTS, ROUNDS = 8, 12, 200, 5
WORD = re.compile(r"\w+(?:['\u2019-]\w+)*")


def model_and_texts(folder: Path, backbone: str, cache: Path) -> tuple[TextClassifier, list[str]]:
    draw = draw_rows(folder, SHOTS, seed=0)
    classes = draw.train.label.unique()[:MOST_CLASSES]
    train, test = (rows[rows.label.isin(classes)] for rows in (draw.train, draw.test))
    saved = cache / f"{folder.name}-{backbone.rpartition('/')[2]}"
    if not saved.exists():
        cache.mkdir(parents=True, exist_ok=True)
        TextClassifier(backbone=backbone, verbose=False).fit(train.text, train.label).save(saved)
    return load(saved).set_params(verbose=False), list(test.text[:TEXTS])


def without(text: str, words: list[str]) -> str:
    """The text without any occurrence of the words."""
    gone = {word.casefold() for word in words}
    return WORD.sub(lambda word: "" if word[0].casefold() in gone else word[0], text)


def random_words(text: str, count: int, content: bool, random: np.random.Generator) -> list[str]:
    """Distinct words of the text. With `content`, stop words are taken last."""
    words = random.permutation(sorted(set(WORD.findall(text.casefold())))).tolist()
    return sorted(words, key=lambda word: content and word in ENGLISH_STOP_WORDS)[:count]


def deletion(model: TextClassifier, texts: list[str]) -> list[str]:
    """The mean fall in probability, with its standard error, for each way of choosing words."""
    before, random = model.predict_proba(texts), np.random.default_rng(0)
    predicted = np.arange(len(texts)), before.argmax(axis=1)
    key_words = list(model.explain(texts).key_words)
    choices = [key_words] + [
        [random_words(x, len(y), content, random) for x, y in zip(texts, key_words, strict=True)]
        for content in (False, True)
    ]
    cells = []
    for words in choices:
        after = model.predict_proba(list(map(without, texts, words)))
        falls = 100 * (before - after)[predicted]
        cells.append(f"{falls.mean():.1f} ± {falls.std(ddof=1) / len(falls) ** 0.5:.1f}")
    return cells


def cost(model: TextClassifier, texts: list[str]) -> list[str]:
    work = {name: partial(getattr(model, name), texts) for name in ("predict", "explain")}
    times = race(work, ROUNDS)[1]
    return [spread(times["explain"] / times["predict"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--backbone", default="balanced")
    parser.add_argument("--cache", type=Path, default=Path("build/audit"))
    parser.add_argument("--cost", action="store_true", help="time explain against predict")
    options = parser.parse_args()
    lines = []
    for name in options.sets:
        model, texts = model_and_texts(options.data / name, options.backbone, options.cache)
        lines.append([name, len(texts), *(cost if options.cost else deletion)(model, texts)])
    if options.cost:
        print_table("The time of explain over that of predict", ["Set", "Texts", "Ratio"], lines)
    else:
        header = ["Set", "Texts", "Key words", "Random words", "Random words, no stop words"]
        print_table("The fall in probability, in points, on deleting words", header, lines)


if __name__ == "__main__":
    main()
