"""Retains each version's predictions by id: all of its last `horizon`, and a sample of older ones.

The last `horizon` are in a ring, whose 16-bit codes hold their payloads through a small dictionary. A hash table, at
about three times the cost, holds the sampled predictions once they leave the ring, and any that have no code.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.labels.sampling import LABEL_DELAYS, LabelDelays, compute_lifetime
from driftwire.models.runtime import id_rings
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.hash_table import CLOCK_BITS, CLOCK_MASK, ENTRY, Entry, find_slot
from driftwire.models.runtime.id_rings import NOT_FOUND, RING_ENTRY, VACANT, IdRings
from driftwire.models.runtime.intrinsics import prefetch
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel
from driftwire.models.runtime.recent_ids import IdTable, RecentIds, is_live
from driftwire.models.runtime.state import State, load_records

NO_MATCH = 0  # no payload is zero

# Fields above the payloads. Stored state depends on these values, and on those of a code.
SCORED_FLAG = 1 << 42  # a label has been scored against the prediction
_ASSIGNED_FLAG = 1 << 43  # in the dictionary
_EXTENSION_SHIFT = 44  # in the table: the lifetime after the first horizon, by which the stamp is postdated

# A code has the payload's most variable byte, the dictionary's index of the other bits, and the scored flag.
_BYTE_SHIFT, _BYTE_MASK = 32, 0xFF
_INDEX_SHIFT, _DICTIONARY_LENGTH = 8, 127  # index zero is unused
_SCORED_CODE_FLAG = 1 << 15
_IN_TABLE = _DICTIONARY_LENGTH << _INDEX_SHIFT  # the code of a prediction whose payload is in the table

_MAX_POSTDATING = 1 << (CLOCK_BITS - 2)  # predictions, so that a stamp's clock cannot overflow
_SLOTS_PER_PURGED_ENTRY = 8  # amortises the scan for evicted versions' entries; chosen by hand

_VERSION_STATE = np.dtype(
    [
        ("prediction_count", np.int64),
        ("first_clock", np.int64),  # the table's entries up to this clock are of evicted versions
        ("dictionary", np.int64, _DICTIONARY_LENGTH),
    ],
    align=True,
)
_STATE_BYTES = _VERSION_STATE.itemsize
_SHARED_STATE = np.dtype([("spare_count", np.int64), ("no_delays", LABEL_DELAYS)], align=True)


class StoreArrays(NamedTuple):
    """A `PredictionStore` as kernels receive it."""

    rings: NDArray[np.void]  # these three are by version slot
    versions: NDArray[np.void]
    table: IdTable
    shared: np.void  # the table's reserved capacity that is still unused, and the delays of a model without labels


class PredictionStore:
    def __init__(self, horizon: int) -> None:
        self.rings = IdRings(horizon)
        self._horizon = horizon
        self._table = RecentIds(horizon)
        self._versions = np.zeros(0, _VERSION_STATE)
        self._shared: np.void = np.zeros(1, _SHARED_STATE)[0]
        self._slot_count = 0
        self._unpurged_version_count = 0

    def reserve(self, slot_count: int = 0, prediction_count: int = 0) -> StoreArrays:
        """Return the arrays, with that many version slots. A `prediction_count` replaces the previous one."""
        if slot_count > self._slot_count:
            self._slot_count, self._versions = slot_count, grow_array(self._versions, slot_count)
            self.rings.add_owners(slot_count)
        if entry_count := 2 * prediction_count:  # each may store itself, and the prediction that it displaces
            self._release_table()
            self._shared["spare_count"] = entry_count
        table = self._table.reserve(entry_count, self._slot_count)
        if self._unpurged_version_count * self._horizon * _SLOTS_PER_PURGED_ENTRY > len(table.entries):
            self._purge_evicted_versions()
        return StoreArrays(self.rings.rings, self._versions, table, self._shared)

    def expire_version(self, slot: int) -> None:
        self.reserve(slot + 1)
        self._table.expire_owner(slot)
        self.rings.clear_ring(slot)
        self._versions[slot] = 0, self._table.reserve(0, 0).clocks[slot], 0
        self._unpurged_version_count += 1

    def copy_slots(self, source: PredictionStore, slots: Mapping[int, int]) -> None:
        """`slots` maps those of `source` to unused ones here."""
        source.reserve(max(slots, default=-1) + 1)
        source._purge_evicted_versions()
        self.reserve(max(slots.values(), default=-1) + 1)
        self._versions[list(slots.values())] = source._versions[list(slots)]
        self.rings.copy_owners(source.rings, slots)
        self._release_table()
        self._table.copy_owners(source._table, slots)

    def snapshot(self) -> State:
        if self._unpurged_version_count:
            self._purge_evicted_versions()
        return self._table.snapshot() | {"rings": self.rings.snapshot(), "versions": self._versions[: self._slot_count]}

    def restore(self, state: State, stored_horizon: int | None) -> None:
        """A `stored_horizon` of None marks a state that has only the table, with lifetimes of one horizon."""
        if stored_horizon == self._horizon:
            self._table.restore(state)
            self._versions = load_records(state["versions"], _VERSION_STATE)
            self._slot_count = len(self._versions)
            self.rings.restore(state["rings"])
            return
        if stored_horizon is not None:
            stored = PredictionStore(stored_horizon)
            stored.restore(state, stored_horizon)
            _copy_rings_to_table(stored.reserve(0, int(stored.rings.rings["length"].sum())), stored._slot_count)
            state = stored._table.snapshot()
            state["entries"] = _rescale_lifetimes(state["entries"], stored_horizon, self._horizon)
        self._table.restore(state)
        self._fill_rings(load_records(state["entries"], ENTRY), state["clocks"])

    def _fill_rings(self, entries: NDArray[np.void], clocks: NDArray[np.int64]) -> None:
        """Put the ids of the table's `entries` that are within the horizon into the rings."""
        entries = entries[np.argsort(entries["stamp"])]
        slots = entries["stamp"] >> CLOCK_BITS
        postdating = (entries["payload"] >> _EXTENSION_SHIFT) * self._horizon
        ages = clocks[slots] - (entries["stamp"] & CLOCK_MASK) + postdating
        slots, keys, ages = (values[ages < self._horizon] for values in (slots, entries["key"], ages))
        self.reserve(int(slots.max(initial=-1)) + 1)
        for slot, start, count in zip(*np.unique(slots, return_index=True, return_counts=True), strict=True):
            slot_ages = ages[start : start + count]
            ring = np.zeros(slot_ages.max() + 1, RING_ENTRY)
            ring["key"][-1 - slot_ages], ring["code"][-1 - slot_ages] = keys[start : start + count], _IN_TABLE
            self.rings.fill_ring(slot, ring)

    def _release_table(self) -> None:
        self._table.release(int(self._shared["spare_count"]))
        self._shared["spare_count"] = 0

    def _purge_evicted_versions(self) -> None:
        _expire_evicted_entries(self._table.reserve(0, 0), self._versions)
        self._unpurged_version_count = 0


def _rescale_lifetimes(entries: NDArray[np.void], stored_horizon: int, horizon: int) -> NDArray[np.void]:
    """Return a copy of `entries` that have the same ages under `horizon` as they had under `stored_horizon`."""
    rescaled = entries.copy()
    stored_extensions = entries["payload"] >> _EXTENSION_SHIFT
    extensions = np.minimum(stored_extensions, _MAX_POSTDATING // horizon)
    rescaled["stamp"] += extensions * horizon - stored_extensions * stored_horizon
    rescaled["payload"] += (extensions - stored_extensions) << _EXTENSION_SHIFT
    return rescaled


@jit_kernel
def _expire_evicted_entries(table: IdTable, versions: NDArray[np.void]) -> None:
    """Backdate the sampled entries of evicted versions, so that the table removes them. Lookups already skip them."""
    for index in range(len(table.entries)):
        entry = table.entries[index]
        if entry["stamp"] and entry["payload"] >> _EXTENSION_SHIFT:
            slot, clock = entry["stamp"] >> CLOCK_BITS, _get_storage_clock(entry, table.horizon)
            if slot < len(versions) and clock <= versions[slot]["first_clock"]:
                entry["stamp"], entry["payload"] = slot << CLOCK_BITS | clock, 0


@jit_kernel
def _copy_rings_to_table(store: StoreArrays, slot_count: int) -> None:
    for slot in range(slot_count):
        for position in range(store.rings[slot]["length"]):
            _copy_to_table(store, slot, position, True)


@jit_internal
def is_recent(store: StoreArrays, slot: int, id_hash: np.uint64) -> bool:
    return id_rings.find_position(store.rings[slot], id_hash) != NOT_FOUND


@jit_internal
def add_prediction(
    store: StoreArrays, slot: int, id_hash: np.uint64, payload: int, delays: LabelDelays, prediction_count: int
) -> None:
    """Store the last of a version's `prediction_count` predictions. It replaces any with the same id."""
    ring, version, horizon = store.rings[slot], store.versions[slot], store.table.horizon
    position = id_rings.find_position(ring, id_hash)
    if position != NOT_FOUND:
        id_rings.remove_id(ring, position)
    # No lifetime of this id has been longer than that of a first prediction under the present `delays`.
    if compute_lifetime(delays, id_rings.get_entry(ring, ring["next_position"])["key"], 0, horizon) > 1:
        _copy_to_table(store, slot, ring["next_position"], False)
    version["prediction_count"] = prediction_count
    store.table.clocks[slot] += 1
    code = _encode_payload(version, payload)
    if code == _IN_TABLE or delays["labelled_lifetime"] > 1:
        lifetime = compute_lifetime(delays, id_hash, prediction_count, horizon)
        if code == _IN_TABLE or lifetime != _compute_default_lifetime(store, slot, id_hash, 0):
            code = _IN_TABLE
            _write_entry(store, _find_entry(store, slot, id_hash), slot, id_hash, payload, 0, lifetime)
    id_rings.append_id(ring, id_hash, code)


@jit_internal
def get_prediction(store: StoreArrays, slot: int, id_hash: np.uint64) -> tuple[int, int]:
    """Return a stored prediction's payload, with SCORED_FLAG if that is set, or NO_MATCH.

    The second value is its age: the number of predictions that its version has made since.
    """
    ring, version, (_, clocks, horizon) = store.rings[slot], store.versions[slot], store.table
    position = _find_coded_position(ring, id_hash)
    if position != NOT_FOUND:
        return _decode_payload(version, id_rings.get_entry(ring, position)), id_rings.get_age(ring, position)
    entry = _find_entry(store, slot, id_hash)
    clock = _get_storage_clock(entry, horizon)
    is_found = is_live(entry, clocks, horizon) and clock > version["first_clock"]
    return entry["payload"] & ((1 << _EXTENSION_SHIFT) - 1) if is_found else NO_MATCH, clocks[slot] - clock


@jit_internal
def mark_scored(store: StoreArrays, slot: int, id_hash: np.uint64) -> None:
    position = _find_coded_position(store.rings[slot], id_hash)
    if position != NOT_FOUND:
        id_rings.get_entry(store.rings[slot], position)["code"] |= _SCORED_CODE_FLAG
    else:
        _find_entry(store, slot, id_hash)["payload"] |= SCORED_FLAG


@jit_internal
def prefetch_prediction(store: StoreArrays, slot: int, id_hash: np.uint64) -> None:
    if slot >= 0:
        id_rings.prefetch_id(store.rings[slot], id_hash)
        prefetch(as_int64(store.versions.ctypes.data) + _STATE_BYTES * slot)


@jit_internal
def _find_coded_position(ring: id_rings.Ring, id_hash: np.uint64) -> int:
    position = id_rings.find_position(ring, id_hash)
    return NOT_FOUND if position == NOT_FOUND or id_rings.get_entry(ring, position)["code"] == _IN_TABLE else position


@jit_internal
def _encode_payload(version: np.void, payload: int) -> int:
    dictionary, word = version["dictionary"], payload & ~(_BYTE_MASK << _BYTE_SHIFT) | _ASSIGNED_FLAG
    for index in range(1, _DICTIONARY_LENGTH):
        if dictionary[index] == word or not dictionary[index]:
            dictionary[index] = word
            return index << _INDEX_SHIFT | payload >> _BYTE_SHIFT & _BYTE_MASK
    return _IN_TABLE


@jit_internal
def _decode_payload(version: np.void, ring_entry: np.void) -> int:
    code = as_int64(ring_entry["code"])
    word: int = version["dictionary"][(code & ~_SCORED_CODE_FLAG) >> _INDEX_SHIFT] & ~_ASSIGNED_FLAG
    return word | (code & _BYTE_MASK) << _BYTE_SHIFT | SCORED_FLAG * (code >= _SCORED_CODE_FLAG)


@jit_internal
def _compute_default_lifetime(store: StoreArrays, slot: int, id_hash: np.uint64, age: int) -> int:
    """Return the lifetime that a prediction has if it has a code, which can be computed at any later time."""
    prediction_count = store.versions[slot]["prediction_count"] - age
    return compute_lifetime(store.shared["no_delays"], id_hash, prediction_count, store.table.horizon)


@jit_internal
def _copy_to_table(store: StoreArrays, slot: int, position: int, is_required: bool) -> None:
    """Copy a ring's prediction if it `is_required`, outlives the ring, or replaces an older one with its id."""
    ring_entry, age = id_rings.get_entry(store.rings[slot], position), id_rings.get_age(store.rings[slot], position)
    if ring_entry["code"] != VACANT and ring_entry["code"] != _IN_TABLE:
        id_hash = ring_entry["key"]
        entry, lifetime = _find_entry(store, slot, id_hash), _compute_default_lifetime(store, slot, id_hash, age)
        if is_required or lifetime > 1 or entry["stamp"]:
            _write_entry(store, entry, slot, id_hash, _decode_payload(store.versions[slot], ring_entry), age, lifetime)


@jit_internal
def _find_entry(store: StoreArrays, slot: int, id_hash: np.uint64) -> Entry:
    entry: Entry = store.table.entries[find_slot(store.table.entries, slot, id_hash)]
    return entry


@jit_internal
def _write_entry(
    store: StoreArrays, entry: Entry, slot: int, id_hash: np.uint64, payload: int, age: int, lifetime: int
) -> None:
    _, clocks, horizon = store.table
    extension = min(lifetime - 1, _MAX_POSTDATING // horizon)
    entry["key"], entry["payload"] = id_hash, payload | extension << _EXTENSION_SHIFT
    entry["stamp"] = slot << CLOCK_BITS | clocks[slot] - age + extension * horizon
    store.shared["spare_count"] -= 1


@jit_internal
def _get_storage_clock(entry: Entry, horizon: int) -> int:
    """Return the version's clock as it was just after this prediction was stored."""
    return int((entry["stamp"] & CLOCK_MASK) - (entry["payload"] >> _EXTENSION_SHIFT) * horizon)
