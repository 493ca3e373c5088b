"""The routes. `POST /` has the request and the response of Hugging Face's endpoints."""

import asyncio
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from simplextune.app.http.server import Guard, failure, is_secret, names_this_machine, new_app
from simplextune.app.http.serving import Limits, messages
from simplextune.app.http.serving.batching import (
    RETRY_SOON,
    VALUE,
    Answer,
    Batcher,
    answer,
    group_of,
)
from simplextune.app.http.serving.messages import Query
from simplextune.tasks import Generation, Text

# A GET of these needs no key. They do not reveal the model's labels.
_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")
_DOCS_FILES = "/docs-files"
_FAILURES = {
    400: "The body is not JSON.",
    408: "The body took too long to arrive.",
    413: "The request has too many bytes or inputs.",
    422: "The JSON is not a request for this model.",
    429: "The server is overloaded. Retry-After says when to try again.",
}
_CLOSE = {"Connection": "close"}
_ONE_TEXT = "I was charged twice this month"
_PAIR = {"text": "The parcel never came", "text_pair": "My order is lost"}


class Endpoints:
    """What each route does for one model. A method's docstring describes its route."""

    def __init__(self, model: Any, limits: Limits) -> None:
        self.manifest, self.task, self.limits = model.manifest_, model.task_, limits
        self.labels = [str(label) for label in self.task.labels] or [VALUE]
        self.batcher: Batcher[Answer] = Batcher(partial(answer, model), limits.max_waiting_texts)
        self.group_of = partial(group_of, model)
        self.example = {"inputs": _PAIR if self.manifest.pairs else _ONE_TEXT}
        self._open_requests = 0
        # The first call builds what the model builds lazily, and shows that it runs.
        answer(model, Query.model_validate(self.example).texts)

    async def classify(self, request: Request) -> Response:
        """Each input's labels with their scores, the highest first.

        The request and the response are those of Hugging Face's text-classification endpoints.
        The response has one list for each input, even if there is only one.
        """
        answers, parameters = await self._answer(request)
        own = self.task.activation or "none"
        if parameters.function_to_apply not in (None, own):
            raise HTTPException(422, f'This model\'s function_to_apply is "{own}". Leave it out.')
        return JSONResponse([each.ranked(self.labels, parameters.top_k) for each in answers])

    async def generate(self, request: Request) -> Response:
        """The text that the model writes for each input, with its saved settings."""
        answers, _ = await self._answer(request)
        return JSONResponse([{"generated_text": each.prediction} for each in answers])

    async def assess(self, request: Request) -> Response:
        """Each input's prediction, with its confidence and its uncertainty.

        Use this to send doubtful texts to a person, and for several labels a row, where each
        label has its own threshold.
        """
        answers, _ = await self._answer(request)
        return JSONResponse([each.assessed() for each in answers])

    async def info(self) -> messages.Info:
        """The model's task and labels, the server's limits, and its work so far."""
        return messages.Info(
            task=self.task.name,
            labels=self.task.labels,
            pairs=self.manifest.pairs,
            max_length=self.manifest.recipe.max_length,
            max_texts=self.limits.max_texts,
            max_bytes=self.limits.max_bytes,
            answered=self.batcher.answered,
            batches=self.batcher.batches,
        )

    async def health(self) -> messages.Health:
        """Whether the server is up. It needs no key, and does not wait in the queue."""
        return messages.Health()

    async def _answer(self, request: Request) -> tuple[list[Answer], messages.Parameters]:
        if self._open_requests >= self.limits.max_requests:
            raise HTTPException(429, "Too many requests are open. Try again soon.", RETRY_SOON)
        self._open_requests += 1
        try:
            texts, parameters = self._read(await self._body(request))
            return await self.batcher.submit(texts, self.group_of(texts)), parameters
        finally:
            self._open_requests -= 1

    async def _body(self, request: Request) -> bytes:
        try:
            async with asyncio.timeout(self.limits.upload_seconds):
                return await request.body()
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, _FAILURES[408], _CLOSE) from None

    def _read(self, body: bytes) -> tuple[list[Text], messages.Parameters]:
        """A request's texts and parameters. The body is JSON, whatever its declared type."""
        try:
            query = Query.model_validate_json(body)
        except ValidationError as error:
            raise self._refusal(error) from None
        texts, limit = query.texts, self.limits.max_texts
        if len(texts) > limit:
            raise HTTPException(413, f"{len(texts):,} inputs are too many. Send at most {limit:,}.")
        if any(isinstance(text, str) == self.manifest.pairs for text in texts):
            raise HTTPException(422, self._expected_inputs)
        return texts, query.parameters or messages.Parameters()

    def _refusal(self, error: ValidationError) -> HTTPException:
        first = error.errors(include_input=False)[0]
        if first["type"] == "json_invalid":
            return HTTPException(400, f"{first['msg']}. Send a JSON object in UTF-8.")
        if first["loc"][:1] == ("parameters",):
            name = ".".join(map(str, first["loc"]))
            return HTTPException(422, f"{name} is wrong: {first['msg']}.")
        return HTTPException(422, self._expected_inputs)

    @property
    def _expected_inputs(self) -> str:
        one = '{"text": "...", "text_pair": "..."}' if self.manifest.pairs else '"..."'
        reads = "pairs of texts" if self.manifest.pairs else "single texts"
        return f'This model reads {reads}. Send {{"inputs": {one}}}, or a list of such inputs.'


def create_app(
    model: Any, limits: Limits | None = None, api_key: str | None = None, local_only: bool = False
) -> ASGIApp:
    """An ASGI application for a fitted estimator or a `Predictor`.

    With `local_only`, it refuses requests whose Host header names another machine.
    """
    endpoints = Endpoints(model, limits := limits or Limits())
    app = new_app(limits.max_bytes, FastAPIOffline, redoc_url=None, static_url=_DOCS_FILES)
    routes: dict[str, tuple[Any, Any]] = {
        "/": (endpoints.classify, list[list[messages.LabelScore]]),
        "/assess": (endpoints.assess, list[messages.Assessed]),
    }
    if isinstance(model.task_, Generation):
        routes = {"/": (endpoints.generate, list[messages.Generated])}
    failures: dict[int | str, dict[str, Any]] = {
        status: {"model": messages.Failure, "description": text}
        for status, text in _FAILURES.items()
    }
    for path, (endpoint, response) in routes.items():
        app.post(path, response_model=response, responses=failures)(endpoint)
    app.get("/info")(endpoints.info)
    app.get("/health")(endpoints.health)
    app.head("/health", include_in_schema=False)(endpoints.health)
    app.get("/", include_in_schema=False)(lambda: RedirectResponse("docs"))
    app.exception_handler(404)(_no_route)
    app.exception_handler(Exception)(_failed)
    _complete_openapi(app, endpoints.example, has_key=api_key is not None)
    return Guard(app, partial(_refusal, api_key=api_key, local_only=local_only))


def _refusal(request: Request, api_key: str | None, local_only: bool) -> Response | None:
    path = request.scope["path"]
    if request.method in ("GET", "HEAD") and (path in _OPEN_PATHS or path.startswith(_DOCS_FILES)):
        return None
    if local_only and not names_this_machine(request):
        return failure(
            403,
            "This server answers only to localhost and its address. To use another name, as "
            "behind a proxy, start it with an API key.",
        )
    scheme, _, key = request.headers.get("authorization", "").partition(" ")
    if api_key is not None and not (scheme.lower() == "bearer" and is_secret(key.strip(), api_key)):
        message = "Send the API key in the header Authorization: Bearer KEY."
        return failure(401, message, {"WWW-Authenticate": "Bearer"})
    return None


def _complete_openapi(app: FastAPI, example: dict[str, Any], has_key: bool) -> None:
    """Add the request's body and the key, which FastAPI does not see because we read them."""
    document, reference = app.openapi(), "#/components/schemas/{model}"
    query = Query.model_json_schema(ref_template=reference)
    document["components"]["schemas"] |= query.pop("$defs")
    for operations in document["paths"].values():
        if "post" in operations:
            content = {"application/json": {"schema": query, "example": example}}
            operations["post"]["requestBody"] = {"required": True, "content": content}
    if has_key:
        document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        document["security"] = [{"key": []}]
        document["paths"]["/health"]["get"]["security"] = []
    app.openapi = lambda: document  # type: ignore[method-assign]


async def _no_route(request: Request, error: Exception) -> Response:
    return failure(404, "There is no such route. /docs lists them.")


async def _failed(request: Request, error: Exception) -> Response:
    # The server then logs the error and closes the connection.
    return failure(500, "The model failed on this request. The server's log has the error.", _CLOSE)
