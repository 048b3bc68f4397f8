"""Fits a version's baseline at the end of a warm-up, and starts or restarts its detectors."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.baseline.estimator import merge_pending
from driftwire.models.margins.baseline.long_run_variance import (
    LONG_RUN_VARIANCE,
    LongRunVariance,
    estimate_inflation,
    update_long_run_variance,
)
from driftwire.models.margins.baseline.rescoring import rescore_predictions
from driftwire.models.margins.baseline.scoring import fit_scorer
from driftwire.models.margins.baseline.sufficient_statistics import create_statistics
from driftwire.models.margins.detectors import a_distance, accuracy, class_mix, selection
from driftwire.models.margins.detectors.threshold import reset_rate
from driftwire.models.margins.incidents.examples import clear_examples
from driftwire.models.margins.labels.calibration import BIN_COUNT
from driftwire.models.margins.patterns.adjustment import (
    correct_bias,
    discard_cycles,
    discard_times,
    is_warmup_in_burst,
    register_warmup,
)
from driftwire.models.margins.patterns.near_duplicates import find_repeated_requests
from driftwire.models.margins.predictions import WINDOW_LENGTH, get_buffered_predictions, get_latest_predictions
from driftwire.models.margins.record_update import refresh_version
from driftwire.models.margins.signals import CONFIDENCE, SignalVector
from driftwire.models.margins.state import Version
from driftwire.models.runtime.jit import jit_kernel
from driftwire.models.runtime.state import clear_record

WARMUP_LENGTH = 200  # predictions; chosen by hand, and at most WINDOW_LENGTH

# These are chosen by hand, and the first two are in standard deviations.
_MAX_CORRECTED_BIAS = 0.25  # beyond this, the quantiles are too far from the other traffic to rank it well
_MAX_UNEXPLAINED_SHIFT = 0.35  # beyond this, the stream has also changed, and a new baseline would hide that
_MAX_INFLATION_RATIO = 0.7  # of a new estimate to the old; a higher one may come from a change among its predictions
_MIN_REFIT_COUNT = 100
_MAX_WARMUP_LENGTH = 2000  # repeated requests prolong a warm-up to this at most


def fit_baseline(version: Version, predictions: NDArray[np.void] | None = None) -> None:
    """Make `predictions`, by default the latest ones, the baseline, replacing any earlier one."""
    baseline, calibration = version.baseline, version.calibration
    if predictions is None:
        predictions = get_latest_predictions(version.recent, WARMUP_LENGTH)
        distinct = predictions[~find_repeated_requests(predictions)]
        if len(distinct) >= _MIN_REFIT_COUNT:
            predictions = distinct
        elif version.recent["count"] < _MAX_WARMUP_LENGTH:
            version.header["warmup_end"] = version.recent["count"] + _MIN_REFIT_COUNT
            return
    if baseline["committed"]["count"]:
        clear_record(baseline)
    predictions["is_near_duplicate"] = False  # that was by the previous baseline
    register_warmup(version.patterns, version.history, predictions)
    fit_scorer(baseline["scorer"], predictions)

    bin_offset = BIN_COUNT * int(baseline["scorer"]["has_variance"])
    if bin_offset != calibration["bin_offset"]:  # confidence is now in another unit
        clear_record(calibration)
        calibration["bin_offset"] = bin_offset
        a_distance.reset(version.detectors.a_distance)

    scores = rescore_predictions(baseline, predictions, bin_offset, baseline["committed"])
    mean = (baseline["committed"]["score_sums"] / len(predictions)).astype(np.float32)
    _fit_long_run_variance(baseline["long_run_variance"], scores, mean, baseline["inflation"])
    first_count = version.recent["count"] - len(predictions) + 1
    reset_rate(version.detectors.selection["rate"], predictions["time"].min(), first_count)
    version.header["warmup_end"] = 0
    start_monitoring(version)


def remove_batch_jobs(version: Version, biases: SignalVector) -> bool:
    """Correct a baseline whose mean a job's records have moved by `biases`. Return whether it was fitted anew."""
    recent = get_buffered_predictions(version.recent)
    background = recent[~recent["is_burst"] & ~recent["is_near_duplicate"]]
    is_unrepresentative = np.abs(biases).max() > _MAX_CORRECTED_BIAS or is_warmup_in_burst(version.patterns)
    if is_unrepresentative and len(background) >= _MIN_REFIT_COUNT:
        scores = rescore_predictions(
            version.baseline, background, version.calibration["bin_offset"], create_statistics()
        )
        if np.abs(scores.mean(axis=0) - version.baseline["mean"] + biases).max() < _MAX_UNEXPLAINED_SHIFT:
            version.incident["is_open"] = False
            discard_cycles(version.patterns, version.history)  # they may be the job's, and are in the previous units
            background["offsets"] = 0
            fit_baseline(version, background)
            return True
    correct_bias(version.patterns, biases)
    reestimate_long_run_variance(version)
    return False


def reestimate_long_run_variance(version: Version) -> None:
    """Estimate the long-run variance anew, because a pattern now explains what inflated it."""
    recent = get_buffered_predictions(version.recent)
    if version.header["warmup_end"] or not len(background := recent[~recent["is_burst"]]):
        return
    scores = rescore_predictions(version.baseline, background, version.calibration["bin_offset"], create_statistics())
    estimate, inflation = np.zeros(1, LONG_RUN_VARIANCE)[0], np.zeros_like(version.baseline["inflation"])
    _fit_long_run_variance(estimate, scores, scores.mean(axis=0), inflation)
    if inflation[CONFIDENCE] < version.baseline["inflation"][CONFIDENCE] * _MAX_INFLATION_RATIO:
        version.baseline["long_run_variance"] = estimate


def start_monitoring(version: Version) -> None:
    """Test later predictions against the baseline, taking the stream as in control now."""
    time = version.header["last_time"]
    selection.start_detectors(version.detectors, version.baseline)
    class_mix.reset(version.baseline["class_mix"])
    version.incident["in_control_time"] = time
    version.incident["in_control_count"] = version.recent["count"]
    refresh_version(version, time)


def restart_warmup(version: Version) -> None:
    """Close any incident, and refit as soon as there are enough predictions from after its onset."""
    incident = version.incident
    first_count = incident["onset_count"] if incident["is_open"] else 0
    version.header["warmup_end"] = max(first_count + WARMUP_LENGTH, version.recent["count"] + 1)
    incident["is_open"] = False
    selection.discard_history(version.detectors)


def discard_observations(version: Version) -> None:
    """Warm up again, without the accuracy measured so far, as the version's scores have another meaning."""
    count = version.recent["count"]
    if count > 1:  # the latest prediction already had the new meaning
        restart_warmup(version)
        version.header["warmup_end"] = count + WARMUP_LENGTH
        version.header["misread_count"] = count - 1
        version.header["unknown_label_count"] = version.header["unscorable_label_count"] = 0
        version.header["score_kind"]["outlier_count"] = 0
        totals = {name: version.accuracy[name] * (count >= WINDOW_LENGTH) for name in ("label_count", "correct_count")}
        clear_record(version.calibration)
        clear_record(version.accuracy)
        for name, total in totals.items():  # totals that a window has reported must not fall
            version.accuracy[name] = total


def start_from_reference(version: Version, time: int) -> None:
    """Prepare a version that has had only reference records for its first live record, at `time`."""
    header = version.header
    has_baseline = not header["warmup_end"]
    header["warmup_end"] = min(header["warmup_end"], WARMUP_LENGTH)
    version.recent["count"] = 0
    if time < header["last_time"]:
        discard_times(version.patterns, version.history)
    header["last_time"] = time
    header["reported_label_count"] = header["reported_correct_count"] = 0
    header["has_label_share"] = header["score_kind"]["has_early_rows"] = False
    header["misread_count"] = header["unknown_label_count"] = header["unscorable_label_count"] = 0
    accuracy.reset(version.accuracy)
    accuracy.reset_totals(version.accuracy)
    clear_examples(version.examples)
    selection.discard_evidence(version.detectors)
    version.detectors.selection["peak_evidence"] = 0
    reset_rate(version.detectors.selection["rate"])
    if has_baseline:
        clear_record(version.incident)
        merge_pending(version.baseline)
        start_monitoring(version)


@jit_kernel
def _fit_long_run_variance(
    state: LongRunVariance, scores: NDArray[np.float32], mean: SignalVector, inflation: SignalVector
) -> None:
    for row in range(len(scores)):
        update_long_run_variance(state, scores[row], mean)
    estimate_inflation(state, inflation)
