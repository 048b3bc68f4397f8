"""Avro and Protobuf on a real broker. DRIFTWIRE_TEST_APICURIO=1 replaces the stand-in registry with Apicurio."""

import json
import os
from http import HTTPStatus

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient

from tests.agents.kafka.serializers import (
    add_protobuf_file,
    build_avro_record,
    build_protobuf_message,
    create_avro_serializer,
    create_protobuf_serializer,
)
from tests.end_to_end.harness import parse_json_lines
from tests.services.schema_registry import ApicurioRegistry, StandInRegistry
from tests.streams import START, generate_margins, make_predictions


@pytest.fixture
def registry():
    with ApicurioRegistry() if os.environ.get("DRIFTWIRE_TEST_APICURIO") else StandInRegistry() as server:
        yield server


def create_serializers(registry):
    """Return a serializer for each model: Avro with a schema reference, and Protobuf."""
    client = SchemaRegistryClient({"url": registry.url_with_credentials})
    client.register_schema("model", Schema(json.dumps({"type": "enum", "name": "Model", "symbols": ["avro"]}), "AVRO"))
    avro_schema = build_avro_record(id="string", timestamp="long", model="Model", margin="double")
    message = build_protobuf_message("Prediction", id="string", timestamp="int64", model="string", margin="double")
    return {
        "avro": create_avro_serializer(client, avro_schema, [SchemaReference("Model", "model", 1)]),
        "protobuf": create_protobuf_serializer(client, add_protobuf_file(message).message_types_by_name["Prediction"]),
    }


def test_avro_and_protobuf_give_the_incidents_of_json_through_an_outage(deployment, registry):
    serializers = create_serializers(registry)
    margins = [0.0, *generate_margins(1, (1000, 4), (300, 1))]
    records = [("predictions", record) for model in serializers for record in make_predictions(margins, model)]
    document = "documents", {"id": "a", "timestamp": START, "concepts": ["Tea"]}
    expected = deployment.run_replay([*records, document])
    assert {alert["data"]["model"] for alert in expected.alerts_by_id.values()} == set(serializers)
    messages = [(stream, serializers[record["model"]](record)[0], 0) for stream, record in records]
    deployment.settings["schema_registry"] = registry.url_with_credentials

    worker = deployment.start_worker(log_level="debug").wait_until_ready()
    with registry.simulate_outage():
        deployment.produce_records([*messages, ("predictions", b"\0\0\1\0\0unknown", 0)])
        worker.wait_until(lambda: "the schema registry at" in worker.http_get("/readyz").body)
        assert worker.http_get("/readyz").status == HTTPStatus.SERVICE_UNAVAILABLE
        deployment.produce_records([document])  # another topic is still read
        worker.wait_until(lambda: worker.get_metric("driftwire_records_total", stream="documents") == 1)
        assert worker.get_metric("driftwire_records_total", stream="predictions") == 0
    worker.wait_until_ready()
    deployment.assert_results(expected)

    for model in serializers:
        deployment.run_command("export", model, "--out", f"{model}.jsonl", "--limit", 2)
        most_affected, _ = parse_json_lines((deployment.directory / f"{model}.jsonl").read_text())
        assert most_affected["model"] == model
        assert most_affected["margin"] == round(abs(margins[int(most_affected["id"])]), 4) < 0.1

    [dead_letter] = parse_json_lines(deployment.run_command("dead-letters", "--json").stdout)
    assert (dead_letter["code"], dead_letter["reason"]) == (
        "schema",
        "the schema registry has no schema with the id 65536",
    )
    doctor_output = deployment.run_command("doctor", "--json", check=False).stdout
    assert f"{registry.url} answers" in doctor_output and "1 of the latest 200 records are rejected" in doctor_output
    if isinstance(registry, StandInRegistry):
        assert registry.password[:16] not in worker.read_log() + doctor_output
