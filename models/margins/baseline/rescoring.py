"""Recomputes the scores of recent predictions, which are not stored."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.baseline.estimator import Baseline
from driftwire.models.margins.baseline.scoring import compute_scores
from driftwire.models.margins.baseline.sufficient_statistics import Statistics, add_prediction
from driftwire.models.margins.patterns.history import SCORE_UNIT
from driftwire.models.margins.signals import SIGNAL_COUNT
from driftwire.models.runtime.jit import jit_kernel


def rescore_predictions(
    baseline: Baseline, predictions: NDArray[np.void], bin_offset: int, statistics: Statistics
) -> NDArray[np.float32]:
    """Add `predictions` to `statistics`, and return their scores, less the recurring patterns.

    A near-duplicate is not added, and its scores are the baseline's mean.
    """
    scores = np.empty((len(predictions), SIGNAL_COUNT), np.float32)
    _fill_scores(baseline, predictions, bin_offset, statistics, scores)
    return scores


@jit_kernel
def _fill_scores(
    baseline: Baseline,
    predictions: NDArray[np.void],
    bin_offset: int,
    statistics: Statistics,
    scores: NDArray[np.float32],
) -> None:
    for row in range(len(scores)):
        prediction = predictions[row]
        compute_scores(baseline["scorer"], prediction, baseline["mean"], scores[row])
        for signal in range(SIGNAL_COUNT):
            adjusted_score = scores[row, signal] - SCORE_UNIT * prediction["offsets"][signal]
            scores[row, signal] = baseline["mean"][signal] if prediction["is_near_duplicate"] else adjusted_score
        if not prediction["is_near_duplicate"]:
            add_prediction(statistics, prediction, scores[row], bin_offset)
