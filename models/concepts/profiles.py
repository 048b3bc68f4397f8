"""A concept's profile: a bounded list of its neighbours, with two baselines of co-occurrence counts.

The *reference* is updated continually, one block of samples behind the stream, and exposes sudden change. The *anchor*
is frozen after the concept's first samples, or the first after its last incident, and exposes gradual change.
"""

import math
from typing import NamedTuple

import numpy as np

from driftwire.models.concepts.accumulator import ANCHOR, NEWER, OLDER, REFERENCE, SparseAccumulator, select_top_rows
from driftwire.models.concepts.array_types import NO_INDEX, ConceptIds, Integers, Records, Weights, create_record_dtype
from driftwire.models.concepts.prefetching import CACHE_LINE_SIZE, prefetch_element
from driftwire.models.runtime.intrinsics import prefetch
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel, jit_reduction

# These constants were chosen on the streams in docs/methods/concepts.md.
BLOCK_SIZE = 50  # samples between updates of a profile
RECENT_SIZE = 2 * BLOCK_SIZE  # the latest samples, which are compared with the baselines
WARM_UP_SIZE = 3 * BLOCK_SIZE  # samples
ANCHOR_SIZE = 4 * BLOCK_SIZE  # samples
REFERENCE_SIZE = 2000  # samples, beyond which the reference's counts decay
SINGLE_TAG_LIFT = 3.0  # for a document without neighbours, which is no evidence of a new context
_LIFT_OFFSET = 0.1
_ANOMALY_MIDPOINT = 1.65  # the lift plus offset at which the anomaly score is 0.5
_COSINE_SMOOTHING = 0.02  # added to each inner product, so that two diffuse contexts count as similar
_MIN_UNLISTED_SHARE = 0.1  # of recent samples, from which a neighbour outside the reference affects the distance

_PREFETCH_LENGTH = 64  # list entries, after which the processor's own prefetcher takes over; chosen by hand

BASELINES = create_record_dtype(
    neighbour_count="i8",  # the length of the list
    reference_size="f8",  # samples, after decay
    reference_mention_count="f8",  # of neighbours, listed or not, after decay
    anchor_size="f8",  # samples
    anchor_end="i8",  # the concept's sample count at the anchor's last sample
    anchor_end_time="i8",
    max_unlisted_share="f8",  # an upper bound on the share of the anchor's samples of a neighbour outside the list
)
type Baselines = np.void

REFERENCE_ROW, ANCHOR_ROW = range(2)  # of a profile's `counts`


class ProfileTable(NamedTuple):
    """Each array is indexed by profile. A concept gets one at RECENT_SIZE samples, so rare concepts have none."""

    records: Records  # of `layout.PROFILE`
    neighbour_ids: ConceptIds  # by profile and list index
    counts: Weights  # by profile, baseline and list index: the samples that contain the neighbour
    deadlines: Integers  # see `detectors.renames`; outside `records`, so that they can be scanned quickly


@jit_internal
def prefetch_profile(profiles: ProfileTable, index: int) -> None:
    """Prefetch the record, and the start of each list that `compute_mean_lift` reads."""
    neighbour_limit = profiles.neighbour_ids.shape[1]
    for offset in range(0, profiles.records.itemsize, CACHE_LINE_SIZE):
        prefetch(as_int64(profiles.records.ctypes.data) + profiles.records.itemsize * index + offset)
    for offset in range(0, _PREFETCH_LENGTH, CACHE_LINE_SIZE // profiles.counts.itemsize):
        prefetch_element(profiles.neighbour_ids, index * neighbour_limit + offset)
        prefetch_element(profiles.counts, (2 * index + REFERENCE_ROW) * neighbour_limit + offset)


@jit_reduction
def compute_mean_lift(
    baselines: Baselines, neighbour_ids: ConceptIds, reference_counts: Weights, inverse_shares: Weights, tag_count: int
) -> float:
    """Return the mean of P(neighbour | concept) / P(neighbour | corpus) over a document's other `tag_count` concepts.

    `inverse_shares`, by concept id, is 1 / P(concept | corpus) for the document's concepts, and zero for the rest.
    """
    total = 0.0
    for index in range(baselines["neighbour_count"]):  # most terms are zero, but a branch would be mispredicted
        total += inverse_shares[neighbour_ids[index]] * reference_counts[index]
    return float(total / (max(baselines["reference_mention_count"], 1.0) * tag_count))


@jit_internal
def compute_anomaly_score(mean_lift: float) -> float:
    """Map a low lift to nearly 1 and a high one to 0. The bound limits the influence of any one document."""
    return 1 / (1 + ((mean_lift + _LIFT_OFFSET) / _ANOMALY_MIDPOINT) ** 2)


@jit_kernel
def load_baselines(accumulator: SparseAccumulator, row_count: int, neighbour_ids: ConceptIds, counts: Weights) -> int:
    """Add a profile's `counts` to the REFERENCE and ANCHOR columns, and return the new row count."""
    rows, concept_ids, accumulated = accumulator.rows, accumulator.concept_ids, accumulator.counts
    for index, neighbour_id in enumerate(neighbour_ids):  # branch-free, as in `count_neighbours`
        is_new = rows[neighbour_id] == NO_INDEX
        row = np.uint32(rows[neighbour_id] + is_new * (row_count - NO_INDEX))
        rows[neighbour_id] = row
        concept_ids[np.uint32(row_count)] = neighbour_id
        accumulated[REFERENCE, row] += counts[REFERENCE_ROW, index]
        accumulated[ANCHOR, row] += counts[ANCHOR_ROW, index]
        row_count += is_new
    return row_count


@jit_reduction
def compute_cosine_distance(
    accumulator: SparseAccumulator, row_count: int, recent_size: int, baseline_column: int, baseline_size: float
) -> float:
    """Return the distance between the mean vectors of the recent samples (NEWER plus OLDER) and of a baseline.

    The squared norms omit each sample's product with itself. Otherwise a small sample, or a concept with
    many neighbours, would bias the distance upwards.
    """
    counts = accumulator.counts
    product = baseline_squares = recent_squares = 0.0
    for row in range(row_count):
        baseline = np.float64(counts[baseline_column, row])
        recent = np.float64(counts[NEWER, row] + counts[OLDER, row])
        recent *= (counts[REFERENCE, row] > 0) | (recent >= _MIN_UNLISTED_SHARE * recent_size)
        product += baseline * recent
        baseline_squares += baseline * max(baseline - 1, 0.0)
        recent_squares += recent * (recent - 1)
    product = product / max(baseline_size * recent_size, 1.0) + _COSINE_SMOOTHING
    baseline_squares = baseline_squares / max(baseline_size * (baseline_size - 1), 1.0) + _COSINE_SMOOTHING
    recent_squares = recent_squares / max(recent_size * (recent_size - 1), 1) + _COSINE_SMOOTHING
    return max(0.0, 1 - product / math.sqrt(baseline_squares * recent_squares))


@jit_kernel
def update_baselines(
    accumulator: SparseAccumulator,
    row_count: int,
    baselines: Baselines,
    neighbour_ids: ConceptIds,
    counts: Weights,
    sample_count: int,
    max_reference_size: float,
) -> None:
    """Add the `sample_count` samples in the OLDER column to the loaded baselines, and store the top neighbours.

    The reference first decays to `max_reference_size` samples. The anchor changes only until it is full.
    """
    accumulated, scores = accumulator.counts, accumulator.scores
    decay = min(1.0, max_reference_size / max(baselines["reference_size"], 1.0))
    is_anchor_open = baselines["anchor_size"] < ANCHOR_SIZE
    baselines["reference_size"] = baselines["reference_size"] * decay + sample_count
    baselines["anchor_size"] += sample_count * is_anchor_open

    anchor_scale = np.float32(baselines["reference_size"] / max(baselines["anchor_size"], 1.0))
    mention_count = 0
    for row in range(row_count):
        mention_count += as_int64(np.int32(accumulated[OLDER, row]))  # a sum of floats would not be vectorised
        accumulated[REFERENCE, row] = accumulated[REFERENCE, row] * np.float32(decay) + accumulated[OLDER, row]
        accumulated[ANCHOR, row] += accumulated[OLDER, row] * is_anchor_open
        # A neighbour that is frequent only in the anchor must stay listed, or its loss could not be detected.
        scores[row] = max(accumulated[REFERENCE, row], (accumulated[ANCHOR, row] - 1) * anchor_scale)
    baselines["reference_mention_count"] = baselines["reference_mention_count"] * decay + mention_count

    top_rows = accumulator.top_rows[: select_top_rows(accumulator, row_count, len(neighbour_ids))]
    baselines["neighbour_count"] = len(top_rows)
    min_score = np.inf
    for index, row in enumerate(top_rows):
        neighbour_ids[index] = accumulator.concept_ids[row]
        counts[REFERENCE_ROW, index] = accumulated[REFERENCE, row]
        counts[ANCHOR_ROW, index] = accumulated[ANCHOR, row]
        min_score = min(min_score, scores[row])
    if is_anchor_open and len(top_rows) == len(neighbour_ids):
        baselines["max_unlisted_share"] = min_score / baselines["reference_size"]
