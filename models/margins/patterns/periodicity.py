"""Finds the period and shape of a cycle in an hourly series.

Each cycle's own level is removed first, so a lasting change cannot become part of the shape. Cycles are
combined around their median, so an event that happened once cannot either.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Series = NDArray[np.float64]

DAY_HOURS, WEEK_HOURS = 24, 168
CALENDAR_PERIODS = (DAY_HOURS, WEEK_HOURS)
MAX_PERIOD = 2 * WEEK_HOURS
MIN_CALENDAR_CYCLES, MIN_OTHER_CYCLES = 2, 3  # a period that is neither a day nor a week needs more proof

# All chosen by simulation, with the streams of benchmarks/margins/patterns.py.
SMOOTHING_WIDTHS = (1, 5, 13, 25)  # hours; a sparse stream shows only coarse shapes
RECENT_CYCLES = 7  # also tried alone, so that a new or changed cycle is learnt within days
HOURLY_NOISE = 0.05  # in standard deviations: hours differ this much however many records they have
OUTLIER_STANDARD_ERRORS, OUTLIER_FRACTION = 3.5, 0.25
MIN_CALENDAR_SIGNIFICANCE, MIN_OTHER_SIGNIFICANCE = 3, 4.5  # standard deviations of the chi-squared statistic
KNOWN_PERIOD_DISCOUNT = 2.5  # from those, so that a weak cycle is not dropped and found again
_MIN_STRUCTURE_SIGNIFICANCE = 2.5  # for a search to be worth its time
SIMPLICITY_FACTOR = 1.05  # a longer period must explain this much more
_MIN_SLOPE = 0.5  # of a cycle that shows the shape
_MIN_PERIOD_WIDTHS = 4
_ITERATIONS = 2
_EPSILON = 1e-9
_CHI_SQUARED_MEDIAN = 0.455  # with one degree of freedom


class _Folding(NamedTuple):
    values: Series  # one row per cycle, less the row's mean
    weights: Series
    width: int  # of the smoothing
    min_significance: float


class Cycle(NamedTuple):
    shape: Series  # one value per hour; the last is for the last hour of the series
    cycle_count: int
    standard_error: float  # of a typical value of the shape
    inliers: NDArray[np.bool_]  # which of the last `cycle_count` cycles' hours follow the shape
    explained_variance: float  # per hour, after a penalty for the number of values


def has_structure(means: Series, counts: Series) -> NDArray[np.bool_]:
    """Return whether each column of `means` varies more than sampling noise does, over hours or longer blocks."""
    is_structured = np.zeros(means.shape[1], np.bool_)
    deviations = (means - counts @ means / max(counts.sum(), 1)) * counts[:, None]
    for width in SMOOTHING_WIDTHS:
        starts = np.arange(0, len(counts), width)
        block_counts = np.add.reduceat(counts, starts)
        statistics = 1 / np.maximum(block_counts, 1) @ np.add.reduceat(deviations, starts) ** 2
        freedom = np.count_nonzero(block_counts)
        is_structured |= statistics > freedom + _MIN_STRUCTURE_SIGNIFICANCE * math.sqrt(2 * freedom)
    return is_structured


def find_cycle(means: Series, counts: Series, known_period: int = 0) -> Cycle | None:
    """Return the significant cycle that explains most, if there is one. A known period needs less proof to stay."""
    best, smoothed = None, {width: _smooth(means, counts, width) for width in SMOOTHING_WIDTHS}
    for period in sorted({*CALENDAR_PERIODS, *_find_candidate_periods(means, counts)}):
        available_count = len(means) // period
        if available_count < _get_min_cycle_count(period):
            continue
        recent_count = min(available_count, max(RECENT_CYCLES, WEEK_HOURS // period))
        widths = [width for width in SMOOTHING_WIDTHS if _MIN_PERIOD_WIDTHS * (width - 1) < period]
        significance = MIN_CALENDAR_SIGNIFICANCE if period in CALENDAR_PERIODS else MIN_OTHER_SIGNIFICANCE
        significance -= KNOWN_PERIOD_DISCOUNT * (period == known_period)
        foldings = [
            _Folding(*_fold(*smoothed[width], period, count), width, significance)
            for count in {available_count, recent_count}
            for width in widths
        ]
        # The plain mean screens the foldings, since the robust one costs twenty times as much.
        screened = [fit for folding in foldings if (fit := _fit_plain_cycle(folding))]
        if screened:
            cycle = _fit_robust_cycle(max(screened, key=lambda pair: pair[0])[1])
            if cycle and (not best or cycle.explained_variance > SIMPLICITY_FACTOR * best.explained_variance):
                best = cycle
    return best


def _get_min_cycle_count(period: int) -> int:
    return MIN_CALENDAR_CYCLES if period in CALENDAR_PERIODS else MIN_OTHER_CYCLES


def _find_candidate_periods(means: Series, counts: Series) -> list[int]:
    """Return the periods at whose multiples the series, and its hourly change, correlate most with themselves."""
    weights = _get_weights(counts)
    deviations = (means - np.average(means, weights=weights + _EPSILON)) * np.sqrt(weights)
    periods = np.arange(2, min(len(means) // MIN_OTHER_CYCLES, MAX_PERIOD) + 1)
    lags = np.outer(periods, np.arange(1, RECENT_CYCLES + 1)).clip(max=len(means))
    candidates = []
    for series in (deviations, np.diff(deviations, prepend=deviations[0])) if len(periods) else ():
        products = np.append(np.correlate(series, series, "full")[len(series) - 1 :], 0)
        pair_counts = (len(series) - lags).sum(axis=1)
        correlations = products[lags].sum(axis=1) / pair_counts / max(series.var(), 1e-9)
        candidates.append(int(periods[np.argmax(correlations - 2 / np.sqrt(pair_counts))]))
    return candidates


def _smooth(means: Series, counts: Series, width: int) -> tuple[Series, Series]:
    """Return the moving means over `width` hours, and their weights."""
    total_counts = np.convolve(counts, np.ones(width), "same")
    return np.convolve(means * counts, np.ones(width), "same") / np.maximum(total_counts, 1), _get_weights(total_counts)


def _fold(means: Series, weights: Series, period: int, cycle_count: int) -> tuple[Series, Series]:
    values, weights = (series[-period * cycle_count :].reshape(cycle_count, period) for series in (means, weights))
    levels = (weights * values).sum(axis=1) / (weights.sum(axis=1) + _EPSILON)
    return values - levels[:, None], weights


def _fit_plain_cycle(folding: _Folding) -> tuple[float, _Folding] | None:
    phase_weights = folding.weights.sum(axis=0)
    shape = (folding.weights * folding.values).sum(axis=0) / (phase_weights + 1)
    explained_variance = _compute_explained_variance(folding, shape, phase_weights, 1.0)
    return (explained_variance, folding) if explained_variance else None


def _fit_robust_cycle(folding: _Folding) -> Cycle | None:
    values, weights, width, _ = folding
    cycle_count, period = values.shape
    levels = np.zeros(cycle_count)
    for _ in range(_ITERATIONS):
        shape, inliers = _compute_robust_means(values - levels[:, None], weights)
        is_repeated = (inliers & (weights > 0)).sum(axis=0) >= _get_min_cycle_count(period)
        shape *= is_repeated  # with gaps in the series, one event could otherwise decide its phase
        residuals = values - levels[:, None] - shape
        levels += _compute_robust_means(residuals.T, weights.T)[0]

    errors = (residuals * np.sqrt(weights)).ravel()
    if np.count_nonzero(errors) <= period:
        return None
    variance = np.median(errors[errors != 0] ** 2) / _CHI_SQUARED_MEDIAN * cycle_count / (cycle_count - 1)
    bounded = errors.clip(-2 * math.sqrt(variance), 2 * math.sqrt(variance))
    correlation = min(max(bounded[width:] @ bounded[:-width] / (bounded @ bounded), 0), 0.9)
    variance = max(variance * (1 + correlation) / (1 - correlation), 1)

    phase_weights = (weights * inliers * is_repeated).sum(axis=0)
    if not phase_weights.any() or not _is_supported_by_most_cycles(folding, shape):
        return None
    shape -= np.average(shape, weights=phase_weights + _EPSILON)
    explained_variance = _compute_explained_variance(folding, shape, phase_weights, variance)
    standard_error = math.sqrt(variance / np.mean(phase_weights[phase_weights > 0]))
    return (
        Cycle(shape, cycle_count, standard_error, inliers.ravel(), explained_variance) if explained_variance else None
    )


def _is_supported_by_most_cycles(folding: _Folding, shape: Series) -> bool:
    """Regress each cycle on `shape`. Two steps can agree by chance, but then the other cycles lack the shape."""
    values, weights = folding.values, folding.weights
    centred = shape - (weights @ shape / (weights.sum(axis=1) + _EPSILON))[:, None]
    precisions = (weights * centred**2).sum(axis=1) + _EPSILON
    slopes = (weights * centred * values).sum(axis=1) / precisions
    supporting_count = int((slopes > _MIN_SLOPE).sum())
    contradicting_count = np.count_nonzero(
        slopes + OUTLIER_STANDARD_ERRORS * np.sqrt(folding.width / precisions) < _MIN_SLOPE
    )
    return bool(supporting_count >= max(_get_min_cycle_count(len(shape)), 2 * int(contradicting_count) + 1))


def _compute_explained_variance(
    folding: _Folding, shape: Series, phase_weights: Series, noise_variance: float
) -> float:
    """Return the variance per hour that `shape` explains, less Mallows's penalty, or zero if it is not significant."""
    statistic = phase_weights @ shape**2 / folding.width / noise_variance
    freedom = np.count_nonzero(phase_weights) / folding.width
    if statistic < max(freedom + folding.min_significance * (math.sqrt(2 * freedom) + 2), 2 * freedom):
        return 0.0
    return float((statistic - 2 * freedom) * noise_variance * folding.width / folding.weights.sum())


def _get_weights(counts: Series) -> Series:
    """Return the reciprocal of the variance of a mean of `counts` scores."""
    return counts / (1 + counts * HOURLY_NOISE**2)


def _compute_robust_means(values: Series, weights: Series) -> tuple[Series, NDArray[np.bool_]]:
    """Return each column's weighted mean over the values near its median, and which values those are.

    A further value of zero, with half the usual weight, decides ties: of two that disagree, the smaller is taken.
    """
    tie_weights = weights.sum(axis=0) / np.maximum(np.count_nonzero(weights, axis=0), 1) / 2
    all_values, all_weights = np.vstack([values, np.zeros_like(tie_weights)]), np.vstack([weights, tie_weights])
    order, columns = np.argsort(all_values, axis=0), np.arange(values.shape[1])
    cumulative_weights = all_weights[order, columns].cumsum(axis=0)
    medians = all_values[order[(cumulative_weights < cumulative_weights[-1] / 2).sum(axis=0), columns], columns]
    inliers = (np.abs(values - medians) - OUTLIER_FRACTION * np.abs(medians)) * np.sqrt(
        weights
    ) < OUTLIER_STANDARD_ERRORS
    return (weights * inliers * values).sum(axis=0) / ((weights * inliers).sum(axis=0) + 1), inliers
