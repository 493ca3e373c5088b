import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import tiny
from huggingface_hub import InferenceClient, constants
from numpy.testing import assert_allclose
from starlette.testclient import TestClient

from simplextune import TextClassifier, TextGenerator, TextRegressor
from simplextune.app.http.serving import Limits
from simplextune.app.http.serving.api import create_app
from simplextune.app.http.serving.batching import Batcher

pytestmark = pytest.mark.filterwarnings("ignore::simplextune.errors.SimplextuneWarning")

X, Y = tiny.task(12, seed=4)


def probabilities(rows, model):
    by_label = [{each["label"]: each["score"] for each in row} for row in rows]
    return [[row[label] for label in model.classes_] for row in by_label]


class Gated:
    """A model that holds a batch with the text "wait" until it is opened, and fails on "fail"."""

    def __init__(self, model):
        self.model, self.manifest_, self.task_ = model, model.manifest_, model.task_
        self.entered, self.opened, self.batches = Event(), Event(), []

    def assess(self, texts):
        self.batches.append(texts)
        if "wait" in texts:
            self.entered.set()
            assert self.opened.wait(60)
        if "fail" in texts:
            raise RuntimeError("secret")
        return self.model.assess(texts)


def while_held(gated, client, inputs, check=lambda: None):
    """The responses to requests that all arrive while the model is busy. One is to be refused."""

    def post(value):
        return client.post("/", json={"inputs": value})

    with ThreadPoolExecutor(len(inputs) + 1) as pool:
        pool.submit(post, "wait")
        assert gated.entered.wait(60)
        futures = [pool.submit(post, each) for each in inputs]
        deadline = time.monotonic() + 60
        while not any(each.done() for each in futures) and time.monotonic() < deadline:
            time.sleep(0.01)
        check()
        gated.opened.set()
    return [each.result() for each in futures]


def test_the_hubs_own_client_reads_the_answer(serve, classifier, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    client = InferenceClient(str(serve(classifier, api_key="key").base_url), api_key="key")
    found = client.text_classification(X[0], top_k=2, function_to_apply="softmax")
    expected = sorted(zip(classifier.predict_proba(X)[0], classifier.classes_, strict=True))[:0:-1]
    assert [each.label for each in found] == [label for _, label in expected]
    assert_allclose([each.score for each in found], [score for score, _ in expected], atol=1e-5)


def test_a_list_gets_the_models_answers_in_order(serve, classifier):
    client, texts = serve(classifier), [*X, "", "owl " * 500, "naïve 日本語 \x00"]
    expected = classifier.assess(texts)
    rows = client.post("/", json={"inputs": texts, "parameters": {"truncation": True}}).json()
    assert_allclose(probabilities(rows, classifier), expected.scores, atol=1e-5)
    assert [row[0]["label"] for row in rows] == expected.predictions.tolist()
    rows = client.post("/assess", json={"inputs": texts}).json()
    assert [row["prediction"] for row in rows] == expected.predictions.tolist()
    for name in ("confidence", "uncertainty", "unfamiliar"):
        assert_allclose([row[name] for row in rows], getattr(expected, name), atol=1e-5)
    assert client.post("/", json={"inputs": []}).json() == []
    assert client.get("/info").json()["labels"] == classifier.classes_.tolist()


def test_a_regressor_of_pairs_takes_objects_or_lists(serve, backbone_of):
    pairs = list(zip(X, X[::-1], strict=True))
    model = TextRegressor(backbone_of("bert"), n_vertices=2, max_epochs=1).fit(pairs, range(12))
    client, expected = serve(model), model.assess(pairs[:2])
    body = {"inputs": [{"text": pairs[0][0], "text_pair": pairs[0][1]}, pairs[1]]}
    values = [[{"label": "value", "score": pytest.approx(x)}] for x in expected.predictions]
    assert client.post("/", json=body).json() == values
    first = client.post("/assess", json=body).json()[0]
    assert (first["confidence"], first["uncertainty"]) == (None, expected.uncertainty[0])
    refused = client.post("/", json={"inputs": pairs[0]})
    assert (refused.status_code, "reads pairs" in refused.text) == (422, True)


def test_several_labels_keep_their_type_and_their_thresholds(serve, backbone_of):
    y = [[row % 3, 7][: 1 + row % 2] for row in range(12)]
    model = TextClassifier(backbone_of("bert"), n_vertices=2, max_epochs=1).fit(X, y)
    rows = serve(model).post("/assess", json={"inputs": X}).json()
    assert [row["prediction"] for row in rows] == model.predict(X)


def test_a_generator_answers_with_its_texts(serve, backbone_of):
    model = TextGenerator(backbone_of("gpt2", "generate"), n_vertices=1, max_epochs=1).fit(X, Y)
    rows = serve(model).post("/", json={"inputs": X[:3]}).json()
    assert rows == [{"generated_text": text} for text in model.predict(X[:3])]


def test_each_bad_request_gets_its_status_and_one_message(serve, classifier):
    client = serve(classifier, Limits(max_bytes=500, max_texts=3))
    for body, status, words in [
        (b"", 400, "Invalid JSON"),
        (b'{"inputs": "caf\xe9"}', 400, "UTF-8"),
        (b"[" * 400, 400, "Invalid JSON"),
        (b'{"text": "owl"}', 422, '"inputs"'),
        (b'{"inputs": ["owl", null]}', 422, "single texts"),
        (b'{"inputs": 7}', 422, "single texts"),
        (b'{"inputs": [["owl", "saw"]]}', 422, "single texts"),
        (b'{"inputs": "owl", "parameters": {"top_k": 0}}', 422, "parameters.top_k"),
        (b'{"inputs": "owl", "parameters": {"function_to_apply": "none"}}', 422, "softmax"),
        (b'{"inputs": ["a", "b", "c", "d"]}', 413, "at most 3"),
        (b" " * 501, 413, "over 500 bytes"),
        (iter([b" " * 300] * 2), 413, "Too Large"),
    ]:
        response = client.post("/", content=body)
        assert (response.status_code, words in response.json()["error"]) == (status, True), body
    assert client.post("/", content=b'{"inputs": "owl"}'.ljust(500)).status_code == 200
    assert "/docs" in client.get("/nothing").json()["error"]


def test_a_key_guards_everything_that_tells_of_the_labels(serve, classifier):
    client = serve(classifier, api_key="key")
    for header, status in [
        (b"", 401),
        (b"Bearer k\xe9y", 401),
        (b"key", 401),
        (b"bearer key", 200),
    ]:
        headers = {"Authorization": header}
        posts = [client.post(x, json={"inputs": "owl"}, headers=headers) for x in ("/", "/assess")]
        assert {x.status_code for x in [*posts, client.get("/info", headers=headers)]} == {status}
    for path in ("/health", "/docs", "/openapi.json"):
        response = client.get(path)
        assert (response.status_code, "birds" in response.text) == (200, False)


def test_a_local_server_refuses_another_hosts_name(serve, classifier):
    client = serve(classifier, local_only=True)
    for host, status in {"localhost:1": 200, "[::1]:1": 200, "127.0.0.1.example": 403}.items():
        assert client.get("/info", headers={"Host": host}).status_code == status


def test_requests_that_wait_share_a_batch_and_one_too_many_gets_429(serve, classifier):
    client = serve(gated := Gated(classifier), Limits(max_requests=6))
    inputs = [X[start : start + 2] for start in range(0, 12, 2)]
    health = []
    responses = while_held(gated, client, inputs, lambda: health.append(client.get("/health")))
    assert sorted(each.status_code for each in responses) == [200] * 5 + [429]
    assert (health[0].status_code, len(gated.batches[-1])) == (200, 10)
    for texts, response in zip(inputs, responses, strict=True):
        if response.status_code == 429:
            assert response.headers["Retry-After"] == "1"
            response = client.post("/", json={"inputs": texts})
        expected = classifier.predict_proba(texts)
        assert_allclose(probabilities(response.json(), classifier), expected, atol=1e-5)


def test_a_full_queue_of_texts_gets_429(serve, classifier):
    client = serve(gated := Gated(classifier), Limits(max_texts=12, max_requests=20))
    responses = while_held(gated, client, [X] * 5)
    assert sorted(each.status_code for each in responses) == [200] * 4 + [429]


def test_the_oldest_request_runs_next_with_the_others_of_its_group():
    batches = []

    async def together():
        batcher = Batcher(lambda texts: batches.append(texts) or list(map(str.upper, texts)), 10)
        return await asyncio.gather(*(batcher.submit([text], len(text)) for text in texts))

    texts = ["a", "bb", "cc", "d", "eee", "ff"]
    assert asyncio.run(together()) == [[text.upper()] for text in texts]
    assert batches == [["a", "d"], ["bb", "cc", "ff"], ["eee"]]


def test_the_application_starts_in_a_server_that_sends_lifespan_events(classifier):
    with TestClient(create_app(classifier)) as client:
        assert client.post("/", json={"inputs": "owl"}).status_code == 200


def test_a_failure_costs_only_its_own_request():
    async def together():
        batcher = Batcher(lambda texts: [int(text) for text in texts], 10)
        requests = [batcher.submit(texts) for texts in (["1", "2"], ["x"], ["3"])]
        return await asyncio.gather(*requests, return_exceptions=True)

    first, second, third = asyncio.run(together())
    assert (first, type(second), third) == ([1, 2], ValueError, [3])


def test_a_models_error_is_a_500_that_does_not_quote_it(serve, classifier):
    client = serve(Gated(classifier))
    response = client.post("/", json={"inputs": "fail"})
    assert (response.status_code, "secret" in response.json()["error"]) == (500, False)
    assert client.post("/", json={"inputs": "owl"}).status_code == 200


def test_a_stalled_upload_gives_up_its_place(serve, classifier):
    client = serve(classifier, Limits(max_requests=1, upload_seconds=0.2))
    with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as stalled:
        stalled.sendall(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert stalled.recv(12) == b"HTTP/1.1 408"
    assert client.get("/info").status_code == 200
