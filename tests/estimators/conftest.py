import pytest
import tiny

from simplextune import TextClassifier


@pytest.fixture(scope="session")
def quick(backbone_of):
    """Builds an estimator that trains for one epoch on a tiny backbone."""

    def build(family="bert", estimator=TextClassifier, **options):
        return estimator(backbone_of(family), **{"max_epochs": 1, "n_vertices": 3} | options)

    return build


@pytest.fixture(scope="session")
def fitted(quick):
    """A classifier of the toy task, which no test may change."""
    return quick(adapter="lora+prefix", max_epochs=4, learning_rate=0.01).fit(*tiny.task(30))
