import numpy as np
import pytest

from driftwire.models.margins.kernel_output import KERNEL_OUTPUT
from driftwire.models.margins.labels import join, prediction_store, usage
from driftwire.models.runtime.state import pack_state, unpack_state

MODEL_SLOT, OLD_SLOT, NEW_SLOT = 0, 0, 1
UNSAMPLED = 0xF000_0000  # low bits that give the shortest lifetime
ID, OTHER_ID = np.uint64(UNSAMPLED + 11), np.uint64(UNSAMPLED + 12)
SAMPLED_ID = np.uint64((1 << 32) // 64 - 1)  # a priority of 1/64, so 4 horizons at the minimum budget
HORIZON, PREDICTION_COUNT = 3, 1000


def create_join(horizon=HORIZON):
    label_join = join.LabelJoin(horizon)
    label_join.add_model(MODEL_SLOT)
    return label_join


def reserve_tables(label_join):
    return label_join.reserve(version_slot_count=2, prediction_count=40, label_count=20)


@pytest.fixture
def tables():
    return reserve_tables(create_join())


def add_prediction(tables, id_hash, slot=OLD_SLOT):
    return join.add_prediction(tables, MODEL_SLOT, slot, id_hash, 7, PREDICTION_COUNT)


def advance_horizon(tables):
    """Return the nonzero counts of expired labels, by reason."""
    counts = np.zeros(1, KERNEL_OUTPUT)[0]["irregular_counts"]
    join.advance_horizon(tables, MODEL_SLOT, 0, counts)
    return {reason: counts[reason] for reason in counts.dtype.names if counts[reason]}


def add_other_predictions(tables, count, first_id=100):
    """Return the labels that expire at each."""
    expired_counts = []
    for id_hash in np.arange(UNSAMPLED + first_id, UNSAMPLED + first_id + count, dtype=np.uint64):
        add_prediction(tables, id_hash)
        expired_counts.append(advance_horizon(tables))
    return expired_counts


def test_a_prediction_is_retained_for_the_horizon_within_its_version(tables):
    assert add_prediction(tables, ID) == (prediction_store.NO_MATCH, False)
    add_other_predictions(tables, HORIZON - 1)
    assert join.is_duplicate(tables, MODEL_SLOT, OLD_SLOT, ID, False)
    assert not join.is_duplicate(tables, MODEL_SLOT, NEW_SLOT, ID, False)
    assert not join.is_duplicate(tables, MODEL_SLOT, OLD_SLOT, ID, True)
    assert prediction_store.get_prediction(tables.predictions, OLD_SLOT, ID) == (7, HORIZON - 1)
    prediction_store.mark_scored(tables.predictions, OLD_SLOT, ID)
    assert prediction_store.get_prediction(tables.predictions, OLD_SLOT, ID)[0] == 7 | prediction_store.SCORED_FLAG
    add_other_predictions(tables, 1, first_id=200)
    assert prediction_store.get_prediction(tables.predictions, OLD_SLOT, ID)[0] == prediction_store.NO_MATCH


def test_a_sampled_prediction_is_retained_for_its_lifetime_and_is_a_duplicate_for_one_horizon(tables):
    add_prediction(tables, SAMPLED_ID)
    for age in range(4 * HORIZON):
        assert prediction_store.get_prediction(tables.predictions, OLD_SLOT, SAMPLED_ID) == (7, age)
        assert join.is_duplicate(tables, MODEL_SLOT, OLD_SLOT, SAMPLED_ID, False) == (age < HORIZON)
        add_other_predictions(tables, 1, first_id=100 + age)
    assert prediction_store.get_prediction(tables.predictions, OLD_SLOT, SAMPLED_ID)[0] == prediction_store.NO_MATCH


@pytest.mark.parametrize("new_horizon", [2, HORIZON, 100_000_000])
def test_a_sampled_prediction_keeps_its_age_when_the_horizon_changes(new_horizon):
    original, restored = create_join(), create_join(new_horizon)
    tables = reserve_tables(original)
    add_prediction(tables, SAMPLED_ID)
    add_other_predictions(tables, 5)
    restored.restore(unpack_state(pack_state(original.snapshot())))
    assert prediction_store.get_prediction(reserve_tables(restored).predictions, OLD_SLOT, SAMPLED_ID) == (7, 5)


def test_an_evicted_version_leaves_no_sample():
    label_join = create_join()
    tables = reserve_tables(label_join)
    add_prediction(tables, SAMPLED_ID)
    label_join.expire_version(OLD_SLOT)
    assert prediction_store.get_prediction(tables.predictions, OLD_SLOT, SAMPLED_ID)[0] == prediction_store.NO_MATCH
    assert len(label_join.snapshot()["predictions"]["entries"]) == 0


def test_an_earlier_label_joins_every_version(tables):
    assert join.add_label(tables, MODEL_SLOT, ID, 5, usage.NOT_FOUND, False)
    assert join.is_duplicate(tables, MODEL_SLOT, OLD_SLOT, ID, True)
    assert [add_prediction(tables, ID, slot) for slot in (OLD_SLOT, NEW_SLOT)] == [(5, True), (5, False)]
    assert not any(add_other_predictions(tables, 3 * HORIZON))


@pytest.mark.parametrize(
    ("outcome", "is_sampled", "reason"),
    [
        (usage.NOT_FOUND, True, "label_no_prediction"),
        (usage.NOT_FOUND, False, "label_not_sampled"),
        (usage.PAST_DELAY, False, "label_past_delay"),
    ],
)
def test_only_an_unmatched_label_is_counted_at_the_end_of_the_next_period(tables, outcome, is_sampled, reason):
    for id_hash, label_outcome in ((ID, outcome), (OTHER_ID, usage.USED)):
        join.add_label(tables, MODEL_SLOT, id_hash, 5, label_outcome, is_sampled)
        advance_horizon(tables)
    assert add_other_predictions(tables, 7) == [{}, {}, {}, {"label_past_horizon": 1, reason: 1}, {}, {}, {}]
    assert add_prediction(tables, ID) == (prediction_store.NO_MATCH, False)
