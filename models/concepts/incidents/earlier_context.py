"""A concept's context before a change, and how well later samples fit it."""

import numpy as np
from msgspec import Struct

from driftwire.models.concepts.accumulator import OLDER, clear_accumulator
from driftwire.models.concepts.array_types import NO_INDEX, Floats, Integers
from driftwire.models.concepts.detectors.rare_change import compute_scores
from driftwire.models.concepts.detectors.sudden_change import SCORE_CEILING
from driftwire.models.concepts.incidents.shifts import compare_samples
from driftwire.models.concepts.state import CorpusState

# These constants were chosen on the streams in docs/methods/concepts.md.
BASELINE_SIZE = 300  # the samples before a change, against which it is explained and reviewed
_MAX_NEIGHBOUR_COUNT, _RETENTION_NEIGHBOUR_COUNT = 512, 40
_FOLD_COUNT = 3


class EarlierContext(Struct):
    """A concept's context before a change. It is stored, since the history may not reach back to it at a review."""

    neighbour_counts: dict[str, int]  # the most frequent neighbours, with their numbers of samples
    mention_count: int  # of all neighbours
    sample_count: int
    mean_score: float  # the mean anomaly score of its own samples
    turnover: float = 0.0  # how much higher that is for consecutive samples that are left out than for scattered ones


def record_context(state: CorpusState, concept_id: int, samples: Integers) -> EarlierContext:
    """`samples` are consecutive."""
    context = _count_context(state, concept_id, samples)
    context.mean_score = float(_score_samples(state, context, samples, are_in_context=True).mean())
    indices = np.arange(len(samples))
    blocked, interleaved = (
        _cross_validate(state, concept_id, samples, folds)
        for folds in (indices * _FOLD_COUNT // len(samples), indices % _FOLD_COUNT)
    )
    context.turnover = max(0.0, blocked - interleaved)
    return context


def compute_excesses(state: CorpusState, context: EarlierContext, samples: Integers) -> Floats:
    """The mean is about the share of `samples` that do not fit `context`, beyond that share of its own samples."""
    return (_score_samples(state, context, samples) - context.mean_score) / (SCORE_CEILING - context.mean_score)


def measure_retention(state: CorpusState, concept_id: int, context: EarlierContext, samples: Integers) -> float:
    """Return the fraction of its earlier share that a neighbour keeps in `samples`, weighted by tf-idf."""
    neighbour_ids, counts = (array[:_RETENTION_NEIGHBOUR_COUNT] for array in _find_neighbours(state, context))
    shift = compare_samples(state, concept_id, samples, samples[:0])
    before, after = counts / context.sample_count, (neighbour_ids[:, None] == shift.neighbour_ids) @ shift.after
    weights = before * np.log1p(state.corpus["document_count"] / state.concepts["sample_count"][neighbour_ids].clip(1))
    return float(weights @ np.minimum(before, after) / (weights @ before)) if len(before) else 0.0


def _cross_validate(state: CorpusState, concept_id: int, samples: Integers, folds: Integers) -> float:
    """Return the mean anomaly score of each fold of `samples` against the others."""
    contexts = (_count_context(state, concept_id, samples[folds != fold]) for fold in range(_FOLD_COUNT))
    scores = [_score_samples(state, context, samples[folds == fold]) for fold, context in enumerate(contexts)]
    return float(np.concatenate(scores).mean())


def _count_context(state: CorpusState, concept_id: int, samples: Integers) -> EarlierContext:
    shift = compare_samples(state, concept_id, samples, samples[:0])
    counts = np.rint(shift.after * len(samples)).astype(np.int64)
    top_indices = np.argsort(-counts, kind="stable")[: min(_MAX_NEIGHBOUR_COUNT, int(np.count_nonzero(counts)))]
    names = map(state.vocabulary.get_name, shift.neighbour_ids[top_indices].tolist())
    neighbour_counts = dict(zip(names, counts[top_indices].tolist(), strict=True))
    return EarlierContext(neighbour_counts, int(counts.sum()), len(samples), 0.0)


def _score_samples(
    state: CorpusState, context: EarlierContext, samples: Integers, *, are_in_context: bool = False
) -> Floats:
    """Return the anomaly score of each of `samples` against `context`."""
    neighbour_ids, counts = _find_neighbours(state, context)
    accumulator, row_count = state.accumulator, len(neighbour_ids)
    accumulator.rows[neighbour_ids] = np.arange(row_count)
    accumulator.concept_ids[:row_count] = neighbour_ids
    accumulator.counts[OLDER, :row_count] = counts
    accumulator.scores[:row_count] = 1 / state.concepts["sample_count"][neighbour_ids].clip(1)
    scale = float(state.corpus["sample_mention_count"] / max(1, context.mention_count))
    scores = np.empty(len(samples))
    compute_scores(state.history, accumulator, scale, samples, float(are_in_context), scores)
    clear_accumulator(accumulator, row_count)
    return scores


def _find_neighbours(state: CorpusState, context: EarlierContext) -> tuple[Integers, Integers]:
    """Return the ids and the counts of the context's neighbours that have not been retired, most frequent first."""
    neighbour_ids = np.array([state.vocabulary.find_id(name) for name in context.neighbour_counts], np.int64)
    is_live = neighbour_ids != NO_INDEX
    return neighbour_ids[is_live], np.array(list(context.neighbour_counts.values()), np.int64)[is_live]
