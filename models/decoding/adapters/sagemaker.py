"""Reads a line of SageMaker's data capture, or of the ground truth that its model monitor takes."""

import csv
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from driftwire.models.decoding.adapters.wrappers import decode_base64
from driftwire.models.decoding.codecs.json_text import parse_json_within_limits
from driftwire.models.decoding.errors import InvalidRecordError

CAPTURE_FIELDS = ("captureData", "groundTruthData", "eventMetadata")
_INPUT_KEYS = ("inputs", "instances", "text")  # under which a request holds its text


class _Payload(Struct, gc=False):
    data: str
    encoding: str = ""


class _Capture(Struct, rename="camel", gc=False):
    endpoint_input: _Payload | None = None
    endpoint_output: _Payload | None = None


class _Metadata(Struct, rename="camel", gc=False):
    event_id: str | None = None
    inference_id: str | None = None  # the caller's, to which ground truth refers
    inference_time: str | None = None


class _Line(Struct, rename="camel", gc=False):
    event_metadata: _Metadata
    capture_data: _Capture | None = None
    ground_truth_data: _Payload | None = None


def is_capture(body: dict[str, Any]) -> bool:
    return "eventMetadata" in body and ("captureData" in body or "groundTruthData" in body)


def extract_capture(body: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return the endpoint's response, and the record fields that the rest of the line provides."""
    line = msgspec.convert(body, _Line)
    metadata, capture = line.event_metadata, line.capture_data or _Capture()
    fields: dict[str, Any] = {"id": metadata.inference_id or metadata.event_id, "timestamp": metadata.inference_time}
    if line.ground_truth_data:
        return {"label": _decode_payload(line.ground_truth_data)}, fields
    if capture.endpoint_input:
        fields["text"] = _find_input_text(capture.endpoint_input)
    return _parse_response(_decode_payload(capture.endpoint_output)) if capture.endpoint_output else {}, fields


def _decode_payload(payload: _Payload) -> str:
    if payload.encoding != "BASE64":
        return payload.data.strip()
    return decode_base64(payload.data, "the captured `data`").decode(errors="replace").strip()


def _find_input_text(payload: _Payload) -> str | list[str] | None:
    with suppress(InvalidRecordError):  # the request may be features, or an image
        if (text := _decode_payload(payload)).startswith("{"):
            request = parse_json_within_limits(text.encode())
            texts = next((request[key] for key in _INPUT_KEYS if key in request), None)
            if isinstance(texts, str) or (type(texts) is list and set(map(type, texts)) == {str}):
                return texts
    return None


def _parse_response(text: str) -> Any:
    """A response is JSON, JSON Lines or CSV."""
    lines = text.splitlines()
    if text.startswith(("[", "{")):
        if len(lines) > 1 and all(line[:1] + line[-1:] in ("{}", "[]") for line in lines):
            text = f"[{','.join(lines)}]"
        response = parse_json_within_limits(text.encode())
        return {"predictions": response} if len(lines) > 1 and type(response) is list else response
    try:
        rows = [list(map(_parse_cell, row)) for row in csv.reader(lines) if row]
    except csv.Error as error:
        raise InvalidRecordError("field", f"the captured response is not CSV: {error}") from None
    if all(len(row) == 2 and type(row[0]) is not float and type(row[1]) is float for row in rows):
        return {"predictions": [[{"label": label, "score": score}] for label, score in rows]}
    if len(rows) == 1 or all(len(row) == 1 for row in rows):
        cells = [cell for row in rows for cell in row]
        return {"predictions": rows if len(rows) > 1 and str not in map(type, cells) else cells}
    return {"predictions": rows}


def _parse_cell(cell: str) -> Any:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(cell, type=int | float)
    return cell
