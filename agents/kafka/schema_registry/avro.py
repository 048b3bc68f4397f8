"""Parses Avro values with the schema that wrote them, so every version of a schema is read without a reader's."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry.common.avro import parse_schema_with_repo
from fastavro import _read_common, schemaless_reader

from driftwire.agents.kafka.schema_registry.client import ResolvedSchema

# A null or an empty record takes no bytes, so a payload's length does not bound an array of them. fastavro's own limit,
# which only the environment at its import can set, lets five bytes take seconds. This one is chosen by hand.
_read_common.MAX_ZERO_BYTE_ITEMS = 10_000


def create_avro_parser(schema: ResolvedSchema) -> Callable[[bytes], Any]:
    referenced_schemas = {}
    for reference_name, text in schema.texts_by_reference.items():
        referenced = json.loads(text)
        referenced_schemas[reference_name] = referenced_schemas[_get_full_name(referenced)] = referenced
    parsed_schema = parse_schema_with_repo(schema.text, referenced_schemas)

    def parse_value(payload: bytes) -> Any:
        stream = BytesIO(payload)
        record = schemaless_reader(stream, parsed_schema)
        if stream.tell() != len(payload):  # Avro has no field tags, so this is the main sign of a wrong schema
            raise ValueError("the payload is longer than its record")
        return record

    return parse_value


def _get_full_name(schema: dict[str, Any]) -> str:
    name: str = schema["name"]
    return f"{schema['namespace']}.{name}" if schema.get("namespace") and "." not in name else name
