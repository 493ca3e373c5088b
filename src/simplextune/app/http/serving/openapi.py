"""The OpenAPI document, and a page that shows it and needs no network."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from jinja2 import Environment, StrictUndefined
from pydantic.json_schema import models_json_schema

from simplextune.app.http.serving.guard import OPEN_PATHS
from simplextune.app.http.serving.messages import Failure, Query

_SCHEMAS = "#/components/schemas/"
_FAILURES = {
    "400": "The body is not JSON.",
    "408": "The body took too long to arrive.",
    "413": "The request has too many bytes or inputs.",
    "422": "The JSON is not a request for this model.",
}
_OVERLOADED = {"429": "The server is overloaded. Retry-After says when to try again."}
_NO_KEY = {"401": "The API key is missing or wrong."}


def describe(app: FastAPI, example: dict[str, Any], has_key: bool) -> None:
    """Add the request body, error responses and API key to the OpenAPI document, and add /docs."""
    document = app.openapi()
    more = models_json_schema(
        [(Query, "validation"), (Failure, "validation")], ref_template=_SCHEMAS + "{model}"
    )[1]["$defs"]
    document["components"]["schemas"] |= more
    if has_key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            failures = {} if path in OPEN_PATHS else _OVERLOADED | (_NO_KEY if has_key else {})
            if "401" in failures:
                operation["security"] = [{"key": []}]
            if method == "post":
                failures |= _FAILURES
                operation["requestBody"] = {"required": True, **_body("Query", example=example)}
            for status, meaning in sorted(failures.items()):
                operation["responses"][status] = {"description": meaning, **_body("Failure")}
    app.openapi = lambda: document  # type: ignore[method-assign]
    page, headers = _page(document, has_key)
    app.get("/docs", include_in_schema=False)(lambda: HTMLResponse(page, headers=headers))


def _body(schema: str, **more: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS + schema}, **more}}}


def _page(document: dict[str, Any], has_key: bool) -> tuple[str, dict[str, str]]:
    """The page, and a policy that lets it run its own script and reach only this server."""
    template, style, script = (
        files("simplextune.app.http.serving").joinpath("page", name).read_text("utf-8")
        for name in ("docs.html", "docs.css", "docs.js")
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"type_name": _type_name, "json": json.dumps}
    page = environment.from_string(template).render(
        document=document, has_key=has_key, style=style, script=script
    )
    style, script = (b64encode(sha256(x.encode()).digest()).decode() for x in (style, script))
    policy = (
        f"default-src 'none'; connect-src 'self'; img-src data:; style-src 'sha256-{style}'; "
        f"script-src 'sha256-{script}'; frame-ancestors 'none'"
    )
    return page, {"Content-Security-Policy": policy}


def _type_name(schema: dict[str, Any]) -> str:
    """A JSON schema in a few words, such as "list[string | Pair]"."""
    if "$ref" in schema:
        return schema["$ref"].removeprefix(_SCHEMAS)
    if "anyOf" in schema:
        return " | ".join(map(_type_name, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    if "prefixItems" in schema:
        return f"[{', '.join(map(_type_name, schema['prefixItems']))}]"
    return f"list[{_type_name(schema['items'])}]" if "items" in schema else schema["type"]
