"""Converts values in Confluent's wire format to JSON, so that one decoder applies every rule to every format."""

import time
from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from driftwire.agents.kafka.envelopes import SCHEMA_ID_HEADER
from driftwire.agents.kafka.schema_registry.client import ResolvedSchema, SchemaId, SchemaRegistry
from driftwire.models.batches import Stream
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.json_encoding import encode_json
from driftwire.models.decoding.limits import MAX_RECORD_BYTES
from driftwire.models.decoding.raw import Values
lazy from driftwire.agents.kafka.schema_registry.avro import create_avro_parser
lazy from driftwire.agents.kafka.schema_registry.protobuf import ProtobufParser
lazy from driftwire.agents.kafka.schema_registry.protobuf_records import DefaultValueRules

type _PayloadConverter = Callable[[bytes], bytes]

_PREFIX_LENGTH_BY_MAGIC_BYTE = {b"\0": 5, b"\1": 17}  # with a 32-bit id, or with a GUID
# Both chosen by hand.
_MAX_CACHED_SCHEMAS = 1000
_FAILURE_CACHE_SECONDS = 10  # so that a run of records with an unknown id costs one request


class Transcoder:
    """Its methods must be called from one thread at a time."""

    def __init__(self, registry: SchemaRegistry, stream: Stream, decoder: Decoder) -> None:
        self._registry, self._stream, self._decoder = registry, stream, decoder
        self._converters_by_prefix: dict[bytes, _PayloadConverter] = {}
        self._failures_by_prefix: dict[bytes, tuple[float, str]] = {}  # the expiry time and the reason

    def transcode_values(
        self, values: Values, schema_headers: Mapping[int, bytes | None]
    ) -> tuple[Values, dict[int, InvalidRecordError]]:
        """Return the values as JSON, and errors by position. An invalid value becomes empty. JSON is unchanged.

        `schema_headers` has the SCHEMA_ID_HEADER of each record that has one, by position.
        """
        if not schema_headers and min(filter(None, values), default=b"")[:1] not in _PREFIX_LENGTH_BY_MAGIC_BYTE:
            return values, {}  # the magic bytes sort first
        json_values, errors = list(values), {}
        for position, value in enumerate(values):
            if value is None or len(value) > MAX_RECORD_BYTES:
                continue
            try:
                if schema_headers and (header := schema_headers.get(position)):
                    if len(header) < _PREFIX_LENGTH_BY_MAGIC_BYTE.get(header[:1], len(header) + 1):
                        raise InvalidRecordError("schema", f"the `{SCHEMA_ID_HEADER}` header is not a schema id")
                    value = header + value  # the header holds exactly what the prefix would
                length = _PREFIX_LENGTH_BY_MAGIC_BYTE.get(value[:1])
                if length and len(value) >= length:
                    convert = self._converters_by_prefix.get(value[:length]) or self._load_converter(value[:length])
                    json_values[position] = convert(value[length:])
            except InvalidRecordError as error:
                json_values[position], errors[position] = b"", InvalidRecordError(error.code, error.reason)
        return json_values, errors

    def _load_converter(self, prefix: bytes) -> _PayloadConverter:
        expiry_time, reason = self._failures_by_prefix.get(prefix, (0.0, ""))
        if reason and time.monotonic() < expiry_time:
            raise InvalidRecordError("schema", reason)
        for cache in (self._converters_by_prefix, self._failures_by_prefix):
            if len(cache) >= _MAX_CACHED_SCHEMAS:
                del cache[next(iter(cache))]
        schema_id = UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:], signed=True)
        try:
            convert = self._create_converter(schema_id, self._registry.fetch_schema(schema_id))
        except InvalidRecordError as error:
            self._failures_by_prefix[prefix] = time.monotonic() + _FAILURE_CACHE_SECONDS, error.reason
            raise
        self._converters_by_prefix[prefix] = convert
        return convert

    def _create_converter(self, schema_id: SchemaId, schema: ResolvedSchema) -> _PayloadConverter:
        """The libraries raise many types of exception for invalid input."""
        if schema.format == "JSON":
            return bytes
        description = f"{schema.format.capitalize()} schema {schema_id}"
        parse_value: Callable[[bytes], Any]
        try:
            if schema.format == "AVRO":
                parse_value = create_avro_parser(schema)
            else:
                parse_value = ProtobufParser(schema, DefaultValueRules(self._stream, self._decoder)).parse_value
        except ImportError, MemoryError:
            raise
        except Exception as error:
            raise InvalidRecordError("schema", f"the {description} cannot be used: {error!r:.200}") from None

        def convert_payload(payload: bytes) -> bytes:
            try:
                return encode_json(parse_value(payload))
            except Exception as error:  # its message is omitted, since it may quote a prediction's text
                reason = f"the value is corrupt, or was not written with the {description} ({type(error).__name__})"
                raise InvalidRecordError("encoding", reason) from None

        return convert_payload
