"""Significance tests for a change of context.

Evidence is in nats: with no change, evidence of `e` or more should occur in at most one of exp(e) tests.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.concepts.accumulator import OLDER, SparseAccumulator, clear_accumulator, count_neighbours
from driftwire.models.concepts.array_types import NO_INDEX, ConceptIds, Floats, Integers, Records
from driftwire.models.concepts.history import History
from driftwire.models.concepts.profiles import SINGLE_TAG_LIFT, compute_anomaly_score
from driftwire.models.runtime.jit import as_int64, jit_allocating

# These constants were chosen on the streams in docs/methods/concepts.md. They affect the power of the
# exchangeability test, but not its validity.
_BET_FRACTION = 0.6  # the weight of the prediction in each factor of the martingale; the rest is uniform
_ANOMALY_COEFFICIENT, _SIMILARITY_COEFFICIENT = 2, 1.5  # in a sample's log weight
_MAX_LOG_WEIGHT = 10.0
_REFIT_INTERVAL = 5  # draws between updates of the weights
_MIN_LOG_MARTINGALE = -5  # the test stops below this,
_MAX_FUTILE_DRAWS, _FUTILE_EVIDENCE = 40, 1  # or after this many draws with less than this evidence

_FIXED_POINT_SCALE = 2.0**36  # a prefix sum of integers is exact, and has a third of the latency of one of floats
_MIN_SHARE = 1e-9  # keeps logarithms finite


class _SampleMatrix(NamedTuple):
    """The samples' neighbours, as compressed sparse rows. Most neighbours are in one sample, and have no column."""

    offsets: Integers  # by sample, plus one: its first entry
    columns: NDArray[np.uint32]  # by entry
    sizes: Integers  # by sample: its number of neighbours, with or without a column
    concept_ids: ConceptIds  # by column
    counts: NDArray[np.uint32]  # by column: its number of samples


@jit_allocating
def compute_exchangeability_evidence(
    history: History,
    accumulator: SparseAccumulator,
    concepts: Records,
    corpus_mention_count: int,
    concept_id: int,
    samples: Integers,
    max_draws: int,
) -> float:
    """Test whether a concept's `samples`, given newest first, are in random order. Return the peak log martingale.

    The samples are drawn newest first. Before each draw, a model that ignores the order of the remaining samples
    predicts which is next. It favours those that are anomalous for the concept, or similar to the ones already drawn.
    The martingale is multiplied by the ratio of that prediction to the uniform one. If the order is random,
    Ville's inequality bounds the probability that it ever reaches k by 1 / k, however the tags depend on each other.
    """
    row_count = count_neighbours(accumulator, 0, history, concept_id, samples, as_int64(OLDER))
    matrix = _build_matrix(history, accumulator, row_count, samples)
    clear_accumulator(accumulator, row_count)
    anomaly_scores = _score_samples(matrix, concepts, corpus_mention_count)

    draw_limit = min(max_draws, len(samples) // 2)
    drawn_counts, weights = np.zeros(len(matrix.concept_ids), np.uint32), np.empty(len(samples))
    log_martingale = evidence = remaining_weight = 0.0
    for draw in range(draw_limit):
        remaining_count = len(samples) - draw
        if draw % _REFIT_INTERVAL == 0:
            remaining_weight = _fit_weights(matrix, drawn_counts, anomaly_scores, draw, weights)
        payoff = _BET_FRACTION * weights[draw] * remaining_count / max(remaining_weight, weights[draw])
        log_martingale += math.log(1 - _BET_FRACTION + payoff)
        evidence = max(evidence, log_martingale)
        remaining_weight -= weights[draw]
        if log_martingale < _MIN_LOG_MARTINGALE or (evidence < _FUTILE_EVIDENCE and draw >= _MAX_FUTILE_DRAWS):
            break
        for entry in range(matrix.offsets[draw], matrix.offsets[draw + 1]):
            drawn_counts[matrix.columns[entry]] += 1
    return evidence


@jit_allocating
def _build_matrix(history: History, accumulator: SparseAccumulator, row_count: int, samples: Integers) -> _SampleMatrix:
    """`samples` are counted in the OLDER column."""
    sizes, mention_count = np.empty(len(samples), np.int64), 0
    for index, document in enumerate(samples):
        sizes[index] = history.offsets[document + 1] - history.offsets[document] - 1
        mention_count += sizes[index]

    # Both loops write one element ahead, instead of branching.
    concept_ids, counts = np.empty(row_count + 1, np.uint32), np.empty(row_count + 1, np.uint32)
    columns_by_row, column_count = np.empty(row_count, np.int32), 0
    for row in range(row_count):
        count = np.uint32(accumulator.counts[OLDER, row])
        concept_ids[column_count], counts[column_count] = accumulator.concept_ids[row], count
        columns_by_row[row] = (column_count + 1) * (count > 1) + NO_INDEX
        column_count += as_int64(count > 1)
    offsets, columns, entry_count = np.zeros(len(samples) + 1, np.int64), np.empty(mention_count + 1, np.uint32), 0
    for index, document in enumerate(samples):
        for mention in range(np.uint64(history.offsets[document]), np.uint64(history.offsets[document + 1])):
            column = columns_by_row[np.uint32(accumulator.rows[history.concept_ids[mention]])]
            columns[np.uint64(entry_count)] = max(column, 0)
            entry_count += column != NO_INDEX
        offsets[index + 1] = entry_count
    return _SampleMatrix(offsets, columns, sizes, concept_ids[:column_count], counts[:column_count])


@jit_allocating
def _score_samples(matrix: _SampleMatrix, concepts: Records, corpus_mention_count: int) -> Floats:
    """Return each sample's anomaly score, from its mean lift as estimated from all the other samples."""
    offsets, columns, sizes, concept_ids, counts = matrix
    mention_count = 1
    for size in sizes:
        mention_count += size
    lifts, scores = np.empty(len(concept_ids), np.float32), np.empty(len(sizes))
    for column, concept_id in enumerate(concept_ids):
        corpus_count = max(concepts[concept_id]["sample_count"], 1)
        lifts[column] = (counts[column] - 1.0) / mention_count * corpus_mention_count / corpus_count
    for index, size in enumerate(sizes):
        total = 0.0
        for entry in range(np.uint64(offsets[index]), np.uint64(offsets[index + 1])):
            total += lifts[columns[entry]]
        scores[index] = compute_anomaly_score(total / size if size else SINGLE_TAG_LIFT)
    return scores


@jit_allocating
def _fit_weights(
    matrix: _SampleMatrix, drawn_counts: NDArray[np.uint32], anomaly_scores: Floats, draw_count: int, weights: Floats
) -> float:
    """Set the weights of the samples after the first `draw_count`, and return their sum.

    A sample's similarity sums log((drawn + 1) / (expected + 1)) over its neighbours, which compares a neighbour's
    count in the drawn samples with the count expected from its share of the remaining ones.
    """
    offsets, columns, sizes, _, counts = matrix
    max_count = 1
    for column in range(len(counts)):
        max_count = max(max_count, counts[column])
    drawn_logs = _tabulate_logs(1.0, draw_count)
    expected_logs = _tabulate_logs(draw_count / (len(sizes) - draw_count), max_count)
    log_ratios = np.empty(len(counts), np.int64)
    for column in range(len(counts)):
        log_ratios[column] = drawn_logs[drawn_counts[column]] - expected_logs[counts[column] - drawn_counts[column]]

    prefix_sums, prefix_sum = np.empty(offsets[-1] + 1, np.int64), 0
    for entry in range(np.uint64(offsets[draw_count]), np.uint64(offsets[-1])):
        prefix_sums[entry] = prefix_sum
        prefix_sum += log_ratios[columns[entry]]
    prefix_sums[-1] = prefix_sum

    total_weight = 0.0
    for index in range(draw_count, len(sizes)):
        start, end = offsets[index], offsets[index + 1]
        unshared_count = sizes[index] - (end - start)
        similarity = (prefix_sums[end] - prefix_sums[start] - unshared_count * expected_logs[1]) / _FIXED_POINT_SCALE
        log_weight = _ANOMALY_COEFFICIENT * anomaly_scores[index]
        log_weight += _SIMILARITY_COEFFICIENT * similarity / math.sqrt(max(1, sizes[index]))
        weights[index] = math.exp(min(_MAX_LOG_WEIGHT, log_weight))
        total_weight += weights[index]
    return total_weight


@jit_allocating
def _tabulate_logs(factor: float, max_count: int) -> Integers:
    """Return log(factor * count + 1) in fixed point, for each count from 0 to `max_count`."""
    logs = np.empty(max_count + 1, np.int64)
    for count in range(len(logs)):
        logs[count] = math.log(factor * count + 1) * _FIXED_POINT_SCALE
    return logs


def compute_share_evidence(before: Floats, before_size: float, after: Floats, after_size: float) -> float:
    """Test whether any neighbour's share of samples differs between two periods, of the given numbers of samples.

    Return the largest binomial log-likelihood ratio, less a Bonferroni correction for the number of neighbours.
    """
    total_size = before_size + after_size
    pooled = (before * before_size + after * after_size) / total_size
    log_ratios = (
        total_size * _compute_entropy(pooled)
        - before_size * _compute_entropy(before)
        - after_size * _compute_entropy(after)
    )
    return float(log_ratios.max(initial=0) - math.log(max(1, len(log_ratios))))


def _compute_entropy(shares: Floats) -> Floats:
    shares = shares.clip(_MIN_SHARE, 1 - _MIN_SHARE)
    return np.asarray(-shares * np.log(shares) - (1 - shares) * np.log1p(-shares))
