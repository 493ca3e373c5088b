"""An OpenAI-compatible server, and the only code that sends anything to it."""

import ipaddress
import os
import re
import threading
import urllib.request
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

from simplextune.errors import InputError, SimplextuneError

KEY_VARIABLE = "SIMPLEXTUNE_LLM_KEY"
REPLY_SECONDS = 300.0  # A local model may have to be loaded first.
# The client repeats a request twice by itself, and obeys Retry-After. Limits are often per minute,
# and a model may be loading, so after that we wait this long, and try again.
RATE_LIMIT_WAITS = (15.0, 30.0, 60.0)
_HEADERS_SENT = (
    "host",
    "accept",
    "accept-encoding",
    "content-type",
    "content-length",
    "user-agent",
)


class ServerError(SimplextuneError):
    """The language model's server cannot be used."""


class NoReply(ServerError):
    """One request failed, for a reason that may lie in its text."""


@dataclass(frozen=True)
class Server:
    """A base URL, such as http://localhost:11434/v1, and the name of a model there."""

    url: str
    model: str

    def __post_init__(self) -> None:
        url = self.url.strip().rstrip("/").removesuffix("/chat/completions")
        object.__setattr__(self, "url", url)
        if re.search("[@?#]", url):  # Not repeated in the message: it may hold a password.
            raise InputError(
                f"Give the server's address without a password or a query. Put its key in the "
                f"environment variable {KEY_VARIABLE}."
            )
        address = r"https?://(?:[\w.-]+|\[[\d:a-f]+\])(?::(\d{1,5}))?(?:/[\w./~%:+-]*)?"
        found = re.fullmatch(address, url, re.ASCII | re.I)
        if not found or int(found[1] or 0) > 65535 or ("[" in url and not _is_ipv6(url)):
            raise InputError("Give the server's whole address, such as http://localhost:11434/v1.")
        if not self.model.strip():
            raise InputError("Give the name of a model that the server has.")

    @property
    def host(self) -> str:
        """The machine that will read what is sent."""
        # Ollama on this machine passes the requests for its cloud models on.
        if self._is_loopback and self.model.lower().endswith(("-cloud", ":cloud")):
            return "ollama.com"
        return urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        return self._is_loopback and self.host == urlsplit(self.url).hostname

    @property
    def route(self) -> str:
        """The host in words, with whatever else a user should know before sending to it."""
        if self.proxy:
            return f"{self.host}, through the proxy {urlsplit(self.proxy).hostname}"
        is_plain = urlsplit(self.url).scheme == "http" and not self._is_loopback
        return self.host + ", unencrypted" * is_plain

    @property
    def proxy(self) -> str | None:
        """The system's proxy, only for HTTPS to another machine, which a proxy cannot read."""
        if self._is_loopback or urlsplit(self.url).scheme != "https":
            return None
        proxy = urllib.request.getproxies().get("https")
        if not proxy or urllib.request.proxy_bypass(self.host):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    @property
    def _is_loopback(self) -> bool:
        name = urlsplit(self.url).hostname or ""
        try:
            return ipaddress.ip_address(name).is_loopback
        except ValueError:
            return name == "localhost"


def _is_ipv6(url: str) -> bool:
    try:
        return bool(ipaddress.IPv6Address(url.partition("[")[2].partition("]")[0]))
    except ValueError:
        return False


@dataclass(frozen=True)
class Reply:
    """What the model wrote, without its reasoning, and whether it was stopped before the end."""

    text: str
    is_cut: bool


class Chat:
    """A connection to a server, which several threads may use. Each request stands alone."""

    def __init__(self, server: Server) -> None:
        import httpx2
        import openai  # Slow to import, and most runs never need it.

        self.server, self.closing = server, threading.Event()
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not re.fullmatch("[!-~]*", self._key):
            raise InputError(f"{KEY_VARIABLE} holds a space or another character that no key has.")
        self._accepted: tuple[str, ...] | None = None
        connection = httpx2.Client(
            follow_redirects=False,
            trust_env=False,
            proxy=server.proxy,
            verify=httpx2.create_ssl_context(),  # Unlike the client, this reads SSL_CERT_FILE.
            event_hooks={"request": [self._set_headers]},
        )
        self._client = openai.OpenAI(
            base_url=server.url,
            api_key="set in _set_headers",
            http_client=connection,
            timeout=httpx2.Timeout(REPLY_SECONDS, connect=10),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    @property
    def has_replied(self) -> bool:
        return self._accepted is not None

    def reply(self, messages: list[dict[str, str]], schema: dict[str, Any]) -> Reply:
        """The model's reply, in the JSON schema if the server can enforce one.

        Some servers refuse a schema, and some models a temperature, each in words of its own. So
        until a request has succeeded, a refused one is repeated without them.
        """
        structured = {"name": "answer", "strict": True, "schema": schema}
        optional = {
            "response_format": {"type": "json_schema", "json_schema": structured},
            "temperature": 0,
        }
        choices = [tuple(optional), ("response_format",), ("temperature",), ()]
        for names in choices if self._accepted is None else [self._accepted]:
            try:
                reply = self._send(messages, {name: optional[name] for name in names})
            except _Refused as error:
                refusal = error
            else:
                self._accepted = names
                return reply
        raise refusal

    def _set_headers(self, request: Any) -> None:
        """Send our key alone. The client would add keys and ids from the OPENAI_ variables."""
        for name in set(request.headers) - set(_HEADERS_SENT):
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _send(self, messages: list[dict[str, str]], options: dict[str, Any]) -> Reply:
        try:
            response = self._create(model=self.server.model, messages=messages, **options)
            if fault := getattr(response, "error", None):  # Gateways send it with the status 200.
                raise NoReply(f"{self.server.url} answered: {self._words_of(fault)}.")
            choice = response.choices[0]
            text = choice.message.content or choice.message.refusal or ""
            if isinstance(text, list):  # Some reasoning models reply in parts.
                text = "".join(part["text"] for part in text if part["type"] == "text")
            text = text.rpartition("</think>")[2].strip()
        except (ValueError, LookupError, TypeError, AttributeError):  # The client checks nothing.
            raise NoReply(f"{self.server.url} did not reply as a chat server does.") from None
        return Reply(text, choice.finish_reason == "length")

    def _create(self, **request: Any) -> Any:
        import openai

        waits = list(RATE_LIMIT_WAITS)
        while True:
            try:
                return self._client.chat.completions.create(**request)
            except openai.APIError as error:
                is_busy = getattr(error, "status_code", None) in (429, 503)
                passes = is_busy and "quota" not in str(error.code)
                if not (passes and waits) or self.closing.wait(waits.pop(0)):
                    raise self._explained(error) from None  # The cause holds the request's key.

    def _explained(self, error: Any) -> ServerError:
        import httpx2

        url, status = self.server.url, getattr(error, "status_code", None)
        if isinstance(error.__cause__, httpx2.ReadTimeout):
            return NoReply(f"{url} gave no reply within {REPLY_SECONDS:g} seconds.")
        if status is None:
            cause = self._words_of(error.__cause__)
            return ServerError(f"Cannot reach {url} ({cause}). Is its server running?")
        if status in (401, 403):  # These replies often quote a part of the key.
            what = "refused the key in" if self._key else "needs a key. Put it in"
            return ServerError(f"{url} {what} the environment variable {KEY_VARIABLE}.")
        if status < 400:
            return ServerError(f"{url} redirects elsewhere. Give the address that it leads to.")
        said = self._words_of(error.body)
        message = f"{url} answered {status}: {said}."
        if status in (400, 413, 422) or re.search("response_format|json.schema", said):
            return _Refused(message)
        if status == 404:
            message += " Check the model's name, and the address, which usually ends in /v1."
        return NoReply(message) if status == 500 else ServerError(message)

    def _words_of(self, fault: Any) -> str:
        """What the server said, on one short line, and with no word that has an end of the key."""
        words = str(fault.get("message", fault) if isinstance(fault, dict) else fault).split()
        ends = (self._key[:8], self._key[-4:]) if self._key else ()
        shown = ("[key]" if any(end in word for end in ends) else word for word in words)
        return " ".join(shown)[:300].rstrip(".")


class _Refused(NoReply):
    """The server will not take this request as it is."""


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON schema of an object, as strict structured output requires it."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
