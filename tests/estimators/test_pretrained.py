import numpy as np
import pytest

from simplextune import TextClassifier, TextRegressor, load
from simplextune.backbones.checkpoints import locate
from simplextune.backbones.loading import load_backbone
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


@pytest.mark.parametrize("backbone", ["fast", "intfloat/e5-small-v2"])
def test_only_foreign_texts_seem_foreign(backbone):
    loaded = load_backbone(locate(backbone))
    german = "Meine Bestellung ist seit Wochen unterwegs und niemand beantwortet unsere Anfragen"
    assert not loaded.seems_foreign(rows(TRAIN)[0])
    with pytest.warns(SimplextuneWarning, match='Try the backbone "multilingual"'):
        TextClassifier(loaded, max_epochs=1).fit([f"{german} {x}" for x in range(4)], [0, 1] * 2)
