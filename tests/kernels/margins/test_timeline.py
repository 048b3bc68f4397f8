import numpy as np
import pytest

from driftwire.models.margins.labels.timeline import TIMELINE, add_window, estimate_time
from driftwire.models.margins.predictions import RECENT_PREDICTIONS, WINDOW_LENGTH
from driftwire.models.times import DAY, HOUR, SECOND

COUNT = 200_000


def estimate_times(times, indices):
    timeline, recent = np.zeros(1, TIMELINE)[0], np.zeros(1, RECENT_PREDICTIONS)[0]
    for window_times in times.reshape(-1, WINDOW_LENGTH):
        recent["buffer"]["time"] = window_times
        recent["count"] += WINDOW_LENGTH
        add_window(timeline, recent, window_times.max())
    return np.array([estimate_time(timeline, recent, index, times[0], times[-1]) for index in indices])


def generate_times(rng, shape):
    if shape == "uniform":
        times = rng.uniform(0, 60 * DAY, COUNT)
    elif shape == "office hours":
        times = rng.integers(0, 60, COUNT) * DAY + rng.uniform(9, 17, COUNT) * HOUR
    else:
        times = rng.integers(0, 60, COUNT) * DAY + rng.uniform(0, 600, COUNT) * SECOND
    return np.sort(times).astype(np.int64)


@pytest.mark.parametrize("shape", ["uniform", "office hours", "nightly batch"])
def test_the_error_is_a_small_share_of_the_age(shape):
    times = generate_times(np.random.default_rng(0), shape)
    indices = COUNT - np.unique(np.geomspace(1, COUNT, 3000).astype(np.int64))
    errors = np.abs(estimate_times(times, indices) - times[indices]) / (times[-1] - times[indices] + 20 * SECOND)
    assert errors.mean() < 0.01 and errors.max() < 0.1


def test_unordered_times_give_estimates_within_their_range():
    times = np.random.default_rng(0).integers(0, 1 << 57, 5000)
    estimates = estimate_times(times, range(5000))
    assert times.min() <= estimates.min() and estimates.max() <= times.max()
