"""Extracts a record from Kafka Connect's envelope or from a structured CloudEvent."""

from base64 import b64decode
from typing import Any

from driftwire.models.decoding.codecs.json_text import parse_json_within_limits
from driftwire.models.decoding.errors import InvalidRecordError

_MAX_WRAPPER_DEPTH = 4  # chosen by hand; a CloudEvent inside a Connect envelope is two
EVENT_SOURCE = "event_source"  # among the wrapper's fields, though it is not a record's
_FIELD_BY_EVENT_ATTRIBUTE = {
    "id": "id",
    "source": EVENT_SOURCE,
    "time": "timestamp",
    "inferenceservicename": "model",
    "model": "model",
}


def is_request_event(event_type: object) -> bool:
    """KServe logs both requests and responses. Only a response holds a prediction."""
    return isinstance(event_type, str) and event_type.endswith(".inference.request")


def unwrap_value(body: Any) -> tuple[Any, dict[str, Any]]:
    """Return the innermost value, or None if it is to be skipped, and the record fields that its wrapper provides."""
    wrapper_fields: dict[str, Any] = {}
    for _ in range(_MAX_WRAPPER_DEPTH):
        if not isinstance(body, dict):
            break
        if len(body) == 2 and "schema" in body and "payload" in body:
            body = body["payload"]
        elif "specversion" in body and ("data" in body or "data_base64" in body):
            if is_request_event(body.get("type")):
                return None, {}
            wrapper_fields = {
                name: body[attribute] for attribute, name in _FIELD_BY_EVENT_ATTRIBUTE.items() if body.get(attribute)
            }
            if "data" in body:
                body = body["data"]
            else:
                body = parse_json_within_limits(decode_base64(body["data_base64"], "the event's `data_base64`"))
        else:
            break
        if isinstance(body, str):
            body = parse_json_within_limits(body.encode())
    return body, wrapper_fields


def decode_base64(text: Any, subject: str) -> bytes:
    try:
        return b64decode(text, validate=True)
    except TypeError, ValueError:
        raise InvalidRecordError("encoding", f"{subject} is not base64") from None
