"""Chromium for the browser tests. Without it they are skipped, but under `.ci/run` they fail."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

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


# Steps on the labelling page


def go(page, name):
    page.get_by_role("navigation").get_by_text(name, exact=True).click()
    expect(page.locator("nav [aria-current]")).to_have_text(name)


def click(page, name):
    page.get_by_role("button", name=name).last.click()


def shown(page):
    return page.locator(".row-text").text_content()


def press(page, key):
    """Press a key, and wait for another row. Returns the text that was shown."""
    text, row = shown(page), page.locator(".workbench").get_attribute("data-key")
    page.keyboard.press(key)
    page.locator(f'.workbench[data-key="{row}"]').wait_for(state="detached")
    return text


def saved(page, description):
    expect(page.locator("#saved")).to_contain_text(description)
