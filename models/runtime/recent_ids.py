"""A bounded set of recent ids, for many owners in one hash table.

Each owner has a clock, which counts the ids that it has stored. An entry expires when its owner's clock
is `horizon` ahead of it, so one owner's entries never depend on the other owners. Expired entries are
removed when the table fills.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.hash_table import CLOCK_BITS, CLOCK_MASK, ENTRY, Entries, Entry, find_slot, insert_entries
from driftwire.models.runtime.jit import jit_kernel
from driftwire.models.runtime.state import State, load_records

_MIN_SLOT_COUNT = 16

# Load factors. Linear probing slows sharply above about 0.75.
_MAX_LOAD = 0.75  # above this, expired entries are removed
_MIN_RETAINED_LOAD, _MAX_RETAINED_LOAD = 0.2, 0.62  # if the remainder is outside this range, the table is resized
_RESIZED_LOAD = 0.48


class IdTable(NamedTuple):
    """A `RecentIds` as kernels receive it."""

    entries: Entries
    clocks: NDArray[np.int64]
    horizon: int


class RecentIds:
    """Holds an id during its owner's next `horizon` records. Duplicates do not count as records.

    Owners are integers below two million, which the caller assigns and may reuse after `expire_owner`.
    """

    def __init__(self, horizon: int) -> None:
        self._table = IdTable(np.zeros(_MIN_SLOT_COUNT, ENTRY), np.zeros(0, np.int64), horizon)
        self._reserved_count = 0  # an upper bound on the occupied slots

    def reserve(self, id_count: int, owner_count: int) -> IdTable:
        """Return the table, with capacity for a kernel to store `id_count` more ids for owners below `owner_count`."""
        entries, clocks, horizon = self._table
        if owner_count > len(clocks):
            self._table = IdTable(entries, np.pad(clocks, (0, 2 * owner_count - len(clocks))), horizon)
        if self._reserved_count + id_count > _MAX_LOAD * len(entries):
            self._reserved_count = _remove_expired_entries(self._table)
            if not _MIN_RETAINED_LOAD < (self._reserved_count + id_count) / len(entries) < _MAX_RETAINED_LOAD:
                self._rehash(entries, self._reserved_count, id_count)
        self._reserved_count += id_count
        return self._table

    def release(self, id_count: int) -> None:
        """Return capacity that the last call of `reserve` with any ids set aside, and that no kernel has used."""
        self._reserved_count -= id_count

    def expire_owner(self, owner: int) -> None:
        if owner < len(self._table.clocks):
            self._table.clocks[owner] += self._table.horizon + 1

    def copy_owners(self, source: RecentIds, owners: Mapping[int, int]) -> None:
        """Add the live ids of `source`. `owners` maps its owners to unused ones here, and omits those to skip."""
        stored = source.snapshot()
        new_owners = np.full(len(stored["clocks"]), -1)
        for source_owner, owner in owners.items():
            if source_owner < len(new_owners):
                new_owners[source_owner] = owner
        entry_owners = new_owners[stored["entries"]["stamp"] >> CLOCK_BITS]
        entries = stored["entries"][entry_owners >= 0]
        entries["stamp"] = entry_owners[entry_owners >= 0] << CLOCK_BITS | entries["stamp"] & CLOCK_MASK
        table = self.reserve(len(entries), max(owners.values(), default=-1) + 1)
        table.clocks[new_owners[new_owners >= 0]] = stored["clocks"][new_owners >= 0]
        insert_entries(table.entries, entries)

    def snapshot(self) -> State:
        live_entries = np.empty(len(self._table.entries), ENTRY)  # pages that stay untouched use no memory
        live_count = _copy_live_entries(self._table, live_entries)
        return {"entries": live_entries[:live_count], "clocks": self._table.clocks}

    def restore(self, state: State) -> None:
        entries = load_records(state["entries"], ENTRY)
        self._table = self._table._replace(clocks=state["clocks"])
        self._rehash(entries, len(entries), 0)

    def _rehash(self, source: Entries, live_count: int, extra_count: int) -> None:
        slot_count = int((live_count + extra_count) / _RESIZED_LOAD) + _MIN_SLOT_COUNT
        self._table = self._table._replace(entries=np.zeros(slot_count, ENTRY))
        self._reserved_count = live_count
        insert_entries(self._table.entries, source)


@jit_kernel
def is_live(entry: Entry, clocks: NDArray[np.int64], horizon: int) -> bool:
    """Return whether the owner's next record is still within `horizon` records of this entry."""
    stamp: int = entry["stamp"]
    return stamp != 0 and clocks[stamp >> CLOCK_BITS] - (stamp & CLOCK_MASK) < horizon


@jit_kernel
def store_entry(entry: Entry, clocks: NDArray[np.int64], owner: int, key: np.uint64, payload: int) -> None:
    """Fill the entry that `find_slot` chose, as the owner's next record."""
    clocks[owner] += 1
    entry["key"], entry["stamp"], entry["payload"] = key, owner << CLOCK_BITS | clocks[owner], payload


@jit_kernel
def _copy_live_entries(table: IdTable, destination: Entries) -> int:
    entries, clocks, horizon = table
    live_count = 0
    for slot in range(len(entries)):
        destination[live_count] = entries[slot]
        live_count += is_live(entries[slot], clocks, horizon)
    return live_count


@jit_kernel
def _remove_expired_entries(table: IdTable) -> int:
    """Delete in place, reinserting the live entries whose probe sequence a deletion breaks. Return the live count."""
    entries, clocks, horizon = table
    slot, live_count, follows_deletion = 0, 0, False
    while entries[slot]["stamp"]:  # start at an empty slot, which no probe sequence crosses
        slot += 1
    for _ in range(len(entries)):
        slot = slot + 1 if slot + 1 < len(entries) else 0
        entry, live = entries[slot], is_live(entries[slot], clocks, horizon)
        key, stamp, payload = entry["key"], entry["stamp"], entry["payload"]
        follows_deletion = stamp != 0 and (follows_deletion or not live)
        live_count += live
        if follows_deletion:
            entry["stamp"] = 0
            if live:
                moved = entries[find_slot(entries, stamp >> CLOCK_BITS, key)]
                moved["key"], moved["stamp"], moved["payload"] = key, stamp, payload
    return live_count
