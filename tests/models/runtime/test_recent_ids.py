import numpy as np
import pyarrow as pa
import pytest

from driftwire.models.runtime.hash_table import find_slot
from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.recent_ids import RecentIds, is_live, store_entry
from driftwire.models.runtime.state import pack_state, unpack_state


def store_ids(recent, owners, ids):
    """Store each id in turn, as a kernel does, and return which were new."""
    entries, clocks, horizon = recent.reserve(len(ids), 5)
    new = []
    for owner, key in zip(owners, hash_strings(pa.array(ids, pa.int64()).cast(pa.string())), strict=True):
        entry = entries[find_slot(entries, owner, key)]
        new.append(not is_live(entry, clocks, horizon))
        if new[-1]:
            store_entry(entry, clocks, owner, key, 0)
    return new


def test_hashes_depend_on_the_text_alone():
    texts = ["", "a", "a\0", "\0a", "é", "twelve bytes", None, "a"]
    hashes = hash_strings(pa.array(texts))
    assert len(set(hashes.tolist())) == 7
    assert [value == 0 for value in hashes] == [text is None for text in texts]
    assert hash_strings(pa.array(texts).slice(3)).tolist() == hashes[3:].tolist()
    assert hash_strings(pa.array([""]))[0] == hashes[0]
    assert len(hash_strings(pa.array([], pa.string()))) == 0


def test_similar_ids_do_not_collide():
    assert len(np.unique(hash_strings(pa.array([f"request-{i}" for i in range(200_000)])))) == 200_000


@pytest.mark.parametrize("horizon", [1, 7, 150])
def test_an_id_is_kept_for_exactly_the_horizon_through_rehashes_and_snapshots(horizon):
    rng = np.random.default_rng(horizon)
    recent, history = RecentIds(horizon), {owner: [] for owner in range(5)}
    for step in range(80):
        owners = rng.integers(0, 5, rng.integers(0, 200))
        ids = rng.integers(0, 3 * horizon, len(owners))
        expected = []
        for owner, id in zip(owners, ids, strict=True):
            expected.append(id not in history[owner][-horizon:])
            history[owner] += [id] * expected[-1]
        assert store_ids(recent, owners, ids) == expected
        if step % 9 == 0:
            state, recent = unpack_state(pack_state(recent.snapshot())), RecentIds(horizon)
            recent.restore(state)
        if step % 25 == 0:
            recent.expire_owner(2)
            history[2] = []


def test_memory_stops_growing_at_the_horizon():
    recent = RecentIds(1000)
    for start in range(0, 20_000, 500):
        store_ids(recent, [0] * 500, range(start, start + 500))
    assert len(recent.snapshot()["entries"]) == 1000
    assert len(recent.reserve(0, 1).entries) < 6000
