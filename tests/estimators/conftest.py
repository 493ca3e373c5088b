import pytest
import tiny


@pytest.fixture(scope="session")
def fitted(quick):
    """A classifier of the toy task, which no test may change."""
    return quick(adapter="lora+prefix", max_epochs=4, learning_rate=0.01).fit(*tiny.task(30))
