"""The records that producers send. These types validate the input, and their names and docstrings are published
in its JSON Schemas.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from driftwire.models.decoding import limits

Name = Annotated[str, Meta(min_length=1, max_length=limits.MAX_NAME_LENGTH)]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Id = Annotated[str, Meta(min_length=1, max_length=limits.MAX_ID_LENGTH)] | int
Timestamp = Annotated[str, Meta(min_length=1)] | float
Category = Name | Int64 | float | bool  # numbers and booleans are converted by `to_text`
LabelSet = Annotated[list[Category], Meta(max_length=limits.MAX_TAG_COUNT)]  # of a multi-label prediction
Tag = Annotated[str, Meta(max_length=limits.MAX_NAME_LENGTH)] | Int64
Number = Annotated[float, Meta(ge=-limits.MAX_MAGNITUDE, le=limits.MAX_MAGNITUDE)]
PositiveNumber = Annotated[float, Meta(gt=0, le=limits.MAX_MAGNITUDE)]


class Scored(Struct, gc=False):
    """One class and its score."""

    label: Category
    score: Number


SampleScores = list[Number | Scored]
Scores = Number | dict[Name, Number] | list[Number | Scored | SampleScores]

# Producers also use this key for other things, so any value is accepted.
ClassNames = Annotated[Any, Meta(description="The class of each item in a list of scores. Other values are ignored.")]

# An unusable text or embedding is counted, not rejected, so these accept any value. `model_inputs` converts them.
Text = Annotated[Any, Meta(description="The model's input.", extra_json_schema={"type": ["string", "null"]})]
Embedding = Annotated[
    Any,
    Meta(
        description="The input's vector: a list of numbers, or little-endian float32 in base64.",
        extra_json_schema={
            "type": ["array", "string", "null"],
            "items": {"type": "number"},
            "minItems": limits.MIN_DIMENSION_COUNT,
            "maxItems": limits.MAX_DIMENSION_COUNT,
        },
    ),
]


class Record(Struct, kw_only=True, gc=False):
    id: Annotated[Id | None, Meta(description="By default, the record's position in the input.")] = None
    timestamp: Annotated[Timestamp | None, Meta(description="ISO 8601, or epoch seconds or milliseconds.")] = None


class Document(Record, kw_only=True, gc=False):
    """A tagged document. It needs `concepts`, or `text` and a mapping to tag it with."""

    concepts: Annotated[list[Tag], Meta(max_length=limits.MAX_TAG_COUNT)] | None = None
    corpus: Name | Int64 | None = None
    title: str | int | float | None = None
    url: str | None = None


class Prediction(Record, kw_only=True, gc=False):
    """A model's output, its input, or both. It needs a score of any kind, `predicted`, `text` or `embedding`."""

    model: Name | Int64 | None = None
    margin: Annotated[Number | None, Meta(description="The signed score, w·x.")] = None
    predicted: Category | None = None
    variance: Annotated[PositiveNumber | None, Meta(description="The margin's variance, xᵀΣx.")] = None
    squared_norm: Annotated[PositiveNumber | None, Meta(description="The input's squared length, ‖x‖².")] = None
    label: Annotated[Category | LabelSet | None, Meta(description="The true class or classes, if known already.")] = (
        None
    )
    version: Category | None = None
    segment: Category | None = None
    genre: Category | None = None
    probabilities: Scores | None = None
    scores: Scores | None = None
    logits: Scores | None = None
    labels: ClassNames = None
    text: Text = None
    embedding: Embedding = None


class Label(Record, kw_only=True, gc=False):
    """The true class or classes of the predictions that have this `model` and `id`."""

    model: Name | Int64 | None = None
    label: Category | LabelSet | None = None
    driftwire_sample: Annotated[Name | None, Meta(description="From `export`: how the row was selected.")] = None
    model_output: Annotated[Any, Meta(description="From `export`: the predicted class. Otherwise ignored.")] = None


class WireCommand(Record, kw_only=True, gc=False):
    """An operator's command. It names an `incident`, or a `model`, `concept` or `corpus`. `mute` needs a `duration`."""

    id: Name | Int64 | None = None
    action: Literal["ack", "acknowledge", "mute", "unmute", "accept", "delete"] | None = None
    incident: Name | None = None
    model: Name | None = None
    concept: Name | None = None
    corpus: Name | None = None
    duration: Annotated[str, Meta(max_length=32, examples=["2h"])] | None = None
    by: Name | None = None
    note: Annotated[str, Meta(max_length=limits.MAX_TITLE_LENGTH)] | None = None


RECORD_TYPES: dict[str, type[Record]] = {
    "documents": Document,
    "predictions": Prediction,
    "labels": Label,
    "commands": WireCommand,
}
REQUIRED_FIELDS: dict[str, tuple[str, ...]] = {  # a record needs one of these fields
    "documents": ("concepts", "text"),
    "predictions": ("margin", "probabilities", "scores", "logits", "predicted", "text", "embedding"),
    "labels": ("label",),
    "commands": ("action",),
}
SCORE_FIELDS = ("probabilities", "scores", "logits")
INPUT_FIELDS = ("text", "embedding")
MAX_INTEGER_AS_FLOAT = 1e16  # from here on, Python writes a float with an exponent


def to_text(value: str | float) -> str:
    """Return the canonical text of a name that may arrive as a number or a boolean.

    >>> [to_text(value) for value in ("spam", 1, 1.0, 0.5, True)]
    ['spam', '1', '1', '0.5', 'true']
    """
    if type(value) is str:
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < MAX_INTEGER_AS_FLOAT:
        return str(int(value))
    return str(value)
