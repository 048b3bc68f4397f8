"""Generators of records without drift. They are seeded, so every program under test gets the same input."""

import io

import fastavro
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.speed.baselines.common import AVRO_SCHEMA
from benchmarks.speed.shapes import FORMATTERS, concatenate_strings

START_TIME_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z
CHUNK_SIZE = 20_000

# The parameters of the distributions are chosen by hand.
CLUSTER_COUNT = 100  # concept i belongs to cluster i % CLUSTER_COUNT
IN_CLUSTER_PROBABILITY = 0.7


class RecordGenerator:
    """Generates ids and timestamps. Subclasses generate the Kafka keys and the other fields."""

    topic_suffix: str
    shape: str  # tells a baseline how to decode the values
    interval_ms: int  # event time between consecutive records

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.generated_count = 0

    def generate_fields(self, record_count):
        """Return two Arrow string arrays: the keys, and the JSON object members after `id` and `timestamp`."""
        raise NotImplementedError

    def generate_chunks(self, record_count):
        """Yield the next `record_count` records as (keys, values). Arrow builds them faster than any consumer reads."""
        for chunk_start in range(0, record_count, CHUNK_SIZE):
            chunk_size = min(CHUNK_SIZE, record_count - chunk_start)
            indices = np.arange(self.generated_count, self.generated_count + chunk_size)
            self.generated_count += chunk_size
            timestamps = START_TIME_MS + indices * self.interval_ms
            keys, fields = self.generate_fields(chunk_size)
            values = concatenate_strings('{"id":"r', indices, '","timestamp":', timestamps, ",", fields, "}")
            yield _to_bytes_list(keys), _to_bytes_list(values)


class PredictionGenerator(RecordGenerator):
    topic_suffix = "classifier-outputs"
    interval_ms = 10

    def __init__(self, model_count, shape="margin"):
        super().__init__()
        self.model_count = model_count
        self.shape = shape
        self.format_payloads = FORMATTERS[shape]

    def generate_fields(self, record_count):
        models = concatenate_strings("model-", self.rng.integers(self.model_count, size=record_count))
        return models, concatenate_strings('"model":"', models, '",', self.format_payloads(self.rng, record_count))


class AvroGenerator(PredictionGenerator):
    """`margin` records in Confluent's wire format."""

    def __init__(self, model_count, schema_id):
        super().__init__(model_count)
        self.shape = "avro"
        self.header = b"\0" + schema_id.to_bytes(4)
        self.schema = fastavro.parse_schema(AVRO_SCHEMA)

    def generate_chunks(self, record_count):
        for keys, values in super().generate_chunks(record_count):
            yield keys, list(map(self._transcode_value, values))

    def _transcode_value(self, value):
        output = io.BytesIO()
        fastavro.schemaless_writer(output, self.schema, msgspec.json.decode(value))
        return self.header + output.getvalue()


class DocumentGenerator(RecordGenerator):
    """One corpus. A document draws most tags from one cluster and the rest from all concepts, both by Zipf's law."""

    topic_suffix = "documents"
    shape = "document"
    interval_ms = 60_000

    def __init__(self, tag_count, concept_count=70_000):
        super().__init__()
        self.tag_count = tag_count
        self.concept_count = concept_count
        self.quoted_names = concatenate_strings('"Concept ', np.arange(concept_count), '"')

    def generate_fields(self, record_count):
        draws_per_document = 3 * self.tag_count + 8  # oversampled, so that `tag_count` remain after deduplication
        shape = record_count, draws_per_document
        clusters = self.rng.integers(CLUSTER_COUNT, size=(record_count, 1))
        cluster_draws = self._draw_zipf_ranks(self.concept_count // CLUSTER_COUNT, shape) * CLUSTER_COUNT + clusters
        is_in_cluster = self.rng.random(shape) < IN_CLUSTER_PROBABILITY
        draws = np.where(is_in_cluster, cluster_draws, self._draw_zipf_ranks(self.concept_count, shape))
        distinct_draws = [list(dict.fromkeys(row.tolist()))[: self.tag_count] for row in draws]
        concept_ids = pa.array(distinct_draws, pa.list_(pa.int32()))
        names = pa.ListArray.from_arrays(concept_ids.offsets, self.quoted_names.take(concept_ids.values))
        return pa.repeat("default", record_count), concatenate_strings('"concepts":[', pc.binary_join(names, ","), "]")

    def _draw_zipf_ranks(self, rank_count, shape):
        """Draw log-uniform integers in [0, rank_count), which approximate Zipf's law with exponent 1."""
        return ((rank_count + 1) ** self.rng.random(shape)).astype(int) - 1


def _to_bytes_list(strings):
    return strings.cast(pa.binary()).to_numpy(zero_copy_only=False).tolist()
