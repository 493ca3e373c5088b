from contextlib import ExitStack
from threading import Thread

import httpx2
import pytest
import tiny

from simplextune import TextClassifier
from simplextune.app.http.server import Server, listen
from simplextune.app.http.serving.api import create_app


@pytest.fixture(scope="session")
def classifier(backbone_of):
    model = TextClassifier(backbone_of("bert"), n_vertices=2, max_epochs=1, max_length=12)
    return model.fit(*tiny.task(9))


@pytest.fixture
def serve():
    """Start a real server on the loopback address, and return a client of it."""

    def serve(model, *arguments, **options):
        listener = stack.enter_context(listen("127.0.0.1", 0))
        server = Server(create_app(model, *arguments, **options), listener)
        (thread := Thread(target=server.run, daemon=True)).start()
        stack.callback(thread.join)
        stack.callback(server.stop)
        client = httpx2.Client(base_url=server.address, trust_env=False, verify=False, timeout=60)
        return stack.enter_context(client)

    with ExitStack() as stack:
        yield serve
