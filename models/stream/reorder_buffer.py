"""Buffers batches from several sources, and releases their records in event-time order."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.batches import concat_batches, sort_by_time

TieBreaker = tuple[int, ...]  # orders records of equal time from different batches; within a batch, the sort is stable


class BufferedBatch(NamedTuple):
    tie_breaker: TieBreaker
    batch: pa.RecordBatch  # sorted by time
    times: NDArray[np.int64]


class ReorderBuffer:
    def __init__(self) -> None:
        self.batches: list[BufferedBatch] = []  # in order of arrival
        self.byte_count = 0

    @property
    def record_count(self) -> int:
        return sum(len(buffered.times) for buffered in self.batches)

    def add(self, tie_breaker: TieBreaker, batch: pa.RecordBatch) -> None:
        if len(batch):
            batch = sort_by_time(batch)
            self.batches.append(BufferedBatch(tie_breaker, batch, batch["time"].to_numpy()))
            self.byte_count += batch.nbytes

    def release(self, watermark: float) -> pa.RecordBatch | None:
        """Remove and return the records whose time is at most `watermark`, if there are any."""
        ready, remaining = [], []
        for buffered in self.batches:
            tie_breaker, batch, times = buffered
            if times[0] > watermark:
                remaining.append(buffered)
            elif times[-1] <= watermark:
                ready.append((tie_breaker, batch))
            else:
                split_index = int(np.searchsorted(times, int(watermark), side="right"))
                ready.append((tie_breaker, batch.slice(0, split_index)))
                remaining.append(BufferedBatch(tie_breaker, batch.slice(split_index), times[split_index:]))
        if not ready:
            return None
        self.batches = remaining
        released = sort_by_time(concat_batches([batch for _, batch in sorted(ready, key=lambda pair: pair[0])]))
        self.byte_count = max(self.byte_count - released.nbytes, 0) if remaining else 0
        return released
