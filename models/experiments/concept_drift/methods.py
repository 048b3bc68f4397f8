"""The change scores under comparison: the paper's four, and two from the live concept monitor."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from driftwire.models.concepts.monitor import ConceptMonitor
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.concepts.rows import ConceptWindow
from driftwire.models.experiments.concept_drift.vectors import Floats, Integers, TemporalVectors

# Each method's expected sign of correlation with edits. A similarity falls when a concept changes.
EXPECTED_SIGNS = {
    "Fixed bins, cosine": -1,
    "Flexible bins, cosine": -1,
    "Flexible bins, cosine, no tf-idf": -1,
    "Flexible bins, KL": 1,
    "Monitor, context margin": -1,
    "Monitor, evidence": 1,
}
METHODS = tuple(EXPECTED_SIGNS)
_FIXED_COSINE, _FLEXIBLE_COSINE, _UNWEIGHTED_COSINE, _KL, _CONTEXT_MARGIN, _EVIDENCE = METHODS
_BATCH_SIZE = 8192  # documents; chosen by hand


class BinScores(NamedTuple):
    """Change scores for the bins between `edges`. The concept's first bin has no predecessor, and is omitted."""

    edges: Integers
    by_method: dict[str, Floats]


def collect_monitor_windows(
    documents: pa.RecordBatch, options: ConceptOptions, concepts: Collection[str], key: Callable[[str], str]
) -> dict[str, list[ConceptWindow]]:
    """Run the live monitor on time-ordered `documents`, and return the flexible windows of each of `concepts`."""
    monitor = ConceptMonitor(replace(options, concept_scores=("flexible-cosine",), watch=()))
    concepts_by_key = {key(concept): concept for concept in concepts}
    windows = defaultdict(list)
    for start in range(0, len(documents), _BATCH_SIZE):
        for row in monitor.observe(documents.slice(start, _BATCH_SIZE)).rows:
            if isinstance(row, ConceptWindow) and row.bins == "flexible" and key(row.concept) in concepts_by_key:
                windows[concepts_by_key[key(row.concept)]].append(row)
    return windows


def compute_bin_scores(
    vectors: TemporalVectors, concept: str, n: int, windows: Sequence[ConceptWindow]
) -> Iterator[BinScores]:
    """Yield the scores of `n` fixed bins, then those of flexible bins if `concept` has at least `n` documents."""
    fixed_bins = vectors.fixed_bins(concept, n)
    yield BinScores(fixed_bins.edges[1:], {_FIXED_COSINE: fixed_bins.cosine()})

    times = vectors.get_document_times(concept)
    if len(times) < n:
        return
    bins = vectors.flexible_bins(concept, n)
    window_indices = np.searchsorted([window.ended for window in windows], times)
    by_method = {
        _FLEXIBLE_COSINE: bins.cosine(),
        _UNWEIGHTED_COSINE: bins.cosine(tf_idf=False),
        _KL: bins.kl(),
        _CONTEXT_MARGIN: _average_by_bin([window.context_margin for window in windows], window_indices, bins.offsets),
        _EVIDENCE: _average_by_bin([window.evidence for window in windows], window_indices, bins.offsets),
    }
    yield BinScores(bins.edges[1:], by_method)


def _average_by_bin(window_scores: list[float | None], window_indices: Integers, bin_offsets: Integers) -> Floats:
    """The monitor's windows do not align with the bins, so average the score of each document's window, if any."""
    document_scores = np.array([*window_scores, None], np.float64)[window_indices]  # None becomes NaN
    bin_starts = bin_offsets[1:-1]
    sums = np.add.reduceat(np.nan_to_num(document_scores), bin_starts)
    counts = np.add.reduceat(~np.isnan(document_scores), bin_starts, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        return np.asarray(sums / counts)
