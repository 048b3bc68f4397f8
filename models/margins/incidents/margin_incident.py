"""A `margin` incident opens at an alarm, is reviewed at intervals, and resolves when the stream recovers."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.incidents.findings import Finding, is_more_severe
from driftwire.models.margins.baseline.rescoring import rescore_predictions
from driftwire.models.margins.baseline.sufficient_statistics import Statistics, create_statistics, scale_statistics
from driftwire.models.margins.detectors import class_mix
from driftwire.models.margins.detectors.second_change import SecondChangeState
from driftwire.models.margins.detectors.selection import discard_evidence, start_second_change_detector
from driftwire.models.margins.incidents import class_shift, summaries
from driftwire.models.margins.incidents.accuracy_clauses import describe_recovered_accuracy
from driftwire.models.margins.incidents.context import Explanation, FindingContext
from driftwire.models.margins.incidents.examples import get_example_ids
from driftwire.models.margins.incidents.recovery import set_shift
from driftwire.models.margins.incidents.shift_analysis import ShiftAnalysis, store_baseline_accuracy
from driftwire.models.margins.predictions import WINDOW_LENGTH, get_buffered_predictions, get_latest_predictions
from driftwire.models.margins.record_update import refresh_version
from driftwire.models.margins.signals import CLASS, SignalVector
from driftwire.models.margins.state import Version
from driftwire.models.margins.warmup import start_monitoring

# These are chosen by hand. Lengths, ages and intervals are in predictions.
_MIN_REVIEW_INTERVAL, _MAX_REVIEW_INTERVAL = 100, 1000  # between these, the interval is twice the incident's age
_MAX_REFINEMENT_AGE = 1000  # after this, only a new class or a higher severity updates an incident
_RETAINED_SAMPLE_COUNT = 500  # a review down-weights the changed stream to this, so that it follows further changes
_MAX_REVIEWED_RECOVERY_LENGTH = 50  # a review is skipped during a longer possible recovery
_MAX_SMALL_BASELINE_COUNT = 1000
_MAX_RECOVERED_Z_SCORE = 1  # of what remains of the incident's shift
_SECOND_CHANGE_MIN_AGE = 2 * WINDOW_LENGTH
_SECOND_CHANGE_Z_SCORE = 4  # between the latest window and the rest of the incident
_MIN_CONTINUATION_COSINE = 0.7  # between a step and the incident's shift, for the step to be more of the same
_MIN_STEP, _MIN_ABRUPT_STEP = 0.3, 1.2  # in standard deviations: from a stable level, and from a moving one
_MIN_STABLE_COUNT, _TREND_Z_SCORE = 500, 2  # a level is stable after this many predictions without a trend
_SEVERITY_SHRINKAGE = 1.0  # standard errors, so that a few outliers do not page
_ONSET_PRIOR_LENGTH = 3  # penalises an onset among the last few predictions
_MAX_BUFFERED_ONSET_LENGTH = 0.7 * WINDOW_LENGTH  # an earlier onset may really precede the buffer


def open_incident(context: FindingContext) -> None:
    version, incident = context.version, context.version.incident
    count = int(version.recent["count"])
    store_baseline_accuracy(version.baseline, version.calibration, int(version.header["last_time"]))
    change_length = _estimate_change_length(version, version.baseline["mean"])
    if change_length > _MAX_BUFFERED_ONSET_LENGTH and count - incident["in_control_count"] > WINDOW_LENGTH:
        incident["onset_time"] = incident["in_control_time"]
        incident["onset_count"] = incident["in_control_count"]
    else:
        _set_onset(version, change_length)
    _report_change(context)


def check_second_change(context: FindingContext) -> None:
    """Give a distinct further change an incident of its own. A recovery, or more of the same change, gets none."""
    version, incident = context.version, context.version.incident
    if _has_class_alarm(version):
        _check_second_class_change(context)
        return
    detector = version.detectors.second_change.copy()
    level = detector["level"]
    start_second_change_detector(version.detectors)
    change_length = _estimate_change_length(version, level)
    sample = _summarise_latest(version, change_length)
    analysis = _analyse_sample(version, sample)
    previous_shift = level - version.baseline["mean"]
    step = (analysis.shift - previous_shift) * (np.abs(analysis.shift - previous_shift) > 2 * analysis.standard_error)
    moves_away = (np.abs(analysis.shift) > np.abs(previous_shift) + analysis.standard_error) | (
        analysis.shift * previous_shift < 0
    )
    if analysis.is_within_tolerance or not (moves_away & analysis.is_shifted & (step != 0)).any():
        return
    version.baseline["pending"] = sample
    finding = context.findings.get(context.get_subject("margin"))
    severity = analysis.compute_severity(context.options, _SEVERITY_SHRINKAGE)
    if _is_gradual(detector, step, change_length, incident["shift_direction"]) or (
        finding and is_more_severe(finding.severity, severity)
    ):
        review_incident(context)
    else:
        _set_onset(version, change_length)
        _report_change(context)


def _is_gradual(detector: SecondChangeState, step: NDArray[np.float64], length: int, direction: SignalVector) -> bool:
    """Return whether the `step` of the latest `length` predictions continues a trend, or the shift in `direction`."""
    size, earlier_count = float(np.linalg.norm(step)), max(int(detector["count"]) - length, 1)
    trend_z_score = (detector["residual_sums"] @ step / size - length * size) / np.sqrt(earlier_count)
    is_aligned = step @ direction > _MIN_CONTINUATION_COSINE * size
    is_unstable = trend_z_score > _TREND_Z_SCORE or (is_aligned and earlier_count < _MIN_STABLE_COUNT)
    return bool(size < _MIN_ABRUPT_STEP if is_unstable else is_aligned and size < _MIN_STEP)


def _has_class_alarm(version: Version) -> bool:
    return bool(version.baseline["class_mix"]["evidence"] > version.detectors.selection["log_run_length"])


def _check_second_class_change(context: FindingContext) -> None:
    """A class that leaves the baseline during an incident gets its own, unless that would be milder or the same."""
    version, state = context.version, context.version.baseline["class_mix"]
    change_length = _estimate_change_length(version, version.baseline["mean"])
    alarm_code = state["sums"].max(axis=0).argmax()
    class_mix.reset(state)
    sample = _summarise_latest(version, change_length)
    analysis = _analyse_sample(version, sample)
    finding, shift = context.findings.get(context.get_subject("margin")), analysis.class_shift
    if finding is None or shift is None or shift.code != alarm_code:
        return
    severity = analysis.compute_severity(context.options, _SEVERITY_SHRINKAGE)
    is_distinct = version.recent["count"] - change_length - version.incident["onset_count"] > _MIN_STABLE_COUNT
    is_other_class = not state["moved_odds_ratio"] or shift.code != state["moved_code"]
    if is_distinct and (
        is_more_severe(severity, finding.severity) or (is_other_class and severity == finding.severity)
    ):
        _set_onset(version, change_length)
        _report_change(context)
    else:
        review_incident(context)


def _set_onset(version: Version, change_length: int) -> None:
    version.incident["onset_time"] = get_latest_predictions(version.recent, change_length)["time"][0]
    version.incident["onset_count"] = version.recent["count"] - change_length
    version.baseline["pending"] = _summarise_latest(version, change_length)


def _report_change(context: FindingContext) -> None:
    """Open an incident for the change that `pending` holds."""
    version, incident = context.version, context.version.incident
    count = int(version.recent["count"])
    start_second_change_detector(version.detectors)
    incident["is_open"] = True
    incident["next_review_count"] = count + _MIN_REVIEW_INTERVAL
    incident["recovery_evidence"] = 0
    refresh_version(version, version.header["last_time"])

    analysis = _analyse_sample(version, version.baseline["pending"])
    set_shift(incident, analysis.shift * analysis.is_shifted)
    class_mix.reset(version.baseline["class_mix"])
    version.baseline["class_mix"]["moved_odds_ratio"] = 0
    class_shift.set_moved_class(version.baseline, analysis.class_shift)
    example_ids = [context.findings.trigger_id, *get_example_ids(version.examples, incident["onset_count"])]
    summary, explanation = _describe_shift(context, analysis, list(dict.fromkeys(example_ids)))
    severity = analysis.compute_severity(context.options, _SEVERITY_SHRINKAGE)
    context.open_incident("margin", int(incident["onset_time"]), severity, summary, explanation)


def review_incident(context: FindingContext) -> None:
    """Measure the shift again, and update the incident if that gives new information."""
    version, incident, baseline = context.version, context.version.incident, context.version.baseline
    count = int(version.recent["count"])
    age = count - int(incident["onset_count"])
    incident["next_review_count"] = count + min(max(2 * age, _MIN_REVIEW_INTERVAL), _MAX_REVIEW_INTERVAL)
    if incident["recovery_length"] > _MAX_REVIEWED_RECOVERY_LENGTH:
        return

    analysis = _analyse_sample(version, baseline["pending"])
    if analysis.count > _RETAINED_SAMPLE_COUNT and _is_baseline_error(version, analysis):
        _resolve_incident(context)
        return
    if age > _SECOND_CHANGE_MIN_AGE:
        latest_sample = _summarise_latest(version, WINDOW_LENGTH)
        latest = _analyse_sample(version, latest_sample)
        differs = np.abs(latest.shift - analysis.shift) > _SECOND_CHANGE_Z_SCORE * latest.standard_error
        if differs.any() and not latest.is_within_tolerance:
            baseline["pending"] = latest_sample
            analysis = latest
    set_shift(incident, analysis.shift * analysis.is_shifted)
    class_shift.set_moved_class(baseline, analysis.class_shift)
    if finding := context.findings.get(context.get_subject("margin")):
        _update_finding(context, finding, analysis, may_refine=age < _MAX_REFINEMENT_AGE)
    scale_statistics(baseline["pending"], min(_RETAINED_SAMPLE_COUNT / baseline["pending"]["count"], 1.0))


def check_recovery(context: FindingContext) -> None:
    """Resolve the incident if every signal is back within tolerance. Otherwise, review it as a second change."""
    version, incident = context.version, context.version.incident
    latest_sample = _summarise_latest(version, min(int(incident["recovery_length"]), WINDOW_LENGTH))
    analysis, direction = _analyse_sample(version, latest_sample), incident["shift_direction"]
    incident["recovery_length"] = 0
    remainder = analysis.compute_excess_z_score(direction, context.options.margin_tolerance)
    if analysis.is_within_tolerance and remainder > _MAX_RECOVERED_Z_SCORE:
        return  # a partial recovery, or an hour with a wide tolerance; later predictions will decide
    incident["recovery_evidence"] = 0
    if not analysis.is_within_tolerance:
        version.baseline["pending"] = latest_sample
        review_incident(context)
    elif class_mix.is_recovered(version.baseline["class_mix"]):
        _resolve_incident(context)


def _is_baseline_error(version: Version, analysis: ShiftAnalysis) -> bool:
    """Return whether a shift that persists is no more than the sampling error of a small baseline."""
    is_small = version.baseline["committed"]["count"] <= _MAX_SMALL_BASELINE_COUNT
    return bool(is_small and analysis.is_within_tolerance and not version.patterns["seasonality"]["has_excursions"])


def _resolve_incident(context: FindingContext) -> None:
    version = context.version
    version.incident["is_open"] = False
    scale_statistics(version.baseline["pending"], 0.0)
    discard_evidence(version.detectors)
    start_monitoring(version)
    accuracy_clause = describe_recovered_accuracy(context)
    context.resolve_if_open("margin", summaries.describe_recovery(context.metadata, accuracy_clause))


def _update_finding(context: FindingContext, finding: Finding, analysis: ShiftAnalysis, *, may_refine: bool) -> None:
    """With `may_refine`, a lower severity or a newly identified segment or genre is also worth an update."""
    severity = analysis.compute_severity(context.options, _SEVERITY_SHRINKAGE)
    is_worse = is_more_severe(severity, finding.severity)
    if not (is_worse or may_refine or analysis.find_new_classes(context.metadata)):
        return
    previous = finding.explanation
    summary, explanation = _describe_shift(context, analysis, previous["examples"])
    # A severity is lowered only if the shift's upper bound agrees.
    is_milder = (
        is_more_severe(finding.severity, severity)
        and analysis.compute_severity(context.options, -_SEVERITY_SHRINKAGE) == severity
    )
    has_new_source = any(explanation[key] and explanation[key] != previous[key] for key in ("segment", "genre"))
    has_new_class = not set(explanation["new_classes"]) <= set(previous["new_classes"])
    # A class at the limit of being new would otherwise update the incident each time that it crosses it.
    known_classes = [name for name in previous["new_classes"] if name in context.metadata.class_names]
    explanation["new_classes"] = list(dict.fromkeys(explanation["new_classes"] + known_classes))
    if is_worse or has_new_class or (may_refine and (is_milder or has_new_source)):
        severity = severity if is_worse or is_milder else finding.severity
        context.findings.update(finding.subject, severity=severity, summary=summary, explanation=explanation)


def _estimate_change_length(version: Version, level: SignalVector) -> int:
    """Return the number of latest predictions whose mean differs most significantly from `level`."""
    baseline, bin_offset = version.baseline, version.calibration["bin_offset"]
    predictions = get_buffered_predictions(version.recent)
    if _has_class_alarm(version):
        return class_shift.estimate_change_length(baseline["class_mix"], predictions)
    scores = rescore_predictions(baseline, predictions, bin_offset, create_statistics())
    deviation_sums = np.cumsum(scores[::-1] - level, axis=0)
    squared_distances = (deviation_sums**2 / baseline["inflation"]).sum(axis=1)
    lengths = np.arange(1, len(predictions) + 1)
    return int(lengths[np.argmax(squared_distances / (lengths + _ONSET_PRIOR_LENGTH))])


def _summarise_latest(version: Version, count: int) -> Statistics:
    statistics = create_statistics()
    predictions = get_latest_predictions(version.recent, count)
    rescore_predictions(version.baseline, predictions, version.calibration["bin_offset"], statistics)
    return statistics


def _analyse_sample(version: Version, sample: Statistics) -> ShiftAnalysis:
    return ShiftAnalysis(version.baseline, version.calibration, sample)


def _describe_shift(context: FindingContext, analysis: ShiftAnalysis, examples: list[str]) -> tuple[str, Explanation]:
    metadata = context.metadata
    explanation = {
        "detector": context.options.margin_detector,
        "records": round(analysis.count),
        "signals": analysis.describe_signals(),
        "classes": analysis.describe_classes(metadata),
        "moved_class": analysis.class_shift and metadata.get_class_name(analysis.class_shift.code),
        "new_classes": analysis.find_new_classes(metadata),
        "segment": analysis.find_segment(metadata),
        "genre": analysis.find_genre(metadata),
        "genres": analysis.describe_genres(metadata) if metadata.genre_names else None,
        "estimated_accuracy": analysis.estimate_accuracy_change(),
        "examples": examples,
    }
    has_class_shift = bool(analysis.is_shifted[CLASS:].any() or analysis.class_shift or not explanation["signals"])
    return summaries.describe_shift(metadata, explanation, has_class_shift=has_class_shift), explanation
