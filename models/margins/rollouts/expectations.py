"""What the reference version would have predicted at the times of a new version's predictions.

Each expectation is a range. It spans the reference's baseline and its latest predictions, which are concurrent if it
still runs, and it follows the reference's recurring patterns. A change of the input is thus not blamed on the rollout.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.baseline.rescoring import rescore_predictions
from driftwire.models.margins.baseline.scoring import CLASS_BIT_SCORES
from driftwire.models.margins.baseline.sufficient_statistics import Statistics, create_statistics, merge_statistics
from driftwire.models.margins.patterns.adjustment import PatternState
from driftwire.models.margins.patterns.arrivals import ARRIVAL_STATE, update_arrivals
from driftwire.models.margins.patterns.batch_jobs import ABOVE, BELOW
from driftwire.models.margins.patterns.history import HourBins
from driftwire.models.margins.patterns.near_duplicates import NEAR_DUPLICATE_STATE, update_near_duplicates
from driftwire.models.margins.patterns.seasonality import set_hour
from driftwire.models.margins.predictions import get_buffered_predictions
from driftwire.models.margins.signals import CLASS, CONFIDENCE, SIGNAL_COUNT
from driftwire.models.margins.state import Version
from driftwire.models.margins.warmup import WARMUP_LENGTH
from driftwire.models.runtime.jit import as_int64, jit_kernel
from driftwire.models.times import HOUR, MINUTE

# These are chosen by hand.
_MIN_LATEST_COUNT = 20  # of the reference's latest predictions, for them to extend a range
_MIN_LATEST_Z_SCORE = 2  # of their difference from the baseline, for the same
_MAX_BURST_DISTANCE = 10 * MINUTE  # from the reference's last prediction, for a prediction to belong to its burst
_MIN_COMPLEMENT_SHARE = 0.05  # limits the extrapolation from a class bit that is nearly constant


# A version in its warm-up cannot recognise near-duplicates, so a comparison continues from the reference's state.
DUPLICATE_FILTER = np.dtype([("arrivals", ARRIVAL_STATE), ("near_duplicates", NEAR_DUPLICATE_STATE)], align=True)


class Expectations(NamedTuple):
    is_distinct: NDArray[np.bool_]  # by prediction; the other fields are means over the distinct ones
    score_shift: float  # of the confidence score, from the lower end of its range
    share_ranges: NDArray[np.float64]  # the lower and the upper end, by the reference's class code
    statistics: Statistics  # of the reference, for display
    reference_count: float  # the sample size behind the ranges


def create_duplicate_filter(reference: Version) -> NDArray[np.void]:
    """Return an array of one DUPLICATE_FILTER."""
    state = np.zeros(1, DUPLICATE_FILTER)
    for name in DUPLICATE_FILTER.names or ():
        state[name] = reference.patterns[name]
    return state


def compute_expectations(
    reference: Version, predictions: NDArray[np.void], duplicate_filter: NDArray[np.void]
) -> Expectations | None:
    """`predictions` have the class codes of `reference`, which has a baseline. Return None if none is distinct."""
    baseline = reference.baseline
    in_control = create_statistics()
    merge_statistics(in_control, 0.0, baseline["committed"], 1.0)
    merge_statistics(in_control, 1.0, baseline["pending"], float(not reference.incident["is_open"]))
    shares = in_control["class_counts"].astype(np.float64) / in_control["count"]
    means = in_control["score_sums"] / in_control["count"]

    is_distinct, offset_ranges = np.zeros(len(predictions), np.bool_), np.zeros((2, SIGNAL_COUNT))
    _apply_patterns(
        reference.patterns.copy(),
        reference.history["bins"],
        reference.header["last_time"],
        baseline["scorer"]["margin_quantiles"],
        shares,
        predictions,
        duplicate_filter[0],
        is_distinct,
        offset_ranges,
    )
    if not is_distinct.any():
        return None
    offset_ranges /= is_distinct.sum()
    share_ranges = _compute_share_ranges(shares, (means + offset_ranges)[:, CLASS:])

    level, reference_count = means[CONFIDENCE], in_control["count"]
    if baseline["scorer"]["has_variance"]:  # then its scores are not of the margin, which only the warm-up ranks
        level, reference_count = 0.0, min(reference_count, WARMUP_LENGTH)
    latest = _summarise_margins(reference, get_buffered_predictions(reference.recent))
    statistics = in_control
    if latest["count"] >= _MIN_LATEST_COUNT:
        max_noise = _MIN_LATEST_Z_SCORE / np.sqrt(latest["count"])  # in standard deviations
        latest_level = latest["score_sums"][CONFIDENCE] / latest["count"]
        level = latest_level if latest_level < level - max_noise else level
        latest_shares = latest["class_counts"] / latest["count"]
        is_noise = np.abs(latest_shares - shares) <= max_noise * np.sqrt(shares * (1 - shares))
        latest_shares = np.where(is_noise, shares, latest_shares)
        share_ranges = np.array([np.fmin(share_ranges[0], latest_shares), np.fmax(share_ranges[1], latest_shares)])
        if reference.incident["is_open"]:
            statistics, reference_count = latest, latest["count"]

    distinct = predictions[is_distinct]
    distinct["offsets"] = distinct["is_near_duplicate"] = 0
    mean_score = _summarise_margins(reference, distinct)["score_sums"][CONFIDENCE] / len(distinct)
    score_shift = float(mean_score - level - offset_ranges[BELOW, CONFIDENCE])
    return Expectations(is_distinct, score_shift, share_ranges, statistics, float(reference_count))


def _summarise_margins(reference: Version, predictions: NDArray[np.void]) -> Statistics:
    """Score `predictions` against `reference` without their variances, whose scale changes with retraining."""
    statistics = create_statistics()
    predictions["variance"] = 0
    rescore_predictions(reference.baseline, predictions, reference.calibration["bin_offset"], statistics)
    return statistics


def _compute_share_ranges(shares: NDArray[np.float64], bit_ranges: NDArray[np.float64]) -> NDArray[np.float64]:
    """Patterns are learnt for the bits of the class code. Let each class explain the whole change of any one bit."""
    bit_means = shares @ CLASS_BIT_SCORES
    complement_shares = np.maximum((1 - CLASS_BIT_SCORES * bit_means) / 2, _MIN_COMPLEMENT_SHARE)
    slopes = CLASS_BIT_SCORES * (1 - shares[:, np.newaxis]) / complement_shares / 2
    changes = slopes * (bit_ranges - bit_means)[:, np.newaxis]
    return np.asarray(np.clip(shares + np.array([changes.min(axis=(0, 2)), changes.max(axis=(0, 2))]), 0.0, 1.0))


@jit_kernel
def _apply_patterns(
    patterns: PatternState,
    bins: HourBins,
    reference_time: int,
    margin_quantiles: NDArray[np.float32],
    class_shares: NDArray[np.float64],
    predictions: NDArray[np.void],
    duplicate_filter: np.void,
    is_distinct: NDArray[np.bool_],
    offset_ranges: NDArray[np.float64],
) -> None:
    """Fill `is_distinct`, and add each distinct prediction's offsets to `offset_ranges`. This modifies `patterns`."""
    seasonality, current = patterns["seasonality"], patterns["current_hour"]
    job_differences = patterns["batch_jobs"]["differences"]
    arrivals, near_duplicates = duplicate_filter["arrivals"], duplicate_filter["near_duplicates"]
    time = near_duplicates["last_distinct_time"]
    for index in range(len(predictions)):
        prediction = predictions[index]
        time, code = max(time, prediction["time"]), as_int64(prediction["class_code"])
        is_burst = update_arrivals(arrivals, time)
        margin, mean_gap = prediction["abs_margin"], arrivals["mean_gap"]
        if update_near_duplicates(
            near_duplicates, time, margin, code, class_shares[code], margin_quantiles, is_burst, mean_gap
        ):
            continue
        is_distinct[index] = True
        if current["hour"] != time // HOUR:
            current["hour"] = time // HOUR
            set_hour(seasonality, bins, current)
        # A canary gets too few of a job's records to detect a burst, so the reference's current burst counts too.
        is_job = is_burst or (patterns["is_batch_record"] and abs(time - reference_time) < _MAX_BURST_DISTANCE)
        for side in (BELOW, ABOVE):
            for signal in range(SIGNAL_COUNT):
                width = seasonality["ranges"][side, signal] + is_job * job_differences[side, signal, 1]
                offset_ranges[side, signal] += seasonality["offsets"][signal] + (2 * side - 1) * width
