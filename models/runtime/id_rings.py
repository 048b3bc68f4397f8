"""Each owner's latest `horizon` ids, each with a 16-bit code, in 15.3 bytes an id.

A ring buffer holds the ids in order of arrival, so an id's age needs no storage. A hash index gives an id's position.
Its buckets are cache lines of 15 slots and an overflow count, as in Folly's F14, so a deletion moves no other slot.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.intrinsics import count_trailing_zeros, match_words, prefetch, view_record
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel
from driftwire.models.runtime.state import State

NOT_FOUND = -1
VACANT = 0  # the code of a position that holds no id
RING_ENTRY = np.dtype([("key", "<u8"), ("code", "<u2")])  # stored as bytes, so this layout cannot change

_ENTRY_BYTES, _BUCKET_BYTES = RING_ENTRY.itemsize, 64
_SLOT_COUNT = 15  # each is zero, or holds a position plus one, below some bits of its key
_SLOT_BITS = (1 << _SLOT_COUNT) - 1
_BUCKET = np.dtype([("slots", np.uint32, _SLOT_COUNT), ("overflow_count", np.uint32)], align=True)

# These are chosen by hand.
_IDS_PER_BUCKET = 12
_MIN_CAPACITY = 256
_GROWTH_FACTOR = 4
_GROWTH_LOAD = 0.75  # when one ring is full, all above this grow, which saves kernels many returns to Python

# Each ring is a separate allocation, so that growing one copies no other.
_RING = np.dtype(
    [
        *((name, np.int64) for name in ("bucket_address", "bucket_count", "entry_address", "capacity", "horizon")),
        ("position_mask", np.int64),  # of a slot
        ("length", np.int64),  # at most `horizon`
        ("next_position", np.int64),
    ],
    align=True,
)

type Ring = np.void


class IdRings:
    """Owners are small integers. Before a kernel appends to a ring that `is_full`, Python must call `grow_rings`."""

    def __init__(self, horizon: int) -> None:
        self.rings: NDArray[np.void] = np.zeros(0, _RING)
        self._horizon = horizon
        self._entries: list[NDArray[np.void]] = []  # by owner; these views keep the rings' memory alive

    def add_owners(self, owner_count: int) -> None:
        self.rings = grow_array(self.rings, owner_count)
        for owner in range(len(self._entries), owner_count):
            self._entries.append(np.zeros(0, RING_ENTRY))
            self.clear_ring(owner)

    def clear_ring(self, owner: int) -> None:
        self.fill_ring(owner, np.zeros(0, RING_ENTRY))

    def grow_rings(self) -> None:
        capacities = self.rings["capacity"]
        is_growing = (self.rings["length"] > _GROWTH_LOAD * capacities) & (capacities < self._horizon)
        for owner in np.flatnonzero(is_growing).tolist():
            self.fill_ring(owner, self._get_entries(owner), min_capacity=int(capacities[owner]) + 1)

    def fill_ring(
        self, owner: int, entries: NDArray[np.void], next_position: int | None = None, min_capacity: int = 0
    ) -> None:
        """Replace the owner's ring. Without a `next_position`, `entries` are in order of arrival."""
        capacity = self._horizon
        while capacity // _GROWTH_FACTOR >= max(len(entries), min_capacity, _MIN_CAPACITY):
            capacity //= _GROWTH_FACTOR
        bucket_count = capacity // _IDS_PER_BUCKET + 1
        memory = np.zeros((bucket_count + 1) * _BUCKET_BYTES + capacity * _ENTRY_BYTES, np.uint8)
        address = memory.ctypes.data
        bucket_start = -address % _BUCKET_BYTES
        entry_start = bucket_start + bucket_count * _BUCKET_BYTES
        memory[entry_start : entry_start + entries.nbytes] = entries.view(np.uint8)
        self._entries[owner] = np.frombuffer(memory, RING_ENTRY, capacity, entry_start)
        layout = address + bucket_start, bucket_count, address + entry_start, capacity, self._horizon
        position_mask = (1 << self._horizon.bit_length()) - 1
        next_position = len(entries) % self._horizon if next_position is None else next_position
        self.rings[owner] = (*layout, position_mask, len(entries), next_position)
        _build_index(self.rings, int(owner))

    def copy_owners(self, source: IdRings, owners: Mapping[int, int]) -> None:
        """`owners` maps owners of `source` to those here."""
        for source_owner, owner in owners.items():
            self.fill_ring(owner, source._get_entries(source_owner), source.rings["next_position"][source_owner])

    def snapshot(self) -> State:
        entries = [self._get_entries(owner).view(np.uint8).data for owner in range(len(self._entries))]
        return {"entries": entries, "next_positions": self.rings["next_position"][: len(entries)]}

    def restore(self, state: State) -> None:
        """The horizon must be that of the snapshot."""
        self.add_owners(len(state["entries"]))
        for owner, entries in enumerate(state["entries"]):
            self.fill_ring(owner, np.frombuffer(entries, RING_ENTRY), state["next_positions"][owner])

    def _get_entries(self, owner: int) -> NDArray[np.void]:
        return self._entries[owner][: self.rings["length"][owner]]


@jit_internal
def is_full(ring: Ring) -> bool:
    return bool(ring["next_position"] == ring["capacity"])  # it wraps to zero at the horizon


@jit_internal
def get_entry(ring: Ring, position: int) -> np.void:
    return view_record(ring["entry_address"] + _ENTRY_BYTES * position, RING_ENTRY)


@jit_internal
def get_age(ring: Ring, position: int) -> int:
    """Return the number of ids that were appended after this one."""
    age: int = ring["next_position"] - 1 - position
    return age + ring["horizon"] if age < 0 else age


@jit_internal
def find_position(ring: Ring, key: np.uint64) -> int:
    bucket_index, tag_mask = _compute_home_bucket(ring, key), ~ring["position_mask"]
    for _ in range(ring["bucket_count"]):
        bucket = _get_bucket(ring, bucket_index)
        matches = match_words(bucket, tag_mask, as_int64(key) & tag_mask) & _SLOT_BITS
        while matches:
            position = (bucket["slots"][count_trailing_zeros(matches)] & ring["position_mask"]) - 1
            if position >= 0 and get_entry(ring, position)["key"] == key:
                return int(position)
            matches &= matches - 1
        if not bucket["overflow_count"]:
            break
        bucket_index = _get_next_bucket(ring, bucket_index)
    return NOT_FOUND


@jit_internal
def append_id(ring: Ring, key: np.uint64, code: int) -> None:
    """Overwrite the entry at `next_position`. The ring must not hold `key`."""
    position = ring["next_position"]
    remove_id(ring, position)
    entry = get_entry(ring, position)
    entry["key"], entry["code"] = key, code
    _replace_slot(ring, key, 0, _compute_slot(ring, key, position), 1)
    ring["length"] = max(ring["length"], position + 1)
    ring["next_position"] = position + 1 if position + 1 < ring["horizon"] else 0
    if ring["length"] == ring["horizon"]:
        prefetch_id(ring, get_entry(ring, ring["next_position"])["key"])  # which the next call removes


@jit_internal
def remove_id(ring: Ring, position: int) -> None:
    entry = get_entry(ring, position)
    if entry["code"] != VACANT:
        entry["code"] = VACANT
        _replace_slot(ring, entry["key"], _compute_slot(ring, entry["key"], position), 0, -1)


@jit_internal
def prefetch_id(ring: Ring, key: np.uint64) -> None:
    prefetch(ring["bucket_address"] + _BUCKET_BYTES * _compute_home_bucket(ring, key))
    prefetch(ring["entry_address"] + _ENTRY_BYTES * (ring["next_position"] + 1))


@jit_kernel
def _build_index(rings: NDArray[np.void], owner: int) -> None:
    ring = rings[owner]
    for position in range(ring["length"]):
        entry = get_entry(ring, position)
        if entry["code"] != VACANT:
            _replace_slot(ring, entry["key"], 0, _compute_slot(ring, entry["key"], position), 1)


@jit_internal
def _replace_slot(ring: Ring, key: np.uint64, old_slot: int, new_slot: int, overflow_change: int) -> None:
    """Replace the first `old_slot` on the probe sequence of `key`, and update the counts of the buckets before it."""
    bucket_index = _compute_home_bucket(ring, key)
    for _ in range(ring["bucket_count"]):
        bucket = _get_bucket(ring, bucket_index)
        matches = match_words(bucket, -1, old_slot) & _SLOT_BITS
        if matches:
            bucket["slots"][count_trailing_zeros(matches)] = new_slot
            return
        bucket["overflow_count"] += overflow_change
        bucket_index = _get_next_bucket(ring, bucket_index)


@jit_internal
def _compute_slot(ring: Ring, key: np.uint64, position: int) -> int:
    """Only the low 32 bits are used."""
    return int(as_int64(key) & ~ring["position_mask"] | position + 1)


@jit_internal
def _compute_home_bucket(ring: Ring, key: np.uint64) -> int:
    return int(as_int64(key >> np.uint64(32)) * ring["bucket_count"] >> 32)


@jit_internal
def _get_bucket(ring: Ring, bucket_index: int) -> np.void:
    return view_record(ring["bucket_address"] + _BUCKET_BYTES * bucket_index, _BUCKET)


@jit_internal
def _get_next_bucket(ring: Ring, bucket_index: int) -> int:
    return bucket_index + 1 if bucket_index + 1 < ring["bucket_count"] else 0
