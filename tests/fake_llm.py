"""An OpenAI-compatible server on loopback, whose replies and faults a test chooses.

with FakeLLM() as llm:  # answers with the categories that the text mentions
    ...llm.url, llm.texts
"""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    body: dict
    headers: dict

    @property
    def text(self):
        """The sheet's text in a request of `ask`, and None in one of `describe`."""
        content = self.body["messages"][-1]["content"]
        return json.loads(content)["text"] if content.startswith("{") else None

    @property
    def names(self):
        lines = self.body["messages"][0]["content"].splitlines()
        return [json.loads(line)["name"] for line in lines if line.startswith('{"name"')]


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def said(content, finish_reason="stop", **message):
    message = {"role": "assistant", "content": content, **message}
    return Response({"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]})


def failed(status, message="No.", code=None, **headers):
    body = {"error": {"message": message, "code": code}}
    return Response(body, status, {"retry-after-ms": "1"} | headers)


def sensible(request):
    if request.text is None:
        examples = {x: [f"{x} example {n}" for n in range(8)] for x in request.names}
        return json.dumps(
            {x: {"description": f"On {x}.", "examples": examples[x]} for x in examples}
        )
    found = [name for name in request.names if name.lower() in request.text.lower()]
    if '{"categories"' in request.body["messages"][0]["content"]:
        return json.dumps({"categories": found})
    return json.dumps({"category": (found or request.names)[0]})


class FakeLLM:
    """`reply(request)` gives a message's content, a `Response`, or None for a sensible answer."""

    def __init__(self, reply=sensible):
        self.reply, self.requests = reply, []
        fake = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = Request(body, {key.lower(): x for key, x in self.headers.items()})
                fake.requests.append(request)
                response = fake.reply(request) or sensible(request)
                response = response if isinstance(response, Response) else said(response)
                if self.path != "/v1/chat/completions":
                    response = failed(404, "Not found.")
                data = json.dumps(response.body).encode()
                self.send_response(response.status)
                usual = {"Content-Type": "application/json", "Content-Length": len(data)}
                for header in (usual | response.headers).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A client that timed out has gone.
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def texts(self):
        return [request.text for request in self.requests]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
