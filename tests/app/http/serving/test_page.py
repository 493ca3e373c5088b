"""The OpenAPI document, and its page in Chromium."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def test_the_document_defines_what_it_refers_to_and_its_examples_run(serve, classifier):
    client = serve(classifier)
    response = client.get("/openapi.json")
    document = response.json()
    schemas = document["components"]["schemas"]
    assert set(re.findall(r'#/components/schemas/(\w+)"', response.text)) == set(schemas)
    example = document["paths"]["/assess"]["post"]["requestBody"]["content"]["application/json"]
    (row,) = client.post("/assess", json=example["example"]).json()
    assert list(row) == schemas["Assessed"]["required"]


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")
def test_the_page_sends_a_request_and_loads_nothing_from_elsewhere(serve, classifier):
    address, requests, errors = str(serve(classifier, api_key="key").base_url), [], []
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda each: each.type == "error" and errors.append(each.text))
        page.goto(address)
        page.get_by_label("API key").fill("key")
        form = page.locator("form[data-path='/assess']")
        form.locator("textarea").fill('{"inputs": "owl"}')
        form.get_by_role("button").click()
        expected = f'"prediction": "{classifier.predict(["owl"])[0]}"'
        expect(form.locator("output")).to_contain_text(expected, timeout=60_000)
        assert page.locator("html").evaluate("each => each.scrollWidth") == 360
    assert all(url.startswith(address) for url in requests)
    assert not errors
