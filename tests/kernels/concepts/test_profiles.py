import numpy as np
import pytest

from driftwire.models.concepts.accumulator import ANCHOR, NEWER, OLDER, REFERENCE
from driftwire.models.concepts.profiles import (
    BASELINES,
    compute_anomaly_score,
    compute_cosine_distance,
    compute_mean_lift,
    load_baselines,
    update_baselines,
)
from tests.kernels.concepts.builders import build_accumulator, create_record


def compute_mean_pair_product(samples):
    """Return the mean inner product over all pairs of distinct rows."""
    return (samples @ samples.T)[~np.eye(len(samples), dtype=bool)].mean()


def run_update(baselines, counts_by_column, *, max_reference_size=2000.0, neighbour_limit=4):
    """Add 50 samples, and return each listed neighbour's reference and anchor counts."""
    neighbour_ids, counts = np.zeros(neighbour_limit, np.uint32), np.zeros((2, neighbour_limit), np.float32)
    accumulator, row_count = build_accumulator(counts_by_column), len(counts_by_column[OLDER])
    update_baselines(accumulator, row_count, baselines, neighbour_ids, counts, 50, max_reference_size)
    return {int(neighbour_ids[index]): counts[:, index].tolist() for index in range(baselines["neighbour_count"])}


def test_mean_lift_averages_over_listed_and_unlisted_neighbours():
    baselines = create_record(BASELINES, neighbour_count=2, reference_mention_count=100)
    neighbour_ids = np.array([1, 2, 3], np.uint32)  # 3 is beyond the end of the list
    counts = np.array([40, 10, 50], np.float32)
    inverse_shares = np.array([0, 1 / 0.1, 0, 1 / 0.5], np.float32)  # the document has concepts 1 and 3
    assert compute_mean_lift(baselines, neighbour_ids, counts, inverse_shares, 2) == pytest.approx((0.4 / 0.1 + 0) / 2)


@pytest.mark.parametrize(("mean_lift", "expected"), [(0.0, 0.99634), (1.55, 0.5), (3.2, 0.2), (1e6, 0.0)])
def test_anomaly_score(mean_lift, expected):
    assert compute_anomaly_score(mean_lift) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("column", [REFERENCE, ANCHOR])
def test_cosine_distance_equals_the_u_statistic_over_pairs_of_samples(column):
    random = np.random.default_rng(0)
    baseline = (random.random((200, 12)) < np.linspace(0.05, 0.6, 12)).astype(float)
    recent = (random.random((100, 12)) < np.linspace(0.6, 0.05, 12)).astype(float)
    columns = {NEWER: recent[:50].sum(0), OLDER: recent[50:].sum(0), REFERENCE: np.ones(12), column: baseline.sum(0)}
    norms = np.sqrt((compute_mean_pair_product(baseline) + 0.02) * (compute_mean_pair_product(recent) + 0.02))
    expected = 1 - ((baseline @ recent.T).mean() + 0.02) / norms
    assert expected > 0.3
    assert compute_cosine_distance(build_accumulator(columns), 12, 100, column, 200.0) == pytest.approx(expected)


@pytest.mark.parametrize(("count", "expected"), [(9, 0.0), (10, 1 - np.sqrt(1.02 / (1.02 + 90 / 9900)))])
def test_an_unlisted_neighbour_affects_the_distance_from_a_tenth_of_the_samples(count, expected):
    accumulator = build_accumulator({NEWER: [100, count], REFERENCE: [200, 0]})
    assert compute_cosine_distance(accumulator, 2, 100, REFERENCE, 200.0) == pytest.approx(expected, abs=1e-12)


def test_loading_adds_rows_only_for_new_neighbours_and_sums_duplicates():
    accumulator = build_accumulator({OLDER: [7]})
    counts = np.array([[10, 20, 30], [1, 2, 3]], np.float32)
    assert load_baselines(accumulator, 1, np.array([9, 0, 9], np.uint32), counts) == 2
    assert accumulator.concept_ids[:2].tolist() == [0, 9]
    assert accumulator.counts[:, :2].T.tolist() == [[0, 7, 20, 2], [0, 0, 40, 4]]


def test_both_baselines_grow_until_the_anchor_is_full():
    baselines = create_record(BASELINES, reference_size=150, anchor_size=150, reference_mention_count=90)
    counts = run_update(baselines, {OLDER: [5, 20], REFERENCE: [90, 0], ANCHOR: [90, 0]})
    assert counts == {0: [95, 95], 1: [20, 20]}
    assert baselines[["reference_size", "anchor_size", "reference_mention_count"]].tolist() == (200, 200, 115)


def test_the_reference_decays_while_a_full_anchor_is_frozen():
    baselines = create_record(BASELINES, reference_size=400, anchor_size=200, reference_mention_count=80)
    counts = run_update(baselines, {OLDER: [5, 20], REFERENCE: [80, 0], ANCHOR: [30, 0]}, max_reference_size=100.0)
    assert counts == {0: [80 / 4 + 5, 30], 1: [20, 0]}
    assert baselines[["reference_size", "anchor_size", "reference_mention_count"]].tolist() == (150, 200, 45)


def test_a_full_list_keeps_a_neighbour_that_is_frequent_only_in_the_anchor():
    baselines = create_record(BASELINES, reference_size=950, anchor_size=200)
    columns = {OLDER: [0, 0, 0], REFERENCE: [2, 50, 300], ANCHOR: [41, 0, 0]}
    assert run_update(baselines, columns, neighbour_limit=2).keys() == {0, 2}


def test_a_full_list_records_a_bound_on_the_unlisted_shares():
    baselines = create_record(BASELINES)
    assert run_update(baselines, {OLDER: [30, 4, 10]}, neighbour_limit=2).keys() == {0, 2}
    assert baselines["max_unlisted_share"] == 10 / 50
