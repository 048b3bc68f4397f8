"""The published JSON Schemas and AsyncAPI document agree with the decoder, the topics and real output."""

import json
import subprocess
import sys
from itertools import islice
from pathlib import Path
from random import Random

import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.demo.scenario import generate_scenario
from driftwire.agents.kafka.topics import Topics
from driftwire.agents.settings import load_settings
from driftwire.models.decoding.raw import Envelope
from driftwire.models.times import SECOND
from tests.agents.command_line import get_output
from tests.streams import START

SCHEMA_DIRECTORY = Path(__file__).parents[3] / "docs" / "schemas"
GENERATOR_COMMAND = [sys.executable, "-P", "-m", "driftwire.agents.kafka.schemas"]
CURRENT_TIME = START * SECOND
DOCUMENT = {"id": "a1", "timestamp": "2026-01-01T00:00:00Z", "concepts": ["Police", "London"]}
PREDICTION = {"id": "r1", "timestamp": "2026-01-01T00:00:00Z", "model": "spam", "margin": -1.5}


def load_validator(channel_name):
    schema = json.loads((SCHEMA_DIRECTORY / f"{channel_name}.schema.json").read_bytes())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def load_asyncapi_document():
    return json.loads((SCHEMA_DIRECTORY / "asyncapi.json").read_bytes())


def read_json_files(directory):
    return {path.name: path.read_text("utf-8") for path in directory.glob("*.json")}


def is_accepted_by_decoder(stream, record):
    envelope = Envelope("topic/0/0", CURRENT_TIME, [])
    decoder = build_decoder(load_settings({}))
    return not decoder.decode(stream, [json.dumps(record).encode()], lambda _: envelope, CURRENT_TIME).rejections


def test_the_published_files_are_current(tmp_path):
    subprocess.run([*GENERATOR_COMMAND, tmp_path], check=True)
    hint = "run: python -m driftwire.agents.kafka.schemas docs/schemas"
    assert read_json_files(SCHEMA_DIRECTORY) == read_json_files(tmp_path), hint


def test_the_generator_names_a_missing_output_directory(tmp_path):
    process = subprocess.run([*GENERATOR_COMMAND, "missing"], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 2
    assert "output_directory 'missing' is not a directory" in process.stderr


def test_the_demo_s_records_validate():
    validators = {stream: load_validator(stream) for stream in ("documents", "predictions", "labels")}
    validated_streams = set()
    for stream, record in islice(generate_scenario(1, CURRENT_TIME), 600):
        validators[stream].validate(record)
        validated_streams.add(stream)
    assert validated_streams == validators.keys()


@pytest.mark.parametrize(
    ("stream", "record", "is_valid"),
    [
        ("documents", DOCUMENT | {"unknown": 1}, True),
        ("documents", {"id": "a"}, False),
        ("documents", {"concepts": "Police"}, False),
        ("documents", {"concepts": ["a"] * 1001}, False),
        ("predictions", {"model": "m", "scores": [[{"label": 1, "score": 0.9}]]}, True),
        ("predictions", PREDICTION | {"margin": None}, False),
        ("predictions", PREDICTION | {"variance": 0}, False),
        ("labels", {"id": 1, "model": "m", "label": True}, True),
        ("labels", PREDICTION, False),
        ("commands", {"action": "mute", "model": "m", "duration": "2h"}, True),
        ("commands", {"action": "erase", "model": "m"}, False),
    ],
)
def test_the_schema_and_the_decoder_agree(stream, record, is_valid):
    assert load_validator(stream).is_valid(record) == is_valid
    assert is_accepted_by_decoder(stream, record) == is_valid


def test_real_alerts_and_dead_letters_validate(tmp_path):
    random = Random(1)
    records = [
        {"id": index, "timestamp": START + index, "model": "m", "margin": random.gauss(2 if index < 3000 else 0.5, 0.3)}
        for index in range(6000)
    ]
    input_path, output_directory = tmp_path / "predictions.jsonl", tmp_path / "results"
    input_path.write_text("\n".join([*map(json.dumps, records), "not JSON"]))
    get_output("replay", "--predictions", input_path, "--out", output_directory)
    asyncapi_document = load_asyncapi_document()
    for channel_name, file_name in (("alerts", "alerts.jsonl"), ("dead-letters", "rejected.jsonl")):
        [message] = asyncapi_document["channels"][channel_name]["messages"].values()
        lines = (output_directory / file_name).read_bytes().splitlines()
        assert lines
        for line in lines:
            load_validator(channel_name).validate(json.loads(line))
            Draft7Validator(asyncapi_document | message["payload"]).validate(json.loads(line))


def test_the_asyncapi_document_names_the_public_topics():
    channels = load_asyncapi_document()["channels"].values()
    expected_names = {topic.name for topic in Topics(load_settings({}).kafka).public}
    assert {channel["address"].format(prefix="driftwire") for channel in channels} == expected_names
