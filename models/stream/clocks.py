"""Keeps each key's event time, and shields monitors from records that are dated far ahead of it or far behind.

A jump forward is buffered until it is confirmed as a real gap, by later records, a command or the wall clock. If the
key's traffic returns to its earlier time instead, the record takes that time. A stale record is dropped.
"""

from collections import Counter
from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.batches import concat_batches
from driftwire.models.incidents.losses import Loss
from driftwire.models.monitor import MonitorSpec
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.hash_table import HashIndex
from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.state import State, load_records
from driftwire.models.stream.clock_kernel import BUFFERED, CLOCK, FUTURE, STALE, judge_times
from driftwire.models.stream.messages import deserialize_batch, serialize_batch

_NO_TIME = int(np.iinfo(np.int64).min)
_MIN_PRUNED_COUNT = 20_000  # keys; twice the default `max_models`


class Admission(NamedTuple):
    records: pa.RecordBatch
    losses: list[Loss]
    counts: Counter[str]


class KeyClocks:
    def __init__(self, spec: MonitorSpec[Any]) -> None:
        self.wall_time = 0  # of the latest tick
        self._spec = spec
        self._empty_batch = self._buffered = pa.RecordBatch.from_pylist([], spec.pipeline_schema)
        self._set_clocks([], np.zeros(0, CLOCK))

    @property
    def needs_pruning(self) -> bool:
        return len(self._slots) > self._max_key_count

    def admit(self, batch: pa.RecordBatch) -> Admission | None:
        """Take the next records, in order of arrival. Return None in the usual case, that they pass unchanged."""
        if not len(self._buffered):
            return self._judge(batch, _NO_TIME)
        batch = concat_batches([self._buffered, batch])
        return self._judge(batch, _NO_TIME) or Admission(batch, [], Counter())

    def release(self, confirmed_time: int) -> Admission:
        """Admit the buffered records up to a time that is known to have passed."""
        batch = self._buffered
        return (self._judge(batch, confirmed_time) if len(batch) else None) or Admission(batch, [], Counter())

    def find_stale_loss(self, key: str, time: int, record_id: str) -> Loss | None:
        """Judge a command by the clock of the key that it names."""
        if (
            key in self._slots
            and (clock := self._clocks[self._slots[key]])["has_min_time"]
            and time < clock["min_time"]
        ):
            return Loss(key, "stale", int(clock["time"]), record_id)
        return None

    def reset_clock(self, key: str) -> None:
        if key in self._slots:
            self._clocks[self._slots[key]] = np.zeros((), CLOCK)

    def prune(self, live_keys: Container[str]) -> None:
        slots = {key: slot for key, slot in self._slots.items() if key in live_keys}
        self._set_clocks(list(slots), self._clocks[list(slots.values())])

    def copy_keys(self, source: KeyClocks, keys: Container[str]) -> None:
        slots = {key: slot for key, slot in source._slots.items() if key in keys}
        clocks = [self._clocks[: len(self._slots)], source._clocks[list(slots.values())]]
        self._set_clocks([*self._slots, *slots], np.concatenate(clocks, dtype=CLOCK))
        is_copied = pa.array([key in keys for key in source._buffered[self._spec.key].to_pylist()], pa.bool_())
        self._buffered = pa.concat_batches([self._buffered, source._buffered.filter(is_copied)])
        self.wall_time = max(self.wall_time, source.wall_time)

    def snapshot(self) -> State:
        return {
            "wall_time": self.wall_time,
            "keys": list(self._slots),
            "clocks": self._clocks[: len(self._slots)],
            "buffered": serialize_batch(self._buffered) if len(self._buffered) else None,
        }

    def restore(self, state: State) -> None:
        self.wall_time = state["wall_time"]
        self._set_clocks(state["keys"], load_records(state["clocks"], CLOCK))
        if state["buffered"]:
            self._buffered = self._spec.conform_batch(deserialize_batch(state["buffered"]))

    def _set_clocks(self, keys: list[str], clocks: NDArray[np.void]) -> None:
        self._slots = {key: slot for slot, key in enumerate(keys)}
        self._clocks, self._index = clocks, HashIndex()
        if keys:
            self._index.update(self._slots)
        self._max_key_count = max(2 * len(keys), _MIN_PRUNED_COUNT)

    def _find_slots(self, keys: pa.Array) -> NDArray[np.int64]:
        hashes = hash_strings(keys)
        slots = self._index.get(hashes, -1)
        if slots[slots.argmin()] >= 0:  # several times faster than `min` for a short batch
            return slots
        new_keys = pc.unique(keys.take(np.flatnonzero(slots < 0))).to_pylist()
        new_slots = {key: slot for slot, key in enumerate(new_keys, len(self._slots))}
        self._slots |= new_slots
        self._index.update(new_slots)
        self._clocks = grow_array(self._clocks, len(self._slots))
        return self._index.get(hashes, -1)

    def _judge(self, batch: pa.RecordBatch, confirmed_time: int) -> Admission | None:
        keys, times = batch[self._spec.key], batch["time"].to_numpy().copy()
        slots, may_be_old = self._find_slots(keys), self._find_rows_of_any_age(batch)
        verdicts, irregular_count = judge_times(self._clocks, slots, times, may_be_old, self.wall_time, confirmed_time)
        if not irregular_count:
            self._buffered = self._empty_batch
            return None
        self._buffered = batch.filter(verdicts == BUFFERED)
        stale = np.flatnonzero(verdicts == STALE)
        columns = keys.take(stale).to_pylist(), times[stale].tolist(), batch["id"].take(stale).to_pylist()
        losses = [Loss(key, "stale", time, record_id) for key, time, record_id in zip(*columns, strict=True)]
        records = batch.set_column(batch.schema.get_field_index("time"), "time", pa.array(times))
        counts = Counter(future=int(np.count_nonzero(verdicts == FUTURE)), stale=len(stale))
        return Admission(records.filter(verdicts <= FUTURE), losses, +counts)

    def _find_rows_of_any_age(self, batch: pa.RecordBatch) -> NDArray[np.bool_]:
        """A resent dead letter is never stale. Nor is a label, which may carry its prediction's time."""
        is_selected = np.zeros(len(batch), np.bool_)
        if batch["resent"].null_count < len(batch):
            is_selected |= batch["resent"].is_valid().to_numpy(zero_copy_only=False)
        if "labels" in self._spec.streams and batch["margin"].null_count and batch["label"].null_count < len(batch):
            has_no_output = pc.and_(batch["margin"].is_null(), batch["predicted"].is_null())
            is_selected |= pc.and_(has_no_output, batch["label"].is_valid()).to_numpy(zero_copy_only=False)
        return is_selected
