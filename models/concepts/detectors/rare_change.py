"""Detects a change in a concept that has too few samples for the CUSUM, by scanning its samples in the history.

It has no state, so a rare concept needs no profile. Fifty samples cannot estimate a distribution over neighbours, but
lift needs none: the corpus supplies each neighbour's frequency, so one co-occurrence with a specific tag makes it
familiar, and many with a ubiquitous tag do not.
"""

import math

import numpy as np

from driftwire.models.concepts.accumulator import OLDER, SparseAccumulator, clear_accumulator, count_neighbours
from driftwire.models.concepts.array_types import Floats, Integers, Records
from driftwire.models.concepts.history import History
from driftwire.models.concepts.profiles import SINGLE_TAG_LIFT, WARM_UP_SIZE, compute_anomaly_score
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel

# These constants were chosen on the streams in docs/methods/concepts.md.
SCAN_INTERVAL = 10  # samples between scans; each run length is a multiple of it
_MIN_BASELINE_SIZE, _MAX_RUN_LENGTH = 40, 40  # samples
MIN_SAMPLE_COUNT = _MIN_BASELINE_SIZE + SCAN_INTERVAL  # from which a concept is monitored
_BURST_EXPONENT = 0.17  # a burst is usually one story; at 8 times the baseline's rate, the effect is 30% lower
_MIN_DISPERSION = 0.4  # a small sample can underestimate it
_MIN_RECENT_EXCESS = 0.08  # in the mean score of the newest samples; below it the scan ends early

# The cost for each document grows with the square of its tags, so such corpora are scanned less often. Chosen by hand.
_MANY_TAGS, _MANY_TAGS_SCAN_INTERVAL = 16, 3 * SCAN_INTERVAL


@jit_internal
def is_scan_due(sample_count: int, corpus_mention_count: int, corpus_document_count: int) -> bool:
    if not MIN_SAMPLE_COUNT <= sample_count <= WARM_UP_SIZE:
        return False
    has_many_tags = corpus_mention_count > _MANY_TAGS * corpus_document_count
    return (sample_count - MIN_SAMPLE_COUNT) % (_MANY_TAGS_SCAN_INTERVAL if has_many_tags else SCAN_INTERVAL) == 0


@jit_kernel
def find_anomalous_run(
    history: History,
    accumulator: SparseAccumulator,
    concepts: Records,
    corpus_mention_count: int,
    concept_id: int,
    samples: Integers,
) -> tuple[int, float, float]:
    """Return how many of the newest `samples` are most anomalous against the rest, their effect, and their evidence.

    Both derive from the binomial log-likelihood ratio of the two mean scores. The effect discounts it for a burst.
    The evidence divides it by the scores' dispersion, as in a quasi-binomial model, since they are not all 0 or 1.
    """
    best_length, best_effect, evidence = 0, 0.0, 0.0
    run_length, counted_start = len(samples) - _MIN_BASELINE_SIZE, len(samples)
    row_count = mention_count = 0
    scores = accumulator.sample_scores[: len(samples)]
    while run_length >= SCAN_INTERVAL:
        added, first_new_row = samples[run_length:counted_start], row_count
        row_count = count_neighbours(accumulator, row_count, history, concept_id, added, as_int64(OLDER))
        for row in range(first_new_row, row_count):
            accumulator.scores[row] = 1 / concepts[accumulator.concept_ids[row]]["sample_count"]
        for document in added:
            mention_count += history.offsets[document + 1] - history.offsets[document] - 1
        scale, baseline = corpus_mention_count / max(mention_count, 1), samples[run_length:]
        baseline_mean = compute_scores(history, accumulator, scale, baseline, 1.0, scores[run_length:])
        if counted_start == len(samples):
            recent_mean = compute_scores(history, accumulator, scale, samples[:SCAN_INTERVAL], 0.0, scores)
            if recent_mean < baseline_mean + _MIN_RECENT_EXCESS:
                break
        if run_length <= _MAX_RUN_LENGTH:
            run_mean = compute_scores(history, accumulator, scale, samples[:run_length], 0.0, scores)
            log_ratio = _compute_log_ratio(baseline_mean, len(baseline), run_mean, run_length)
            run_gap = (samples[0] - baseline[0]) / run_length
            baseline_gap = (baseline[0] - baseline[-1] + 1) / len(baseline)
            effect = log_ratio * min(1.0, run_gap / baseline_gap) ** _BURST_EXPONENT
            if effect > best_effect:
                best_length, best_effect, evidence = run_length, effect, log_ratio / _compute_dispersion(scores)
        counted_start, run_length = run_length, min(run_length - SCAN_INTERVAL, _MAX_RUN_LENGTH)
    clear_accumulator(accumulator, row_count)
    return best_length, best_effect, evidence


@jit_kernel
def compute_scores(
    history: History, accumulator: SparseAccumulator, scale: float, samples: Integers, own_count: float, output: Floats
) -> float:
    """Write the anomaly score of each of `samples` to `output`, and return their mean.

    The baseline is in the OLDER column, and each row of `accumulator.scores` is 1 / that neighbour's sample count.
    `scale` is the corpus's mention count over the baseline's. `own_count` is 1 for samples that are in the baseline,
    which leaves each one out of its own estimate, and else 0.
    """
    total = 0.0
    for index, document in enumerate(samples):
        start, end = history.offsets[document], history.offsets[document + 1]
        lift_sum = 0.0
        for mention in range(np.uint64(start), np.uint64(end)):
            row = accumulator.rows[history.concept_ids[mention]]  # NO_INDEX selects the spare row, which counts zero
            lift_sum += max(accumulator.counts[OLDER, row] - own_count, 0.0) * accumulator.scores[row]
        mean_lift = scale * lift_sum / (end - start - 1) if end - start > 1 else SINGLE_TAG_LIFT
        output[index] = compute_anomaly_score(mean_lift)
        total += output[index]
    return total / len(samples)


@jit_internal
def _compute_dispersion(scores: Floats) -> float:
    """Return the variance of `scores` over that of a Bernoulli variable with the same mean."""
    total = squares = 0.0
    for score in scores:
        total += score
        squares += score**2
    mean = total / len(scores)
    return max(_MIN_DISPERSION, (squares / len(scores) - mean**2) / (mean * (1 - mean)))


@jit_internal
def _compute_log_ratio(baseline_mean: float, baseline_size: int, run_mean: float, run_length: int) -> float:
    """Return the binomial log-likelihood ratio for a rise in the mean score; 0 if it has not risen."""
    if run_mean <= baseline_mean:
        return 0.0
    pooled = (baseline_mean * baseline_size + run_mean * run_length) / (baseline_size + run_length)
    return baseline_size * _compute_divergence(baseline_mean, pooled) + run_length * _compute_divergence(
        run_mean, pooled
    )


@jit_internal
def _compute_divergence(mean: float, pooled: float) -> float:
    """Both arguments are strictly between 0 and 1, as every anomaly score is."""
    return mean * math.log(mean / pooled) + (1 - mean) * math.log((1 - mean) / (1 - pooled))
