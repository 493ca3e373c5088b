import threading
from contextlib import ExitStack

import pytest
from projects import TRUTH, write_csv

from simplextune.app.http.page.server import PageServer
from simplextune.app.http.server import LOOPBACK, listen
from simplextune.app.project import Project


@pytest.fixture
def serve(tmp_path, folder_of):
    """Serve a project in this process. The result has `address`, `project` and `stop`."""
    with ExitStack() as stack:

        def serve(rows=TRUTH, classes=None, learns=True, name="t.csv"):
            path = write_csv(tmp_path / name, rows)
            project = stack.enter_context(Project(path, backbone=folder_of("bert")))
            if learns:
                project.learner.start()
            if classes:
                project.start(classes)
            server = PageServer(project, stack.enter_context(listen(LOOPBACK, 0)))
            thread = threading.Thread(target=server.run)
            thread.start()
            stack.callback(thread.join)
            stack.callback(server.stop)
            return server

        yield serve
