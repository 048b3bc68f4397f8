"""Sorts batches by event time through a temporary file, so that input that is already in order needs little memory."""

import math
import tempfile
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftwire.models.batches import concat_batches, conform_batch
from driftwire.models.stream.messages import deserialize_batch, serialize_batch
from driftwire.models.stream.reorder_buffer import ReorderBuffer, TieBreaker

# Either ends a spill. Both chosen by hand: the steps after decoding are fastest in large batches.
BATCHES_PER_SPILL, ROWS_PER_SPILL = 12, 50_000
MAX_RELEASE_BYTES = 64 << 20  # chosen by hand, far below the 2 GiB that an Arrow column of texts can hold


class Spill(NamedTuple):
    min_time: int
    tie_breaker: TieBreaker
    file_offset: int
    byte_count: int
    schema: pa.Schema


class ExternalSorter:
    def __init__(self) -> None:
        self.record_count = 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `drain` closes it
        self._spills: list[Spill] = []
        self._pending_batches: dict[int, list[pa.RecordBatch]] = {}  # by stream index

    def add(self, stream_index: int, batch: pa.RecordBatch) -> None:
        """Records of equal time are ordered by `stream_index`, then in the order in which they were added."""
        if len(batch):
            pending = self._pending_batches.setdefault(stream_index, [])
            pending.append(batch)
            self.record_count += len(batch)
            if len(pending) == BATCHES_PER_SPILL or sum(map(len, pending)) >= ROWS_PER_SPILL:
                self._write_spill(stream_index)

    def drain(self) -> Iterator[pa.RecordBatch]:
        """Yield all records in order. Only spills whose time ranges overlap are in memory together."""
        for stream_index in list(self._pending_batches):
            self._write_spill(stream_index)
        spills, buffer = sorted(self._spills), ReorderBuffer()
        with self._file:
            for spill, next_spill in zip_longest(spills, spills[1:]):
                self._file.seek(spill.file_offset)
                batch = deserialize_batch(self._file.read(spill.byte_count))
                buffer.add(spill.tie_breaker, conform_batch(batch, spill.schema))
                yield from _release_batches(buffer, _compute_watermark(buffer, next_spill))

    def _write_spill(self, stream_index: int) -> None:
        batch = concat_batches(self._pending_batches.pop(stream_index))
        min_time, file_offset = int(batch["time"].to_numpy().min()), self._file.tell()
        byte_count = self._file.write(serialize_batch(batch))
        self._spills.append(Spill(min_time, (stream_index, len(self._spills)), file_offset, byte_count, batch.schema))


def _compute_watermark(buffer: ReorderBuffer, next_spill: Spill | None) -> float:
    """Ties with `next_spill` wait only if it sorts first, so that a file without timestamps needs little memory."""
    if next_spill is None:
        return math.inf
    return next_spill.min_time - any(buffered.tie_breaker > next_spill.tie_breaker for buffered in buffer.batches)


def _release_batches(buffer: ReorderBuffer, watermark: float) -> Iterator[pa.RecordBatch]:
    """Yield the records up to `watermark`, in batches of about MAX_RELEASE_BYTES at most."""
    watermarks = [watermark]
    if buffer.byte_count > MAX_RELEASE_BYTES:
        step = buffer.record_count * MAX_RELEASE_BYTES // buffer.byte_count + 1
        times = [each.times[each.times <= watermark] for each in buffer.batches if each.times[0] <= watermark]
        watermarks[:0] = np.sort(np.concatenate(times))[step::step].tolist() if times else []
    yield from (batch for each in watermarks if (batch := buffer.release(each)) is not None)
