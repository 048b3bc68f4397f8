import math

import numpy as np
import pytest

from driftwire.models.margins.detectors.threshold import ARRIVAL_RATE, INTERVAL, update_threshold
from driftwire.models.times import DAY, SECOND


def compute_run_length(updates, **interval_fields):
    """`updates` are (time, record_count)."""
    rate, interval = np.zeros(1, ARRIVAL_RATE)[0], np.zeros(1, INTERVAL)[0]
    for name, value in interval_fields.items():
        interval[name] = value
    thresholds = [update_threshold(rate, interval, time, record_count) for time, record_count in updates]
    return math.exp(thresholds[-1])


@pytest.mark.parametrize(("record_count", "expected"), [(35_000, 35_000), (3, 20)])
def test_an_interval_in_records_is_the_run_length(record_count, expected):
    assert compute_run_length([(0, 1), (SECOND, 50)], record_count=record_count) == pytest.approx(expected)


def test_an_interval_in_time_is_converted_at_the_decayed_rate():
    updates = [(0, 1), (100 * SECOND, 201), (200 * SECOND, 5201)]
    assert compute_run_length(updates[:2], duration=DAY) == pytest.approx(2 * 86_400)
    expected_rate = (200 / math.e + 5000) / (100 / math.e + 100)
    assert compute_run_length(updates, duration=DAY) == pytest.approx(expected_rate * 86_400)


def test_an_outage_counts_as_one_day():
    assert compute_run_length([(0, 1), (1000 * DAY, 101)], duration=30 * DAY) == pytest.approx(3000)


def test_equal_timestamps_count_as_a_microsecond_apart():
    assert compute_run_length([(0, 1), (0, 101)], duration=SECOND) == pytest.approx(1e6)
