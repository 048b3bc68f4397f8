"""Updates one version's baseline and detectors with a prediction or a label that has passed the join."""

from driftwire.models.margins import actions
from driftwire.models.margins.baseline.estimator import compute_commit_interval, merge_pending, refresh_estimates
from driftwire.models.margins.baseline.long_run_variance import update_long_run_variance
from driftwire.models.margins.baseline.scoring import Scorer, compute_scores
from driftwire.models.margins.baseline.sufficient_statistics import add_prediction, merge_statistics
from driftwire.models.margins.detectors import accuracy, class_mix, second_change, selection
from driftwire.models.margins.incidents.recovery import add_recovery_outcome, update_recovery_evidence
from driftwire.models.margins.labels.calibration import add_outcome
from driftwire.models.margins.patterns.adjustment import adjust_scores, advance_hour, register_window
from driftwire.models.margins.patterns.arrivals import update_arrivals
from driftwire.models.margins.patterns.history import quantize_score
from driftwire.models.margins.patterns.near_duplicates import update_near_duplicates
from driftwire.models.margins.predictions import WINDOW_LENGTH, Prediction, RecentPredictions, compute_confidence
from driftwire.models.margins.rollouts.schedule import is_check_due
from driftwire.models.margins.signals import CONFIDENCE, SIGNAL_COUNT, SignalVector
from driftwire.models.margins.state import Version
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel
from driftwire.models.times import DAY, HOUR

# These are chosen by hand. Counts and intervals are in predictions, and each interval divides WINDOW_LENGTH.
_REFRESH_INTERVAL = 125
_FAST_REFRESH_INTERVAL = 25  # while the baseline is small or the evidence is high
_FAST_REFRESH_MAX_COUNT = 2000
_FAST_REFRESH_MIN_EVIDENCE = 8
_MAX_PENDING_COUNT = 20_000  # beyond this, pending predictions are committed even if the evidence stays high
_MIN_RECOVERY_LENGTH = 200
_MIN_RECOVERY_DURATION = 2 * HOUR  # where short excursions recur, since one of them may cancel the change
_MAX_CYCLE_INCIDENT_DURATION = 7 * DAY  # a younger incident may be a cycle that is still to be learnt
_MAX_EXCURSION_DURATION = 12 * HOUR  # a longer incident is a new level, from which excursions are measured
_EXAMPLE_THRESHOLD_DIVISOR = 3  # a new peak of evidence above a third of the threshold makes its record an example


@jit_internal
def observe_prediction(version: Version, time: int) -> bool:
    """Take the prediction just appended to `version.recent`. Return whether it is an example of a possible change."""
    header, baseline, incident, detectors = version.header, version.baseline, version.incident, version.detectors
    prediction = version.recent["buffer"][(version.recent["count"] - 1) % WINDOW_LENGTH]
    is_incident_open = incident["is_open"]
    inflation = max(float(baseline["inflation"][CONFIDENCE]), 1.0)  # it is zero until there is a baseline
    has_margin = not prediction["is_class_only"]
    if has_margin and selection.observe_confidence(
        detectors, compute_confidence(prediction), inflation, is_incident_open
    ):
        header["pending_actions"] |= actions.FIT_TILES
    patterns = version.patterns
    prediction["is_burst"] = update_arrivals(patterns["arrivals"], time)
    prediction["is_near_duplicate"] = False
    if time // HOUR > patterns["current_hour"]["hour"] or not patterns["current_hour"]["has_started"]:
        header["pending_actions"] |= advance_hour(patterns, version.history, time // HOUR, baseline["inflation"])
        if not header["warmup_end"]:
            refresh_version(version, time)
    if header["warmup_end"]:
        _store_offsets(prediction, patterns["seasonality"]["offsets"])
        if version.recent["count"] >= header["warmup_end"]:
            header["pending_actions"] |= actions.FIT_BASELINE
        return False
    if not _compute_adjusted_scores(version, prediction, time):
        return False

    scores, mean = version.recent["latest_scores"], baseline["mean"]
    add_prediction(baseline["pending"], prediction, scores, version.calibration["bin_offset"])
    evidence = selection.observe_scores(detectors, scores, mean, is_incident_open)
    threshold = detectors.selection["threshold"]
    if baseline["class_mix"]["tested_count"]:
        evidence = max(evidence, _observe_class(version, prediction))
    if is_incident_open:
        detectors.selection["peak_evidence"] = max(detectors.selection["peak_evidence"], evidence)
        return _observe_incident(version, time)
    if evidence > threshold:
        header["pending_actions"] |= actions.OPEN_INCIDENT
    elif not (patterns["is_batch_record"] or patterns["seasonality"]["has_excursions"]):
        update_long_run_variance(baseline["long_run_variance"], scores, mean)

    if evidence > detectors.selection["peak_evidence"]:
        detectors.selection["peak_evidence"] = evidence
        return bool(_EXAMPLE_THRESHOLD_DIVISOR * evidence > threshold)
    return False


@jit_internal
def _observe_class(version: Version, prediction: Prediction) -> float:
    """Return the evidence that one class's share has left the baseline, on the selected detector's scale."""
    state, offsets, detectors = version.baseline["class_mix"], version.patterns["offsets"], version.detectors
    code = as_int64(prediction["class_code"])
    if version.recent["count"] % WINDOW_LENGTH == 0:
        class_mix.update_dispersion(state, version.recent["buffer"])
    relative_evidence = class_mix.update(state, code, offsets) / detectors.selection["log_run_length"]
    if not version.incident["is_open"]:
        return float(relative_evidence * detectors.selection["threshold"])
    class_mix.update_recovery_evidence(state, code, offsets)
    if relative_evidence > 1:
        version.header["pending_actions"] |= actions.CHECK_SECOND_CHANGE
    return 0.0


@jit_internal
def _compute_adjusted_scores(version: Version, prediction: Prediction, time: int) -> bool:
    """Fill `latest_scores`, less the recurring patterns. Return False for a near-duplicate, which is no evidence."""
    baseline, patterns, incident = version.baseline, version.patterns, version.incident
    committed, mean_gap = baseline["committed"], patterns["arrivals"]["mean_gap"]
    prediction["is_near_duplicate"] = update_near_duplicates(
        patterns["near_duplicates"],
        time,
        prediction["abs_margin"],
        as_int64(prediction["class_code"]),
        committed["class_counts"][prediction["class_code"]] / committed["count"],
        baseline["scorer"]["margin_quantiles"],
        prediction["is_burst"],
        mean_gap,
    )
    prediction["is_near_duplicate"] &= prediction["is_class_only"] == baseline["scorer"]["is_class_only"]
    if prediction["is_near_duplicate"]:
        return False
    scores, mean = version.recent["latest_scores"], baseline["mean"]
    compute_scores(baseline["scorer"], prediction, mean, scores)
    is_lasting = incident["is_open"] and time - incident["onset_time"] > _MAX_EXCURSION_DURATION
    level = version.detectors.second_change["level"] if is_lasting else mean
    version.header["pending_actions"] |= adjust_scores(
        patterns, version.history, time, scores, mean, level, baseline["inflation"], prediction["is_burst"]
    )
    _store_offsets(prediction, patterns["offsets"])
    return True


@jit_internal
def _store_offsets(prediction: Prediction, offsets: SignalVector) -> None:
    for signal in range(SIGNAL_COUNT):
        prediction["offsets"][signal] = quantize_score(offsets[signal])


@jit_internal
def _observe_incident(version: Version, time: int) -> bool:
    """Test the latest scores for a recovery and for a further change. Return whether they are an example of one."""
    header, baseline, incident, detectors = version.header, version.baseline, version.incident, version.detectors
    patterns, scores = version.patterns, version.recent["latest_scores"]
    patterns["has_had_incident"] |= time - incident["onset_time"] < _MAX_CYCLE_INCIDENT_DURATION
    if patterns["is_batch_record"]:  # a job's allowance may hide the change
        return False
    threshold = detectors.selection["log_run_length"]
    example_level = threshold / _EXAMPLE_THRESHOLD_DIVISOR
    evidence = second_change.update(
        detectors.second_change, detectors.second_change_sums, scores, threshold, example_level
    )
    update_recovery_evidence(incident, time, scores, baseline["mean"], baseline["inflation"])
    min_duration = _MIN_RECOVERY_DURATION * patterns["seasonality"]["has_excursions"]
    is_long = (
        incident["recovery_length"] >= _MIN_RECOVERY_LENGTH and time - incident["recovery_start_time"] >= min_duration
    )
    if evidence > threshold:
        header["pending_actions"] |= actions.CHECK_SECOND_CHANGE
    elif is_long and selection.is_recovery_significant(detectors, incident["recovery_evidence"]):
        header["pending_actions"] |= actions.CHECK_RECOVERY
    elif version.recent["count"] >= incident["next_review_count"]:
        header["pending_actions"] |= actions.REVIEW_INCIDENT
    return evidence > 0


@jit_internal
def observe_outcome(
    version: Version, confidence_bin: int, class_code: int, is_correct: bool, time: int, prediction_time: int
) -> None:
    """Take the result of comparing a label with one of the version's predictions."""
    settings = version.settings
    add_outcome(version.calibration, confidence_bin, class_code, is_correct, prediction_time)
    add_recovery_outcome(version.incident, is_correct, prediction_time)
    inflation = max(float(version.baseline["inflation"][CONFIDENCE]), 1.0)
    interval = settings["false_alarm_interval"]
    if accuracy.update(version.accuracy, is_correct, time, interval, inflation, settings["stepd_threshold"]):
        version.header["pending_actions"] |= actions.REPORT_ACCURACY
    if is_check_due(version.header["comparison"]["next_label_count"], version.accuracy["label_count"]):
        version.header["pending_actions"] |= actions.COMPARE_VERSIONS
    version.header["has_new_status"] = True


@jit_internal
def is_refresh_due(prediction_count: int, peak_evidence: float) -> bool:
    if prediction_count % _FAST_REFRESH_INTERVAL:
        return False
    is_fast = prediction_count < _FAST_REFRESH_MAX_COUNT or peak_evidence > _FAST_REFRESH_MIN_EVIDENCE
    return is_fast or prediction_count % _REFRESH_INTERVAL == 0


@jit_kernel
def refresh_version(version: Version, time: int) -> None:
    """Update the baseline's estimates and the threshold, and commit pending predictions that are in control."""
    header, settings, baseline, incident = version.header, version.settings, version.baseline, version.incident
    count = version.recent["count"]
    refresh_estimates(baseline, version.patterns["seasonality"], settings["margin_tolerance"], not incident["is_open"])
    interval = settings["false_alarm_interval"]
    is_in_control = selection.refresh_detectors(version.detectors, baseline, interval, time, count)
    has_named_class = version.recent["buffer"][(count - 1) % WINDOW_LENGTH]["class_key"] != 0
    is_class_tested = selection.is_cusum_selected(version.detectors) or baseline["scorer"]["is_class_only"]
    if not is_class_tested:
        baseline["class_mix"]["tested_count"] = 0
    elif has_named_class or baseline["class_mix"]["tested_count"]:
        class_mix.set_baseline(baseline["class_mix"], baseline, settings["margin_tolerance"], incident["is_open"])
        is_in_control &= class_mix.is_in_control(baseline["class_mix"])
    if incident["is_open"]:
        detectors, amplitudes = version.detectors, version.patterns["seasonality"]["amplitudes"]
        second_change.set_baseline(detectors.second_change, detectors.second_change_sums, baseline, amplitudes)
    if incident["is_open"] or header["pending_actions"]:
        return
    if is_in_control or baseline["pending"]["count"] > _MAX_PENDING_COUNT:
        incident["in_control_time"] = time
        incident["in_control_count"] = count
        if count % WINDOW_LENGTH == 0:
            if count // WINDOW_LENGTH % compute_commit_interval(baseline, version.patterns["arrivals"]["mean_gap"]):
                merge_statistics(baseline["pending"], 0.0, baseline["pending"], 0.0)
            else:
                merge_pending(baseline)
                register_window(version.patterns, version.history, version.recent["buffer"])
            if _have_fields_changed(version.recent, baseline["scorer"]):
                header["pending_actions"] |= actions.FIT_BASELINE


@jit_internal
def _have_fields_changed(recent: RecentPredictions, scorer: Scorer) -> bool:
    """Return whether a whole window has an optional field that the baseline lacks, or lacks one that it has."""
    variance_matches = norm_matches = margin_matches = False
    for index in range(WINDOW_LENGTH):
        prediction = recent["buffer"][index]
        variance_matches |= (prediction["variance"] > 0) == scorer["has_variance"]
        norm_matches |= (prediction["squared_norm"] > 0) == scorer["has_norm"]
        margin_matches |= prediction["is_class_only"] == scorer["is_class_only"]
    return not (variance_matches and norm_matches and margin_matches)
