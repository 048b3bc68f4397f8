"""Resets a concept's baselines and detectors, after an incident or an operator's `accept`."""

from driftwire.models.concepts.accumulator import clear_accumulator
from driftwire.models.concepts.detectors import gradual_change, sudden_change
from driftwire.models.concepts.incidents.shifts import fill_accumulator
from driftwire.models.concepts.profiles import ANCHOR_ROW, RECENT_SIZE, update_baselines
from driftwire.models.concepts.state import CorpusState

# The old reference decays to this multiple of the new samples. Chosen on the streams in docs/methods/concepts.md.
_OLD_REFERENCE_RATIO = 3.0


def rebaseline_concept(state: CorpusState, concept_id: int, sample_count: int) -> None:
    """Give the concept's last `sample_count` samples a large weight in its reference, and start a new anchor."""
    if not state.has_profile(concept_id):  # `rare_change` takes its baseline from the history
        return
    profiles, index = state.profiles, state.concepts[concept_id]["profile_index"]
    profile, samples = profiles.records[index], state.find_samples(concept_id, sample_count)
    reset_anchor(state, concept_id)
    row_count = fill_accumulator(state, concept_id, samples)
    update_baselines(
        state.accumulator,
        row_count,
        profile["baselines"],
        profiles.neighbour_ids[index],
        profiles.counts[index],
        len(samples),
        _OLD_REFERENCE_RATIO * max(len(samples), RECENT_SIZE),
    )
    clear_accumulator(state.accumulator, row_count)
    sudden_change.reset_state(profile["sudden_change"], state.get_sample_count(concept_id))


def reset_anchor(state: CorpusState, concept_id: int) -> None:
    """Empty the concept's anchor, so that its next samples fill it."""
    if not state.has_profile(concept_id):
        return
    index, time = state.concepts[concept_id]["profile_index"], int(state.corpus["last_time"])
    profile = state.profiles.records[index]
    state.profiles.counts[index, ANCHOR_ROW] = 0
    baselines = profile["baselines"]
    baselines["anchor_size"] = baselines["max_unlisted_share"] = 0
    baselines["anchor_end"] = state.get_sample_count(concept_id)
    baselines["anchor_end_time"] = time
    gradual_change.reset_state(profile["gradual_change"], time)


def dismiss_run(state: CorpusState, concept_id: int) -> None:
    """Treat the concept's current CUSUM run as normal."""
    sudden_change.end_run(state.get_profile(concept_id)["sudden_change"], state.get_sample_count(concept_id))
