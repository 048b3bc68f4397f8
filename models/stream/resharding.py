"""Moves the state of a monitor's shards into another number of shards."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from driftwire.models.stream.keys import compute_shard_indices
from driftwire.models.stream.shard import Shard
from driftwire.models.stream.source_progress import SourceProgress

_BEFORE_LOG = -1  # the log offset of a moved record, which then waits for the new shard's first marker


def have_equal_progress(shards: Sequence[Shard]) -> bool:
    """False if a worker stopped after sending a batch to only some of the shards."""
    positions = [
        {source: (each.topic_id, each.next_offset) for source, each in shard.merger.sources.items() if each.next_offset}
        for shard in shards
    ]
    return all(position == positions[0] for position in positions)


def find_partly_applied_time(shards: Sequence[Shard]) -> int | None:
    """Return the time of the latest command that only some of these shards, of equal progress, have applied.

    Their watermarks have passed it, so no source has an earlier record for the other shards either.
    """
    buffered = [_list_buffered_commands(shard) for shard in shards]
    return max((time for time, _ in set.union(*buffered) - set.intersection(*buffered)), default=None)


def move_state(sources: Sequence[Shard], destination: Shard) -> None:
    """Fill an empty shard from all the old ones, which have equal progress and have applied the same commands."""
    keys, first_source = destination.pipeline.keys, sources[0]
    for source in sources:
        destination.pipeline.copy_keys(source.pipeline, keys)
        destination.silence.copy_keys(source.silence, keys)
        for buffered in source.merger.buffer.batches:
            rows = buffered.batch
            if rows["command"].null_count:
                shard_indices = compute_shard_indices(rows[destination.pipeline.spec.key], keys.shard_count)
                rows = rows.filter(pa.array(shard_indices == keys.shard_index))
            elif source is not first_source:
                continue
            destination.merger.buffer.add((*buffered.tie_breaker[:-1], _BEFORE_LOG), rows)
    destination.merger.sources = {
        source: _reset_watermark(progress) for source, progress in first_source.merger.sources.items()
    }
    if keys.shard_index == 0:
        destination.topic_health = first_source.topic_health
        destination.database_health = first_source.database_health


def _list_buffered_commands(shard: Shard) -> set[tuple[int, str]]:
    commands = [each.batch.filter(each.batch["command"].is_valid()) for each in shard.merger.buffer.batches]
    return {
        pair for rows in commands for pair in zip(rows["time"].to_pylist(), rows["command"].to_pylist(), strict=True)
    }


def _reset_watermark(progress: SourceProgress) -> SourceProgress:
    """Markers refer to offsets of the old log."""
    return replace(progress, caught_up_log_offset=_BEFORE_LOG, pending_markers=[])
