"""Spearman's rank correlation of one series with many, and its summary over concepts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from scipy import special, stats

from driftwire.models.experiments.concept_drift.vectors import Floats

SIGNIFICANCE_LEVEL = 0.05  # two-sided, by convention
_MIN_OBSERVATIONS = 4  # chosen by hand
_SCORE_DECIMALS = 12  # rounding preserves ties between scores that differ only by floating-point error


class SpearmanResult(NamedTuple):
    rho: Floats
    p_value: Floats


class CorrelationSummary(Struct, frozen=True):
    """Statistics of the correlations that are defined, or NaN. The encoded field names are keys of `results.json`."""

    concept_count: int = field(name="concepts")
    mean_of_significant: float  # the statistic in the paper's Table 1
    share_significant: float
    mean: float


def compute_spearman(scores: Floats, signals: Floats) -> SpearmanResult:
    """Correlate `scores` with each row of `signals`, omitting the bins in which `scores` or the first row is NaN.

    The result is NaN for a series that is constant or too short. This is a vectorised `scipy.stats.spearmanr`.
    """
    is_observed = ~np.isnan(scores + signals[0])
    count = int(is_observed.sum())
    if count < _MIN_OBSERVATIONS:
        return SpearmanResult(np.full(len(signals), np.nan), np.full(len(signals), np.nan))
    series = np.vstack([scores.round(_SCORE_DECIMALS), signals])[:, is_observed]
    centred_ranks = stats.rankdata(series, axis=1) - (count + 1) / 2
    norms = np.sqrt((centred_ranks * centred_ranks).sum(axis=1))
    with np.errstate(invalid="ignore"):
        rho = (centred_ranks[1:] @ centred_ranks[0] / (norms[1:] * norms[0])).clip(-1, 1)
    degrees_of_freedom = count - 2
    return SpearmanResult(rho, special.betainc(degrees_of_freedom / 2, 0.5, 1 - rho * rho))  # two-sided t-test


def summarise_correlations(results: Sequence[SpearmanResult], signal_rows: slice) -> CorrelationSummary:
    """Summarise the correlations with `signal_rows`, over `results`, which has an element for each concept."""
    rho = np.concatenate([np.empty(0), *(result.rho[signal_rows] for result in results)])
    p_value = np.concatenate([np.empty(0), *(result.p_value[signal_rows] for result in results)])
    is_defined = ~np.isnan(rho)
    is_significant = p_value < SIGNIFICANCE_LEVEL
    return CorrelationSummary(
        concept_count=sum(not np.isnan(result.rho[signal_rows]).all() for result in results),
        mean_of_significant=_compute_mean(rho[is_significant]),
        share_significant=_compute_mean(is_significant[is_defined].astype(np.float64)),
        mean=_compute_mean(rho[is_defined]),
    )


def _compute_mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan
