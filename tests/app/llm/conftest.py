import pytest
from fake_llm import FakeLLM

from simplextune.app.llm import client


@pytest.fixture
def llm(monkeypatch):
    monkeypatch.delenv(client.KEY_VARIABLE, raising=False)
    monkeypatch.setattr(client, "RATE_LIMIT_WAITS", (0.01,))
    with FakeLLM() as fake:
        yield fake
