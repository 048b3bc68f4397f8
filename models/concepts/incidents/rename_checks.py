"""The last checks on a rename that the kernel has signalled, and the update of other concepts' profiles."""

import numpy as np

from driftwire.models.concepts.detectors.renames import FIRST_SEARCH_SAMPLES
from driftwire.models.concepts.incidents.attribution import MIN_EXPLAINED_CONTRIBUTION
from driftwire.models.concepts.incidents.baselines import dismiss_run
from driftwire.models.concepts.incidents.shifts import ContextShift
from driftwire.models.concepts.incidents.stories import are_generic
from driftwire.models.concepts.profiles import REFERENCE_ROW
from driftwire.models.concepts.state import CorpusState

# These constants were chosen on the streams in docs/methods/concepts.md.
_TOP_NEIGHBOUR_COUNT = 16
_STOPPED_COUNT_DIVISOR = 5  # a topic has ended if stopped concepts have over a fifth of the top neighbours' counts
_GAP_SAMPLE_COUNT = 20  # the latest samples, from which a neighbour's mean gap is estimated
_MIN_RATE_RATIO = 3  # the successor's rate after the old concept's last sample, over its rate before
_MIN_MISSED_SAMPLES = 4  # a neighbour has stopped after a silence of this many mean gaps


def has_topic_ended(state: CorpusState, concept_id: int) -> bool:
    """Return whether a stopped concept's top neighbours, or those of its most frequent neighbour, have stopped too.

    Then a whole topic has ended, and the concept was not renamed.
    """
    top_neighbours = _find_top_neighbours(state, concept_id)
    neighbourhoods = [top_neighbours]
    if top_neighbours:
        neighbourhoods.append(_find_top_neighbours(state, next(iter(top_neighbours))))
    for neighbourhood in neighbourhoods:
        stopped_count = sum(
            count
            for neighbour_id, count in neighbourhood.items()
            if neighbour_id != concept_id and _has_stopped(state, neighbour_id)
        )
        if stopped_count > sum(neighbourhood.values()) / _STOPPED_COUNT_DIVISOR:
            return True
    return False


def has_taken_over(state: CorpusState, old_id: int, successor_id: int) -> bool:
    """Return whether the successor's rate rose when the old concept stopped, unlike a mere neighbour's."""
    last_clock = int(state.get_profile(old_id)["renames"]["last_clock"])
    silence, sample_count = int(state.corpus["document_count"]) - last_clock, state.get_sample_count(successor_id)
    later_count = np.count_nonzero(
        state.find_samples(successor_id, sample_count) >= state.corpus["history_length"] - silence
    )
    return bool(later_count * last_clock >= _MIN_RATE_RATIO * (sample_count - later_count) * silence)


def has_generic_context(state: CorpusState, concept_id: int) -> bool:
    """Return whether the concept's top neighbours are just the corpus's top tags, which any new tag would have too."""
    reference_size = float(state.get_profile(concept_id)["baselines"]["reference_size"])
    top_neighbours = _find_top_neighbours(state, concept_id)
    return are_generic(state, {neighbour_id: count / reference_size for neighbour_id, count in top_neighbours.items()})


def may_be_unconfirmed_rename(state: CorpusState, shift: ContextShift) -> bool:
    """Return whether most of the gain is in one tag that has too few samples to be recognised as a successor."""
    top_ids = shift.neighbour_ids[shift.gained[:1]].tolist()
    is_young = any(state.get_sample_count(neighbour_id) < FIRST_SEARCH_SAMPLES for neighbour_id in top_ids)
    return is_young and shift.compute_contribution(top_ids, gains_only=True) > MIN_EXPLAINED_CONTRIBUTION


def replace_neighbour(state: CorpusState, old_id: int, successor_id: int) -> None:
    """Replace `old_id` in every neighbour list but the successor's own, so that the rename changes no context."""
    profile_count = state.corpus["profile_count"]
    neighbour_ids = state.profiles.neighbour_ids[:profile_count]
    for profile_index, list_index in np.argwhere(neighbour_ids == old_id).tolist():
        profile = state.profiles.records[profile_index]
        if list_index < profile["baselines"]["neighbour_count"] and profile["concept_id"] != successor_id:
            neighbour_ids[profile_index, list_index] = successor_id
            dismiss_run(state, int(profile["concept_id"]))


def _find_top_neighbours(state: CorpusState, concept_id: int) -> dict[int, float]:
    """Return the reference counts of the most frequent neighbours, by id, largest first."""
    if not state.has_profile(concept_id):
        return {}
    profiles, index = state.profiles, state.concepts[concept_id]["profile_index"]
    counts = profiles.counts[index, REFERENCE_ROW, : profiles.records[index]["baselines"]["neighbour_count"]]
    top_indices = np.argsort(-counts, kind="stable")[:_TOP_NEIGHBOUR_COUNT]
    return dict(zip(profiles.neighbour_ids[index, top_indices].tolist(), counts[top_indices].tolist(), strict=True))


def _has_stopped(state: CorpusState, concept_id: int) -> bool:
    samples = state.find_samples(concept_id, _GAP_SAMPLE_COUNT)
    if len(samples) < 2:
        return False
    silence, span = state.corpus["history_length"] - samples[0], samples[0] - samples[-1] + 1
    return bool(silence > _MIN_MISSED_SAMPLES * span / len(samples))
