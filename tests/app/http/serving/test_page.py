"""The OpenAPI document, and its page in Chromium."""

import re

import pytest
from browsers import chromium
from playwright.sync_api import expect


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
def test_the_page_sends_a_request_and_loads_nothing_from_elsewhere(serve, classifier):
    address, requests, errors = str(serve(classifier, api_key="key").base_url), [], []
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda each: each.type == "error" and errors.append(each.text))
        page.goto(address)
        page.get_by_role("button", name="Authorize").click()
        page.locator(".modal-ux input").fill("key")
        page.keyboard.press("Enter")
        page.locator(".close-modal").click()
        page.locator("[data-path='/assess']").click()
        page.get_by_role("button", name="Try it out").click()
        page.locator("textarea").fill('{"inputs": "owl"}')
        page.get_by_role("button", name="Execute").click()
        expected = f'"prediction": "{classifier.predict(["owl"])[0]}"'
        expect(page.locator(".live-responses-table")).to_contain_text(expected, timeout=60_000)
    assert all(url.startswith((address, "data:")) for url in requests)
    assert not errors
