import threading
from contextlib import ExitStack, closing

import pytest
from browsers import chromium
from playwright.sync_api import expect
from projects import TRUTH, write_csv

from simplextune import Recipe
from simplextune.app.http.page.server import PageServer
from simplextune.app.http.page.workspace import Workspace
from simplextune.app.http.server import LOOPBACK, listen
from simplextune.app.parsing.options import DataOptions
from simplextune.app.project.learner import Learner

PATIENCE = 120_000


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """The command's list of recent projects is the test's own."""
    monkeypatch.setattr("simplextune.app.cli.servers.get_app_dir", lambda name: tmp_path / name)


@pytest.fixture
def in_this_process(monkeypatch):
    """Train briefly, and in the request that asks for it, which saves starting a process."""
    auto, brief = Recipe.auto, {"max_epochs": 2, "max_steps": None}
    monkeypatch.setattr(Recipe, "auto", lambda **changes: auto(**brief | changes))
    monkeypatch.setattr(Learner, "start", lambda _: None)
    # With no threads, every request would embed and refit, so they take turns.
    lock, catch_up = threading.RLock(), Learner.catch_up

    def in_turn(learner):
        with lock:
            catch_up(learner)

    monkeypatch.setattr(Learner, "catch_up", in_turn)


@pytest.fixture
def serve(tmp_path, folder_of):
    """Serve a project in this process, or none with no rows. It has `address` and `project`."""
    with ExitStack() as stack:

        def serve(rows=TRUTH, classes=None, learns=True, header=("message",), draft=None):
            workspace = Workspace(tmp_path / "recent.json", draft, folder_of("bert"))
            stack.enter_context(closing(workspace))
            if rows:
                path = write_csv(tmp_path / "t.csv", rows, header)
                project = workspace.open(path, None, DataOptions())
                if learns:
                    project.learner.start()
                if classes:
                    project.start(classes)
            server = PageServer(workspace, stack.enter_context(listen(LOOPBACK, 0)))
            server.project = workspace.project
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            return server

        yield serve


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, serve):
    """Open a server's page. No script may fail, break the policy or ask another server."""
    faults = []

    def visit(server, width=1280):
        page, own = browser.new_page(viewport={"width": width, "height": 760}), server.address
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        page.on("console", lambda x: "Failed to load" in x.text or faults.append(x.text))
        page.on("request", lambda x: own.partition("?")[0] in x.url or faults.append(x.url))
        page.goto(own)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert faults == []
