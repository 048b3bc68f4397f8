"""Decides whether each of the kernel's signals is noise, the effect of a neighbour, or an incident."""

import numpy as np

from driftwire.models.concepts.accumulator import ANCHOR, REFERENCE
from driftwire.models.concepts.array_types import NO_INDEX, Integers
from driftwire.models.concepts.detectors import alert_rate, bulk_loads, rare_change, renames, sudden_change
from driftwire.models.concepts.detectors.significance import compute_exchangeability_evidence, compute_share_evidence
from driftwire.models.concepts.incidents import attribution
from driftwire.models.concepts.incidents.baselines import dismiss_run, rebaseline_concept
from driftwire.models.concepts.incidents.earlier_context import BASELINE_SIZE, record_context
from driftwire.models.concepts.incidents.finding_builder import MIN_BASELINE_SIZE, Change, Decision, FindingBuilder
from driftwire.models.concepts.incidents.persistence import precede_bulk_load
from driftwire.models.concepts.incidents.recurring_contexts import is_recurring
from driftwire.models.concepts.incidents.registry import REVIEW_INTERVAL, IncidentRegistry
from driftwire.models.concepts.incidents.rename_checks import (
    has_generic_context,
    has_taken_over,
    has_topic_ended,
    may_be_unconfirmed_rename,
    replace_neighbour,
)
from driftwire.models.concepts.incidents.reviews import IncidentReviewer
from driftwire.models.concepts.incidents.shifts import ContextShift, compare_samples, measure_shift
from driftwire.models.concepts.incidents.stories import is_surging
from driftwire.models.concepts.incidents.thresholds import (
    compute_effect_multiplier,
    compute_min_excess,
    compute_required_evidence,
    compute_required_rare_evidence,
)
from driftwire.models.concepts.profiles import ANCHOR_SIZE, BLOCK_SIZE, RECENT_SIZE, WARM_UP_SIZE
from driftwire.models.concepts.signals import SignalKind
from driftwire.models.concepts.state import CorpusState
from driftwire.models.false_alarms import FalseAlarmInterval
from driftwire.models.incidents.findings import Finding

# These constants were chosen on the streams in docs/methods/concepts.md.
_SUDDEN_TEST_SIZE = 400  # the latest samples, within which a run is tested
_EXTRA_DRAW_COUNT = 10  # the test also draws this many samples from before the run
_MAX_EVIDENCE_PER_SAMPLE = 1  # nats; a second meaning in half of the samples seldom adds more
_GRADUAL_TEST_SIZE = 3 * BLOCK_SIZE  # the latest samples, which are tested against the anchor
_MAX_GRADUAL_INCIDENT_COUNT = 1.5  # a concept with a higher decayed count opens no gradual incident
_MAX_REVIEW_INTERVAL = 5000  # samples
_NEW_NEIGHBOUR_EVIDENCE = 5  # nats; less than other changes need, since several concepts must agree


class CandidateEvaluator:
    def __init__(
        self,
        state: CorpusState,
        incidents: IncidentRegistry,
        builder: FindingBuilder,
        reviewer: IncidentReviewer,
        false_alarm_interval: FalseAlarmInterval,
    ) -> None:
        self._state, self._incidents, self._builder, self._reviewer = state, incidents, builder, reviewer
        self._false_alarm_interval = false_alarm_interval
        self._get_name, self._find_id = state.vocabulary.get_name, state.vocabulary.find_id

    def evaluate_signal(self, kind: int, concept_id: int, related_id: int) -> None:
        """The state must be as it was just after the document that emitted the signal."""
        match kind:
            case SignalKind.SUDDEN_CHANGE:
                self._evaluate_sudden_change(concept_id)
            case SignalKind.GRADUAL_CHANGE:
                self._evaluate_gradual_change(concept_id)
            case SignalKind.RARE_CHANGE:
                self._evaluate_rare_change(concept_id)
            case SignalKind.NEW_NEIGHBOUR:
                self._evaluate_new_neighbour(concept_id, related_id)
            case SignalKind.RENAME:
                self._confirm_rename(concept_id, related_id)
            case SignalKind.REVIEW_DUE:
                self._reviewer.review_concept(concept_id)
            case SignalKind.BULK_LOAD_STARTED:
                self._incidents.open_bulk_load(self._builder.build_bulk_load_finding())
            case SignalKind.BULK_LOAD_ENDED:
                self._incidents.resolve_bulk_load()

    def _evaluate_sudden_change(self, concept_id: int) -> None:
        state = self._state
        cusum = state.get_profile(concept_id)["sudden_change"]
        run_length = state.get_sample_count(concept_id) - int(cusum["run_start"])
        min_effect = alert_rate.compute_min_effect(state.corpus["alert_rate"], state.kernel_options.min_effect)
        relative_effect = sudden_change.get_evidence(cusum) / min_effect
        incident_count = self._incidents.compute_decayed_incident_count(self._get_name(concept_id))
        multiplier = compute_effect_multiplier(incident_count)
        if relative_effect < multiplier or sudden_change.compute_excess(cusum) < compute_min_excess(state):
            return

        samples = state.find_samples(concept_id, _SUDDEN_TEST_SIZE)
        evidence = self._test_exchangeability(concept_id, samples, run_length + _EXTRA_DRAW_COUNT)
        decision = Decision("sudden", evidence, compute_required_evidence(state, self._false_alarm_interval))
        missing_evidence = decision.threshold - evidence
        if missing_evidence > 0:
            cusum["next_signal"] += int(missing_evidence / _MAX_EVIDENCE_PER_SAMPLE)
            return

        shift = measure_shift(state, concept_id, run_length, REFERENCE)
        effect = sudden_change.get_evidence(cusum)
        if may_be_unconfirmed_rename(state, shift) or _may_be_due_to_new_load(state, effect):
            return  # the run continues, and signals again
        incident = self._incidents.get_latest_incident(self._get_name(concept_id))
        is_due_to_load = _is_due_to_bulk_load(state, shift.samples, effect)
        if is_due_to_load or self._explain_by_neighbours(shift) or is_recurring(state, shift, incident):
            dismiss_run(state, concept_id)
        else:
            self._report_change(self._create_sudden_change(shift, decision), REVIEW_INTERVAL)

    def _evaluate_rare_change(self, concept_id: int) -> None:
        state, name = self._state, self._get_name(concept_id)
        samples, mention_count = state.find_samples(concept_id, WARM_UP_SIZE), int(state.corpus["sample_mention_count"])
        run_length, effect, evidence = rare_change.find_anomalous_run(
            state.history, state.accumulator, state.concepts, mention_count, concept_id, samples
        )
        decision = Decision("rare", evidence, compute_required_rare_evidence(state, self._false_alarm_interval))
        if evidence < decision.threshold:
            return
        incident = self._incidents.get_latest_incident(name)
        if incident and incident.finding.time >= state.history.times[samples[run_length - 1]]:
            return  # the run overlaps the concept's last change
        if _is_due_to_bulk_load(state, samples[:run_length], effect) or _may_be_due_to_new_load(state, effect):
            return
        shift = compare_samples(state, concept_id, samples[:run_length], samples[run_length:])
        if not self._explain_by_neighbours(shift):
            self._report_change(self._create_sudden_change(shift, decision), REVIEW_INTERVAL)

    def _evaluate_gradual_change(self, concept_id: int) -> None:
        state, name = self._state, self._get_name(concept_id)
        profile = state.get_profile(concept_id)
        baselines, detector = profile["baselines"], profile["gradual_change"]
        anchor_age = state.get_sample_count(concept_id) - int(baselines["anchor_end"])
        if anchor_age < RECENT_SIZE or self._incidents.get_open_incident(name):
            return
        detector["exceedance_count"] = 0  # whatever the result, wait for a new sequence of exceedances
        if self._incidents.compute_decayed_incident_count(name) > _MAX_GRADUAL_INCIDENT_COUNT:
            return

        shift = measure_shift(state, concept_id, min(anchor_age, _GRADUAL_TEST_SIZE), ANCHOR)
        recent_count = len(shift.samples)
        # The anchor's own samples give the stronger test, but they may have left the history.
        anchor_samples = state.find_samples(concept_id, anchor_age + ANCHOR_SIZE)[recent_count:][-ANCHOR_SIZE:]
        # A neighbour that the bounded list omits may still have been in the anchor.
        max_shares_before = np.maximum(shift.before, np.minimum(shift.after, baselines["max_unlisted_share"]))
        evidence = max(
            self._test_exchangeability(concept_id, np.concatenate([shift.samples, anchor_samples]), recent_count),
            compute_share_evidence(max_shares_before, shift.baseline_size, shift.after, recent_count),
        )
        decision = Decision("gradual", evidence, compute_required_evidence(state, self._false_alarm_interval))
        if evidence >= decision.threshold and not self._explain_by_neighbours(shift):
            onset = max(detector["in_control_time"], baselines["anchor_end_time"])
            review_interval = min(max(REVIEW_INTERVAL, anchor_age // 2), _MAX_REVIEW_INTERVAL)
            is_anchor_retained = len(anchor_samples) and (
                state.history.times[anchor_samples[-1]] <= baselines["anchor_end_time"]
            )
            baseline_samples = anchor_samples if is_anchor_retained else anchor_samples[:0]
            self._report_change(Change(shift, baseline_samples, onset, decision), review_interval)

    def _evaluate_new_neighbour(self, concept_id: int, neighbour_id: int) -> None:
        """A surging neighbour opens no incident alone, but counts towards a shared cause."""
        state = self._state
        is_attributed = self._incidents.causes.is_affected(self._get_name(neighbour_id), self._get_name(concept_id))
        if is_attributed or not is_surging(state, neighbour_id):
            return
        shift = measure_shift(state, concept_id, BLOCK_SIZE, REFERENCE)
        evidence = compute_share_evidence(shift.before, shift.baseline_size, shift.after, BLOCK_SIZE)
        decision = Decision("new neighbour", evidence, _NEW_NEIGHBOUR_EVIDENCE)
        if evidence < decision.threshold:
            return
        if neighbour_id in shift.neighbour_ids[shift.gained] and not self._explain_by_neighbours(shift):
            finding = self._builder.build_change_finding(self._create_sudden_change(shift, decision))
            if finding:
                self._attribute_cause(neighbour_id, finding)

    def _confirm_rename(self, old_id: int, successor_id: int) -> bool:
        """Apply and report the rename, unless `rename_checks` rejects it. Return whether it is one."""
        state = self._state
        deadlines, index = state.profiles.deadlines, state.concepts[old_id]["profile_index"]
        if deadlines[index] == renames.NO_DEADLINE:  # an earlier signal of this document confirmed it
            return True
        if has_topic_ended(state, old_id) or not has_taken_over(state, old_id, successor_id):
            return False
        if has_generic_context(state, old_id):
            return False
        deadlines[index] = renames.NO_DEADLINE
        replace_neighbour(state, old_id, successor_id)
        if state.concepts[old_id]["is_watched"]:
            alert_rate.spend_token(state.corpus["alert_rate"])
            finding = self._builder.build_rename_finding(old_id, successor_id)
            self._reviewer.track_rename(self._incidents.open_incident(finding, REVIEW_INTERVAL))
        return True

    def _create_sudden_change(self, shift: ContextShift, decision: Decision) -> Change:
        run_length = len(shift.samples)
        baseline_samples = self._state.find_samples(shift.concept_id, run_length + BASELINE_SIZE)[run_length:]
        return Change(shift, baseline_samples, self._state.history.times[shift.samples[-1]], decision)

    def _report_change(self, change: Change, review_interval: int) -> None:
        """Rebaseline the concept, and open its incident unless an open incident or a shared cause covers the change."""
        state, incidents, shift = self._state, self._incidents, change.shift
        finding = self._builder.build_change_finding(change)
        rebaseline_concept(state, shift.concept_id, len(shift.samples))
        if finding is None:
            return
        incident = incidents.get_open_incident(finding.subject.name)
        if incident and incident.finding.cause is None:
            reported_ids = [self._find_id(gain["concept"]) for gain in incident.finding.explanation["gained"]]
            if shift.compute_contribution(reported_ids, gains_only=True) > attribution.MIN_EXPLAINED_CONTRIBUTION:
                return
        context = None
        if len(change.baseline_samples) >= MIN_BASELINE_SIZE:
            context = record_context(state, shift.concept_id, change.baseline_samples)
        cause_id = attribution.find_cause(state, incidents.causes, shift)
        if cause_id is None:
            cause_id = attribution.find_named_cause(state, incidents.causes, finding, shift, context)
        if cause_id is not None and self._attribute_cause(cause_id, finding):
            return
        alert_rate.spend_token(state.corpus["alert_rate"])
        self._reviewer.track_change(incidents.open_incident(finding, review_interval), context)

    def _attribute_cause(self, suspected_id: int, finding: Finding) -> bool:
        """Attribute `finding` to a confirmed cause that it names, or else to the suspected cause.

        Return whether that cause is now confirmed, so that its incident covers the finding.
        """
        causes = self._incidents.causes
        cause = causes.find_confirmed_cause(finding)
        if cause is None:
            gained_ids = [self._find_id(gain["concept"]) for gain in finding.explanation["gained"]]
            if suspected_id not in gained_ids:
                return False
            cause = self._get_name(suspected_id)
        was_confirmed = causes.is_confirmed(cause)
        for incident in self._incidents.attribute_cause(cause, finding):
            self._reviewer.track_change(incident)
        is_confirmed = causes.is_confirmed(cause)
        if is_confirmed and not was_confirmed:
            alert_rate.spend_token(self._state.corpus["alert_rate"])
        return is_confirmed

    def _explain_by_neighbours(self, shift: ContextShift) -> bool:
        """Return whether a neighbour's rename, incident or volume explains the shift. This can report that rename."""
        state = self._state
        for neighbour_id in shift.neighbour_ids[shift.gained].tolist():
            neighbour = state.concepts[neighbour_id]
            if neighbour["sample_count"] <= renames.MAX_SUCCESSOR_SAMPLES:
                old_id = renames.find_predecessor(
                    state.corpus, state.history, state.profiles, state.accumulator, neighbour_id, neighbour
                )
                if old_id not in (NO_INDEX, shift.concept_id) and self._confirm_rename(old_id, neighbour_id):
                    return True
        if attribution.is_due_to_neighbour_incidents(state, self._incidents, shift):
            return True
        return attribution.is_due_to_neighbour_volume(state, shift)

    def _test_exchangeability(self, concept_id: int, samples: Integers, max_draws: int) -> float:
        state = self._state
        mention_count = int(state.corpus["sample_mention_count"])
        return compute_exchangeability_evidence(
            state.history, state.accumulator, state.concepts, mention_count, concept_id, samples, max_draws
        )


def _may_be_due_to_new_load(state: CorpusState, effect: float) -> bool:
    """As `_is_due_to_bulk_load`, for documents that the next few may prove to be a load."""
    return bulk_loads.count_undecided_documents(state.corpus["bulk_loads"]) > effect / 2


def _is_due_to_bulk_load(state: CorpusState, samples: Integers, effect: float) -> bool:
    """Return whether the first documents of loads could give half of the run's `effect`, at about 1 each."""
    return bool(precede_bulk_load(state, samples).sum() > effect / 2)
