"""Reads records again from the user's own topic or file, since the results hold only their ids."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing
from pathlib import Path

import pyarrow as pa
import sqlalchemy as sa
from aiokafka import ConsumerRecord

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.kafka.connection import connect_admin
from driftwire.agents.kafka.envelopes import build_record_envelope
from driftwire.agents.kafka.reader import read_topic
from driftwire.agents.kafka.topic_decoder import TopicDecoder, create_schema_registry
from driftwire.agents.kafka.topics import fetch_partition_counts
from driftwire.agents.settings import Settings, load_settings
from driftwire.agents.sources import decode_source
from driftwire.agents.store.metadata import GROUP_KEY, REPLAY_GROUP, URI_KEYS, read_metadata
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.batches import Stream
from driftwire.models.decoding.raw import Envelope
from driftwire.models.errors import DriftwireError
from driftwire.models.times import MINUTE

# All chosen by hand.
_MAX_CLOCK_SKEW = MINUTE  # by which a record's event time may follow its Kafka timestamp
_MAX_CHUNK_LENGTH, _MAX_CHUNK_BYTES = 2048, 4 << 20  # of the records that are decoded together
_CHUNK_TIMEOUT_SECONDS = 60


class RecordSource(ABC):
    name: str
    path: Path | None = None  # of a file, which is always read from its start
    default_time: int | None = None  # that a file's records get if they have no timestamp

    @abstractmethod
    def read_batches(self, start_time: int, deadline: float = math.inf) -> Generator[pa.RecordBatch]:
        """Yield at least the valid records from `start_time`. A topic times out at `deadline`, a monotonic time."""


class _FileSource(RecordSource):
    def __init__(self, path: Path, stream: Stream, settings: Settings) -> None:
        self.name, self._stream, self._settings = str(path), stream, settings
        self.path = self._path = path
        self.default_time = self._start_time = get_current_time()

    def read_batches(self, start_time: int, deadline: float = math.inf) -> Generator[pa.RecordBatch]:
        for chunk in decode_source(self._path, self._stream, build_decoder(self._settings), self._start_time):
            yield chunk.decoded.batch


class _TopicSource(RecordSource):
    def __init__(self, topic: str, stream: Stream, settings: Settings) -> None:
        self.name, self._stream, self._settings = topic, stream, settings

    def read_batches(self, start_time: int, deadline: float = math.inf) -> Generator[pa.RecordBatch]:
        topic_settings, registry = self._settings.get_topic_settings(self.name), create_schema_registry(self._settings)
        decoder = TopicDecoder(self._stream, build_decoder(topic_settings), registry)
        chunks = self._read_chunks(start_time - _MAX_CLOCK_SKEW)

        async def read_chunk() -> list[ConsumerRecord]:
            async with asyncio.timeout(min(deadline - time.monotonic(), _CHUNK_TIMEOUT_SECONDS)):
                return await anext(chunks, [])

        with asyncio.Runner() as runner:
            try:
                while records := runner.run(read_chunk()):
                    yield _decode_records(records, decoder)
            finally:
                runner.run(chunks.aclose())

    async def _read_chunks(self, start_time: int) -> AsyncGenerator[list[ConsumerRecord]]:
        options = self._settings.kafka
        async with connect_admin(options) as admin:
            partition_count = (await fetch_partition_counts(admin)).get(self.name)
        if partition_count is None:
            raise DriftwireError(f"there is no topic {self.name} at {options.broker}")
        records, byte_count = [], 0
        async with aclosing(read_topic(options, self.name, partition_count, start_time=start_time)) as reader:
            async for record in reader:
                records.append(record)
                byte_count += len(record.value or b"")
                if len(records) == _MAX_CHUNK_LENGTH or byte_count > _MAX_CHUNK_BYTES:
                    yield records
                    records, byte_count = [], 0
        yield records


def find_sources(engine: sa.Engine, stream: Stream, model: str | None, path: Path | None) -> list[RecordSource]:
    """Return `path` or else, for a replay's database, its input file or else the stream's topics."""
    settings = load_settings()
    if model and not settings.input.model:  # the `model` setting under which the records were read may be unset now
        settings = load_settings(keywords={"model": model})
    topics = sorted(  # those whose `model` setting names another model come last
        settings.kafka.input_topics[stream], key=lambda topic: settings.get_topic_settings(topic).input.model != model
    )
    if path is None and read_metadata(engine, GROUP_KEY) != REPLAY_GROUP:
        return [_TopicSource(topic, stream, settings) for topic in topics]
    return [_FileSource(path or _find_replay_input(engine, stream), stream, settings.get_topic_settings(topics[0]))]


def _find_replay_input(engine: sa.Engine, stream: Stream) -> Path:
    if (uri := read_metadata(engine, URI_KEYS[stream])) and ((path := Path.from_uri(uri)).is_file() or path.is_dir()):
        return path
    raise DriftwireError(f"give the replay's input as --{stream} FILE")


def _decode_records(records: list[ConsumerRecord], decoder: TopicDecoder) -> pa.RecordBatch:
    def get_envelope(index: int) -> Envelope:
        return build_record_envelope(records[index])

    return decoder.decode_values([record.value for record in records], get_envelope).batch
