"""Produces files to the input topics, in event-time order and keyed by corpus or model."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from typing import get_args

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.agents.batch.external_sort import ExternalSorter
from driftwire.agents.batch.inputs import (
    Inputs,
    RejectionSummary,
    count_unlabelled_rows,
    create_progress_bar,
    read_inputs,
)
from driftwire.agents.files.record_blocks import RecordBlock
from driftwire.agents.kafka.envelopes import BACKFILL_HEADER
from driftwire.agents.kafka.sender import open_sender
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import Settings
from driftwire.agents.sources import InputChunk
from driftwire.models.batches import Stream
from driftwire.models.decoding.casts import to_mask
from driftwire.models.errors import DriftwireError

MAX_SEND_COUNT = 10_000  # records in flight, so that no topic runs far ahead of another
MAX_VALUE_BYTES = 1_040_000  # a broker's default limit, less the record's overhead
_STREAMS: tuple[Stream, ...] = get_args(Stream)


@dataclass
class SendSummary:
    """Its fields are the keys of `send --json`."""

    records: int = 0
    unlabelled: int = 0  # rows of an exported file, which are skipped
    rejected: RejectionSummary = field(default_factory=RejectionSummary)  # these are sent too, to become dead letters


async def send_inputs(inputs: Inputs, settings: Settings, *, is_backfill: bool = False) -> SendSummary:
    """All files are read first, so that nothing is sent if one of them cannot be."""
    summary, sorter = SendSummary(), ExternalSorter()
    headers = [(BACKFILL_HEADER, b"1")] if is_backfill else []
    async with open_sender(settings.kafka) as sender:
        with create_progress_bar() as progress:
            # A few live documents may well have no mapped tag, unlike an archive.
            for chunk in read_inputs(inputs, settings, progress, check_mapping=is_backfill):
                assert chunk.block is not None, "the inputs of send are files"
                summary.rejected.add(chunk.rejected)
                summary.unlabelled += count_unlabelled_rows(chunk)
                sorter.add(_STREAMS.index(chunk.stream), _select_accepted_values(chunk, chunk.block))
                sorter.add(len(_STREAMS), _select_rejected_values(chunk, chunk.block))
            summary.rejected.raise_if_all_rejected(sorter.record_count - summary.rejected.count)
            task = progress.add_task("Sending", total=sorter.record_count)
            for batch in sorter.drain():
                for start in range(0, len(batch), MAX_SEND_COUNT):
                    records = batch.slice(start, MAX_SEND_COUNT)
                    streams = [_STREAMS[index] for index in records["stream"].to_numpy().tolist()]
                    keys, values = (records[name].to_numpy(zero_copy_only=False) for name in ("key", "value"))
                    await sender.send(zip(streams, keys, values, repeat(headers)))
                    summary.records += len(records)
                    progress.advance(task, len(records))
    return summary


def _select_accepted_values(chunk: InputChunk, block: RecordBlock) -> pa.RecordBatch:
    positions, first_rows = np.unique(chunk.decoded.positions, return_index=True)  # a value may give several rows
    rows = chunk.decoded.batch
    key_columns = [rows[spec.key] for spec in get_monitor_specs() if spec.key in rows.schema.names]
    keys = key_columns[0] if key_columns else pa.repeat("", len(rows))
    records = block.encode_records(positions)
    if chunk.stream == "labels":
        for index in np.flatnonzero(to_mask(rows["sample"].take(first_rows).is_valid())):
            records[index] = _remove_text(records[index])
    values = pa.array(records, pa.binary())
    for index in np.flatnonzero(pc.binary_length(values).to_numpy() > MAX_VALUE_BYTES):  # a table's rows have no limit
        origin = block.get_envelope(positions[index]).origin
        raise DriftwireError(f"nothing was sent, as {origin} is over Kafka's limit of {MAX_VALUE_BYTES:,} bytes")
    return _build_batch(chunk.stream, rows["time"].take(first_rows), keys.take(first_rows), values)


def _remove_text(record: bytes) -> bytes:
    """An exported row has its prediction's text, which must not be copied to the labels topic."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError):  # the decoder accepts more, such as NaN
        fields = msgspec.json.decode(record, type=dict[str, msgspec.Raw])
        return msgspec.json.encode({name: value for name, value in fields.items() if name != "text"})
    return record


def _select_rejected_values(chunk: InputChunk, block: RecordBlock) -> pa.RecordBatch:
    """These have no event time, so they sort last."""
    positions = np.array([rejection.position for rejection in chunk.decoded.rejections], np.int64)
    values = block.encode_rejected_records(positions)
    for value, dead_letter in zip(values, chunk.rejected, strict=True):
        if len(value) > MAX_VALUE_BYTES:
            raise DriftwireError(
                f"nothing was sent, as Kafka would not take {dead_letter.origin}: {dead_letter.reason}"
            )
    times = pa.repeat(np.iinfo(np.int64).max, len(values))
    return _build_batch(chunk.stream, times, pa.repeat("", len(values)), pa.array(values, pa.binary()))


def _build_batch(stream: Stream, times: pa.Array, keys: pa.Array, values: pa.Array) -> pa.RecordBatch:
    streams = np.full(len(times), _STREAMS.index(stream), np.int8)
    return pa.record_batch({"time": times, "stream": streams, "key": keys.cast(pa.binary()), "value": values})
