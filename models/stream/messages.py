"""The messages of a shard's log. A shard's results are a function of this log alone, so reprocessing is exact.

Logs outlive a release, so each tag and each `name=` is the stored spelling and must not change.
"""

from typing import Literal

import msgspec
import pyarrow as pa
from msgspec import Struct, field

from driftwire.models.batches import drop_null_columns
from driftwire.models.decoding.records import INPUT_FIELDS
from driftwire.models.stream import encryption

UNKNOWN_EPOCH = -1  # Kafka's own value

# Why records of an input topic did not reach the monitors. Alerts show it as `explanation.problem`.
type TopicProblem = Literal["rejections", "unreadable", "expired", "recreated", "truncated"]


class SourcePartition(Struct, frozen=True, array_like=True):
    """A partition of an input topic. It is stored as an array, so the order of these fields must not change."""

    stream_index: int  # in `MonitorSpec.streams`
    partition: int
    topic: str


class LostRange(Struct, frozen=True, array_like=True):
    """Source offsets that gave no rows. Ranges, unlike counts, stay exact when a fetch is repeated in part."""

    problem: TopicProblem
    start_offset: int
    end_offset: int


class ShardBatch(Struct, tag="Parcel", frozen=True, omit_defaults=True):
    """This shard's records, possibly none, from one fetched batch of a source."""

    source: SourcePartition
    end_offset: int = field(name="next")  # the shard now has all its records below this source offset
    max_event_time: int | None = field(name="latest", default=None)  # of the fetched batch, over all shards
    rows: bytes = b""  # Arrow's stream format, with an `offset` column
    read_count: int = field(name="read", default=0)  # this and `rejected_count` are sent to the first shard only
    rejected_count: int = field(name="rejected", default=0)
    lost_ranges: list[LostRange] | None = field(name="lost", default=None)  # None unless this shard reports the topic
    topic_id: str = ""  # changes when the topic is recreated; empty if the broker has no topic ids
    leader_epoch: int = field(name="epoch", default=UNKNOWN_EPOCH)  # of all the offsets from `start_offset` on
    start_offset: int | None = field(name="start", default=None)
    high_watermark: int | None = None  # the source's end offset at the time of the fetch


class EndOffsetMarker(Struct, tag="Barrier", frozen=True):
    """Each source's end offset, measured `lateness` after the shard's log had reached `log_offset`.

    A record past these end offsets is late if it sorts before a record that was logged below `log_offset`.
    """

    log_offset: int = field(name="through")
    end_offsets: list[tuple[SourcePartition, int]] = field(name="ends")
    lateness: int
    topic_ids: dict[str, str] = {}  # by topic: the logs to which the end offsets belong


class Tick(Struct, tag="Tick", frozen=True):
    """A reading of the wall clock, which only `feed` incidents use."""

    time: int
    elapsed: int  # since the previous tick


class DatabaseGap(Struct, tag="DatabaseGap", frozen=True):
    """Some shard found that the database lacks its rows from after `start_time`, which is 0 if it lacks them all."""

    start_time: int


class Watermark(Struct, tag="Watermark", frozen=True):
    """Releases the buffered records up to `time`. A reshard writes it, so that all shards apply the same commands."""

    time: int


Message = ShardBatch | EndOffsetMarker | Tick | DatabaseGap | Watermark
encode_message = msgspec.msgpack.Encoder().encode
decode_message = msgspec.msgpack.Decoder(Message).decode


def serialize_batch(batch: pa.RecordBatch) -> bytes:
    """All-null columns are omitted; `conform_batch` restores them. Any inputs follow as a second stream, encrypted."""
    rows = drop_null_columns(batch)
    input_names = [name for name in INPUT_FIELDS if name in rows.schema.names]
    if not input_names:
        return bytes(_write_stream(rows))
    return b"".join(
        [_write_stream(rows.drop_columns(input_names)), encryption.encrypt(_write_stream(rows.select(input_names)))]
    )


def deserialize_batch(serialized: bytes) -> pa.RecordBatch:
    """Inputs whose key is lost are dropped and counted, so that the other columns are still monitored."""
    source = pa.BufferReader(serialized)
    [rows] = pa.ipc.open_stream(source)
    if source.tell() == len(serialized):
        return rows
    columns = dict(zip(rows.schema.names, rows.columns, strict=True))
    if (decrypted := encryption.decrypt(memoryview(serialized)[source.tell() :])) is None:
        return pa.record_batch(columns | {"irregularity": pa.repeat("unreadable_input", len(rows))})
    [inputs] = pa.ipc.open_stream(decrypted)
    return pa.record_batch(columns | dict(zip(inputs.schema.names, inputs.columns, strict=True)))


def _write_stream(rows: pa.RecordBatch) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_batch(rows)
    return memoryview(sink.getvalue()).cast("B")
