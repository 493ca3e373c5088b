"""Chromium for the browser tests. Without it they are skipped, but under `.ci/run` they fail."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = ["--disable-gpu", "--disable-quic"]


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("SIMPLEXTUNE_REQUIRE_BROWSER") else pytest.skip
        stop("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)
