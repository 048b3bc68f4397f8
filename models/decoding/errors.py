"""The error that rejects a record, and the wording of its reasons."""

import re
from typing import Literal

import msgspec

from driftwire.models.decoding import limits

type RejectionCode = Literal[
    "encoding", "json", "schema", "limit", "shape", "field", "timestamp", "future", "producer_error"
]

# In characters, chosen by hand so that a reason fits on one log line.
_MAX_QUOTE_LENGTH = 40
_MAX_DETAIL_LENGTH = 120


class InvalidRecordError(Exception):
    def __init__(self, code: RejectionCode, reason: str) -> None:
        self.code, self.reason = code, reason


def quote_value(value: object) -> str:
    """Return a short, printable prefix of a producer's value."""
    text = str(value)
    return repr(text[:_MAX_QUOTE_LENGTH]) + ("..." if len(text) > _MAX_QUOTE_LENGTH else "")


def describe_argument(value: object) -> str:
    """Return the type and a one-line prefix of a caller's invalid argument."""
    text = " ".join(repr(value)[: _MAX_DETAIL_LENGTH + 1].split())
    if len(text) > _MAX_DETAIL_LENGTH // 2:
        text = text[: _MAX_DETAIL_LENGTH // 2] + "..."
    return text if value is None else f"{text} ({type(value).__name__})"


def create_magnitude_error(subject: str) -> InvalidRecordError:
    return InvalidRecordError("field", f"{subject} must be finite, and within the limit of {limits.MAX_MAGNITUDE:g}")


def create_class_count_error(score_count: int, class_count: int) -> InvalidRecordError:
    return InvalidRecordError("field", f"there are {score_count} scores, but the `classes` setting names {class_count}")


def convert_validation_error(error: msgspec.ValidationError) -> InvalidRecordError:
    """Reword msgspec's message so that it names the field and no Python type."""
    problem, _, path = str(error).rpartition(" - at ")
    field_match = re.search(r"\$\.(\w+)", path)
    subject = f"`{field_match[1]}`" if field_match else "the record"
    if length_match := re.fullmatch(r"Expected `(str|array)` of length <= (\d+)", problem):
        unit = "characters" if length_match[1] == "str" else "tags"
        return InvalidRecordError("limit", f"{subject} is over the limit of {int(length_match[2]):,} {unit}")
    if problem.startswith("Invalid enum value"):
        return InvalidRecordError("field", f"{subject} must be ack, mute, unmute, accept or delete")
    if problem == "Expected `float` > 0.0":
        return InvalidRecordError("field", f"{subject} must be a number above zero")
    if problem.startswith(("Expected `float` >=", "Expected `float` <=", "Number out of range")):
        return create_magnitude_error(subject)
    if re.fullmatch(r"Expected `float[^`]*`, got `str`", problem):
        return InvalidRecordError("field", f"{subject} holds text that is not a number: write it like -1234.5")
    return InvalidRecordError("field", f"{subject} is wrong: {(problem or path)[:_MAX_DETAIL_LENGTH]}")
