"""What goes over the wire, and the server's faults. Every server here is the test's own."""

import logging
import threading
import traceback

import pytest
from fake_llm import FakeLLM, Response, failed, said

from simplextune.app.llm import client
from simplextune.app.llm.client import KEY_VARIABLE, Chat, NoReply, Server, ServerError
from simplextune.errors import InputError

KEY = "sk-made-up-0123456789"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def replies(url, count=1):
    with Chat(Server(url, "tiny")) as chat:
        return [chat.reply([{"role": "user", "content": "hi"}], {}).text for _ in range(count)]


@pytest.fixture
def proxy(monkeypatch):
    with FakeLLM() as fake:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        for name in PROXY_VARIABLES:
            monkeypatch.setenv(name, fake.url.removesuffix("/v1"))
        yield fake


@pytest.mark.parametrize(
    ("url", "model", "route"),
    [
        ("http://localhost:11434/v1/", "m", None),
        ("http://127.0.0.2/v1/chat/completions", "m", None),
        ("http://[::1]:8080/v1", "m", None),
        ("http://localhost:11434/v1", "gpt-oss:120b-cloud", "ollama.com"),
        ("http://localhost.example.com/v1", "m", "localhost.example.com, unencrypted"),
        ("https://llm.example.com/v1", "m", "llm.example.com, through the proxy 127.0.0.1"),
    ],
)
def test_only_this_machine_is_local(url, model, route, proxy):
    server = Server(url, model)  # No request is made.
    assert server.url.endswith("/v1")
    assert (None if server.is_local else server.route) == route


@pytest.mark.parametrize(
    "url",
    ["localhost:1", "ftp://a/v1", "http://a:99999", "http://[1]/", "http://a:secret@localhost/v1",
     "http://localhost/v1?key=secret", "http://localhost\\.example.com/"],
)  # fmt: skip
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="address") as error:
        Server(url, "m")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("key", [KEY, ""])
def test_no_other_key_or_proxy_is_used(key, llm, proxy, monkeypatch):
    llm.reply = lambda _: "ok"
    monkeypatch.setenv(KEY_VARIABLE, key)
    monkeypatch.setenv("OPENAI_BASE_URL", proxy.url)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: theirs\nAuthorization: theirs")
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "theirs")
    assert replies(llm.url) == ["ok"]
    headers = llm.requests[0].headers
    assert headers.get("authorization", "") == (key and f"Bearer {key}")
    assert "theirs" not in str(headers) and not proxy.requests


def test_a_redirect_is_not_followed(llm):
    with FakeLLM() as other:
        llm.reply = lambda _: failed(307, location=f"{other.url}/chat/completions")
        with pytest.raises(ServerError, match="redirects"):
            replies(llm.url)
        assert not other.requests


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_the_key_is_not_shown_or_logged(status, llm, monkeypatch, caplog):
    monkeypatch.setenv(KEY_VARIABLE, f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    llm.reply = lambda _: failed(status, f"Bad: {KEY} or {KEY[:9]}***")
    with pytest.raises(ServerError) as error:
        replies(llm.url)
    assert KEY[:9] not in "".join(traceback.format_exception(error.value)) + caplog.text


@pytest.mark.parametrize(
    "refused", [{"response_format"}, {"temperature"}, {"temperature", "response_format"}]
)
def test_an_option_that_the_server_refuses_is_dropped_once(refused, llm):
    llm.reply = lambda request: failed(400) if refused & request.body.keys() else "ok"
    assert replies(llm.url, 2) == ["ok", "ok"]
    kept = {"model", "messages", "response_format", "temperature"} - refused
    assert llm.requests[-1].body.keys() == llm.requests[-2].body.keys() == kept


@pytest.mark.parametrize(("status", "times"), [(429, 5), (503, 5)])
def test_a_busy_server_is_asked_again(status, times, llm):
    llm.reply = lambda _: failed(status) if len(llm.requests) <= times else "ok"
    assert replies(llm.url) == ["ok"]


def test_a_spent_quota_is_not_waited_for(llm):
    llm.reply = lambda _: failed(429, "Check your plan.", "insufficient_quota")
    with pytest.raises(ServerError, match="429: Check your plan"):
        replies(llm.url)
    assert len(llm.requests) <= 3


@pytest.mark.slow
def test_a_time_out(llm, monkeypatch):
    monkeypatch.setattr(client, "REPLY_SECONDS", 0.02)
    released = threading.Event()
    llm.reply = lambda _: released.wait(10) and "late"
    with pytest.raises(NoReply, match="no reply within"):
        replies(llm.url)
    released.set()


@pytest.mark.slow
def test_a_server_that_has_stopped():
    with FakeLLM() as stopped:
        pass
    with pytest.raises(ServerError, match="Is its server running"):
        replies(stopped.url)


@pytest.mark.parametrize("body", ["<html>", {}, {"choices": []}, {"choices": [{"message": None}]}])
def test_a_reply_of_another_form(body, llm):
    llm.reply = lambda _: Response(body)
    with pytest.raises(NoReply, match="as a chat server does"):
        replies(llm.url)


def test_reasoning_is_left_out(llm):
    llm.reply = lambda _: said('<think>Perhaps {"category": "bug"}</think>\nbilling')
    assert replies(llm.url) == ["billing"]


def test_a_reply_in_parts(llm):
    llm.reply = lambda _: said([{"type": "thinking"}, {"type": "text", "text": "billing"}])
    assert replies(llm.url) == ["billing"]


def test_a_gateways_error_under_the_status_200(llm):
    llm.reply = lambda _: failed(200, "Overloaded.")
    with pytest.raises(NoReply, match="Overloaded"):
        replies(llm.url)
