"""Open-addressing hash tables that kernels can search. An entry is identified by its owner and its 64-bit key."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.jit import jit_allocating, jit_kernel
from driftwire.models.runtime.splitmix import GOLDEN_RATIO

# `stamp` holds the owner above CLOCK_BITS bits of the owner's clock, and is zero in an empty slot.
ENTRY = np.dtype([("key", np.uint64), ("stamp", np.int64), ("payload", np.int64)])
CLOCK_BITS = 42
CLOCK_MASK = (1 << CLOCK_BITS) - 1

type Entry = np.void  # one ENTRY
type Entries = NDArray[np.void]


@jit_kernel
def compute_home_slot(slot_count: int, owner: int, key: np.uint64) -> int:
    """Return the slot where probing starts. Slots follow hash order, so a rehash accesses memory sequentially."""
    high_bits = (key + np.uint64(owner) * GOLDEN_RATIO) >> np.uint64(32)
    return int(np.int64((high_bits * np.uint64(slot_count)) >> np.uint64(32)))


@jit_kernel
def find_slot(entries: Entries, owner: int, key: np.uint64) -> int:
    """Return the slot that holds the owner's `key`, or else the empty slot where it belongs."""
    slot = compute_home_slot(len(entries), owner, key)
    while entries[slot]["stamp"] and (entries[slot]["key"] != key or entries[slot]["stamp"] >> CLOCK_BITS != owner):
        slot = slot + 1 if slot + 1 < len(entries) else 0
    return slot


@jit_kernel
def insert_entries(entries: Entries, source: Entries) -> None:
    for entry in source:
        if entry["stamp"]:
            entries[find_slot(entries, entry["stamp"] >> CLOCK_BITS, entry["key"])] = entry


class HashIndex:
    """Maps strings to integers, and is queried with a column of hashes. All its entries have owner zero."""

    def __init__(self) -> None:
        self.entries: Entries = np.zeros(8, ENTRY)
        self._entry_count = 0

    def get(self, keys: NDArray[np.uint64], missing: int) -> NDArray[np.int64]:
        return _look_up_payloads(self.entries, keys, missing)

    def update(self, values: dict[str, int]) -> None:
        added = np.ones(len(values), ENTRY)
        added["key"], added["payload"] = hash_strings(pa.array(list(values), pa.string())), list(values.values())
        self._entry_count += len(added)
        if 2 * self._entry_count > len(self.entries):
            previous, self.entries = self.entries, np.zeros(4 * self._entry_count, ENTRY)
            insert_entries(self.entries, previous)
        insert_entries(self.entries, added)


@jit_allocating
def _look_up_payloads(entries: Entries, keys: NDArray[np.uint64], missing: int) -> NDArray[np.int64]:
    payloads = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        entry = entries[find_slot(entries, 0, keys[row])]
        payloads[row] = entry["payload"] if entry["stamp"] else missing
    return payloads
