"""The baselines' record types, command-line arguments and progress counter."""

import io
import mmap
import os
import sys
from pathlib import Path

import msgspec

DOCUMENTS_PER_BIN = 50  # a concept's documents per flexible bin; the default of driftwire's `flexible_bin`
PROGRESS_FILE_NAME = "progress"  # in the baseline's working directory
COUNTER_BYTES = 8
SHAPE_VARIABLE = "BENCHMARK_SHAPE"  # the environment variable that names the records' shape
AVRO_HEADER_BYTES = 5
AVRO_FIELD_TYPES = {"id": "string", "timestamp": "long", "model": "string", "margin": "double"}
AVRO_SCHEMA = {
    "type": "record",
    "name": "Prediction",
    "fields": [{"name": name, "type": field_type} for name, field_type in AVRO_FIELD_TYPES.items()],
}


class LabelScore(msgspec.Struct, gc=False):
    label: str
    score: float


class BaselineDocument(msgspec.Struct, gc=False):
    id: str
    timestamp: int
    concepts: list[str]


PAYLOAD_FIELDS = {
    "margin": ("margin", float),
    "probabilities": ("probabilities", dict[str, float]),
    "hugging-face": ("scores", list[LabelScore]),
    "text": ("text", str),
    "embedding": ("embedding", list[float]),
}


def create_json_decoder(shape):
    fields = [("id", str), ("timestamp", int), ("model", str), PAYLOAD_FIELDS[shape]]
    return msgspec.json.Decoder(msgspec.defstruct("BaselinePrediction", fields, gc=False)).decode


def create_decoder():
    """Return the fastest typed decoder for the shape that the environment names."""
    if (shape := os.environ[SHAPE_VARIABLE]) != "avro":
        return create_json_decoder(shape)
    import fastavro  # absent from the environment of the Quix baselines

    schema = fastavro.parse_schema(AVRO_SCHEMA)
    return lambda value: fastavro.schemaless_reader(io.BytesIO(value[AVRO_HEADER_BYTES:]), schema)


decode_prediction = create_json_decoder("margin")
decode_document = msgspec.json.Decoder(BaselineDocument).decode


def open_shared_counter(path):
    """Return a one-element int64 view of a memory-mapped file, so that polling it costs the baseline nothing."""
    with Path(path).open("a+b") as file:
        file.truncate(COUNTER_BYTES)
        return memoryview(mmap.mmap(file.fileno(), COUNTER_BYTES)).cast("q")


def parse_arguments():
    """Return the broker, the consumer group, the input topic, and the counter of processed records."""
    broker, group_id, topic = sys.argv[1:4]
    return broker, group_id, topic, open_shared_counter(PROGRESS_FILE_NAME)
