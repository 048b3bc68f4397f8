"""Reviews open incidents as samples arrive and weeks pass: a lasting change rises to `warning`, and each resolves."""

from collections.abc import Sequence
from typing import Any

from driftwire.models.concepts.array_types import NO_INDEX, Integers
from driftwire.models.concepts.detectors import alert_rate
from driftwire.models.concepts.incidents import persistence, summaries
from driftwire.models.concepts.incidents.baselines import reset_anchor
from driftwire.models.concepts.incidents.earlier_context import EarlierContext
from driftwire.models.concepts.incidents.finding_builder import FindingBuilder
from driftwire.models.concepts.incidents.periods import describe_period
from driftwire.models.concepts.incidents.registry import REVIEW_INTERVAL, ConceptIncident, IncidentRegistry
from driftwire.models.concepts.incidents.shifts import TOP_CHANGE_COUNT, ShareChange
from driftwire.models.concepts.incidents.stories import compute_rate_ratio, find_story_ids, is_corpus_trend
from driftwire.models.concepts.profiles import RECENT_SIZE
from driftwire.models.concepts.state import CorpusState
from driftwire.models.times import DAY

WEEK = 7 * DAY

# These constants were chosen on the streams in docs/methods/concepts.md.
_TIMEOUT_WEEKS = 17  # an incident with fewer than REVIEW_INTERVAL further samples resolves after this
_MAX_WEEKS_PER_GAP = 5  # a longer silence of the whole corpus counts as this many
_MIN_REVIEW_STEP, _REVIEW_STEP_DIVISOR = 10, 8  # samples; the step grows with the samples since the incident opened
_MIN_SAMPLE_COUNT = 10  # since the incident opened, for any conclusion
_MIN_LASTING_SAMPLE_COUNT = 40  # for a change to count as lasting before the timeout
_MIN_STORY_DURATION = WEEK  # before a change whose neighbours are surging can count as more than that story
_RENAME_REVERSAL_SAMPLES = 10  # this many more samples of a renamed concept resolve its incident
# Progress is the present change in shares over the reported change.
_CONTINUING_PROGRESS = 1.1  # above this, a gradual change is still growing
_LASTING_PROGRESS, _REVERTED_PROGRESS = 0.5, 0.25
_MIN_PROGRESS_WITHOUT_CONTEXT = 0.8  # for a lasting change, if its baseline had left the history; chosen by hand
_DISAPPEARED_RATIO = 0.25  # a lost neighbour has disappeared below this fraction of its earlier share
_MIN_LOST_RATE_RATIO = 0.5  # a lost neighbour below this fraction of its overall rate was a story that has ended


class IncidentReviewer:
    def __init__(self, state: CorpusState, incidents: IncidentRegistry, builder: FindingBuilder) -> None:
        self._state, self._incidents, self._builder = state, incidents, builder
        self._find_id = state.vocabulary.find_id

    def track_change(self, incident: ConceptIncident, context: EarlierContext | None = None) -> None:
        """Start the reviews of a new incident."""
        state, onset = self._state, incident.finding.onset
        concept_id = self._find_id(incident.finding.subject.name)
        incident.due_count = state.get_sample_count(concept_id) + incident.review_interval
        incident.lasting_time = onset + persistence.compute_min_duration(state, concept_id, onset)
        incident.earlier_context = context
        self._schedule_review(concept_id, _MIN_REVIEW_STEP)

    def track_rename(self, incident: ConceptIncident) -> None:
        old_id = self._find_id(incident.finding.subject.name)
        successor_id = self._find_id(incident.finding.explanation["successor"])
        incident.due_count = self._state.get_sample_count(successor_id) + incident.review_interval
        self._state.concepts[old_id]["next_review"] = self._state.get_sample_count(old_id) + _RENAME_REVERSAL_SAMPLES
        self._schedule_review(successor_id, incident.review_interval)

    def review_concept(self, concept_id: int) -> None:
        """Review the concept's own incident, and any rename of which it is the successor."""
        name = self._state.vocabulary.get_name(concept_id)
        for rename in self._incidents.list_open_renames(name):
            self._review_rename(rename)
        if incident := self._incidents.get_open_incident(name):
            if incident.finding.explanation["change"] == "renamed":
                self._incidents.resolve_incident(incident, summaries.describe_reverted_rename(name))
            else:
                self._review_change(incident, concept_id)

    def review_open_incidents(self, elapsed_weeks: int) -> None:
        """Review the incidents that time out, since too few samples arrive to trigger a last review."""
        for name, incident in self._incidents.list_open_incidents():
            incident.week_count += min(elapsed_weeks, _MAX_WEEKS_PER_GAP)
            if incident.week_count < _TIMEOUT_WEEKS:
                self._link_named_cause(incident)
            elif incident.finding.explanation["change"] == "renamed":
                self._review_rename(incident)
            else:
                self._review_change(incident, self._find_id(name))

    def _review_rename(self, incident: ConceptIncident) -> None:
        name, successor = incident.finding.subject.name, incident.finding.explanation["successor"]
        successor_id = self._find_id(successor)
        sample_count = 0 if successor_id == NO_INDEX else self._count_new_samples(incident, successor_id)
        if sample_count < incident.review_interval and incident.week_count < _TIMEOUT_WEEKS:
            self._schedule_review(successor_id, incident.review_interval - sample_count)
        elif sample_count < _MIN_SAMPLE_COUNT:
            self._incidents.resolve_incident(incident, summaries.describe_unconfirmed_rename(name, successor))
        else:
            self._incidents.resolve_incident(incident, summaries.describe_lasting_rename(name, successor))

    def _review_change(self, incident: ConceptIncident, concept_id: int) -> None:
        self._link_named_cause(incident)
        sample_count = self._count_new_samples(incident, concept_id)
        samples = self._state.find_samples(concept_id, min(sample_count, RECENT_SIZE))
        has_timed_out = incident.week_count >= _TIMEOUT_WEEKS and sample_count < REVIEW_INTERVAL
        has_endured = self._incidents.findings.time >= incident.lasting_time
        min_sample_count = RECENT_SIZE if incident.finding.explanation["gradual"] else _MIN_LASTING_SAMPLE_COUNT
        if has_timed_out:
            min_sample_count = _MIN_SAMPLE_COUNT
        is_testable = incident.finding.severity == "info" and has_endured and len(samples) >= min_sample_count
        has_escalated = is_testable and self._escalate_if_lasting(incident, concept_id, samples)
        if not has_escalated and (has_timed_out or sample_count >= incident.review_interval):
            self._conclude_change(incident, concept_id, samples, can_have_lasted=has_endured or has_timed_out)
        if self._incidents.get_open_incident(incident.finding.subject.name):
            remaining_count = incident.due_count - self._state.get_sample_count(concept_id)
            step = min(max(_MIN_REVIEW_STEP, sample_count // _REVIEW_STEP_DIVISOR), REVIEW_INTERVAL)
            self._schedule_review(concept_id, min(step, remaining_count) if remaining_count > 0 else step)

    def _link_named_cause(self, incident: ConceptIncident) -> None:
        finding = incident.finding
        if finding.cause is None and (cause := self._incidents.causes.find_confirmed_cause(finding)):
            self._incidents.attribute_cause(cause, finding)

    def _escalate_if_lasting(self, incident: ConceptIncident, concept_id: int, samples: Integers) -> bool:
        """Return whether the concept's own incident has risen to `warning`."""
        finding, name = incident.finding, incident.finding.subject.name
        named_changes = self._measure_named_changes(incident, concept_id, samples)
        if finding.cause and _compute_progress(*named_changes) >= _LASTING_PROGRESS:
            self._incidents.causes.add_lasting_member(finding.cause, name, self._state.get_monitored_count())
        if not self._has_new_meaning(incident, concept_id, samples):
            return False
        explanation = self._builder.refresh_explanation(concept_id, finding, samples)
        explanation["status"] = "lasting"
        summary = self._builder.describe_change(name, explanation, finding.onset)
        if summary is None or self._is_story(incident, concept_id, samples, explanation["gained"]):
            return False
        incident.earlier_context, incident.week_count = None, 0
        alert_rate.refund_token(self._state.corpus["alert_rate"])
        self._incidents.update_incident(incident, severity="warning", summary=summary, explanation=explanation)
        return True

    def _has_new_meaning(self, incident: ConceptIncident, concept_id: int, samples: Integers) -> bool:
        state, explanation, context = self._state, incident.finding.explanation, incident.earlier_context
        if context is None and incident.finding.cause:
            return False
        if explanation["change"] == "narrowed":
            _, losses = self._measure_named_changes(incident, concept_id, samples)
            lost_ids = [self._find_id(loss["concept"]) for loss in losses]
            return _have_disappeared(losses) and all(
                lost_id != NO_INDEX and compute_rate_ratio(state, lost_id) >= _MIN_LOST_RATE_RATIO
                for lost_id in lost_ids
            )
        gains = self._builder.measure_shares(concept_id, explanation["gained"], samples[: len(samples) // 2])
        is_gradual = explanation["gradual"]
        if is_gradual and is_corpus_trend(state, gains):
            return False
        if context is None:
            return _compute_progress(explanation["gained"], gains) >= _MIN_PROGRESS_WITHOUT_CONTEXT
        gain = _sum_changes(gains)
        return persistence.has_new_meaning(state, concept_id, context, samples, gain, is_gradual=is_gradual)

    def _is_story(
        self, incident: ConceptIncident, concept_id: int, samples: Integers, gained: Sequence[ShareChange]
    ) -> bool:
        """Return whether a story that is sweeping the corpus explains the change."""
        finding, context = incident.finding, incident.earlier_context
        story_ids = find_story_ids(self._state, concept_id, gained)
        story_ids += [self._find_id(finding.cause.name)] if finding.cause else []
        is_recent = self._incidents.findings.time < finding.onset + _MIN_STORY_DURATION
        if context is None or is_recent:
            return bool(story_ids) or finding.explanation["status"] == "story"
        return bool(story_ids) and persistence.is_explained_by_story(self._state, context, samples, story_ids)

    def _conclude_change(
        self, incident: ConceptIncident, concept_id: int, samples: Integers, *, can_have_lasted: bool
    ) -> None:
        """Resolve the incident, unless its gradual change continues or it is too early to call it lasting."""
        name, explanation = incident.finding.subject.name, incident.finding.explanation
        reported, current = self._measure_named_changes(incident, concept_id, samples)
        if len(samples) < _MIN_SAMPLE_COUNT or not reported:
            reason = summaries.describe_disuse(name)
        else:
            if explanation["gradual"] and self._update_if_growing(incident, concept_id, samples):
                return
            progresses = [_compute_progress([old], [new]) for old, new in zip(reported, current, strict=True)]
            if max(progresses) < _REVERTED_PROGRESS:
                is_narrowing = explanation["change"] == "narrowed"
                describe = summaries.describe_reverted_narrowing if is_narrowing else summaries.describe_passing_story
            elif not can_have_lasted:
                return
            elif _compute_progress(reported, current) >= _LASTING_PROGRESS:
                describe = summaries.describe_lasting_change
            else:
                describe = summaries.describe_weakened_change
            strongest = current[progresses.index(max(progresses))]
            reason = describe(name, strongest, describe_period(self._state, concept_id, samples))
        self._incidents.resolve_incident(incident, reason)
        reset_anchor(self._state, concept_id)

    def _update_if_growing(self, incident: ConceptIncident, concept_id: int, samples: Integers) -> bool:
        """Return whether the gradual change has grown. If so, report its shares and start another review interval."""
        finding = incident.finding
        reported = _list_main_changes(finding.explanation)
        progress = _compute_progress(reported, self._builder.measure_shares(concept_id, reported, samples))
        if len(samples) < RECENT_SIZE or progress <= _CONTINUING_PROGRESS:
            return False
        explanation = self._builder.refresh_explanation(concept_id, finding, samples)
        if explanation["change"] == "broadened" and _have_disappeared(explanation["lost"][:TOP_CHANGE_COUNT]):
            explanation["change"] = "context"
        summary = self._builder.describe_change(finding.subject.name, explanation, finding.onset)
        if summary is None:
            return False
        incident.due_count = self._state.get_sample_count(concept_id) + incident.review_interval
        incident.week_count = 0
        self._incidents.update_incident(incident, explanation=explanation, summary=summary)
        return True

    def _measure_named_changes(
        self, incident: ConceptIncident, concept_id: int, samples: Integers
    ) -> tuple[list[ShareChange], list[ShareChange]]:
        """Return the changes that the incident's summary names: as reported, and as measured on `samples`."""
        reported = _list_main_changes(incident.finding.explanation)[: summaries.NAMED_COUNT]
        return reported, self._builder.measure_shares(concept_id, reported, samples)

    def _count_new_samples(self, incident: ConceptIncident, concept_id: int) -> int:
        """Return the number of samples since the review interval began."""
        return max(0, self._state.get_sample_count(concept_id) - incident.due_count + incident.review_interval)

    def _schedule_review(self, concept_id: int, sample_count: int) -> None:
        """Make the kernel signal REVIEW_DUE after at most `sample_count` more samples of the concept."""
        concept = self._state.concepts[concept_id]
        if not 0 < concept["next_review"] - concept["sample_count"] < sample_count:
            concept["next_review"] = concept["sample_count"] + sample_count


def _list_main_changes(explanation: dict[str, Any]) -> list[ShareChange]:
    is_narrowing = explanation["change"] == "narrowed" or not explanation["gained"]
    return list(explanation["lost" if is_narrowing else "gained"])


def _compute_progress(reported: Sequence[ShareChange], current: Sequence[ShareChange]) -> float:
    reported_sum = _sum_changes(reported)
    return _sum_changes(current) / reported_sum if reported_sum else 0.0


def _sum_changes(changes: Sequence[ShareChange]) -> float:
    return sum(change["after"] - change["before"] for change in changes)


def _have_disappeared(losses: Sequence[ShareChange]) -> bool:
    return bool(losses) and all(loss["after"] < loss["before"] * _DISAPPEARED_RATIO for loss in losses)
