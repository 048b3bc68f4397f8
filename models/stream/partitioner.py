"""Splits a decoded batch by key, so that all records of a model or corpus reach the same shard."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.batches import drop_null_columns
from driftwire.models.stream.clock_kernel import MAX_SKEW
from driftwire.models.stream.keys import compute_shard_indices
from driftwire.models.stream.messages import ShardBatch, SourcePartition, serialize_batch

MAX_SHARD_BATCH_BYTES = 900_000  # under Kafka's default record limit; one record's rows may exceed it


def partition_batch(
    key_column: str, shard_count: int, source: SourcePartition, batch: pa.RecordBatch, end_offset: int
) -> list[list[ShardBatch]]:
    """Return each shard's messages, in order. `batch` has an `offset` column, whose values are below `end_offset`."""
    if not len(batch):
        return [[ShardBatch(source, end_offset)] for _ in range(shard_count)]
    batch = drop_null_columns(batch)
    if key_column not in batch.schema.names:  # commands go to every shard
        rows_by_shard = [batch] * shard_count
    else:
        shard_indices = compute_shard_indices(batch[key_column], shard_count)
        rows_by_shard = [_take_rows(batch, np.flatnonzero(shard_indices == index)) for index in range(shard_count)]
    max_event_time = _find_max_event_time(batch["time"].to_numpy())
    return [list(_split_by_size(source, rows, end_offset, max_event_time)) for rows in rows_by_shard]


def _find_max_event_time(times: NDArray[np.int64]) -> int:
    """Ignore a time that is far ahead of all the others, which would advance the watermark past later records."""
    max_time = int(times.max())
    runner_up = int(times.max(where=times < max_time, initial=times.min()))
    return runner_up if max_time - runner_up > MAX_SKEW else max_time


def _take_rows(batch: pa.RecordBatch, indices: NDArray[np.intp]) -> pa.RecordBatch | None:
    if not len(indices):
        return None
    return batch if len(indices) == len(batch) else batch.take(indices)


def _is_within_size_limit(rows: pa.RecordBatch) -> bool:
    """The size of the whole buffers is an upper bound, and much faster to compute."""
    return bool(rows.get_total_buffer_size() <= MAX_SHARD_BATCH_BYTES or rows.nbytes <= MAX_SHARD_BATCH_BYTES)


def _split_by_size(
    source: SourcePartition, rows: pa.RecordBatch | None, end_offset: int, max_event_time: int | None
) -> Iterator[ShardBatch]:
    if rows is None:
        yield ShardBatch(source, end_offset, max_event_time)
        return
    offsets = rows["offset"].to_numpy()
    if offsets[0] == offsets[-1] or _is_within_size_limit(rows):
        yield ShardBatch(source, end_offset, max_event_time, serialize_batch(rows))
        return
    # The rows of one record stay together, since a shard tracks its progress by source offset.
    middle_offset = max(offsets[len(offsets) // 2], offsets[0] + 1)
    split_index = int(np.searchsorted(offsets, middle_offset))
    yield from _split_by_size(source, rows.slice(0, split_index), int(middle_offset), None)
    yield from _split_by_size(source, rows.slice(split_index), end_offset, max_event_time)
