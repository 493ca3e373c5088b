"""The routes. `POST /` has the request and the response of Hugging Face's endpoints."""

from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.routing import Route
from starlette.types import ASGIApp

from simplextune.app.http.serving import messages, openapi
from simplextune.app.http.serving.answers import VALUE, Answer, answer, group_of
from simplextune.app.http.serving.batching import Batcher
from simplextune.app.http.serving.guard import Guard, failure
from simplextune.app.http.serving.limits import Limits
from simplextune.app.http.serving.messages import Query, Refusal
from simplextune.tasks import Generation, Text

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
        # The first call builds what the model builds lazily, and shows that it runs.
        answer(model, Query.model_validate(self.example).texts)

    async def classify(self, request: Request) -> Response:
        """Each input's labels with their scores, the highest first.

        The request and the response are those of Hugging Face's text-classification endpoints.
        The response has one list for each input, even if there is only one.
        """
        texts, parameters = self._read(await request.body())
        own = self.task.activation or "none"
        if parameters.function_to_apply not in (None, own):
            raise Refusal(422, f'This model\'s function_to_apply is "{own}". Leave it out.')
        answers = await self._answers(texts)
        return JSONResponse([each.ranked(self.labels, parameters.top_k) for each in answers])

    async def generate(self, request: Request) -> Response:
        """The text that the model writes for each input, with its saved settings."""
        answers = await self._answers(self._read(await request.body())[0])
        return JSONResponse([{"generated_text": each.prediction} for each in answers])

    async def assess(self, request: Request) -> Response:
        """Each input's prediction, with its confidence and its uncertainty.

        Use this to send doubtful texts to a person, and for several labels a row, where each
        label has its own threshold.
        """
        answers = await self._answers(self._read(await request.body())[0])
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

    async def _answers(self, texts: list[Text]) -> list[Answer]:
        return await self.batcher.submit(texts, self.group_of(texts))

    def _read(self, body: bytes) -> tuple[list[Text], messages.Parameters]:
        """A request's texts and parameters. The body is JSON, whatever its declared type."""
        try:
            query = Query.model_validate_json(body)
        except ValidationError as error:
            raise self._refusal(error) from None
        texts, limit = query.texts, self.limits.max_texts
        if len(texts) > limit:
            raise Refusal(413, f"There are {len(texts):,} inputs. Send at most {limit:,} at once.")
        if any(isinstance(text, str) == self.manifest.pairs for text in texts):
            raise Refusal(422, self._expected_inputs)
        return texts, query.parameters or messages.Parameters()

    def _refusal(self, error: ValidationError) -> Refusal:
        first = error.errors(include_input=False)[0]
        if first["type"] == "json_invalid":
            return Refusal(400, f"{first['msg']}. Send a JSON object in UTF-8.")
        if first["loc"][:1] == ("parameters",):
            return Refusal(422, f"{'.'.join(map(str, first['loc']))} is wrong: {first['msg']}.")
        return Refusal(422, self._expected_inputs)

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
    # FastAPI's own pages load their scripts from the internet, and its tracing costs time.
    telemetry: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    app = FastAPI(title="simplextune", docs_url=None, redoc_url=None, telemetry=telemetry)
    routes: dict[str, tuple[Any, Any]] = {
        "/": (endpoints.classify, list[list[messages.LabelScore]]),
        "/assess": (endpoints.assess, list[messages.Assessed]),
    }
    if isinstance(model.task_, Generation):
        routes = {"/": (endpoints.generate, list[messages.Generated])}
    for path, (endpoint, response) in routes.items():
        app.post(path, response_model=response)(endpoint)
    app.get("/info")(endpoints.info)
    app.get("/health")(endpoints.health)
    app.head("/health", include_in_schema=False)(endpoints.health)
    openapi.describe(app, endpoints.example, has_key=api_key is not None)
    # Those routes have now been described. These are matched first, and skip FastAPI's injection
    # of arguments, which the endpoints do not use.
    app.router.routes[:0] = [Route(path, x, methods=["POST"]) for path, (x, _) in routes.items()]
    app.get("/", include_in_schema=False)(lambda: RedirectResponse("docs"))
    app.exception_handler(Refusal)(_refused)
    app.exception_handler(HTTPException)(_no_route)
    app.exception_handler(Exception)(_failed)
    return Guard(app, limits, api_key, local_only)


async def _refused(request: Request, refusal: Refusal) -> Response:
    return failure(refusal.status, str(refusal))


async def _no_route(request: Request, error: HTTPException) -> Response:
    return failure(error.status_code, f"{error.detail}. /docs lists the routes.", error.headers)


async def _failed(request: Request, error: Exception) -> Response:
    # The server then logs the error and closes the connection.
    message = "The model failed on this request. The server's log has the error."
    return failure(500, message, {"Connection": "close"})
