"""One version's latest predictions: their ids, outputs and labels, from which an incident is explained."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.columns import OUTPUT, KernelInput, Strings
from driftwire.models.margins.categories import MAX_CLASSES, find_code
from driftwire.models.runtime.arrays import pad_array
from driftwire.models.runtime.hash_table import find_slot
from driftwire.models.runtime.jit import as_int64, jit_internal
from driftwire.models.runtime.recent_ids import IdTable, RecentIds, is_live, store_entry
from driftwire.models.runtime.state import State, load_records

# These are chosen by hand.
MAX_RECORD_COUNT = 4096
_MAX_ID_BYTES = 64  # a record with a longer id is never an example
_MAX_CLASS_BYTES = 64
_MAX_EXCERPT_BYTES = 160

_NO_LIMIT = 1 << 31
_NUMBER_BITS, _SOURCE_MASK = 42, (1 << 21) - 1

RECORD = np.dtype([("time", np.int64), ("id", np.uint8, _MAX_ID_BYTES)], align=True)


class RecordArrays(NamedTuple):
    """Record number `n` is at `n % MAX_RECORD_COUNT`. Strings are padded with zeros."""

    records: NDArray[np.void]
    outputs: NDArray[np.void]  # as the decoder read them
    excerpts: NDArray[np.uint8]  # has no columns without `store_excerpts`
    class_keys: NDArray[np.uint32]
    class_names: NDArray[np.uint8]
    ids: IdTable  # the payload is the record's number, below part of its `source_key`


class RecordLog:
    def __init__(self, horizon: int, *, store_excerpts: bool) -> None:
        self.records: NDArray[np.void] = np.zeros(0, RECORD)
        self.outputs: NDArray[np.void] = np.zeros(0, OUTPUT)
        self.excerpts = np.zeros((0, _MAX_EXCERPT_BYTES * store_excerpts), np.uint8)
        self.class_keys = np.zeros(MAX_CLASSES, np.uint32)
        self.class_names = np.zeros((MAX_CLASSES, _MAX_CLASS_BYTES), np.uint8)
        self._ids = RecentIds(horizon)

    def reserve(self, record_count: int, added_count: int) -> RecordArrays:
        """Return the arrays, with capacity for `added_count` records after the first `record_count`."""
        if len(self.records) < min(record_count + added_count, MAX_RECORD_COUNT):
            length = min(2 * (record_count + added_count), MAX_RECORD_COUNT)
            self.records, self.outputs = pad_array(self.records, length), pad_array(self.outputs, length)
            self.excerpts = pad_array(self.excerpts, length)
        ids = self._ids.reserve(added_count, 1)
        return RecordArrays(self.records, self.outputs, self.excerpts, self.class_keys, self.class_names, ids)

    def expire_ids(self) -> None:
        self._ids.expire_owner(0)

    def snapshot(self, record_count: int) -> State:
        return {
            "records": self.records[:record_count],
            "outputs": self.outputs[:record_count],
            "excerpts": self.excerpts[:record_count],
            "class_keys": self.class_keys,
            "class_names": self.class_names[: np.count_nonzero(self.class_keys)],
            "ids": self._ids.snapshot(),
        }

    def restore(self, state: State) -> None:
        """Stored excerpts are discarded if `store_excerpts` is no longer set."""
        self.records, self.outputs = load_records(state["records"], RECORD), load_records(state["outputs"], OUTPUT)
        shape = len(self.records), self.excerpts.shape[1]
        self.excerpts = state["excerpts"] if state["excerpts"].shape == shape else np.zeros(shape, np.uint8)
        self.class_keys = state["class_keys"]
        self.class_names[: len(state["class_names"])] = state["class_names"]
        self._ids.restore(state["ids"])


def decode_string(padded: NDArray[np.uint8]) -> str:
    """A character that truncation has split is dropped."""
    return padded.tobytes().rstrip(b"\0").decode(errors="ignore")


@jit_internal
def add_record(arrays: RecordArrays, batch: KernelInput, index: int, number: int) -> bool:
    """Store row `index` as record `number` and return True, unless it is a late label or repeats a recent id."""
    row, output, (entries, clocks, horizon) = batch.rows[index], batch.outputs[index], arrays.ids
    entry = entries[find_slot(entries, 0, row["id"])]
    is_label = not (row["has_text"] or row["has_embedding"])
    source = (as_int64(row["source_key"]) & _SOURCE_MASK) << _NUMBER_BITS
    stored_number = entry["payload"] & ((1 << _NUMBER_BITS) - 1)
    if is_live(entry, clocks, horizon) and (is_label or entry["payload"] - stored_number == source):
        if is_label and number - stored_number <= MAX_RECORD_COUNT:
            labelled = arrays.outputs[stored_number % MAX_RECORD_COUNT]
            if not labelled["label"]:
                labelled["label"], labelled["label_alias"] = output["label"], output["label_alias"]
        return False
    if is_label:
        return False

    store_entry(entry, clocks, 0, row["id"], source | number)
    record = arrays.records[number % MAX_RECORD_COUNT]
    record["time"], arrays.outputs[number % MAX_RECORD_COUNT] = row["time"], output
    _copy_string(batch.ids, index, record["id"], as_int64(_MAX_ID_BYTES))
    _copy_string(batch.texts, index, arrays.excerpts[number % MAX_RECORD_COUNT], as_int64(_NO_LIMIT))
    if output["predicted"]:
        code = find_code(arrays.class_keys, output["predicted"])
        if code < MAX_CLASSES and not arrays.class_keys[code]:
            arrays.class_keys[code] = output["predicted"]
            _copy_string(batch.classes, index, arrays.class_names[code], as_int64(_NO_LIMIT))
    return True


@jit_internal
def _copy_string(strings: Strings, index: int, padded: NDArray[np.uint8], max_length: int) -> None:
    """A string is truncated to fit `padded`. One of more than `max_length` bytes is omitted."""
    string = strings.data[strings.offsets[index] : strings.offsets[index + 1]]
    for position in range(len(padded)):
        padded[position] = 0
    for position in range(min(len(string), len(padded)) * (len(string) <= max_length)):
        padded[position] = string[position]
