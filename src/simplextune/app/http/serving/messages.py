"""Requests and responses. Their docstrings and descriptions are the OpenAPI document's."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StrictInt

from simplextune.tasks import Label, Text


class Pair(BaseModel):
    """One input of a model that reads two texts."""

    text: str = Field(description="The first text.")
    text_pair: str | None = Field(default=None, description="The second text.")


class Parameters(BaseModel):
    """Other parameters are ignored. A text past the model's limit is always truncated."""

    top_k: Annotated[StrictInt, Field(ge=1)] | None = Field(
        default=None, description="Give only this many labels. By default, all of them."
    )
    function_to_apply: Literal["softmax", "sigmoid", "none"] | None = Field(
        default=None,
        description="Scores are calibrated, so only the model's own function is accepted.",
    )


class Query(BaseModel):
    """The body of a request."""

    inputs: str | Pair | list[str | Pair | tuple[str, str]] = Field(
        description="One input, or a list of them."
    )
    parameters: Parameters | None = Field(
        default=None, description="Optional, and only for POST /."
    )

    @property
    def texts(self) -> list[Text]:
        return list(map(_text, self.inputs if isinstance(self.inputs, list) else [self.inputs]))


class LabelScore(BaseModel):
    """One label's score for one input."""

    label: str = Field(description='The label as text. A regressor\'s is "value".')
    score: float = Field(description="The label's probability, or a regressor's number.")


class Generated(BaseModel):
    """What a generator wrote for one input."""

    generated_text: str = Field(description="The text, without the input.")


class Assessed(BaseModel):
    """The model's decision on one input, and how far to trust it."""

    prediction: Label | list[Label] = Field(
        description="A class, the labels that reach their thresholds, or a number."
    )
    confidence: float | None = Field(
        description="The probability that the prediction is wholly right. Null for numbers."
    )
    uncertainty: float | None = Field(
        description="Higher means more likely wrong. For numbers, the error to expect."
    )
    unfamiliar: bool | None = Field(
        description="Whether the text is unlike those that the model was trained on. "
        "Null for an export from version 0.1."
    )


class Info(BaseModel):
    """The model, and the server's limits."""

    task: str = Field(description="classify, multilabel, regress or generate.")
    labels: list[Label] = Field(description="Empty for numbers and for generation.")
    pairs: bool = Field(description="Whether an input is two texts.")
    max_length: int = Field(description="The number of tokens at which an input is truncated.")
    max_texts: int = Field(description="The most inputs in one request.")
    max_bytes: int = Field(description="The size of the largest request body.")
    answered: int = Field(description="The number of inputs that have been answered.")
    batches: int = Field(description="The number of batches that they ran in.")


class Health(BaseModel):
    """The model is loaded, and has answered a test input."""

    status: Literal["ok"] = Field(default="ok", description="Always the same.")


class Failure(BaseModel):
    """The body of every response with a status of 400 or more."""

    error: str = Field(description="What is wrong, and what to do.")


def _text(value: str | Pair | tuple[str, str]) -> Text:
    if not isinstance(value, Pair):
        return value
    return value.text if value.text_pair is None else (value.text, value.text_pair)
