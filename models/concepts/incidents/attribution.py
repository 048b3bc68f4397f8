"""Tests whether a concept's shift is really a change in its neighbours."""

import math

from driftwire.models.concepts.incidents.causes import SharedCauses
from driftwire.models.concepts.incidents.earlier_context import EarlierContext, compute_excesses
from driftwire.models.concepts.incidents.registry import IncidentRegistry
from driftwire.models.concepts.incidents.shifts import TOP_CHANGE_COUNT, ContextShift, measure_shift
from driftwire.models.concepts.incidents.stories import is_surging
from driftwire.models.concepts.profiles import RECENT_SIZE
from driftwire.models.concepts.state import CorpusState
from driftwire.models.incidents.findings import Finding

# These constants were chosen on the streams in docs/methods/concepts.md.
MIN_EXPLAINED_CONTRIBUTION = 0.5  # neighbours explain a shift if their contribution to it exceeds this
_MAX_VOLUME_RATIO = 15  # a larger change in a neighbour's share is more than a burst gives
_MAX_REVERSE_RATIO = 2  # for the concept's share of the neighbour's own samples,
_REVERSE_ERROR_COUNT, _MIN_REVERSE_TOLERANCE = 1.5, 0.03  # beyond this many standard errors, or this share
_MIN_CAUSE_GAIN = 0.5  # the rise in a cause's share of the concept's samples
_MIN_CAUSE_CONTRIBUTION = 0.7  # to the concept's gains
_CONFIRMED_CAUSE_DIVISOR = 1.5  # lowers that contribution for a confirmed cause,
_MAX_NEW_CAUSE_SHARE = 0.02  # if its earlier share was below this
_MAX_WEAK_EXCESS = 0.21  # a change with a smaller excess of anomalous samples is no second meaning


def is_due_to_neighbour_incidents(state: CorpusState, incidents: IncidentRegistry, shift: ContextShift) -> bool:
    """Return whether most of the shift is in neighbours that have had a related incident since it began."""
    vocabulary = state.vocabulary
    name = vocabulary.get_name(shift.concept_id)
    if shift.is_gradual:
        start_time = state.get_profile(shift.concept_id)["baselines"]["anchor_end_time"]
    else:
        start_time = state.history.times[shift.samples[-1]]
    explaining_ids = []
    for neighbour_id in shift.neighbour_ids[[*shift.gained, *shift.lost]].tolist():
        if shift.is_gradual and incidents.is_former_cause(vocabulary.get_name(neighbour_id)):
            explaining_ids.append(neighbour_id)  # a slow concept shows the change long after the others
        incident = incidents.get_latest_incident(vocabulary.get_name(neighbour_id))
        if incident is None or incident.finding.time < start_time:
            continue
        explanation = incident.finding.explanation
        if explanation["change"] == "renamed":
            explaining_ids += [neighbour_id, vocabulary.find_id(explanation["successor"])]
        elif shift.is_gradual or any(item["concept"] == name for item in explanation["gained"] + explanation["lost"]):
            explaining_ids.append(neighbour_id)
    return shift.compute_contribution(explaining_ids) > MIN_EXPLAINED_CONTRIBUTION


def is_due_to_neighbour_volume(state: CorpusState, shift: ContextShift) -> bool:
    """Return whether known neighbours have only changed in frequency, while the concept's share of each is stable."""
    for index in (*shift.gained[:TOP_CHANGE_COUNT], *shift.lost[:TOP_CHANGE_COUNT]):
        smaller, larger = sorted((shift.before[index], shift.after[index]))
        if larger > _MAX_VOLUME_RATIO * smaller:
            return False
        neighbour_id = int(shift.neighbour_ids[index])
        if state.has_profile(neighbour_id):
            reverse_shift = measure_shift(state, neighbour_id, RECENT_SIZE, shift.baseline_column)
            smaller, larger = sorted(reverse_shift.get_shares(shift.concept_id))
            tolerance = max(_MIN_REVERSE_TOLERANCE, _REVERSE_ERROR_COUNT * math.sqrt(larger / RECENT_SIZE))
            if larger > _MAX_REVERSE_RATIO * smaller + tolerance:
                return False
    return True


def find_cause(state: CorpusState, causes: SharedCauses, shift: ContextShift) -> int | None:
    """Return the id of the surging neighbour that accounts for the shift's gains, preferring a confirmed cause."""
    risen_ids = [
        int(shift.neighbour_ids[index])
        for index in shift.gained[:TOP_CHANGE_COUNT]
        if shift.after[index] - shift.before[index] >= _MIN_CAUSE_GAIN
    ]
    surging_ids = [concept_id for concept_id in risen_ids if is_surging(state, concept_id)]
    if not surging_ids:
        return None
    confirmed_ids = [cause_id for cause_id in surging_ids if causes.is_confirmed(state.vocabulary.get_name(cause_id))]
    cause_id = (confirmed_ids or surging_ids)[0]
    min_contribution = _MIN_CAUSE_CONTRIBUTION
    earlier_share, _ = shift.get_shares(cause_id)
    if confirmed_ids and earlier_share < _MAX_NEW_CAUSE_SHARE:
        # A cause that is new to this concept arrives with related tags, which take part of the gains.
        min_contribution /= _CONFIRMED_CAUSE_DIVISOR
    return cause_id if shift.compute_contribution(surging_ids, gains_only=True) > min_contribution else None


def find_named_cause(
    state: CorpusState, causes: SharedCauses, finding: Finding, shift: ContextShift, context: EarlierContext | None
) -> int | None:
    """Return the id of a confirmed cause that `finding` names, unless the change could also be a second meaning.

    Then a review decides, with more samples.
    """
    cause = causes.find_confirmed_cause(finding)
    if cause is None:
        return None
    cause_id = state.vocabulary.find_id(cause)
    before, after = shift.get_shares(cause_id)
    is_weak = context is None or compute_excesses(state, context, shift.samples).mean() < _MAX_WEAK_EXCESS
    return cause_id if is_weak or after - before >= _MIN_CAUSE_GAIN else None
