"""One version's baseline. It is fitted to the warm-up, and takes more predictions while the stream is in control."""

import numpy as np

from driftwire.models.margins.baseline.long_run_variance import LONG_RUN_VARIANCE, estimate_inflation
from driftwire.models.margins.baseline.scoring import SCORER
from driftwire.models.margins.baseline.sufficient_statistics import STATISTICS, merge_statistics
from driftwire.models.margins.detectors.class_mix import CLASS_MIX
from driftwire.models.margins.patterns.seasonality import SeasonalityState
from driftwire.models.margins.signals import SIGNAL_COUNT
from driftwire.models.runtime.jit import jit_internal, jit_kernel
from driftwire.models.times import DAY

# The baseline size at which half of `margin_tolerance` applies; chosen by hand. A smaller baseline adapts to a
# trivial shift by itself.
_HALF_TOLERANCE_COUNT = 5000
_MAX_COMMITTED_COUNT = 1_000_000  # well below the count at which float32 sums stop growing
_MIN_MEMORY = 14 * DAY  # that a full baseline spans; with less, it would follow a slow change

BASELINE = np.dtype(
    [
        ("class_mix", CLASS_MIX),  # its last field is read for every prediction, as `mean` is
        ("mean", np.float32, SIGNAL_COUNT),
        ("inflation", np.float32, SIGNAL_COUNT),  # see `long_run_variance`
        ("scorer", SCORER),
        ("long_run_variance", LONG_RUN_VARIANCE),
        ("pending", STATISTICS),  # not yet known to be in control; during an incident, the changed stream
        ("committed", STATISTICS),
        ("covariance", np.float32, SIGNAL_COUNT * SIGNAL_COUNT),  # the lower triangle, row-major
        ("lower_tolerance", np.float32, SIGNAL_COUNT),  # how far from the mean a signal may be at this hour
        ("upper_tolerance", np.float32, SIGNAL_COUNT),
    ],
    align=True,
)

type Baseline = np.void


@jit_internal
def refresh_estimates(
    baseline: Baseline, seasonality: SeasonalityState, tolerance: float, include_pending: bool
) -> None:
    """Recompute the mean, covariance, inflation and tolerances from the accumulated statistics."""
    committed, pending = baseline["committed"], baseline["pending"]
    mean, covariance = baseline["mean"], baseline["covariance"]
    count = committed["count"] + include_pending * pending["count"]
    tolerance *= count / (count + _HALF_TOLERANCE_COUNT)
    estimate_inflation(baseline["long_run_variance"], baseline["inflation"])
    for signal in range(SIGNAL_COUNT):
        mean[signal] = (committed["score_sums"][signal] + include_pending * pending["score_sums"][signal]) / count
        for other in range(signal + 1):
            index = signal * SIGNAL_COUNT + other
            total = committed["score_product_sums"][index] + include_pending * pending["score_product_sums"][index]
            covariance[index] = total / count - mean[signal] * mean[other]
        # Ties and rare classes give a small variance but long tails, so a score is never scaled up.
        diagonal = signal * SIGNAL_COUNT + signal
        variance = max(covariance[diagonal], 1)
        covariance[diagonal] = variance
        if seasonality["periods"][signal]:  # the error of the estimated cycle adds to the variance
            baseline["inflation"][signal] *= 1 + 1 / seasonality["cycle_counts"][signal]
        below, above = seasonality["ranges"][0, signal], seasonality["ranges"][1, signal]
        baseline["lower_tolerance"][signal] = tolerance + below
        baseline["upper_tolerance"][signal] = tolerance + above


@jit_internal
def compute_commit_interval(baseline: Baseline, mean_gap: float) -> int:
    """Return `n` such that a fast stream commits only every `n`th window, once its baseline is full."""
    if baseline["committed"]["count"] < _MAX_COMMITTED_COUNT:
        return 1
    return 1 + int(_MIN_MEMORY / (_MAX_COMMITTED_COUNT * max(mean_gap, 1.0)))


@jit_kernel
def merge_pending(baseline: Baseline) -> None:
    """Move the pending statistics into the committed ones."""
    committed, pending = baseline["committed"], baseline["pending"]
    merge_statistics(committed, min(_MAX_COMMITTED_COUNT / (committed["count"] + 1), 1.0), pending, 1.0)
    merge_statistics(pending, 0.0, pending, 0.0)
