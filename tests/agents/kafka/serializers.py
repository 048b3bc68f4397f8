"""Serializes records as producers do, with confluent-kafka's serializers."""

import json
import uuid

from confluent_kafka.schema_registry import Schema, topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto

SERIALIZER_CONFIG = {"subject.name.strategy": topic_subject_name_strategy}


def build_avro_record(name="Record", **types_by_field):
    fields = [{"name": field, "type": field_type} for field, field_type in types_by_field.items()]
    return {"type": "record", "name": name, "fields": fields}


def create_avro_serializer(client, schema, references=(), config=None):
    """Return a function from a record to its value and headers."""
    schema = Schema(json.dumps(schema), "AVRO", list(references))
    return _bind_subject(AvroSerializer(client, schema, conf=SERIALIZER_CONFIG | (config or {})))


def build_protobuf_message(name, **types_by_field):
    """A type is like `double`, `optional double`, `repeated string` or `.google.protobuf.Timestamp`."""
    message = DescriptorProto(name=name)
    for number, (field_name, declaration) in enumerate(types_by_field.items(), 1):
        *labels, type_name = declaration.split()
        label = "LABEL_REPEATED" if "repeated" in labels else "LABEL_OPTIONAL"
        field = message.field.add(name=field_name, number=number, label=label)
        if type_name.startswith("."):
            field.type_name = type_name
        else:
            field.type = FieldDescriptorProto.Type.Value(f"TYPE_{type_name.upper()}")
        if "optional" in labels:
            field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
            message.oneof_decl.add(name=f"_{field_name}")
    return message


def add_protobuf_file(*messages, imports=()):
    """Return the descriptor of a proto3 file with a unique package."""
    package = f"p{uuid.uuid4().hex}"
    file = FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax="proto3", dependency=imports, message_type=messages
    )
    return descriptor_pool.Default().AddSerializedFile(file.SerializeToString())


def create_protobuf_serializer(client, descriptor, config=None):
    """Return a function from a record, in Protobuf's JSON form, to its value and headers."""
    message_class = message_factory.GetMessageClass(descriptor)
    serialize = _bind_subject(ProtobufSerializer(message_class, client, SERIALIZER_CONFIG | (config or {})))
    return lambda record: serialize(json_format.ParseDict(record, message_class()))


def _bind_subject(serializer):
    topic = uuid.uuid4().hex

    def serialize(record):
        headers = []
        return serializer(record, SerializationContext(topic, MessageField.VALUE, headers)), headers

    return serialize
