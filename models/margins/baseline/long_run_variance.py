"""Variance inflation from serial correlation: a signal's long-run variance divided by its variance.

It is the number of records that give the evidence of one independent record. The estimate is the larger of two:
one from the lag-one autocorrelation, and one from the Allan variance of block means, which detects slow
fluctuations but is hardly affected by a single step.
"""

import math

import numpy as np

from driftwire.models.margins.signals import CLASS, CONFIDENCE, SIGNAL_COUNT, SignalVector
from driftwire.models.runtime.jit import jit_internal

# These are chosen by hand. docs/methods/margins.md has the false-alarm rates that they give on correlated streams.
_SCALE_COUNT, _SCALE_FACTOR = 4, 4  # blocks of 4, 16, 64 and 256 records; the factor must be a power of two
_RECORD_MEMORY = 5000  # time constant of the autocovariance, in records
_BLOCK_MEMORY = 400  # time constant of each Allan variance, in blocks
_MIN_BLOCK_DIFFERENCES = 6
_MAX_OUTLIER_RATIO = 8  # a larger block difference may be the change itself, so it is clipped
_MAX_GROWTH_RATIO = 2.0  # of the Allan variance from one scale to the next, when extrapolating
_MIN_Z_SCORE, _Z_SCORE_RAMP = 2.25, 2  # an estimate gains weight linearly between z = 2.25 and z = 4.25
_UPPER_BOUND_STANDARD_ERRORS = 1.5  # added to a significant autocorrelation
_MAX_AUTOCORRELATION = 0.998
_VARIANCE_FLOOR = 1e-4  # for constant signals

# Added to decaying averages, which would otherwise reach subnormal numbers and slow the arithmetic.
_SQUARE_EPSILON, _PRODUCT_EPSILON = 1e-9, 1e-12

LONG_RUN_VARIANCE = np.dtype(
    [
        ("count", np.int64),
        ("previous_deviations", np.float32, SIGNAL_COUNT),
        ("variances", np.float32, SIGNAL_COUNT),
        ("autocovariances", np.float32, SIGNAL_COUNT),  # at lag one
        ("block_sums", np.float32, (_SCALE_COUNT, SIGNAL_COUNT)),
        ("previous_block_sums", np.float32, (_SCALE_COUNT, SIGNAL_COUNT)),
        ("allan_variances", np.float32, (_SCALE_COUNT, SIGNAL_COUNT)),  # times the block length
    ],
    align=True,
)

type LongRunVariance = np.void


@jit_internal
def update_long_run_variance(state: LongRunVariance, scores: SignalVector, mean: SignalVector) -> None:
    state["count"] += 1
    count, block_sums, allan_variances = state["count"], state["block_sums"], state["allan_variances"]
    weight = np.float32(1 / min(count, _RECORD_MEMORY))
    for signal in range(SIGNAL_COUNT):
        deviation = scores[signal] - mean[signal]
        square = deviation * deviation + np.float32(_SQUARE_EPSILON)
        lag_product = deviation * state["previous_deviations"][signal] + np.float32(_PRODUCT_EPSILON)
        state["variances"][signal] += weight * (square - state["variances"][signal])
        state["autocovariances"][signal] += weight * (lag_product - state["autocovariances"][signal])
        state["previous_deviations"][signal] = deviation
        block_sums[0, signal] += scores[signal]

    block_length = _SCALE_FACTOR
    for scale in range(_SCALE_COUNT):
        if count & (block_length - 1):  # this block is incomplete, and so are the longer ones
            break
        difference_count = min(count // block_length - 1, _BLOCK_MEMORY)
        for signal in range(SIGNAL_COUNT):
            block_sum = block_sums[scale, signal]
            if difference_count:
                current = allan_variances[scale, signal]
                expected = max(current, allan_variances[max(scale - 1, 0), signal], np.float32(1))
                observed = (block_sum - state["previous_block_sums"][scale, signal]) ** 2 / (2 * block_length)
                clipped = min(observed, _MAX_OUTLIER_RATIO * expected)
                allan_variances[scale, signal] += (clipped + _PRODUCT_EPSILON - current) / difference_count
            if scale + 1 < _SCALE_COUNT:
                block_sums[scale + 1, signal] += block_sum
            state["previous_block_sums"][scale, signal] = block_sum
            block_sums[scale, signal] = 0
        block_length *= _SCALE_FACTOR


@jit_internal
def estimate_inflation(state: LongRunVariance, inflation: SignalVector) -> None:
    """Fill `inflation`. An exponential average has the effective sample size of twice its time constant."""
    count = state["count"]
    for signal in range(SIGNAL_COUNT):
        variance = state["variances"][signal] + _VARIANCE_FLOOR
        autocorrelation = state["autocovariances"][signal] / variance
        estimate = compute_ar1_inflation(autocorrelation, float(min(count, 2 * _RECORD_MEMORY)))
        block_length, previous_ratio = _SCALE_FACTOR, 1.0
        for scale in range(_SCALE_COUNT):
            difference_count = min(count // block_length - 1, 2 * _BLOCK_MEMORY)
            ratio = state["allan_variances"][scale, signal] / variance
            if difference_count >= _MIN_BLOCK_DIFFERENCES and ratio > 1:
                standard_error = math.sqrt(3 / difference_count)  # of `ratio`, for independent normal scores
                # A ratio that still grows with the block length has not reached its limit.
                growth = min(max(ratio / previous_ratio, 1.0), _MAX_GROWTH_RATIO)
                upper_bound = ratio * growth**0.5 * (1 + standard_error)
                z_score = (ratio - 1) / standard_error - 1  # less one, since several scales are tested
                estimate = max(estimate, 1 + _compute_significance_weight(z_score) * (upper_bound - 1))
            block_length *= _SCALE_FACTOR
            previous_ratio = max(ratio, 1.0)
        # A rare class gives too few events to estimate from, but is correlated as the margins are.
        inflation[signal] = max(estimate, inflation[CONFIDENCE]) if signal >= CLASS else estimate


@jit_internal
def compute_ar1_inflation(autocorrelation: float, count: float) -> float:
    """Return an upper bound on an AR(1) process's inflation, or one if `autocorrelation` is not significant."""
    weight = _compute_significance_weight(autocorrelation * math.sqrt(count))
    if not weight > 0:
        return 1.0
    standard_error = math.sqrt(max(1 - autocorrelation**2, 0.0) / count)
    upper_bound = min(weight * (autocorrelation + _UPPER_BOUND_STANDARD_ERRORS * standard_error), _MAX_AUTOCORRELATION)
    return (1 + upper_bound) / (1 - upper_bound)


@jit_internal
def _compute_significance_weight(z_score: float) -> float:
    return min(max((z_score - _MIN_Z_SCORE) / _Z_SCORE_RAMP, 0.0), 1.0)
