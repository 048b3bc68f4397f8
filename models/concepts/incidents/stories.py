"""Tests whether a concept's new or lost neighbours belong to a story: a surge of documents across the corpus."""

from collections.abc import Sequence

from driftwire.models.concepts.array_types import NO_INDEX
from driftwire.models.concepts.incidents.shifts import TOP_CHANGE_COUNT, ShareChange
from driftwire.models.concepts.profiles import BLOCK_SIZE
from driftwire.models.concepts.state import CorpusState

# These constants were chosen on the streams in docs/methods/concepts.md.
_SURGE_RATIO = 3  # a surging concept's recent share of the corpus's documents, over its overall share
_MIN_OUTSIDE_SHARE = 0.5  # of a surging neighbour's latest samples, that lack the concept
_MIN_STORY_FRACTION = 0.5  # of the top gains
_MIN_SPECIFIC_LIFT = 1.6  # a neighbour's share of a concept's documents, over its share of the corpus's


def compute_rate_ratio(state: CorpusState, concept_id: int) -> float:
    """Return the concept's recent share of the corpus's documents, over its overall share."""
    recent_share = _compute_recent_share(state, concept_id)
    return recent_share * int(state.corpus["document_count"]) / max(1, state.get_sample_count(concept_id))


def is_surging(state: CorpusState, concept_id: int) -> bool:
    return compute_rate_ratio(state, concept_id) >= _SURGE_RATIO


def find_story_ids(state: CorpusState, concept_id: int, gained: Sequence[ShareChange]) -> list[int]:
    """Return the top gained neighbours that surge in other documents too; none unless they are most of the gain."""
    story_ids, story_gain, total_gain = [], 0.0, 0.0
    for change in gained[:TOP_CHANGE_COUNT]:
        neighbour_id, gain = state.vocabulary.find_id(change["concept"]), change["after"] - change["before"]
        total_gain += gain
        if neighbour_id != NO_INDEX and is_surging(state, neighbour_id):
            samples = state.find_samples(neighbour_id, BLOCK_SIZE)
            if 1 - state.has_any_concept(samples, [concept_id]).mean() >= _MIN_OUTSIDE_SHARE:
                story_ids.append(neighbour_id)
                story_gain += gain
    return story_ids if story_gain > _MIN_STORY_FRACTION * total_gain else []


def is_corpus_trend(state: CorpusState, gained: Sequence[ShareChange]) -> bool:
    """Return whether the top gained neighbours have risen as far in the whole corpus."""
    shares = {state.vocabulary.find_id(gain["concept"]): gain["after"] for gain in gained[:TOP_CHANGE_COUNT]}
    return are_generic(state, shares)


def are_generic(state: CorpusState, shares: dict[int, float]) -> bool:
    """Return whether neighbours, with these `shares` of a concept's samples by id, are as frequent in the corpus."""
    corpus_share = sum(_compute_recent_share(state, each) for each in shares if each != NO_INDEX)
    return sum(shares.values()) < _MIN_SPECIFIC_LIFT * corpus_share


def _compute_recent_share(state: CorpusState, concept_id: int) -> float:
    samples = state.find_samples(concept_id, BLOCK_SIZE)
    return float(len(samples) / (state.corpus["history_length"] - samples[-1])) if len(samples) else 0.0
