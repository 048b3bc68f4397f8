"""The store against a dictionary, through growth, snapshots, changes of horizon and evictions."""

from random import Random

import numpy as np
import pytest

from driftwire.models.margins.labels import prediction_store, sampling
from driftwire.models.margins.labels.prediction_store import NO_MATCH, SCORED_FLAG, PredictionStore
from driftwire.models.runtime.id_rings import is_full
from driftwire.models.runtime.jit import jit_kernel
from driftwire.models.runtime.state import pack_state, unpack_state

SLOT_COUNT = 2


@jit_kernel
def apply_record(store, slot, key, payload, delays, count):
    """Look up `key`, then add a prediction, or else score one. Return the lookup and the lifetime; -1 if it is full."""
    if is_full(store.rings[slot]):
        return False, 0, 0, -1
    is_recent = prediction_store.is_recent(store, slot, key)
    stored_payload, age = prediction_store.get_prediction(store, slot, key)
    if payload:
        prediction_store.add_prediction(store, slot, key, payload, delays, count)
    elif stored_payload:
        prediction_store.mark_scored(store, slot, key)
    return is_recent, stored_payload, age, sampling.compute_lifetime(delays, key, count, store.table.horizon)


def restore_store(store, stored_horizon, horizon):
    restored, copied = PredictionStore(horizon), PredictionStore(horizon)
    restored.restore(unpack_state(pack_state(store.snapshot())), stored_horizon)
    copied.copy_slots(restored, {slot: slot for slot in range(SLOT_COUNT)})
    return copied


@pytest.mark.parametrize(("horizons", "class_count"), [([1], 2), ([40], 300), ([1100], 3), ([30, 30, 90, 7], 3)])
def test_a_prediction_is_found_for_exactly_its_lifetime(horizons, class_count):
    random, horizon = Random(0), horizons[0]
    store, delays = PredictionStore(horizon), np.zeros(1, sampling.LABEL_DELAYS)[0]
    keys = [np.uint64(random.getrandbits(64) & ~(random.getrandbits(1) * 0xE000_0000)) for _ in range(4 * horizon + 9)]
    counts, expected = [0] * SLOT_COUNT, [{} for _ in range(SLOT_COUNT)]  # by key: [payload, count, lifetime]
    for step in range(1, 12_001):
        slot, key = int(random.random() < 0.2), random.choice(keys)
        payload = (1 + random.randrange(class_count) | random.randrange(129) << 32) * (random.random() < 0.8)
        arguments = slot, key, payload, delays, counts[slot] + 1
        if (result := apply_record(store.reserve(SLOT_COUNT, 1), *arguments))[-1] < 0:
            store.rings.grow_rings()
            result = apply_record(store.reserve(SLOT_COUNT, 1), *arguments)

        entry = expected[slot].get(key, [NO_MATCH, 0, 0])
        age = counts[slot] - entry[1]
        if age < entry[2] * horizon:
            assert result[:3] == (age < horizon, entry[0], age)
            entry[0] |= SCORED_FLAG
        else:
            assert result[:2] == (False, NO_MATCH)
        if payload:
            counts[slot] += 1
            expected[slot][key] = [payload, counts[slot], result[-1]]

        if step % 1500 == 0:
            for entries, count in zip(expected, counts, strict=True):
                for expired in [key for key, entry in entries.items() if count - entry[1] >= entry[2] * horizon]:
                    del entries[expired]
            stored_horizon, horizon = horizon, horizons[step // 1500 % len(horizons)]
            store = restore_store(store, stored_horizon, horizon)
        if step % 5000 == 0:
            store.expire_version(1)
            counts[1], expected[1] = 0, {}
        if step == 10_000:
            delays["labelled_lifetime"] = 4
