"""The guard and the command, over real connections to a server of the test's own."""

import json
import queue
import socket
import stat
import sys
import webbrowser
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder
from projects import CLASSES, TRUTH, labels_of, write_csv

from simplextune.app.cli import main
from simplextune.app.http.page.server import MAX_REQUEST_BYTES, TOKEN_HEADER
from simplextune.app.http.server import LOOPBACK, Server, listen
from simplextune.app.project.learner import Learner
from simplextune.app.project.results import Results
from simplextune.errors import notify


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.setattr(Learner, "catch_up", lambda *_: None)
    monkeypatch.setattr(Learner, "start", lambda _: None)


def request(server, path, body=None, **headers):
    address = urlsplit(server.address)
    usual = {TOKEN_HEADER: address.query.removeprefix("token="), "Content-Type": "application/json"}
    headers = {name: x for name, x in (usual | headers).items() if x is not None}
    with closing(HTTPConnection(address.netloc)) as connection:
        connection.request("GET" if body is None else "POST", path, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read().decode(), reply.headers


def test_only_the_pages_own_requests_are_answered(serve):
    server = serve(classes=CLASSES)
    snapshot, own = server.project.snapshot, "http://" + urlsplit(server.address).netloc
    decisions = {snapshot.rows.keys[0]: list(snapshot.categories)[:1]}
    body = json.dumps({"decisions": decisions, "seen": {}})
    strangers = [
        {TOKEN_HEADER: None},
        {TOKEN_HEADER: "wröng"},
        {"Host": "other.test"},
        {"Origin": "http://other.test"},
        {"Origin": own + "0"},
        {"Origin": "null"},
    ]
    for headers in strangers:
        for path in ("/", "/api/next", "/api/download/labels"):
            assert request(server, path, **headers)[0] == 403
        assert request(server, "/api/labels", body, **headers)[0] == 403
    assert labels_of(server.project) == {}
    assert request(server, "/api/labels", body, Origin=own)[0] == 200
    assert len(labels_of(server.project)) == 1


def test_the_page_has_a_strict_policy_and_serves_no_other_file(serve):
    server = serve()
    status, _, headers = request(
        server, "/?" + urlsplit(server.address).query, **{TOKEN_HEADER: None}
    )
    assert status == 200
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    for path in ("/static/../api.py", "/docs", "/openapi.json"):
        assert request(server, path)[0] == 404


def test_a_large_or_malformed_request_gets_a_message(serve):
    server = serve(classes=CLASSES)
    cases = [
        (413, "", {"Content-Length": str(MAX_REQUEST_BYTES + 1)}),
        (413, iter([b" " * (MAX_REQUEST_BYTES + 1)]), {}),  # sent in chunks, with no length
        (400, "{", {}),
        (400, '{"name": 5}', {}),
        (400, '{"name": "fish", "colour": "red"}', {}),
        (400, '{"name": "\\ud800"}', {}),
        (400, '{"name": "fruit"}', {}),
    ]
    for expected, body, headers in cases:
        status, text, _ = request(server, "/api/edit/add_category", body, **headers)
        assert (status, list(json.loads(text))) == (expected, ["error"])


def test_the_page_is_told_what_a_download_leaves_out(serve, monkeypatch):
    def save_table(_, path):
        notify(f"{path} will hold only the values.")
        path.write_text("values", "utf-8")

    monkeypatch.setattr(Results, "save_table", save_table)
    server = serve(classes=CLASSES)
    assert request(server, "/api/download/xlsx")[1] == "values"
    status = json.loads(request(server, "/api/status")[1])["status"]
    assert status["notices"] == ["The download will hold only the values."]


def test_the_command_prints_a_loopback_address_first(tmp_path, monkeypatch, capsys):
    listening = []
    monkeypatch.setattr(Server, "run", lambda self: listening.append(self._listener.getsockname()))
    path = write_csv(tmp_path / "t.csv", TRUTH)
    assert main(["label", str(path), "--no-browser", "--port", "0", "--classes", "a, b"]) == 0
    ((host, port),) = listening
    assert host == "127.0.0.1"
    assert capsys.readouterr().out.startswith(f"http://127.0.0.1:{port}/?token=")
    assert (tmp_path / "t.csv.simplextune" / "project.sqlite").is_file()


def test_the_browser_is_given_a_private_file_and_never_the_token(tmp_path, monkeypatch):
    links, seen = queue.Queue(), {}

    def run(server):
        link = links.get(timeout=60)
        path = Path(url2pathname(urlsplit(link).path))
        assert server.address.partition("token=")[2] not in link
        assert server.address in path.read_text("utf-8")
        assert sys.platform == "win32" or stat.S_IMODE(path.stat().st_mode) == 0o600
        seen["path"] = path

    monkeypatch.setattr(webbrowser, "open", links.put)
    monkeypatch.setattr(Server, "run", run)
    assert main(["label", str(write_csv(tmp_path / "t.csv", TRUTH))]) == 0
    assert not seen["path"].exists()


def test_the_command_explains_a_busy_port_an_open_project_and_a_bad_column(serve, tmp_path, capsys):
    path, other = serve().project.path, write_csv(tmp_path / "other.csv", TRUTH)
    with listen(LOOPBACK, 0) as busy:
        assert busy.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        cases = {
            "Choose another with --port": [other, "--port", busy.getsockname()[1]],
            "already open": [path],
            'no column "body"': [other, "--text", "body"],
            "not standard input": ["-"],
        }
        for message, arguments in cases.items():
            assert main(["label", "--no-browser", *map(str, arguments)]) == 2
            assert message in capsys.readouterr().err
    assert not (tmp_path / "other.csv.simplextune").exists()


def test_the_command_needs_no_file(tmp_path, monkeypatch, capsys):
    projects = []
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setattr(Server, "run", lambda self: projects.append(self.workspace.project))
    assert main(["label", "--no-browser"]) == 0
    assert (projects, list(tmp_path.iterdir())) == ([None], [])
    assert main(["label", "--sheet", "2"]) == 2
    assert "These options are for a file" in capsys.readouterr().err


def test_the_wheel_holds_the_page(tmp_path):
    root = Path(__file__).parents[4]
    (wheel,) = WheelBuilder(str(root)).build(directory=str(tmp_path), versions=["standard"])
    page = root.glob("src/simplextune/app/http/page/static/**/*.*")
    names = {path.relative_to(root / "src").as_posix() for path in page}
    with ZipFile(wheel) as archive:
        assert {"simplextune/app/http/page/static/index.html"} < names <= set(archive.namelist())
