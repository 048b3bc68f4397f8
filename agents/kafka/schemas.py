"""Generates the JSON Schemas and the AsyncAPI document from the record types.

python -m driftwire.agents.kafka.schemas docs/schemas
"""

import argparse
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from driftwire.agents.registry import get_incident_kinds
from driftwire.models.decoding.dead_letters import DeadLetter
from driftwire.models.decoding.records import RECORD_TYPES, REQUIRED_FIELDS
from driftwire.models.incidents.alerts import CONTENT_TYPE, Alert

type JsonObject = dict[str, Any]


class _Channel(NamedTuple):
    """A public topic, in AsyncAPI's terms."""

    topic_suffix: str
    record_type: type
    action: Literal["send", "receive"]  # what driftwire does
    description: str
    content_type: str = "application/json"


_CHANNELS = {
    "documents": _Channel("documents", RECORD_TYPES["documents"], "receive", "Tagged documents, under any key."),
    "predictions": _Channel(
        "classifier-outputs", RECORD_TYPES["predictions"], "receive", "Predictions, under any key."
    ),
    "labels": _Channel("labels", RECORD_TYPES["labels"], "receive", "True labels of earlier predictions."),
    "commands": _Channel("commands", RECORD_TYPES["commands"], "receive", "Operators' actions on incidents."),
    "alerts": _Channel("alerts", Alert, "send", "Incident events, keyed by incident.", CONTENT_TYPE),
    "dead-letters": _Channel("dead-letters", DeadLetter, "send", "Rejected records, with their origin and reason."),
}


def render_schema_files() -> dict[str, str]:
    """Return each file's text, by file name."""
    documents = {f"{name}.schema.json": _build_json_schema(name) for name in _CHANNELS}
    documents["asyncapi.json"] = _build_asyncapi_document()
    return {name: json.dumps(document, indent=2, ensure_ascii=False) + "\n" for name, document in documents.items()}


def _build_components(channel_name: str, ref_template: str) -> tuple[JsonObject, JsonObject]:
    """Return the schema of the channel's record type, and the definitions of the types nested in it."""
    record_type = _CHANNELS[channel_name].record_type
    _, definitions = msgspec.json.schema_components([record_type], ref_template=ref_template)
    schema = definitions.pop(record_type.__name__)
    if record_type is Alert:
        definitions["AlertData"]["properties"]["kind"] = {"enum": sorted(get_incident_kinds())}
    if channel_name in REQUIRED_FIELDS:
        alternatives = REQUIRED_FIELDS[channel_name]  # a record needs at least one of these
        schema["anyOf"] = [
            {"required": [field], "properties": {field: {"not": {"type": "null"}}}} for field in alternatives
        ]
        for field in alternatives:
            schema["properties"].setdefault(field, {"type": "string"})  # `text`, which is parsed only when needed
    return schema, definitions


def _build_json_schema(channel_name: str) -> JsonObject:
    schema, definitions = _build_components(channel_name, "#/$defs/{name}")
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema
    if definitions:
        document["$defs"] = definitions
    return document


def _build_asyncapi_document() -> JsonObject:
    channels: JsonObject = {}
    operations: JsonObject = {}
    schemas: JsonObject = {}
    parameters = {"prefix": {"description": "DRIFTWIRE_TOPIC_PREFIX", "default": "driftwire"}}
    for name, channel in _CHANNELS.items():
        schema, definitions = _build_components(name, "#/components/schemas/{name}")
        title = schema["title"]
        schemas |= {title: schema} | definitions
        message = {"contentType": channel.content_type, "payload": {"$ref": f"#/components/schemas/{title}"}}
        channels[name] = {
            "address": f"{{prefix}}.{channel.topic_suffix}",
            "description": channel.description,
            "parameters": parameters,
            "messages": {title: message},
        }
        operations[f"{channel.action}-{name}"] = {"action": channel.action, "channel": {"$ref": f"#/channels/{name}"}}
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "driftwire", "version": "1", "description": "The topics that driftwire reads and writes."},
        "servers": {"kafka": {"host": "localhost:9092", "protocol": "kafka", "description": "DRIFTWIRE_BROKER"}},
        "channels": channels,
        "operations": operations,
        "components": {"schemas": _convert_to_draft_07(schemas)},
    }


def _convert_to_draft_07(node: Any) -> Any:
    """AsyncAPI's schemas are Draft 07, which has other keywords for a tuple than msgspec's Draft 2020-12."""
    if isinstance(node, list):
        return [_convert_to_draft_07(item) for item in node]
    if not isinstance(node, dict):
        return node
    new_keywords = {"prefixItems": "items", "items": "additionalItems"} if "prefixItems" in node else {}
    return {new_keywords.get(keyword, keyword): _convert_to_draft_07(value) for keyword, value in node.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the JSON Schemas and the AsyncAPI document.")
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    if not output_directory.is_dir():
        parser.error(f"output_directory {str(output_directory)!r} is not a directory")
    for file_name, text in render_schema_files().items():
        (output_directory / file_name).write_text(text, "utf-8")


if __name__ == "__main__":
    main()
