"""Applies the adapters to a deserialized value that is not directly a valid record."""

from collections.abc import Callable
from typing import Any

import msgspec

from driftwire.models.decoding.adapters import sagemaker
from driftwire.models.decoding.adapters.classifiers import BARE_ARRAY
from driftwire.models.decoding.adapters.wrappers import EVENT_SOURCE, unwrap_value
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.errors import InvalidRecordError, convert_validation_error, quote_value
from driftwire.models.decoding.readers.reader import RecordReader

type MappingFunction = Callable[[dict[str, Any], dict[str, Any], RecordContext], dict[str, Any]]


def convert_value(
    value: object, reader: RecordReader[Any], map_fields: MappingFunction, context: RecordContext
) -> list[Any]:
    """Return the value's complete rows, or none if it is to be skipped. May raise `InvalidRecordError`.

    `map_fields` applies the `fields` setting. It takes the body, the fields of its wrapper, and the context.
    """
    body, wrapper_fields = unwrap_value(value)
    if body is None and value is not None:
        return []
    event_source = wrapper_fields.pop(EVENT_SOURCE, None)
    try:
        if isinstance(body, dict):
            if sagemaker.is_capture(body):  # the line's own keys stay, since `fields` may refer to them
                response, capture_fields = sagemaker.extract_capture(body)
                body = capture_fields | (response if isinstance(response, dict) else {BARE_ARRAY: response}) | body
            body = map_fields(body, wrapper_fields, context)
            # Null and "" mean a missing field, but an empty `text` is a valid text.
            body = {name: item for name, item in body.items() if item is not None and (item != "" or name == "text")}
        fields = reader.adapt_body(body, wrapper_fields, context)
        record = msgspec.convert(fields, reader.adapted_record_type or reader.record_type, strict=False)
    except msgspec.ValidationError as error:
        raise convert_validation_error(error) from None
    if event_source and record.id == wrapper_fields.get("id"):
        context.set_source(event_source)
    if reader.has_required_field(record):
        return reader.complete_record(record, context)
    if "error" in fields:
        raise InvalidRecordError(
            "producer_error", f"the producer sent an error in place of a result: {quote_value(fields['error'])}"
        )
    if reader.has_fallback_field(record):
        return reader.complete_record(record, context)
    raise InvalidRecordError("shape", f"the record needs {reader.requirement}")
