"""Parses Protobuf values, each of which starts with the indexes of its message type in the schema's file."""

import base64
from collections.abc import Callable
from io import BytesIO
from typing import Any

import confluent_kafka.schema_registry.common.protobuf  # noqa: F401 - adds the files that need no reference to the pool
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from driftwire.agents.kafka.schema_registry.client import ResolvedSchema
from driftwire.agents.kafka.schema_registry.protobuf_records import DefaultValueRules, MessageConverter

_ROOT_FILE_NAME = "(root)"
_FIRST_MESSAGE = b"\0"  # the short form of the indexes [0]
_PREFIX = bytes(5)  # `SchemaId` parses the indexes only after a schema id


class ProtobufParser:
    def __init__(self, schema: ResolvedSchema, rules: DefaultValueRules) -> None:
        self._rules = rules
        self._pool = descriptor_pool.DescriptorPool()
        self._converter = MessageConverter()
        self._parsers_by_indexes: dict[tuple[int, ...], Callable[[bytes], Any]] = {}
        self._file = self._add_file(_ROOT_FILE_NAME, schema.texts_by_reference | {_ROOT_FILE_NAME: schema.text}, set())

    def parse_value(self, payload: bytes) -> Any:
        if payload.startswith(_FIRST_MESSAGE):
            indexes, body = (0,), payload[1:]
        else:
            schema_id = SchemaId("PROTOBUF")
            body = schema_id.from_bytes(BytesIO(_PREFIX + payload)).read()
            indexes = tuple(schema_id.message_indexes or ())  # type: ignore[assignment]
        if (parse_message := self._parsers_by_indexes.get(indexes)) is None:
            parse_message = self._parsers_by_indexes[indexes] = self._create_message_parser(indexes)
        return parse_message(body)

    def _add_file(self, name: str, texts_by_name: dict[str, str], added_names: set[str]) -> FileDescriptorProto:
        """Add a file to the pool, after its imports."""
        added_names.add(name)
        if name in texts_by_name:
            try:
                serialized = base64.b64decode(texts_by_name[name], validate=True)
            except ValueError:
                raise ValueError("the registry does not support `format=serialized`") from None
        else:
            serialized = descriptor_pool.Default().FindFileByName(name).serialized_pb
        file = FileDescriptorProto.FromString(serialized)
        file.name = name
        for dependency in file.dependency:
            if dependency not in added_names:
                self._add_file(dependency, texts_by_name, added_names)
        self._pool.Add(file)
        return file

    def _create_message_parser(self, indexes: tuple[int, ...]) -> Callable[[bytes], Any]:
        names, message_types = [self._file.package], self._file.message_type
        for index in indexes:
            if not 0 <= index < len(message_types):
                raise ValueError("the schema has no message at the value's indexes")
            names.append(message_types[index].name)
            message_types = message_types[index].nested_type
        descriptor = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        parse_message = message_factory.GetMessageClass(descriptor).FromString
        convert_message, apply_rules = self._converter.convert_message, self._rules.compile_rules(descriptor)
        return lambda body: apply_rules(convert_message(parse_message(body)))
