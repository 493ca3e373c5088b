import numpy as np
import pytest

from simplextune import TextClassifier, TextRegressor, load
from simplextune.errors import SimplextuneWarning

pytestmark = pytest.mark.pretrained

TRAIN = {
    0: ["The soup needs more salt", "Knead the dough well", "Fry the onions", "Bake until golden"],
    1: ["He scored in extra time", "The referee blew", "She won the final set", "A late penalty"],
    2: ["Rain is due tonight", "A frosty, clear morning", "Gales on the coast", "Thick fog early"],
}
NEW = {
    0: ["Simmer the sauce with garlic", "Whisk the eggs and sugar"],
    1: ["Their goalkeeper saved the match", "The team lost the championship"],
    2: ["Snow showers by the weekend", "Thunderstorms and strong winds"],
}


def rows(groups):
    texts = [text for group in groups.values() for text in group]
    return texts, [label for label, group in groups.items() for _ in group]


@pytest.fixture(scope="module")
def classifier():
    return TextClassifier().fit(*rows(TRAIN))


def test_the_defaults_learn_from_four_rows_a_class(classifier, tmp_path):
    classifier.save(tmp_path)
    model = load(tmp_path)
    assert model.score(*rows(NEW)) == 1
    assert model.history_[-1]["loss"] < model.history_[0]["loss"]
    assert model.validation_score_ > 0.6
    strange = model.predict_uncertainty(["Quarterly bond yields were revised"])
    assert strange[0] > np.median(model.predict_uncertainty(rows(NEW)[0]))


def test_the_defaults_learn_a_number(classifier):
    texts, labels = rows(TRAIN)
    model = TextRegressor(classifier.backbone_).fit(texts, 10 * np.array(labels))
    assert model.evaluate(*rows(NEW))["spearman"] > 0.8


def test_examples_alone_sort_a_sheet_and_a_catch_all_takes_what_fits_nothing(classifier):
    names = dict(enumerate(["cooking", "sport", "weather"]))
    examples = {names[code]: texts for code, texts in TRAIN.items()}
    texts, codes = rows(NEW)
    strange = ["Quarterly bond yields were revised", "Reset my password please"]
    sheet = [f"{text} ({number})" for number in range(7) for text in texts + strange]
    model = TextClassifier(classes=list(examples), label_examples=examples, other_label="other")
    with pytest.warns(SimplextuneWarning, match="no score"):
        model.fit([], [], unlabeled=sheet)
    assert list(model.predict(texts + strange)) == [names[x] for x in codes] + ["other"] * 2


def test_the_end_of_a_long_text_decides_if_the_rest_says_nothing(classifier):
    filler = "As I said before, there is one more thing that I wanted to mention to you. " * 27
    texts, codes = rows(NEW)
    assert list(classifier.predict([2 * filler + f"{text}. " * 12 for text in texts])) == codes
