"""`simplextune serve` as a process."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection

import pytest
import tiny

from simplextune.cli import main
from simplextune.export import export

WITHOUT_TORCH = """
import sys
from simplextune.cli import main
status = main(sys.argv[1:])
assert not {"torch", "transformers"} & set(sys.modules)
sys.exit(status)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM that can be caught")
def test_an_export_is_served_without_torch_and_finishes_on_sigterm(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    export(tmp_path / "model", "onnx", tmp_path / "onnx")
    texts = tiny.task(50, seed=2)[0]
    body = json.dumps({"inputs": texts}).encode()
    command = [sys.executable, "-c", WITHOUT_TORCH, "serve", tmp_path / "onnx", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            host, port = process.stdout.readline().strip().removeprefix("http://").split(":")
            assert host == "127.0.0.1"
            # One request is half sent when the signal comes. The next shows that it was accepted.
            first, second = (HTTPConnection(host, int(port), timeout=60) for _ in range(2))
            first.request("POST", "/assess", body[:9], {"Content-Length": len(body)})
            second.request("GET", "/health")
            assert second.getresponse().status == 200
            process.send_signal(signal.SIGTERM)
            with suppress(ConnectionError):
                while True:
                    socket.create_connection((host, int(port))).close()
                    time.sleep(0.02)
            first.send(body[9:])
            found = [row["prediction"] for row in json.load(first.getresponse())]
            assert found == classifier.predict(texts).tolist()
            assert process.wait(60) == 0
            assert process.stdout.read() == ""
        finally:
            process.kill()


def test_a_port_in_use_or_a_bad_key_is_one_message(classifier, tmp_path, capsys):
    classifier.save(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for more, words in {(): "Choose another --port", ("--api-key", ""): "API key"}.items():
            assert main(["serve", str(tmp_path), "--port", port, *more]) == 2
            printed = capsys.readouterr()
            assert (printed.out, printed.err.count("\n"), words in printed.err) == ("", 1, True)
