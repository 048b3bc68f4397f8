"""A rollout incident opens if a new version is worse than its reference, and resolves if it stops or catches up.

The reference is the established version that had the traffic. The incident has a subject of its own, so it is
independent of the version's other incidents.
"""

import math
from collections.abc import Container
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from driftwire.models.incidents.findings import Finding, Subject, is_more_severe
from driftwire.models.margins.baseline.scoring import convert_to_standard_deviations
from driftwire.models.margins.incidents import summaries
from driftwire.models.margins.incidents.context import Explanation, FindingContext, IncidentKind
from driftwire.models.margins.incidents.examples import get_example_ids
from driftwire.models.margins.incidents.shift_analysis import SHARE_DECIMALS
from driftwire.models.margins.predictions import WINDOW_LENGTH, get_latest_predictions
from driftwire.models.margins.rollouts import samples
from driftwire.models.margins.rollouts.differences import (
    Differences,
    compute_threshold,
    find_differences,
    is_equivalent,
    rate_differences,
)
from driftwire.models.margins.rollouts.expectations import DUPLICATE_FILTER, create_duplicate_filter
from driftwire.models.margins.rollouts.schedule import reset_schedule
from driftwire.models.margins.score_kinds.decision import DECISION_COUNT, MULTI_LABEL
from driftwire.models.margins.signals import CONFIDENCE
from driftwire.models.runtime.state import State, load_records
from driftwire.models.times import DAY

# These are chosen by hand. Counts and intervals are of the new version's predictions, or of its labels.
_FIRST_CHECK_COUNT = 20
_MIN_CHECK_INTERVAL, _MAX_CHECK_INTERVAL = 10, 1000
_CHECKS_PER_AGE = 10  # the sample grows by a tenth between checks
_MAX_PREDICTION_COUNT = 2000  # by then the standard error is a tenth of the tolerance
_MAX_LABEL_COUNT = 10_000
_RETAINED_SAMPLE_COUNT = 500  # during an incident, so that the sample follows a repair
_IDLE_GAP_COUNT = 20  # of the version's mean gaps; random routing leaves a gap so long with a probability of 2e-9
_MIN_IDLE_COUNT = 50  # predictions of other versions
_MAX_IDLE_DOUBLINGS = 10  # the idle limits double with each return, so that intermittent traffic stops paging
_MAX_IDLE_TIME = 2 * DAY
_GAP_DECAY = 0.75  # per check
_EXAMPLE_COUNT, _CANDIDATE_COUNT = 4, 32


class _Candidate(Struct):
    """A prediction that may become an example."""

    id: str
    margin: float
    class_name: str


class _Comparison(Struct, kw_only=True):
    reference_name: str
    threshold: float
    onset: int
    start_count: int  # the version's prediction count before `onset`
    checked_count: int  # and at the last check
    checked_number: int  # the model's prediction count at that check
    duplicate_filter: Any  # an array of one DUPLICATE_FILTER
    decayed_count: float = 0.0  # the ratio of these two is the version's share of the model's traffic
    decayed_model_count: float = 0.0
    outputs: samples.OutputSample = field(default_factory=samples.OutputSample)
    labels: samples.LabelSample = field(default_factory=samples.LabelSample)
    candidates: list[_Candidate] = []
    incident_kind: IncidentKind | None = None  # while one is open
    is_rejected: bool = False  # it has had an incident, and has not been cleared since; it is then no reference
    is_stopped: bool = False
    stop_count: int = 0


class VersionComparisons:
    """In each method, `others` are the model's other versions, newest first."""

    def __init__(self) -> None:
        self._comparisons: dict[tuple[str, str], _Comparison] = {}  # by model and version

    def compare_versions(self, context: FindingContext, others: list[FindingContext]) -> None:
        comparison = self._comparisons.get(_get_key(context))
        if comparison is None or comparison.is_stopped:
            self._start_comparison(context, others, comparison)
            return
        version = context.version
        reference = next((other for other in others if other.metadata.version == comparison.reference_name), None)
        if reference and _awaits_score_kind(context, reference):
            reset_schedule(version.header["comparison"], int(version.recent["count"]) + _MIN_CHECK_INTERVAL)
            return
        if version.recent["count"] > comparison.checked_count:
            _sample_predictions(context, comparison, reference)
        samples.update_labels(comparison.labels, version, reference.version if reference else None)
        _update_incident(context, comparison)
        _schedule_checks(context, comparison)

    def report_stop(self, context: FindingContext, others: list[FindingContext]) -> None:
        """Resolve the incident of a version that has lost its traffic. If it returns, it is compared anew."""
        comparison, count = self._comparisons[_get_key(context)], int(context.version.recent["count"])
        if not comparison.is_rejected and count > _MAX_PREDICTION_COUNT:
            self.end_comparison(context)
            return
        if finding := _get_finding(context, comparison):
            successor = _find_busiest_version(others, int(context.version.header["last_time"]))
            is_rollback = successor.version.header["first_time"] <= context.version.header["first_time"]
            reason = summaries.describe_version_stop(context.metadata, successor.metadata, is_rollback=is_rollback)
            context.findings.resolve(finding.subject, reason)
            comparison.incident_kind = None
            comparison.stop_count += 1
        comparison.is_stopped = True
        reset_schedule(context.version.header["comparison"], count + 1)

    def end_comparison(self, context: FindingContext, reason: str | None = None) -> None:
        """Resolve any open incident for `reason`. Without one, an operator's `accept` has already resolved it."""
        comparison = self._comparisons.pop(_get_key(context), None)
        reset_schedule(context.version.header["comparison"])
        if comparison and (finding := _get_finding(context, comparison)):
            if reason:
                context.findings.resolve(finding.subject, reason)
            else:
                context.findings.discard(finding.subject)

    def restart_comparison(self, context: FindingContext, reason: str) -> None:
        """If the version is being compared, discard its sample and start again at its next prediction."""
        if _get_key(context) in self._comparisons:
            self.end_comparison(context, reason)
            reset_schedule(context.version.header["comparison"], int(context.version.recent["count"]) + 1)

    def cancel_unless_open(self, context: FindingContext) -> None:
        """The version's present behaviour has become its baseline, so it must not open a rollout incident."""
        comparison = self._comparisons.get(_get_key(context))
        if comparison is None or comparison.incident_kind is None:
            self.end_comparison(context)

    def copy_keys(self, source: VersionComparisons, models: Container[str]) -> None:
        self._comparisons |= {key: comparison for key, comparison in source._comparisons.items() if key[0] in models}

    def snapshot(self) -> State:
        return {"comparisons": [(*key, comparison) for key, comparison in self._comparisons.items()]}

    def restore(self, state: State) -> None:
        for model, version, comparison in msgspec.convert(state["comparisons"], list[tuple[str, str, _Comparison]]):
            comparison.duplicate_filter = load_records(comparison.duplicate_filter, DUPLICATE_FILTER)
            self._comparisons[model, version] = comparison

    def _start_comparison(
        self, context: FindingContext, others: list[FindingContext], earlier: _Comparison | None
    ) -> None:
        """Start at the version's latest prediction. `earlier` is the comparison from before the version stopped."""
        header, count = context.version.header, int(context.version.recent["count"])
        eligible = [other for other in others if not self._is_rejected(other)]
        if not eligible:
            self.end_comparison(context)
            return
        established = [other for other in eligible if other.version.baseline["committed"]["count"]]
        reference = _find_busiest_version(established or eligible)
        time, newest = int(header["last_time"]), others[0].version
        elapsed_time = time - int(newest.header["first_time"])
        self._comparisons[_get_key(context)] = _Comparison(
            reference_name=reference.metadata.version,
            threshold=compute_threshold(context.options.false_alarm_every, elapsed_time, int(newest.recent["count"])),
            onset=time,
            start_count=count - 1,
            checked_count=count - 1,
            checked_number=int(header["last_prediction_number"]) - 1,
            duplicate_filter=create_duplicate_filter(reference.version),
            is_rejected=bool(earlier and earlier.is_rejected),
            stop_count=earlier.stop_count if earlier else 0,
        )
        reset_schedule(header["comparison"], count - 1 + _FIRST_CHECK_COUNT)

    def _is_rejected(self, context: FindingContext) -> bool:
        comparison = self._comparisons.get(_get_key(context))
        return comparison is not None and comparison.is_rejected


def _get_key(context: FindingContext) -> tuple[str, str]:
    return context.metadata.model, context.metadata.version


def _awaits_score_kind(context: FindingContext, reference: FindingContext) -> bool:
    """Until its kind is decided, a version's scores are read as a softmax's, unlike a multi-label reference's."""
    state, reference_state = (each.version.header["score_kind"] for each in (context, reference))
    return bool(state["count"] < DECISION_COUNT and reference_state["kind"] == MULTI_LABEL != state["kind"])


def _get_subject(context: FindingContext, kind: IncidentKind) -> Subject:
    return replace(context.get_subject(kind), is_rollout=True)


def _get_finding(context: FindingContext, comparison: _Comparison) -> Finding | None:
    return context.findings.get(_get_subject(context, comparison.incident_kind)) if comparison.incident_kind else None


def _get_latest_times(context: FindingContext) -> NDArray[np.int64]:
    recent = context.version.recent
    return np.asarray(recent["buffer"]["time"][: min(recent["count"], WINDOW_LENGTH)])


def _find_busiest_version(contexts: list[FindingContext], min_time: int | None = None) -> FindingContext:
    """Return the version with most predictions since `min_time`, or by default among the latest WINDOW_LENGTH."""
    if min_time is None:
        min_time = int(np.sort(np.concatenate([_get_latest_times(each) for each in contexts]))[-WINDOW_LENGTH:][0])

    def measure_traffic(context: FindingContext) -> tuple[int, int]:
        count = int((_get_latest_times(context) >= min_time).sum())
        return count, int(context.version.header["last_prediction_number"])

    return max(contexts, key=measure_traffic)


def _sample_predictions(context: FindingContext, comparison: _Comparison, reference: FindingContext | None) -> None:
    """Take the predictions since the last check."""
    version = context.version
    count, number = int(version.recent["count"]), int(version.header["last_prediction_number"])
    new_count, new_model_count = count - comparison.checked_count, number - comparison.checked_number
    if not comparison.decayed_count:  # the filter has the reference's gap, and a canary's is longer
        comparison.duplicate_filter["near_duplicates"]["distinct_gap"] *= new_model_count / new_count
    comparison.decayed_count = _GAP_DECAY * comparison.decayed_count + new_count
    comparison.decayed_model_count = _GAP_DECAY * comparison.decayed_model_count + new_model_count
    if comparison.incident_kind:
        samples.limit_sample(comparison.outputs, _RETAINED_SAMPLE_COUNT)
    # A change that began after the rollout belongs to the version's own incident.
    is_rollout = comparison.checked_count - comparison.start_count < _MAX_PREDICTION_COUNT
    is_sampled = comparison.incident_kind or (is_rollout and not version.incident["is_open"])
    if is_sampled and reference and reference.version.baseline["committed"]["count"]:
        _collect_candidates(context, comparison)
        samples.add_predictions(
            comparison.outputs,
            get_latest_predictions(version.recent, min(new_count, WINDOW_LENGTH)),
            context.metadata,
            reference.version,
            reference.metadata,
            comparison.duplicate_filter,
        )
    comparison.checked_count, comparison.checked_number = count, number


def _collect_candidates(context: FindingContext, comparison: _Comparison) -> None:
    """The kernel keeps the ids of the latest predictions during the warm-up, and of unusual ones after it."""
    examples, recent = context.version.examples, context.version.recent
    ids = get_example_ids(examples, max(comparison.checked_count, recent["count"] - WINDOW_LENGTH))
    numbers = np.sort(examples["buffer"]["prediction_number"])[::-1]
    for example_id, number in zip(ids, numbers, strict=False):
        prediction = recent["buffer"][(number - 1) % WINDOW_LENGTH]
        class_name = context.metadata.get_class_name(int(prediction["class_code"]))
        comparison.candidates.append(_Candidate(example_id, float(prediction["abs_margin"]), class_name))
    del comparison.candidates[:-_CANDIDATE_COUNT]


def _update_incident(context: FindingContext, comparison: _Comparison) -> None:
    outputs, labels, options = comparison.outputs, comparison.labels, context.options
    finding = _get_finding(context, comparison)
    if finding and is_equivalent(outputs, labels, options, was_inaccurate="accuracy" in finding.explanation):
        reason = summaries.describe_version_agreement(context.metadata, comparison.reference_name)
        context.findings.resolve(finding.subject, reason)
        comparison.incident_kind, comparison.is_rejected = None, False
        comparison.outputs = samples.OutputSample()
        return
    differences = find_differences(outputs, labels, comparison.threshold, options)
    if context.version.accuracy["is_alarmed"] and not finding:  # the version's own `accuracy` incident reports it
        differences = differences._replace(is_less_accurate=False)
    if not any(differences):
        is_complete = comparison.checked_count - comparison.start_count >= _MAX_PREDICTION_COUNT
        comparison.is_rejected &= finding is not None or not is_complete
        return

    severity = rate_differences(differences, outputs, labels, options)
    examples = finding.explanation["examples"] if finding else _select_examples(context, comparison, differences)
    explanation = _explain_differences(comparison, differences) | {"examples": examples}
    summary = summaries.describe_version_difference(context.metadata, explanation, differences.class_name)
    if finding is None:
        kind: IncidentKind = "margin" if differences.is_less_confident or differences.class_name else "accuracy"
        subject = _get_subject(context, kind)
        context.findings.open(context.findings.create(subject, comparison.onset, severity, summary, explanation))
        comparison.incident_kind, comparison.is_rejected = kind, True
    elif differences.is_less_accurate and "accuracy" not in finding.explanation:
        severity = severity if is_more_severe(severity, finding.severity) else finding.severity
        context.findings.update(finding.subject, severity=severity, summary=summary, explanation=explanation)
    elif is_more_severe(severity, finding.severity):
        context.findings.update(finding.subject, severity=severity, summary=summary, explanation=explanation)


def _select_examples(context: FindingContext, comparison: _Comparison, differences: Differences) -> list[str]:
    """Return the trigger's id, and then the least confident candidates, or those of a class whose share has risen."""
    outputs, ids = comparison.outputs, []
    if differences.is_less_confident:
        candidates = sorted(comparison.candidates, key=lambda candidate: candidate.margin)
        ids = [candidate.id for candidate in candidates if candidate.margin < outputs.reference_margin]
    elif differences.class_name:
        excesses = {name: totals.count - totals.max_expected_count for name, totals in outputs.classes.items()}
        risen_name = max(excesses, key=excesses.__getitem__)
        ids = [candidate.id for candidate in comparison.candidates if candidate.class_name == risen_name]
    return list(dict.fromkeys([context.findings.trigger_id, *ids]))[: 1 + _EXAMPLE_COUNT]


def _explain_differences(comparison: _Comparison, differences: Differences) -> Explanation:
    outputs, labels = comparison.outputs, comparison.labels
    counts = {name: totals.count for name, totals in outputs.classes.items() if totals.count}
    shares = {name: round(count / outputs.count, SHARE_DECIMALS) for name, count in counts.items()}
    explanation: Explanation = {
        "detector": "version-comparison",
        "previous_version": comparison.reference_name,
        "records": round(outputs.count),
        "signals": [],
        "classes": {"before": outputs.reference_shares, "after": shares},
        "new_classes": [name for name in shares if name not in outputs.reference_shares],
    }
    if differences.is_less_confident:
        means = {"before": outputs.reference_margin, "after": outputs.margin_sum / outputs.count}
        shift = convert_to_standard_deviations(CONFIDENCE, outputs.score_shift_sum / outputs.count)
        rounded_means = {name: float(f"{mean:.4g}") for name, mean in means.items()}
        explanation["signals"] = [{"name": "margin", **rounded_means, "shift": round(shift, 2)}]
    if differences.is_less_accurate:
        accuracies = {"before": labels.reference_accuracy, "after": labels.accuracy}
        explanation["accuracy"] = {name: round(value, SHARE_DECIMALS) for name, value in accuracies.items()}
        explanation["labels"] = labels.count
    return explanation


def _schedule_checks(context: FindingContext, comparison: _Comparison) -> None:
    schedule, is_open = context.version.header["comparison"], comparison.incident_kind is not None
    age, label_count = comparison.checked_count - comparison.start_count, comparison.labels.count
    needs_predictions = is_open or age < _MAX_PREDICTION_COUNT
    needs_labels = is_open or label_count < _MAX_LABEL_COUNT
    schedule["next_prediction_count"] = needs_predictions * (comparison.checked_count + _compute_check_interval(age))
    schedule["next_label_count"] = needs_labels * (label_count + _compute_check_interval(label_count))

    times, backoff_factor = _get_latest_times(context), 2 ** min(comparison.stop_count, _MAX_IDLE_DOUBLINGS)
    idle_count = math.ceil(_IDLE_GAP_COUNT * comparison.decayed_model_count / comparison.decayed_count)
    schedule["max_idle_count"] = backoff_factor * max(idle_count, _MIN_IDLE_COUNT)
    # The median ignores outages and wrong timestamps. An exponential gap's median is ln 2 times its mean.
    mean_gap = float(np.median(np.diff(np.sort(times)))) / math.log(2)
    schedule["max_idle_time"] = min(backoff_factor * _IDLE_GAP_COUNT * mean_gap, _MAX_IDLE_TIME)


def _compute_check_interval(count: int) -> int:
    return min(max(count // _CHECKS_PER_AGE, _MIN_CHECK_INTERVAL), _MAX_CHECK_INTERVAL)
