"""Parses JSON within the size and depth limits, and diagnoses bytes that are not JSON."""

import codecs
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from driftwire.models.decoding import limits
from driftwire.models.decoding.errors import InvalidRecordError, convert_validation_error
from driftwire.models.decoding.raw import Values

PARSE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError)  # TypeError: a tombstone
CONFLUENT_MAGIC_BYTE = 0
_CONFLUENT_HEADER_LENGTH = 5  # the magic byte and a 32-bit schema id
_STRING_LITERAL = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_OBJECT_START, _ARRAY_START = b"{["
_DEPTH_CHANGE_BY_BYTE = np.zeros(256, np.int32)
_DEPTH_CHANGE_BY_BYTE[list(b"[{")] = 1
_DEPTH_CHANGE_BY_BYTE[list(b"]}")] = -1
_MAX_UNCHECKED_LENGTH = 2 * limits.MAX_NESTING_DEPTH  # JSON of this many bytes cannot exceed the depth limit
_decode_json = msgspec.json.Decoder().decode


def find_limit_errors(values: Values) -> dict[int, InvalidRecordError]:
    """Return an error for each value that is too long or too deeply nested to be parsed, by position."""
    if _get_max_length(values) <= _MAX_UNCHECKED_LENGTH:
        return {}
    # Searching is much faster than counting, and excludes every value with only one object and one array.
    candidates = [
        (position, value)
        for position, value in enumerate(values)
        if value
        and (
            len(value) > limits.MAX_RECORD_BYTES
            or value.rfind(_OBJECT_START) > 0
            or value.find(_ARRAY_START) != value.rfind(_ARRAY_START)
        )
    ]
    return {position: error for position, value in candidates if (error := _find_limit_error(value))}


def strip_framing(value: bytes) -> bytes:
    """Remove Confluent's wire format header, or a byte order mark."""
    return value[_CONFLUENT_HEADER_LENGTH:] if value.startswith(b"\0") else value.removeprefix(codecs.BOM_UTF8)


def parse_json(value: bytes) -> Any:
    """Parse a value that has passed `find_limit_errors`."""
    try:
        return _decode_json(strip_framing(value))
    except msgspec.ValidationError as error:
        raise convert_validation_error(error) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _diagnose_parse_error(value, error) from None


def parse_json_within_limits(value: bytes) -> Any:
    if error := _find_limit_error(value):
        raise error
    return parse_json(value)


def _get_max_length(values: Sequence[Any]) -> int:
    try:
        return max(set(map(len, values)), default=0)  # lengths repeat, and a set insertion is faster than a comparison
    except TypeError:  # a tombstone
        return max(map(len, filter(None, values)), default=0)


def _find_limit_error(value: bytes) -> InvalidRecordError | None:
    if len(value) > limits.MAX_RECORD_BYTES:
        return InvalidRecordError("limit", f"the record is over the limit of {limits.MAX_RECORD_BYTES:,} bytes")
    if len(value) > _MAX_UNCHECKED_LENGTH and value.count(b"[") + value.count(b"{") > limits.MAX_NESTING_DEPTH:
        structure = np.frombuffer(_STRING_LITERAL.sub(b"", value), np.uint8)
        if _DEPTH_CHANGE_BY_BYTE[structure].cumsum().max(initial=0) > limits.MAX_NESTING_DEPTH:
            return InvalidRecordError(
                "limit", f"the JSON is nested deeper than the limit of {limits.MAX_NESTING_DEPTH} levels"
            )
    return None


def _diagnose_parse_error(value: bytes, error: Exception) -> InvalidRecordError:
    body = strip_framing(value)
    advice = "if it is Avro or Protobuf, it needs a schema id and DRIFTWIRE_SCHEMA_REGISTRY"
    if value.startswith(b"\0") and len(value) > _CONFLUENT_HEADER_LENGTH and not body.startswith((b"{", b"[")):
        schema_id = int.from_bytes(value[1:_CONFLUENT_HEADER_LENGTH])
        return InvalidRecordError(
            "encoding", f"the value is framed with schema id {schema_id} but is not JSON: {advice}"
        )
    try:
        text = body.decode()
    except UnicodeDecodeError as unicode_error:
        return InvalidRecordError("encoding", f"the value is not UTF-8 text, at byte {unicode_error.start}: {advice}")
    if _CONTROL_CHARACTER.search(text):
        return InvalidRecordError("encoding", f"the value is binary, not UTF-8 JSON: {advice}")
    if not text.strip():
        return InvalidRecordError("json", "the value is empty")
    if constant := re.search(rb"\b(NaN|Infinity)\b", _STRING_LITERAL.sub(b"", body)):
        return InvalidRecordError("json", f"the record holds {constant[0].decode()}, but JSON's numbers must be finite")
    detail = str(error).removeprefix("JSON is malformed: ")
    return InvalidRecordError("json", f"the value is not valid JSON: {detail}")  # unquoted, since it may hold `text`
