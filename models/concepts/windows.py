"""Computes the paper's scores as each bin closes. `scores` has the same formulas for dense vectors.

A *window* is one closed bin of one concept, scored against the bin before it.
"""

import math
from collections.abc import Sequence

import numpy as np

from driftwire.models.concepts.accumulator import (
    NEWER,
    OLDER,
    SparseAccumulator,
    clear_accumulator,
    count_periods,
    select_top_rows,
)
from driftwire.models.concepts.array_types import Floats, Records, Weights
from driftwire.models.concepts.history import History, find_documents
from driftwire.models.concepts.layout import CorpusRecord, KernelOptions
from driftwire.models.concepts.options import ScoreName
from driftwire.models.concepts.rows import ConceptWindow
from driftwire.models.concepts.scores import SMOOTHING
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel, jit_reduction

TOP_NEIGHBOUR_COUNT = 10  # stored with each window

# These fields have the names and the order of the columns of `ConceptWindow`.
_BIN_FIELDS = ("number", "started", "ended", "documents")
_DETECTOR_FIELDS = ("context_margin", "evidence", "threshold")
_SCORE_FIELDS = ("cosine", "plain_cosine", "kl", *_DETECTOR_FIELDS)
WINDOW = np.dtype(
    [(name, "i8") for name in ("concept_id", "last_document", *_BIN_FIELDS)]
    + [(name, "f8") for name in _SCORE_FIELDS]
    + [(name, "i8", TOP_NEIGHBOUR_COUNT) for name in ("neighbour_ids", "neighbour_counts")]
)
type Window = np.void

_FIELDS_BY_SCORE_NAME: dict[str, dict[ScoreName, str]] = {
    "flexible": {"flexible-cosine": "cosine", "flexible-plain-cosine": "plain_cosine", "flexible-kl": "kl"},
    "fixed": {"fixed-cosine": "cosine"},
}
_LOG_FREQUENCY, _LOG_RATIO = range(2)  # of the accumulator's `terms`
_SMOOTHED_LOGS = np.log(np.arange(256) + SMOOTHING)  # a lookup table for small counts


@jit_kernel
def compute_log_idf_total(corpus: CorpusRecord, options: KernelOptions) -> float:
    """Return log N, where idf = log(N / df) + 1."""
    return math.log(max(1, corpus["vocabulary_size"] if options.idf_by_vocabulary else corpus["document_count"]))


@jit_internal
def score_window(
    window: Window, accumulator: SparseAccumulator, row_count: int, log_frequencies: Floats, log_idf_total: float
) -> None:
    """Fill in the scores and neighbours of `window`, whose bin is counted in NEWER, and the previous bin in OLDER.

    A neighbour below the vocabulary threshold has an infinite log frequency, and counts as zero.
    """
    concept_ids, counts, terms = accumulator.concept_ids, accumulator.counts, accumulator.terms
    for row in range(row_count):  # a loop this short has many cache misses in flight
        terms[_LOG_FREQUENCY, row] = log_frequencies[concept_ids[row]]
    for row in range(row_count):
        old, new = as_int64(counts[OLDER, row]), as_int64(counts[NEWER, row])
        terms[_LOG_RATIO, row] = _compute_smoothed_log(new) - _compute_smoothed_log(old)
    for row in range(row_count):
        accumulator.scores[row] = counts[NEWER, row] * (terms[_LOG_FREQUENCY, row] < np.inf)
    _compute_scores(window, counts, terms, row_count, log_idf_total)
    top_rows = accumulator.top_rows[: select_top_rows(accumulator, row_count, as_int64(TOP_NEIGHBOUR_COUNT))]
    for index, row in enumerate(top_rows):
        window["neighbour_ids"][index] = concept_ids[row]
        window["neighbour_counts"][index] = counts[NEWER, row]


@jit_reduction
def _compute_scores(window: Window, counts: Weights, terms: Floats, row_count: int, log_idf_total: float) -> None:
    product = old_squares = new_squares = 0.0
    plain_product = plain_old_squares = plain_new_squares = 0.0
    old_mass = new_mass = divergence = 0.0
    for row in range(row_count):
        old, new = np.float64(counts[OLDER, row]), np.float64(counts[NEWER, row])
        weight = np.float64((terms[_LOG_FREQUENCY, row] < np.inf) & (old + new > 0))
        idf = weight * max(log_idf_total - terms[_LOG_FREQUENCY, row] + 1, 0.0)

        plain_product += old * new * weight
        plain_old_squares += old * old * weight
        plain_new_squares += new * new * weight
        product += (old * idf) * (new * idf)
        old_squares += (old * idf) * (old * idf)
        new_squares += (new * idf) * (new * idf)
        old_mass += (old + SMOOTHING) * idf
        new_mass += (new + SMOOTHING) * idf
        divergence += (new + SMOOTHING) * idf * terms[_LOG_RATIO, row]
    window["cosine"] = product / math.sqrt(old_squares * new_squares)
    window["plain_cosine"] = plain_product / math.sqrt(plain_old_squares * plain_new_squares)
    window["kl"] = divergence / new_mass + math.log(old_mass / new_mass) if old_squares * new_squares > 0 else np.nan


@jit_internal
def _compute_smoothed_log(count: int) -> float:
    return _SMOOTHED_LOGS[np.uint64(count)] if count < len(_SMOOTHED_LOGS) else math.log(count + SMOOTHING)


@jit_kernel
def score_fixed_windows(
    windows: Records,
    history: History,
    accumulator: SparseAccumulator,
    log_frequencies: Floats,
    log_idf_total: float,
    concepts: Records,
) -> None:
    for window in windows:
        concept = concepts[window["concept_id"]]
        documents = accumulator.documents[: window["documents"] + concept["previous_fixed_bin_size"]]
        documents = documents[: find_documents(history, as_int64(concept["last_posting"]), True, documents)]
        row_count = count_periods(accumulator, history, window["concept_id"], documents, window["documents"])
        score_window(window, accumulator, row_count, log_frequencies, log_idf_total)
        clear_accumulator(accumulator, row_count)


def build_window_rows(
    windows: Records, corpus_name: str, bin_kind: str, concept_names: list[str], score_names: Sequence[ScoreName]
) -> list[ConceptWindow]:
    """Convert `windows` a column at a time, for speed. A score is null if it is NaN or not in `score_names`."""
    window_count, get_name = len(windows), concept_names.__getitem__
    requested_fields = [field for name, field in _FIELDS_BY_SCORE_NAME[bin_kind].items() if name in score_names]
    if bin_kind == "flexible":
        requested_fields += _DETECTOR_FIELDS
    score_columns = [
        _convert_nan_to_none(windows[field]) if field in requested_fields else [None] * window_count
        for field in _SCORE_FIELDS
    ]

    order = np.arange(window_count)[:, None], np.argsort(-windows["neighbour_counts"], kind="stable")
    sorted_ids, sorted_counts = windows["neighbour_ids"][order].tolist(), windows["neighbour_counts"][order].tolist()
    neighbours = [
        dict(zip(map(get_name, ids), filter(None, counts), strict=False))  # unused entries have a count of zero
        for ids, counts in zip(sorted_ids, sorted_counts, strict=True)
    ]
    columns = (
        [corpus_name] * window_count,
        map(get_name, windows["concept_id"].tolist()),
        [bin_kind] * window_count,
        *(windows[field].tolist() for field in _BIN_FIELDS),
        *score_columns,
        neighbours,
    )
    return list(map(ConceptWindow._make, zip(*columns, strict=True)))


def _convert_nan_to_none(values: Floats) -> list[float | None]:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload, no-any-return]
