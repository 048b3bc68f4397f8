"""The kernel that adds an embedding to the history, and screens its nearest neighbours for recency."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import (
    DUPLICATE_HORIZON,
    ENTRY_FIELDS,
    HEADER_FIELDS,
    MAX_SEARCH_CREDIT,
    MIN_REFERENCE_LENGTH,
    REPLACE_MODEL,
    REPORT_SHIFT,
    SEARCH_CLUSTER,
    SEARCH_CREDIT_RATE,
    SHIFT_PENALTY_FACTOR,
    WARMUP_LENGTH,
)
from driftwire.models.inputs.detectors.recency import (
    EQUAL_WEIGHTS,
    MAX_WINDOW_LENGTH,
    MAX_WINDOW_SHARE,
    compute_recency,
)
from driftwire.models.inputs.detectors.shift import add_score, rank_components
from driftwire.models.inputs.embeddings.sketches import (
    BIT_COUNT,
    WORD_COUNT,
    Sketches,
    Vector,
    compute_dot_product,
    count_bits,
    fill_sketch,
    project,
)
from driftwire.models.runtime.jit import jit_internal

# These are chosen by hand.
MAX_HISTORY_LENGTH = 2048
_CENTRE_COUNT = 16  # embeddings that only estimate the centre of the sketches; they have no entries
_MAX_CENTRE_COUNT = 256  # after this many, the centre is fixed
_MEAN_MEMORY = 1000  # entries
_TREND_MEMORIES = (12, 200)
_DUPLICATE_DISTANCE_RATIO = 0.3  # to the mean distance of a nearest neighbour
_HALF_DISTANCE_MARGIN = 8  # bits; about 1.5 standard deviations of half a sketch's distance, given the whole
_MIN_OTHER_DIMENSION_COUNT = 16  # excess of embeddings of another length that shows a new model

# These are chosen on generated runs, for the least delay at a fixed rate of false alarms.
NEIGHBOUR_COUNT = 12
_SCREENED_COUNT = 6  # nearest neighbours, of which all but one must be recent for a search
_SHIFT_INFLATION = 1.5  # a few similar embeddings in a row turn the trend towards a direction of high variance
_SEARCH_MARGIN = 6.0  # neighbours with this much less evidence than the threshold start a search for their cluster

ENTRY = np.dtype(ENTRY_FIELDS, align=True)
HEADER = np.dtype(
    [
        *HEADER_FIELDS,
        ("dimension_count", np.int64),
        ("other_dimension_count", np.int64),  # the latest length that differed
        ("other_dimension_number", np.int64),  # of the record at which the excess began
        ("other_dimension_excess", np.int64),
        ("centre_count", np.int64),
        ("mean_distance", np.float64),
        ("centre", np.float32, BIT_COUNT),  # these are of projections
        ("mean", np.float32, BIT_COUNT),
        ("trends", np.float32, (len(_TREND_MEMORIES), BIT_COUNT)),  # recent means of the deviation from `mean`
        ("neighbour_ages", np.int64, NEIGHBOUR_COUNT),  # of the latest entry, which is the first
        ("neighbour_distances", np.int64, NEIGHBOUR_COUNT),
    ],
    align=True,
)
WINDOW = np.dtype([("count", np.int64), ("searched_count", np.int64), ("similarity_sum", np.float64)], align=True)


class EmbeddingArrays(NamedTuple):
    headers: NDArray[np.void]
    entries: NDArray[np.void]
    sketches: Sketches
    scratch: Vector  # two rows of `BIT_COUNT`
    offsets: NDArray[np.int32]  # these two are the batch's embeddings
    values: Vector


@jit_internal
def add_embedding(arrays: EmbeddingArrays, index: int, record: np.void, window: np.void, is_duplicate: bool) -> bool:
    """Add row `index`, that of the version header `record`. Return whether it is a near-duplicate.

    `is_duplicate` says that its text is one.
    """
    header, embedding = arrays.headers[0], arrays.values[arrays.offsets[index] : arrays.offsets[index + 1]]
    window["count"] += 1
    header["dimension_count"] = header["dimension_count"] or len(embedding)
    if len(embedding) != header["dimension_count"]:
        if not header["other_dimension_excess"]:
            header["other_dimension_number"] = record["record_count"]
        header["other_dimension_count"] = len(embedding)
        header["other_dimension_excess"] += 1
        header["actions"] |= REPLACE_MODEL * (header["other_dimension_excess"] >= _MIN_OTHER_DIMENSION_COUNT)
        return False
    header["other_dimension_excess"] = max(header["other_dimension_excess"] - 1, 0)

    projection, centre, end = arrays.scratch[0], header["centre"], header["end"]
    project(embedding, projection, arrays.scratch[1])
    if header["centre_count"] < _MAX_CENTRE_COUNT:
        header["centre_count"] += 1
        rate = np.float32(1 / header["centre_count"])
        for position in range(BIT_COUNT):
            centre[position] += rate * (projection[position] - centre[position])
        if header["centre_count"] <= _CENTRE_COUNT:
            return False
    fill_sketch(projection, centre, arrays.sketches[end])
    _find_neighbours(
        arrays.sketches[header["start"] : end + 1], header["neighbour_ages"], header["neighbour_distances"]
    )

    entry, number = arrays.entries[end], record["record_count"]
    entry["number"], entry["time"], entry["original"] = number, record["max_time"], number
    if end > header["start"]:
        distance = header["neighbour_distances"][1]
        window["searched_count"] += 1
        window["similarity_sum"] += math.cos(math.pi * distance / BIT_COUNT)
        max_distance = distance if is_duplicate else _DUPLICATE_DISTANCE_RATIO * header["mean_distance"]
        for rank in range(1, min(NEIGHBOUR_COUNT, end - header["start"] + 1)):
            if header["neighbour_distances"][rank] <= max_distance:
                neighbour = arrays.entries[end - header["neighbour_ages"][rank]]
                if number - neighbour["number"] <= DUPLICATE_HORIZON:
                    return True
                entry["original"] = min(entry["original"], neighbour["original"])
        if entry["original"] == number:
            header["mean_distance"] += (distance - header["mean_distance"]) / min(header["entry_count"], _MEAN_MEMORY)

    header["end"] += 1
    header["entry_count"] += 1
    header["start"] = max(header["start"], header["end"] - MAX_HISTORY_LENGTH)
    header["used_credit"] = max(header["used_credit"] - SEARCH_CREDIT_RATE, 0)
    length = header["end"] - header["start"]
    _score_projection(header, projection, length)
    if length > WARMUP_LENGTH:
        threshold, penalty = record["threshold"], record["penalty"]
        header["actions"] |= REPORT_SHIFT * (header["shift"]["evidence"] > threshold + SHIFT_PENALTY_FACTOR * penalty)
        ages, old_count = header["neighbour_ages"], 0
        for rank in range(_SCREENED_COUNT):
            old_count += ages[rank] >= min(MAX_WINDOW_LENGTH, MAX_WINDOW_SHARE * length)
        may_search = header["used_credit"] < MAX_SEARCH_CREDIT and old_count <= 1
        if may_search and compute_recency(ages, EQUAL_WEIGHTS, length)[0] > threshold - _SEARCH_MARGIN:
            header["used_credit"] += 1 + penalty
            header["actions"] |= SEARCH_CLUSTER
    return bool(entry["original"] != number)


@jit_internal
def _find_neighbours(sketches: Sketches, ages: NDArray[np.int64], distances: NDArray[np.int64]) -> None:
    """Fill `ages` and `distances` with those of the last sketch itself, and then its nearest ones."""
    for rank in range(NEIGHBOUR_COUNT):
        ages[rank], distances[rank] = 0, (BIT_COUNT + 1) * (rank > 0)
    last, max_distance, max_half_distance = len(sketches) - 1, BIT_COUNT + 1, BIT_COUNT
    for index in range(last):
        distance = 0
        for word_index in range(WORD_COUNT // 2):
            distance += count_bits(sketches[index, word_index] ^ sketches[last, word_index])
        if distance > max_half_distance:
            continue
        for word_index in range(WORD_COUNT // 2, WORD_COUNT):
            distance += count_bits(sketches[index, word_index] ^ sketches[last, word_index])
        # Among exact copies the latest must be found. Among other ties, the oldest gives no false evidence.
        if distance < max_distance or distance == 0:
            rank = NEIGHBOUR_COUNT - 1
            while rank > 1 and (distances[rank - 1] > distance or distance == 0):
                ages[rank], distances[rank] = ages[rank - 1], distances[rank - 1]
                rank -= 1
            ages[rank], distances[rank] = last - index, distance
            max_distance = distances[NEIGHBOUR_COUNT - 1]
            max_half_distance = max_distance // 2 + _HALF_DISTANCE_MARGIN


@jit_internal
def _score_projection(header: np.void, projection: Vector, history_length: int) -> None:
    """Update the shift detector with how far the embedding deviates in the directions in which recent ones did."""
    mean, fast_trend, slow_trend = header["mean"], header["trends"][0], header["trends"][1]
    rate = np.float32(1 / min(history_length, _MEAN_MEMORY))
    for position in range(BIT_COUNT):
        projection[position] -= mean[position]
        mean[position] += rate * projection[position]
    if history_length > MIN_REFERENCE_LENGTH:
        fast, slow = _compute_component(projection, fast_trend), _compute_component(projection, slow_trend)
        add_score(header["shift"], rank_components(header["shift"], fast, slow, 1.0), _SHIFT_INFLATION)
    if history_length > MIN_REFERENCE_LENGTH // 2:
        for trend_index, memory in enumerate(_TREND_MEMORIES):
            trend, rate = header["trends"][trend_index], np.float32(1 / memory)
            for position in range(BIT_COUNT):
                trend[position] += rate * (projection[position] - trend[position])


@jit_internal
def _compute_component(vector: Vector, direction: Vector) -> float:
    return compute_dot_product(vector, direction) / math.sqrt(compute_dot_product(direction, direction) + 1e-30)
