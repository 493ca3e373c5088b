"""`simplextune serve` as a process."""

import json
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

import pytest
import tiny
from numpy.testing import assert_allclose

from simplextune.app.cli import main
from simplextune.runtime import Predictor

EXPORT = Path(__file__).parents[3] / "saved" / "export-1"
WITHOUT_TORCH = """
import sys
from simplextune.app.cli import main
status = main(sys.argv[1:])
assert not {"torch", "transformers"} & set(sys.modules)
sys.exit(status)
"""


def uncertainty_of(host, port, text):
    with closing(HTTPConnection(host, port, timeout=60)) as connection:
        connection.request("POST", "/assess", json.dumps({"inputs": text}))
        return json.load(connection.getresponse())[0]["uncertainty"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM that can be caught")
def test_an_export_is_served_without_torch_and_finishes_on_sigterm():
    texts = tiny.task(50, seed=2)[0]
    expected = Predictor(EXPORT).predict_uncertainty(texts)
    body = json.dumps({"inputs": texts}).encode()
    command = [sys.executable, "-c", WITHOUT_TORCH, "serve", EXPORT, "--port", "0"]
    command += ["--threads", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            host, port = process.stdout.readline().strip().removeprefix("http://").split(":")
            assert host == "127.0.0.1"
            with ThreadPoolExecutor(8) as pool:
                alone = pool.map(partial(uncertainty_of, host, int(port)), texts)
                assert_allclose(list(alone), expected, atol=1e-6)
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
            found = [row["uncertainty"] for row in json.load(first.getresponse())]
            assert_allclose(found, expected, atol=1e-6)
            assert process.wait(60) == 0
            assert process.stdout.read() == ""
        finally:
            process.kill()


def test_a_port_in_use_or_a_bad_key_is_one_message(classifier, tmp_path, capsys):
    classifier.save(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for more, words in {(): "Choose another with --port", ("--api-key", ""): "API key"}.items():
            assert main(["serve", str(tmp_path), "--port", port, *more]) == 2
            printed = capsys.readouterr()
            assert (printed.out, printed.err.count("\n"), words in printed.err) == ("", 1, True)
