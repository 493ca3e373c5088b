from functools import cache
from threading import Thread

import pytest
import tiny
from hub.mock import TOKEN, Hub
from huggingface_hub import constants
from huggingface_hub.utils import _http

from simplextune import TextClassifier
from simplextune.backbones.loading import load_backbone

_load_backbone_once = cache(load_backbone)


@pytest.fixture(scope="session")
def _server():
    with Hub() as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def hub(_server, tmp_path, monkeypatch):
    """An empty Hub, an empty cache and a user who is logged in. No request can go elsewhere."""
    _server.reset()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    template = _server.url + "/{repo_id}/resolve/{revision}/{filename}"
    for name, value in {
        "ENDPOINT": _server.url,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_ASSETS_CACHE": str(tmp_path / "assets"),
        "HF_TOKEN_PATH": str(tmp_path / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_XET": True,
        "HF_HUB_DISABLE_TELEMETRY": True,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
    }.items():
        monkeypatch.setattr(constants, name, value)
    # Transformers keeps one client, with the endpoint of its first use.
    monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
    monkeypatch.setattr(_http.time, "sleep", lambda _: None)
    monkeypatch.setattr("simplextune.estimators.loading.load_backbone", _load_backbone_once)

    def only_the_mock(request):
        if not str(request.url).startswith(f"{_server.url}/"):
            pytest.fail(f"A request for {request.url} was stopped.")

    def client():
        made = _http.default_client_factory()
        made.event_hooks["request"].insert(0, only_the_mock)
        return made

    _http.set_client_factory(client)
    yield _server
    _http.set_client_factory(_http.default_client_factory)


@pytest.fixture(scope="session")
def models(backbone_of):
    """Two classifiers that give different answers."""
    X, y = tiny.task(9)
    return [
        TextClassifier(backbone_of("bert"), n_vertices=2, max_epochs=1).fit(X, labels)
        for labels in (y, y[::-1])
    ]
