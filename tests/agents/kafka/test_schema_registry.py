import json
import random
import struct
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import SerializationContext

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.kafka.topic_decoder import TopicDecoder, create_schema_registry
from driftwire.agents.settings import load_settings
from driftwire.models.decoding.raw import Envelope
from driftwire.models.errors import DriftwireError
from tests.agents.kafka.serializers import (
    SERIALIZER_CONFIG,
    add_protobuf_file,
    build_avro_record,
    build_protobuf_message,
    create_avro_serializer,
    create_protobuf_serializer,
)
from tests.models.decoding.helpers import EVENT_TIME, convert_to_rows
from tests.services.schema_registry import StandInRegistry
from tests.services.server import HOST, find_free_port

ID_IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}
MARGIN_SCHEMA = build_avro_record(margin="double")


@pytest.fixture(scope="module")
def registry():
    with StandInRegistry() as server:
        yield server


@pytest.fixture(scope="module")
def client(registry):
    return SchemaRegistryClient({"url": registry.url_with_credentials})


@pytest.fixture
def decode(registry):
    def decode_messages(*messages, stream="predictions", **keywords):
        """Each message is a record to encode as JSON, or a value and its headers. Return the rows and the reasons."""
        settings = load_settings({}, {"schema_registry": registry.url_with_credentials, "model": "m"} | keywords)
        decoder = TopicDecoder(stream, build_decoder(settings), create_schema_registry(settings))
        pairs = [(json.dumps(message).encode(), []) if isinstance(message, dict) else message for message in messages]
        envelopes = [Envelope("origin", EVENT_TIME, headers) for _, headers in pairs]
        decoded = decoder.decode_values([value for value, _ in pairs], envelopes.__getitem__)
        return convert_to_rows(decoded.batch), [f"{code}: {reason}" for _, code, reason in decoded.rejections]

    return decode_messages


def create_message_serializer(client, imports=(), config=None, **types_by_field):
    file = add_protobuf_file(build_protobuf_message("Record", **types_by_field), imports=imports)
    return create_protobuf_serializer(client, file.message_types_by_name["Record"], config)


@pytest.mark.parametrize("config", [{}, ID_IN_HEADER], ids=["prefix", "header"])
def test_formats_and_schema_versions_mix_in_one_batch(client, decode, config):
    records = [{"margin": 1.5}, {"margin": -2.0, "predicted": "ham"}, {"margin": 0.0}, {"margin": 3.0}, {"margin": 4.0}]
    second_version = build_avro_record(predicted=["null", "string"], margin="float", unused=["null", "long"])
    json_serializer = JSONSerializer('{"title": "T", "type": "object"}', client, conf=SERIALIZER_CONFIG | config)
    json_headers = []
    messages = [
        create_avro_serializer(client, MARGIN_SCHEMA, config=config)(records[0]),
        create_avro_serializer(client, second_version, config=config)(records[1]),
        create_message_serializer(client, config=config, margin="double")(records[2]),
        (json_serializer(records[3], SerializationContext("json", "value", json_headers)), json_headers),
        (None, []),
        records[4],
    ]
    rows, reasons = decode(*messages)
    assert (len(rows), reasons) == (5, []) and rows == decode(*records)[0]


def test_avro_logical_types_and_references(client, decode):
    request_schema = build_avro_record("Request", uuid={"type": "string", "logicalType": "uuid"}) | {"namespace": "a"}
    client.register_schema("request", Schema(json.dumps(request_schema), "AVRO"))
    schema = build_avro_record(
        request="a.Request",
        timestamp={"type": "long", "logicalType": "timestamp-micros"},
        margin={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 3},
        predicted={"type": "enum", "name": "Class", "symbols": ["ham", "spam"]},
        embedding="bytes",
    )
    serialize = create_avro_serializer(client, schema, [SchemaReference("a.Request", "request", 1)])
    fields = {"request": {"uuid": "00000000-0000-0000-0000-000000000017"}, "predicted": "spam"}
    embedding, timestamp = list(range(8)), datetime(1970, 1, 2, 0, 0, 0, 7, UTC)
    message = serialize(
        fields | {"timestamp": timestamp, "margin": Decimal("-1.250"), "embedding": struct.pack("<8f", *embedding)}
    )
    record = fields | {"timestamp": "1970-01-02T00:00:00.000007Z", "margin": -1.25, "embedding": embedding}
    rows, reasons = decode(message, record, fields={"id": "request.uuid"})
    assert not reasons and rows[0] == rows[1] and rows[0]["id"].endswith("17")


def test_nan_rejects_a_record_only_in_a_field_that_is_used(client, decode):
    serialize = create_avro_serializer(client, build_avro_record(margin="double", predicted="string", other="double"))
    record = {"margin": 1.0, "predicted": "a", "other": 1.0}
    rows, [reason] = decode(serialize(record | {"margin": float("nan")}), serialize(record | {"other": float("nan")}))
    assert len(rows) == 1 and "`margin` must be finite" in reason


def test_protobuf_imports_nested_messages_and_well_known_types(client, decode):
    imported = add_protobuf_file(build_protobuf_message("Scored", label="string", score="double"))
    outer = build_protobuf_message("Outer")
    outer.nested_type.append(
        build_protobuf_message(
            "Record",
            id="uint64",
            timestamp=".google.protobuf.Timestamp",
            probabilities=f"repeated .{imported.package}.Scored",
            variance=".google.protobuf.DoubleValue",
            squared_norm=".confluent.type.Decimal",
            segment=".google.type.DayOfWeek",
        )
    )
    imports = [imported.name, "confluent/type/decimal.proto", "google/type/dayofweek.proto"]
    imports += ["google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
    file = add_protobuf_file(build_protobuf_message("First"), outer, imports=imports)
    serialize = create_protobuf_serializer(client, file.message_types_by_name["Outer"].nested_types_by_name["Record"])
    record = {
        "id": 2**63 + 1,
        "timestamp": "2026-03-01T09:00:00.000007Z",
        "probabilities": [{"label": "ham", "score": 0}, {"label": "spam", "score": 1}],
        "variance": 0.5,
    }
    messages = [
        serialize(record | {"squared_norm": {"value": "fQ==", "scale": 1}, "segment": "MONDAY"}),
        serialize(record),
    ]
    assert decode(*messages) == (decode(record | {"squared_norm": 12.5, "segment": "MONDAY"}, record)[0], [])


@pytest.mark.parametrize(
    ("stream", "types_by_field", "record"),
    [
        ("predictions", {"margin": "double", "variance": "double", "timestamp": "int64"}, {"margin": 0}),
        ("predictions", {"margin": "double", "logits": "repeated double", "model": "string"}, {"margin": 0}),
        ("predictions", {"margin": "double", "logits": "repeated double"}, {"logits": [1, 3]}),
        ("predictions", {"margin": "optional double", "logits": "repeated double"}, {"margin": 0, "logits": [1, 3]}),
        ("predictions", {"margin": "optional double", "predicted": "int32"}, {"predicted": 0}),
        (
            "predictions",
            {"probabilities": "double", "label": "repeated string", "text": "string"},
            {"probabilities": 0},
        ),
        ("documents", {"id": "int64", "concepts": "repeated string", "title": "string"}, {"id": 0, "concepts": []}),
        ("labels", {"label": "repeated string"}, {"label": []}),
        ("labels", {"label": "bool"}, {"label": False}),
    ],
)
def test_protobuf_defaults_mean_what_the_producer_set(client, decode, stream, types_by_field, record):
    rows, reasons = decode(create_message_serializer(client, **types_by_field)(record), record, stream=stream)
    assert not reasons and rows[0] == rows[1]


def test_protobuf_defaults_follow_the_field_mapping(client, decode):
    inner = add_protobuf_file(build_protobuf_message("Inner", tags="repeated string", created="int64"))
    serialize = create_message_serializer(client, [inner.name], article=f".{inner.package}.Inner")
    fields = {"concepts": "article.tags", "timestamp": "article.created"}
    [row], [reason] = decode(serialize({"article": {}}), serialize({}), stream="documents", fields=fields)
    assert (row["concepts"], row["time"]) == ([], EVENT_TIME) and "needs `concepts`" in reason


def test_an_unknown_id_or_a_corrupt_payload_rejects_only_its_record(registry, client, decode):
    value, _ = create_avro_serializer(client, MARGIN_SCHEMA)({"margin": 1})
    protobuf_value, _ = create_message_serializer(client, margin="double")({"margin": 1})
    invalid_schema_id = client.register_schema("invalid", Schema('{"type": "unknown"}', "AVRO"))
    reasons_by_value = {
        value[:-1]: "encoding: the value is corrupt, or was not written with the Avro schema",
        value + b"x": "encoding: the value is corrupt",
        protobuf_value[:-1]: "encoding: the value is corrupt, or was not written with the Protobuf schema",
        protobuf_value[:5] + b"\2\6": "encoding: the value is corrupt",
        b"\0" + invalid_schema_id.to_bytes(4): "cannot be used",
        b"\0\0\1\0\0": "schema: the schema registry has no schema with the id 65536",
        b"\1" + bytes(16): "schema: the schema registry has no schema with the id 00000000-",
        b"\0\0": "json: ",
    }
    rows, reasons = decode(*((each, []) for each in [*reasons_by_value, value]), (b"", [("__value_schema_id", b"7")]))
    assert len(rows) == 1
    for reason, expected in zip(reasons, [*reasons_by_value.values(), "header is not a schema id"], strict=True):
        assert expected in reason

    initial_count = registry.request_count
    decode(*[(value, []), (b"\0\0\1\0\0", [])] * 50)
    assert registry.request_count == initial_count + 2


def test_mutated_payloads_never_raise(client, decode):
    rng = random.Random(1)
    record = {"id": "a", "logits": [1, 2], "timestamp": 1772355600}
    avro_schema = build_avro_record(id="string", logits={"type": "array", "items": "double"}, timestamp="long")
    values = [
        create_avro_serializer(client, avro_schema)(record)[0],
        create_message_serializer(client, id="string", logits="repeated double", timestamp="int64")(record)[0],
    ]
    mutated = [
        value[:5] + bytes(rng.randrange(256) if rng.random() < 0.1 else byte for byte in value[5:])
        for value in values * 300
    ]
    rows, reasons = decode(*((value, []) for value in mutated))
    assert rows and len(rows) + len(reasons) == len(mutated)


def test_deep_nesting_is_rejected(client, decode):
    serialize = create_avro_serializer(client, build_avro_record("Node", next=["null", "Node"]))
    rows, [reason] = decode((serialize({"next": None})[0][:5] + b"\2" * 500_000 + b"\0", []))
    assert not rows and "corrupt" in reason


@pytest.mark.parametrize(("item_type", "item"), [("null", None), (build_avro_record("Empty"), {})])
def test_an_array_of_values_that_take_no_bytes_is_limited(client, decode, item_type, item):
    schema = build_avro_record(margin="double", padding={"type": "array", "items": item_type})
    serialize = create_avro_serializer(client, schema)
    rows, [reason] = decode(*(serialize({"margin": count, "padding": [item] * count}) for count in (10_000, 10_001)))
    assert [row["margin"] for row in rows] == [10_000] and reason.startswith("encoding: ")


@pytest.mark.parametrize("config", [{}, ID_IN_HEADER], ids=["prefix", "header"])
def test_without_a_registry_the_reason_names_the_setting(client, decode, config):
    message = create_avro_serializer(client, build_avro_record(predicted="string"), config=config)(
        {"predicted": "a" * 20}
    )
    rows, [reason] = decode(message, schema_registry=None)
    assert not rows and "DRIFTWIRE_SCHEMA_REGISTRY" in reason


def test_an_unusable_registry_rejects_nothing_and_shows_no_credentials(registry, client, decode):
    message = create_avro_serializer(client, MARGIN_SCHEMA)({"margin": 1})
    credentials = {"schema_registry_username": registry.username, "schema_registry_password": registry.password}
    assert decode(message, schema_registry=registry.url, **credentials)[1] == []
    closed_url = f"http://{HOST}:{find_free_port()}"
    assert decode(message, schema_registry=f"{closed_url},{registry.url}", **credentials)[1] == []
    for keywords, expected in [
        ({"schema_registry": registry.url.replace("//", "//reader:secret@")}, "status 401; check DRIFTWIRE_SCHEMA"),
        ({"schema_registry": f"{registry.url_with_credentials}/wrong"}, "status 404; check the path"),
        ({"schema_registry": closed_url.replace("//", "//reader:secret@")}, "is unavailable: Connection refused"),
        ({"schema_registry": registry.url.replace("//", "//reader:secret/1@")}, "percent-encode"),
        ({"schema_registry_config": {"ssl.ca": "secret"}}, "Unrecognized properties: ssl.ca"),
    ]:
        with pytest.raises(DriftwireError, match=expected) as error:
            decode(message, **keywords)
        assert not any(text in str(error.value) for text in ("secret", "reader", "Basic", registry.password[:16]))
