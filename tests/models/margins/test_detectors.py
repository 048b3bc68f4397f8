import numpy as np
import pytest
from scipy.stats import chi2_contingency

from driftwire.models.margins.a_distance import ADistance
from driftwire.models.margins.rank_scan import RankScan
from driftwire.models.margins.stepd import Stepd
from tests.models.margins.streams import create_batch, create_monitor, generate_margins, list_transitions


@pytest.mark.parametrize("tiling", ["quantile", "uniform"])
def test_the_a_distance_follows_its_definition(tiling):
    values = np.random.default_rng(0).normal(np.repeat([0, 1], 150))
    first_window = values[:50]
    edges = (
        np.quantile(first_window, [0.25, 0.5, 0.75])
        if tiling == "quantile"
        else np.linspace(min(first_window), max(first_window), 5)[1:4]
    )
    shares = [np.bincount(np.searchsorted(edges, values[end - 50 : end]), minlength=4) / 50 for end in range(50, 301)]
    expected = 2 * np.abs(shares - shares[0]).max(axis=1)
    assert ADistance(50, 4, tiling=tiling).update_many(values)[49:] == pytest.approx(expected)


def test_the_a_distance_detects_a_fall_in_saturated_scores():
    assert 200 < ADistance().first_alarm(np.repeat([1.0, 0.9], 200)) < 250


def test_the_monitor_s_a_distance_equals_the_standalone_one():
    margins = generate_margins(np.random.default_rng(1), (500, 3), (500, 2))
    monitor = create_monitor(margin_detector="a-distance", a_distance_n=100, a_distance_tiles=4, a_distance_epsilon=0.5)
    results, distances = monitor.observe(create_batch(margins)), ADistance(100, 4).update_many(np.abs(margins))
    assert list_transitions(results) == [("opened", np.argmax(distances > 0.5))]
    assert [window.a_distance for window in results.rows] == distances[249::250].tolist()


def test_stepd_is_the_corrected_test_of_equal_proportions():
    statistics = Stepd().update_many(np.repeat([True, False, True, False], [90, 10, 18, 12]))
    assert statistics[-1] ** 2 == pytest.approx(chi2_contingency([[90, 10], [18, 12]]).statistic)


@pytest.mark.parametrize("detector_type", [ADistance, RankScan, Stepd])
def test_update_and_first_alarm_agree(detector_type):
    values = np.random.default_rng(2).random(800) < np.repeat([0.9, 0.3], 400)
    incremental, expected = detector_type(), detector_type().first_alarm(values)
    for value in values[:expected]:
        incremental.update(value)
        assert not incremental.drift_detected
    incremental.update(values[expected])
    assert incremental.drift_detected


def test_the_rank_scan_keeps_its_false_alarm_rate():
    rng = np.random.default_rng(3)
    alarmed = [RankScan(10_000).first_alarm(rng.standard_cauchy(1000)) is not None for _ in range(300)]
    assert 0.03 < np.mean(alarmed) < 0.12
