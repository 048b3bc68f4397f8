"""Tests whether a change has lasted: whether samples since its incident opened still do not fit the earlier context.

Only those samples are used, since the ones that opened the incident were selected for being anomalous.
"""

import numpy as np

from driftwire.models.concepts.array_types import Booleans, Integers
from driftwire.models.concepts.incidents.earlier_context import (
    BASELINE_SIZE,
    EarlierContext,
    compute_excesses,
    measure_retention,
)
from driftwire.models.concepts.state import CorpusState
from driftwire.models.times import DAY

# These constants were chosen on the streams in docs/methods/concepts.md.
_MIN_EXCESS, _MIN_GRADUAL_EXCESS = 0.12, 0.35
_MIN_SUBSET_SIZE, _MIN_SUBSET_FRACTION = 5, 0.6  # the newer half and the weekdays need this fraction of the excess
_MIN_GAIN, _MAX_GAIN = 0.04, 0.25  # a larger gain adds no more to the score, since a story has one too
_MIN_MEANING_SCORE, _RETENTION_WEIGHT, _TURNOVER_WEIGHT = 0.65, 0.5, 2
_LOAD_DETECTION_DELAY = 8  # documents
_SMALL_BASELINE_PENALTY = 24  # over the number of later samples; a small baseline may itself be one story
_MAX_STORY_EXCESS, _MIN_OTHER_EXCESS = 0.7, 0.25  # in the samples with a story's tags, and in those without
_MIN_DURATION = 3 * DAY  # longer than a weekend
_MAX_DURATION = 60 * DAY
_MAX_CORPUS_AGE_FRACTION = 0.5  # a young corpus's context is itself only days old, so a change needs less time
_DURATION_SAMPLE_COUNT = 25  # a change must last as long as the concept normally takes for this many samples
_RATE_SAMPLE_COUNT = 200  # the latest samples, among which those since the onset are excluded from that rate


def compute_min_duration(state: CorpusState, concept_id: int, onset: int) -> int:
    """Return the event time for which a change must last. A burst of documents does not shorten it."""
    samples = state.find_samples(concept_id, _RATE_SAMPLE_COUNT)
    earlier_count = state.get_sample_count(concept_id) - int((state.history.times[samples] >= onset).sum())
    mean_interval = (onset - int(state.concepts[concept_id]["first_time"])) / max(1, earlier_count)
    duration = min(max(_MIN_DURATION, _DURATION_SAMPLE_COUNT * mean_interval), _MAX_DURATION)
    return int(min(duration, _MAX_CORPUS_AGE_FRACTION * (onset - int(state.corpus["first_time"]))))


def has_new_meaning(
    state: CorpusState, concept_id: int, context: EarlierContext, samples: Integers, gain: float, *, is_gradual: bool
) -> bool:
    """Return whether `samples` show a meaning that `context` lacks. `gain` is the reported neighbours' remaining rise.

    Anomalous samples alone do not show it, since news replaces its neighbours continually, and whatever follows the
    end of a story is anomalous. A new meaning also keeps its neighbours, and leaves the old meaning's in place. Each
    sign can be weak in a true change, so they are added up.
    """
    samples = samples[~precede_bulk_load(state, samples)]
    if len(samples) < _MIN_SUBSET_SIZE or gain < _MIN_GAIN:
        return False
    excesses = compute_excesses(state, context, samples)
    is_weekday = np.is_busday(state.history.times[samples].astype("datetime64[us]").astype("datetime64[D]"))
    subsets = [each for each in (excesses[: len(samples) // 2], excesses[is_weekday]) if len(each) >= _MIN_SUBSET_SIZE]
    excess = float(excesses.mean())
    if excess < (_MIN_GRADUAL_EXCESS if is_gradual else _MIN_EXCESS):
        return False
    if any(subset.mean() < _MIN_SUBSET_FRACTION * excess for subset in subsets):
        return False
    retention = measure_retention(state, concept_id, context, samples)
    penalty = _SMALL_BASELINE_PENALTY * (1 - context.sample_count / BASELINE_SIZE) / len(samples)
    penalty += _TURNOVER_WEIGHT * context.turnover
    return excess + min(gain, _MAX_GAIN) + _RETENTION_WEIGHT * retention - penalty >= _MIN_MEANING_SCORE


def is_explained_by_story(state: CorpusState, context: EarlierContext, samples: Integers, story_ids: list[int]) -> bool:
    """A story adds its tags to documents that keep some usual neighbours, and leaves the others as they were."""
    in_story = state.has_any_concept(samples, story_ids)
    excesses = compute_excesses(state, context, samples)
    if in_story.any() and excesses[in_story].mean() > _MAX_STORY_EXCESS:
        return False
    return bool(in_story.mean() > 1 / 2 or excesses[~in_story].mean() < _MIN_OTHER_EXCESS)


def precede_bulk_load(state: CorpusState, samples: Integers) -> Booleans:
    """A load is recognised only after its first few documents, which are therefore samples."""
    documents = np.minimum(samples[:, None] + np.arange(_LOAD_DETECTION_DELAY), state.corpus["history_length"] - 1)
    return np.asarray(state.history.in_bulk_load[documents].any(axis=1))
