"""Tracks a random walk of unknown speed, by a bank of scalar Kalman filters that are weighted by their likelihoods.

This is an interacting multiple model filter. Time is in the ticks of `residuals`. Each filter's parameters are
relative to `noise_variance`, the variance of one label, so that they suit any accuracy.
"""

import math

import numpy as np

from driftwire.models.runtime.jit import jit_internal

# Each filter has a trend and a drift variance per tick, a burst variance, and a prior probability. A burst is an error
# that one window's predictions share, which would otherwise be taken for fast drift. These were chosen by comparing
# values on the streams that docs/methods/margins.md names. Accuracy fell on most of them, so the priors favour a fall.
_FILTERS = (
    (0.0, 2e-6, 0.0, 0.1),  # constant
    (-7e-4, 1e-4, 0.0, 0.39),  # falling
    (-7e-4, 1e-4, 0.002, 0.38),
    (-7e-4, 1e-4, 0.015, 0.049),
    (-2.5e-3, 1e-4, 0.002, 0.05),  # falling quickly
    (1.5e-3, 1e-4, 0.002, 0.03),  # rising
    (0.0, 3e-2, 0.002, 0.001),  # changing abruptly
)
_TRENDS, _DRIFT_VARIANCES, _BURST_VARIANCES, _PRIORS = (np.array(column) for column in zip(*_FILTERS, strict=True))
_FILTER_COUNT = len(_FILTERS)
_SWITCH_RATE = 0.003  # per tick, at which the true filter is drawn again from the priors

# These are chosen by hand.
_MAX_TREND_TICKS = 10.0  # a trend is not extrapolated further between two observations
_MAX_SQUARED_Z_SCORE = 200.0  # keeps every likelihood above zero

FILTER_BANK = np.dtype(
    [
        *((name, np.float64) for name in ("mean", "variance", "drift_variance", "burst_variance")),  # of the mixture
        *((name, np.float64, _FILTER_COUNT) for name in ("probabilities", "means", "variances")),
    ],
    align=True,
)

type FilterBank = np.void


@jit_internal
def start_filters(bank: FilterBank, mean: float, variance: float) -> None:
    for index in range(_FILTER_COUNT):
        bank["probabilities"][index] = _PRIORS[index]
        bank["means"][index] = mean
        bank["variances"][index] = variance
    _mix_filters(bank)


@jit_internal
def shift_filters(bank: FilterBank, shift: float) -> None:
    bank["mean"] += shift
    for index in range(_FILTER_COUNT):
        bank["means"][index] += shift


@jit_internal
def update_filters(bank: FilterBank, ticks: float, observation: float, count: float, noise_variance: float) -> None:
    """Advance by `ticks`, which is positive, and take an `observation` that is the mean of `count` labels."""
    switch_probability = -math.expm1(-_SWITCH_RATE * ticks)
    trend_scale = min(ticks, _MAX_TREND_TICKS) * math.sqrt(noise_variance)
    for index in range(_FILTER_COUNT):
        # Predict. The probability that switches to this filter brings the mixture's mean and variance.
        inflow = switch_probability * _PRIORS[index]
        probability = (1 - switch_probability) * bank["probabilities"][index] + inflow
        inflow_share, difference = inflow / probability, bank["mean"] - bank["means"][index]
        mean = bank["means"][index] + inflow_share * difference + trend_scale * _TRENDS[index]
        variance = (1 - inflow_share) * (bank["variances"][index] + inflow_share * difference**2)
        variance += inflow_share * bank["variance"] + min(_DRIFT_VARIANCES[index] * ticks, 1.0) * noise_variance

        error = observation - mean
        precision = 1 / (variance + (1 / count + _BURST_VARIANCES[index]) * noise_variance)
        likelihood = math.sqrt(precision) * math.exp(-min(error**2 * precision, _MAX_SQUARED_Z_SCORE) / 2)
        bank["probabilities"][index] = probability * likelihood
        bank["means"][index] = mean + variance * precision * error
        bank["variances"][index] = variance * (1 - variance * precision)
    _mix_filters(bank)


@jit_internal
def _mix_filters(bank: FilterBank) -> None:
    """Normalise the probabilities, and compute the mixture's moments."""
    probabilities, total = bank["probabilities"], 0.0
    for index in range(_FILTER_COUNT):
        total += probabilities[index]
    bank["mean"] = bank["variance"] = bank["drift_variance"] = bank["burst_variance"] = 0.0
    for index in range(_FILTER_COUNT):
        probabilities[index] /= total
        bank["mean"] += probabilities[index] * bank["means"][index]
        bank["drift_variance"] += probabilities[index] * _DRIFT_VARIANCES[index]
        bank["burst_variance"] += probabilities[index] * _BURST_VARIANCES[index]
    for index in range(_FILTER_COUNT):
        deviation = bank["means"][index] - bank["mean"]
        bank["variance"] += probabilities[index] * (bank["variances"][index] + deviation**2)
