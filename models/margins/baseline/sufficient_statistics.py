"""Counts and sums over a sample of predictions, which suffice to compare it with another sample."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_CLASSES, MAX_GENRES, MAX_SEGMENTS
from driftwire.models.margins.labels.calibration import BIN_COUNT
from driftwire.models.margins.predictions import Prediction, compute_confidence
from driftwire.models.margins.signals import CLASS, CONFIDENCE, LENGTH, NOVELTY, SIGNAL_COUNT, SignalVector
from driftwire.models.runtime.jit import jit_internal, jit_kernel

SEGMENT_SIGNALS = (CONFIDENCE, NOVELTY, LENGTH, CLASS)  # those that are also summed by segment

# Counts are floats, because a sample can be down-weighted. The scalar sums are in the producer's units.
STATISTICS = np.dtype(
    [
        ("count", np.float64),
        ("class_only_count", np.float64),  # of predictions without a margin
        ("margin_sum", np.float64),  # of absolute margins
        ("squared_margin_sum", np.float64),
        ("variance_count", np.float64),  # of predictions that have a variance
        ("confidence_sum", np.float64),  # over those predictions
        ("variance_sum", np.float64),
        ("norm_count", np.float64),
        ("norm_sum", np.float64),
        ("ratio_count", np.float64),  # of predictions that have both fields
        ("ratio_sum", np.float64),  # of variance over squared norm
        ("score_sums", np.float64, SIGNAL_COUNT),
        ("score_product_sums", np.float32, SIGNAL_COUNT * SIGNAL_COUNT),  # the lower triangle, row-major
        ("class_counts", np.float32, MAX_CLASSES + 1),
        ("confidence_bin_counts", np.float32, BIN_COUNT),
        ("genre_counts", np.float32, MAX_GENRES),
        ("segment_counts", np.float32, MAX_SEGMENTS),
        ("segment_score_sums", np.float32, MAX_SEGMENTS * len(SEGMENT_SIGNALS)),  # one row per segment, row-major
    ],
    align=True,
)

type Statistics = np.void


def create_statistics() -> Statistics:
    statistics: Statistics = np.zeros(1, STATISTICS)[0]
    return statistics


@jit_internal
def add_prediction(statistics: Statistics, prediction: Prediction, scores: SignalVector, bin_offset: int) -> None:
    """`bin_offset` is the calibration's. A confidence bin outside its range is not counted."""
    abs_margin = np.float64(prediction["abs_margin"])
    variance = np.float64(prediction["variance"])
    norm = np.float64(prediction["squared_norm"])
    statistics["count"] += 1
    statistics["class_only_count"] += prediction["is_class_only"]
    statistics["margin_sum"] += abs_margin
    statistics["squared_margin_sum"] += abs_margin * abs_margin
    statistics["norm_count"] += norm > 0
    statistics["norm_sum"] += norm
    if variance > 0:
        statistics["variance_count"] += 1
        statistics["confidence_sum"] += compute_confidence(prediction)
        statistics["variance_sum"] += variance
        if norm > 0:
            statistics["ratio_count"] += 1
            statistics["ratio_sum"] += variance / norm

    for row in range(SIGNAL_COUNT):
        score = scores[row]
        statistics["score_sums"][row] += score
        for column in range(row + 1):
            statistics["score_product_sums"][row * SIGNAL_COUNT + column] += score * scores[column]

    statistics["class_counts"][prediction["class_code"]] += 1
    confidence_bin = prediction["confidence_bin"] - bin_offset
    if 0 <= confidence_bin < BIN_COUNT:
        statistics["confidence_bin_counts"][confidence_bin] += 1
    if prediction["genre_code"] < MAX_GENRES:
        statistics["genre_counts"][prediction["genre_code"]] += 1
    if prediction["segment_code"] < MAX_SEGMENTS:
        statistics["segment_counts"][prediction["segment_code"]] += 1
        row_start = prediction["segment_code"] * len(SEGMENT_SIGNALS)
        for column in range(len(SEGMENT_SIGNALS)):
            statistics["segment_score_sums"][row_start + column] += scores[SEGMENT_SIGNALS[column]]


@jit_kernel
def merge_statistics(target: Statistics, weight: float, source: Statistics, source_weight: float) -> None:
    """Set `target` to `weight * target + source_weight * source`."""
    target["count"] = weight * target["count"] + source_weight * source["count"]
    target["class_only_count"] = weight * target["class_only_count"] + source_weight * source["class_only_count"]
    target["margin_sum"] = weight * target["margin_sum"] + source_weight * source["margin_sum"]
    target["squared_margin_sum"] = weight * target["squared_margin_sum"] + source_weight * source["squared_margin_sum"]
    target["variance_count"] = weight * target["variance_count"] + source_weight * source["variance_count"]
    target["confidence_sum"] = weight * target["confidence_sum"] + source_weight * source["confidence_sum"]
    target["variance_sum"] = weight * target["variance_sum"] + source_weight * source["variance_sum"]
    target["norm_count"] = weight * target["norm_count"] + source_weight * source["norm_count"]
    target["norm_sum"] = weight * target["norm_sum"] + source_weight * source["norm_sum"]
    target["ratio_count"] = weight * target["ratio_count"] + source_weight * source["ratio_count"]
    target["ratio_sum"] = weight * target["ratio_sum"] + source_weight * source["ratio_sum"]
    _merge_sums(target["score_sums"], weight, source["score_sums"], source_weight)
    _merge_sums(target["score_product_sums"], weight, source["score_product_sums"], source_weight)
    _merge_sums(target["class_counts"], weight, source["class_counts"], source_weight)
    _merge_sums(target["confidence_bin_counts"], weight, source["confidence_bin_counts"], source_weight)
    _merge_sums(target["genre_counts"], weight, source["genre_counts"], source_weight)
    _merge_sums(target["segment_counts"], weight, source["segment_counts"], source_weight)
    _merge_sums(target["segment_score_sums"], weight, source["segment_score_sums"], source_weight)


def scale_statistics(statistics: Statistics, weight: float) -> None:
    merge_statistics(statistics, weight, statistics, 0.0)


@jit_internal
def _merge_sums(
    target: NDArray[np.floating], weight: float, source: NDArray[np.floating], source_weight: float
) -> None:
    for index in range(len(target)):
        target[index] = weight * target[index] + source_weight * source[index]
