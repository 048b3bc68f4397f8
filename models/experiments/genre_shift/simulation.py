"""Monte Carlo estimates of the A-distance detector's error rates and delay, on values resampled from a sample."""

from itertools import pairwise

import numpy as np
from msgspec import Struct, field
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri

from driftwire.models.experiments.genre_shift.risks import Floats
from driftwire.models.margins.a_distance import ADistance, Tiling, compute_tile_edges

_MIN_STREAM_LENGTH = 2000  # in-control values after the reference window; the length of the paper's runs
_NORMAL_SAMPLE_SIZE = 60_000  # chosen by hand


class SimulationResult(Struct, frozen=True):
    """The encoded field names are keys of `tune --json`."""

    run_count: int = field(name="runs")
    stream_length: int = field(name="stream")
    false_positive: float  # the rate of one test on disjoint windows, as is `false_negative`
    false_negative: float
    false_alarm_share: float  # of runs with any alarm in `stream_length` in-control values
    median_delay: float | None  # values from the change to the alarm; None if at least half the runs miss it


def create_normal_sample() -> Floats:
    """Return a substitute for real margins. With quantile tiles, all samples without ties are equivalent."""
    return np.asarray(ndtri((np.arange(_NORMAL_SAMPLE_SIZE) + 0.5) / _NORMAL_SAMPLE_SIZE))


def compute_tile_shares(values: Floats, reference: Floats, tiles: int, tiling: Tiling) -> Floats:
    """Return the share of `values` in each of the tiles that `reference` defines."""
    return np.diff(_find_tile_bounds(np.sort(values).astype(np.float32), reference, tiles, tiling)) / len(values)


def simulate_detector(
    sample: Floats,
    change: float | Floats,
    *,
    n: int,
    tiles: int,
    tiling: Tiling,
    epsilon: float,
    run_count: int,
    seed: int = 0,
) -> SimulationResult:
    """Each run is a reference window and an in-control stream from `sample`, then two windows after the change.

    `change` is a sample from after the change or, as in `risks`, a shift in one tile's probability.
    """
    rng = np.random.default_rng(seed)
    stream_length = max(_MIN_STREAM_LENGTH, n)
    sorted_sample = np.sort(sample).astype(np.float32)
    false_positive_count = false_negative_count = false_alarm_count = 0
    delays: list[float] = []
    for _ in range(run_count):
        in_control = sorted_sample[rng.integers(len(sorted_sample), size=n + stream_length)]
        shifted: NDArray[np.floating]
        if isinstance(change, np.ndarray):
            shifted = rng.choice(change, 2 * n)
        else:
            tile_bounds = _find_tile_bounds(sorted_sample, in_control[:n], tiles, tiling)
            shifted = sorted_sample[_sample_shifted_indices(tile_bounds, change, 2 * n, rng)]

        alarms = ADistance(n, tiles, epsilon, tiling).update_many(np.concatenate([in_control, shifted])) > epsilon
        alarms_before, alarms_after = alarms[: len(in_control)], alarms[len(in_control) :]
        false_positive_count += int(alarms_before[-1])
        false_alarm_count += int(alarms_before.any())
        false_negative_count += int(not alarms_after[n - 1])  # the first window with only shifted values
        delays.append(alarms_after.argmax() + 1.0 if alarms_after.any() else np.inf)

    median_delay = float(np.median(delays))
    return SimulationResult(
        run_count=run_count,
        stream_length=stream_length,
        false_positive=false_positive_count / run_count,
        false_negative=false_negative_count / run_count,
        false_alarm_share=false_alarm_count / run_count,
        median_delay=median_delay if median_delay < np.inf else None,
    )


def _find_tile_bounds(
    sorted_values: NDArray[np.float32], reference: ArrayLike, tiles: int, tiling: Tiling
) -> NDArray[np.int64]:
    """Return each tile's start index in `sorted_values`, then the end index. Like the detector, this uses float32."""
    edges = compute_tile_edges(np.asarray(reference, np.float32), tiles, tiling).astype(np.float32)
    return np.concatenate([[0], sorted_values.searchsorted(edges, "right"), [len(sorted_values)]])


def _sample_shifted_indices(
    tile_bounds: NDArray[np.int64], shift: float, count: int, rng: np.random.Generator
) -> NDArray[np.int64]:
    """Draw `count` indices into the sorted sample, after changing one tile's probability by ±`shift`.

    The first tile whose probability stays within [0, 1] is used, preferring an increase. The other tiles are rescaled.
    """
    sample_size = tile_bounds[-1]
    candidates = [
        (start, end - start, (end - start) / sample_size + signed_shift)
        for signed_shift in (shift, -shift)
        for start, end in pairwise(tile_bounds)
        if 0 < end - start < sample_size
    ]
    tile_start, tile_size, probability = min(
        candidates, key=lambda candidate: _compute_range_violation(candidate[-1]), default=(0, sample_size, 1)
    )
    is_in_tile = rng.random(count) < probability
    offsets_inside = rng.integers(tile_size, size=count)
    offsets_outside = tile_size + rng.integers(max(sample_size - tile_size, 1), size=count)
    return np.asarray((tile_start + np.where(is_in_tile, offsets_inside, offsets_outside)) % sample_size)


def _compute_range_violation(probability: float) -> float:
    return max(-probability, probability - 1, 0)
