"""Recognises a burst of near-identical requests, such as retries or one heavy user, from their equal outputs.

Such records are left out of the evidence for a change. Equal outputs that replace the other traffic, or that
persist, are a broken model or input, and count in full.
"""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import jit_internal
from driftwire.models.times import MINUTE

# All chosen by simulation, with the streams of benchmarks/margins/patterns.py.
LOOKBACK_COUNT = 16  # records that each one is compared with
TOLERANCE = 0.04  # in standard deviations of the reference margins
BURST_TOLERANCE_FACTOR = 3  # a high arrival rate is further evidence of a common source
MIN_MATCH_COUNT = 3
MIN_EXCESS_DEVIATIONS, MIN_EXCESS_MATCHES = 3, 2  # beyond the matches that the reference distribution explains
MAX_IDLE_COUNT = 64  # records without a clear duplicate, after which the cluster has ended
MAX_DURATION, MAX_DURATION_GAPS = 15 * MINUTE, 500  # a cluster that outlasts both is a lasting change
REPLACEMENT_GAPS = 8  # of the usual gaps without a distinct record: the cluster has replaced the other traffic
BURST_REPLACEMENT_GAPS = 20  # the same in a burst, since a broken model does not raise the arrival rate
GAP_MEMORY, BURST_SHARE_MEMORY = 20, 10_000  # distinct records
MAX_BURST_SHARE = 0.9
MIN_SCALE_COUNT = 20  # records outside bursts, to estimate their standard deviation without a reference
FALLBACK_SCALE = 0.1  # of the median margin, if there are fewer

_INTERQUARTILE_RANGE = 1.349  # of the standard normal distribution

NEAR_DUPLICATE_STATE = np.dtype(
    [
        ("record_count", np.int64),
        ("last_distinct_time", np.int64),
        ("last_distinct_count", np.int64),
        ("distinct_gap", np.float64),  # these two are moving averages
        ("burst_share", np.float64),
        ("cluster_start_time", np.int64),
        ("cluster_expiry_count", np.int64),  # the `record_count` at which the cluster ends
        ("cluster_margin", np.float32),
        ("cluster_class", np.int32),
        ("margins", np.float32, LOOKBACK_COUNT),  # two ring buffers
        ("classes", np.int32, LOOKBACK_COUNT),
    ],
    align=True,
)
type NearDuplicateState = np.void


@jit_internal
def update_near_duplicates(
    state: NearDuplicateState,
    time: int,
    margin: np.float32,
    class_code: int,
    class_share: float,
    margin_quantiles: NDArray[np.float32],
    is_burst: bool,
    mean_gap: float,
) -> bool:
    """Return whether the prediction is a near-duplicate. `class_share` and `margin_quantiles` are the reference's."""
    quartile = len(margin_quantiles) // 4
    deviation = (margin_quantiles[-1 - quartile] - margin_quantiles[quartile]) / _INTERQUARTILE_RANGE
    tolerance = np.float32(TOLERANCE * deviation * (BURST_TOLERANCE_FACTOR if is_burst else 1))
    match_count = np.int32(0)
    for index in range(LOOKBACK_COUNT):
        is_match = (abs(state["margins"][index] - margin) <= tolerance) & (state["classes"][index] == class_code + 1)
        match_count = np.int32(match_count + np.int32(is_match))
    index = state["record_count"] % LOOKBACK_COUNT
    state["margins"][index], state["classes"][index] = margin, class_code + 1  # zero marks an unused entry
    state["record_count"] += 1

    is_active = state["record_count"] < state["cluster_expiry_count"]
    is_duplicate = False
    if match_count >= MIN_MATCH_COUNT:
        probability = _estimate_match_probability(margin_quantiles, margin, tolerance) * (
            class_share if is_burst else 1.0
        )
        expected_count = LOOKBACK_COUNT * probability
        limit = (
            expected_count + MIN_EXCESS_DEVIATIONS * math.sqrt(expected_count * (1 - probability)) + MIN_EXCESS_MATCHES
        )
        departs_from_constant = deviation == 0 and margin != margin_quantiles[quartile]
        is_duplicate = bool(match_count > limit and not departs_from_constant)
    if is_duplicate:
        if not is_active:
            state["cluster_start_time"] = time
        state["cluster_expiry_count"] = state["record_count"] + MAX_IDLE_COUNT
        state["cluster_margin"], state["cluster_class"] = margin, class_code
    elif is_active and match_count and class_code == state["cluster_class"]:
        is_duplicate = bool(tolerance > 0 and abs(margin - state["cluster_margin"]) <= tolerance)
    is_duplicate |= is_active and is_burst and bool(tolerance > 0 and match_count >= MIN_MATCH_COUNT)  # two sources

    idle_time = time - state["last_distinct_time"]
    if not is_duplicate:
        if not is_burst and state["last_distinct_time"]:
            state["distinct_gap"] += (idle_time - state["distinct_gap"]) / min(state["record_count"], GAP_MEMORY)
        state["burst_share"] += (is_burst - state["burst_share"]) / min(state["record_count"], BURST_SHARE_MEMORY)
        state["last_distinct_time"], state["last_distinct_count"] = time, state["record_count"]
        return False
    if state["burst_share"] > MAX_BURST_SHARE:  # time says nothing about traffic that comes only in batches
        has_replaced_traffic = state["record_count"] - state["last_distinct_count"] >= BURST_REPLACEMENT_GAPS
    else:
        has_replaced_traffic = (
            idle_time >= (BURST_REPLACEMENT_GAPS if is_burst else REPLACEMENT_GAPS) * state["distinct_gap"]
        )
    has_persisted = time - state["cluster_start_time"] > max(MAX_DURATION, MAX_DURATION_GAPS * mean_gap)
    return not (has_replaced_traffic or has_persisted)


def find_repeated_requests(predictions: NDArray[np.void]) -> NDArray[np.bool_]:
    """Without a reference: return which of the `predictions` in bursts match several of those just before them."""
    margins, classes, is_burst = predictions["abs_margin"], predictions["class_code"], predictions["is_burst"]
    has_scale = (~is_burst).sum() >= MIN_SCALE_COUNT
    scale = np.ptp(np.quantile(margins[~is_burst], [0.25, 0.75])) if has_scale else FALLBACK_SCALE * np.median(margins)
    tolerance = TOLERANCE * BURST_TOLERANCE_FACTOR * scale
    matches = (np.abs(margins[:, None] - margins) < tolerance) & (classes[:, None] == classes)
    is_recent = np.tri(len(margins), k=-1, dtype=np.bool_) & ~np.tri(
        len(margins), k=-1 - LOOKBACK_COUNT, dtype=np.bool_
    )
    return np.asarray(is_burst & ((matches & is_recent).sum(axis=1) >= LOOKBACK_COUNT // 2))


@jit_internal
def _estimate_match_probability(quantiles: NDArray[np.float32], margin: np.float32, tolerance: np.float32) -> float:
    nearby_count = 0.5  # a continuity correction, for the intervals between quantiles
    for quantile in quantiles:
        nearby_count += abs(quantile - margin) <= tolerance
    return nearby_count / (len(quantiles) + 1)
