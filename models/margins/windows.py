"""Summaries of consecutive predictions. The kernel closes each window into a buffer, which becomes rows in bulk."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_CLASSES, MAX_SEGMENTS
from driftwire.models.margins.detectors import a_distance
from driftwire.models.margins.labels.calibration import BIN_COUNT, estimate_window
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.predictions import WINDOW_LENGTH, Prediction, compute_confidence
from driftwire.models.margins.rows import MarginWindow
from driftwire.models.margins.state import Version
from driftwire.models.runtime.jit import jit_internal

_NULLABLE_COLUMNS: tuple[str, ...] = ("a_distance", "evidence", "threshold", "estimated_accuracy", "accuracy_low")
_NULLABLE_COLUMNS += ("accuracy_high", "spread", "confidence", "novelty", "length", "variance")
_PERCENTILE_INDICES = {f"p{percent}": percent * WINDOW_LENGTH // 100 for percent in (10, 50, 90)}

# A field that has the name of a column of `MarginWindow` has its meaning, with NaN for null.
CLOSED_WINDOW = np.dtype(
    [
        *((name, np.int64) for name in ("slot", "index", "started", "ended", "labelled", "correct")),
        *((name, np.float64) for name in ("mean", *_NULLABLE_COLUMNS)),
        ("abs_margins", np.float32, WINDOW_LENGTH),
        ("confidence_bin_counts", np.float32, BIN_COUNT),
        ("class_counts", np.float32, MAX_CLASSES + 1),
        ("segment_counts", np.int32, MAX_SEGMENTS + 1),
        ("segment_margin_sums", np.float64, MAX_SEGMENTS + 1),
    ],
    align=True,
)

type ClosedWindow = np.void


@jit_internal
def close_window(version: Version, slot: int, window: ClosedWindow) -> None:
    """Fill a zeroed `window` from the version's recent predictions, and start its next window."""
    header, predictions, accuracy = version.header, version.recent["buffer"], version.accuracy
    bin_offset = version.calibration["bin_offset"]
    window["slot"] = slot
    window["index"] = version.recent["count"] // WINDOW_LENGTH - 1
    window["started"] = window["ended"] = predictions[0]["time"]
    for index in range(WINDOW_LENGTH):
        prediction = predictions[index]
        window["started"] = min(window["started"], prediction["time"])
        window["ended"] = max(window["ended"], prediction["time"])
        window["abs_margins"][index] = np.nan if prediction["is_class_only"] else prediction["abs_margin"]
        window["mean"] += prediction["abs_margin"] / WINDOW_LENGTH
        window["class_counts"][prediction["class_code"]] += 1
        window["segment_counts"][prediction["segment_code"]] += 1
        window["segment_margin_sums"][prediction["segment_code"]] += prediction["abs_margin"]
        confidence_bin = prediction["confidence_bin"] - bin_offset
        if 0 <= confidence_bin < BIN_COUNT:
            window["confidence_bin_counts"][confidence_bin] += 1
    _summarise_signals(predictions, window)

    distance_state, selection = version.detectors.a_distance, version.detectors.selection
    has_distance = a_distance.has_first_window(distance_state)
    window["a_distance"] = a_distance.get_evidence(distance_state) if has_distance else np.nan
    window["evidence"] = np.nan if header["warmup_end"] else selection["peak_evidence"]
    window["threshold"] = np.nan if header["warmup_end"] else selection["threshold"]
    if header["label_group"]:  # only its labels are tested
        window["evidence"] = window["threshold"] = np.nan
    selection["peak_evidence"] = 0.0

    bin_counts, class_counts = window["confidence_bin_counts"], window["class_counts"]
    estimate = estimate_window(version.calibration, bin_counts, class_counts, header["last_time"])
    window["estimated_accuracy"], window["accuracy_low"], window["accuracy_high"] = estimate
    window["labelled"] = accuracy["label_count"] - header["reported_label_count"]
    window["correct"] = accuracy["correct_count"] - header["reported_correct_count"]
    header["reported_label_count"] = accuracy["label_count"]
    header["reported_correct_count"] = accuracy["correct_count"]


@jit_internal
def _summarise_signals(predictions: NDArray[Prediction], window: ClosedWindow) -> None:
    margin_count = variance_count = norm_count = ratio_count = 0
    margin_sum = square_sum = confidence_sum = variance_sum = norm_sum = ratio_sum = 0.0
    for index in range(WINDOW_LENGTH):
        prediction = predictions[index]
        margin, variance = np.float64(prediction["abs_margin"]), np.float64(prediction["variance"])
        norm = np.float64(prediction["squared_norm"])
        margin_count += not prediction["is_class_only"]
        margin_sum += margin
        square_sum += margin * margin
        norm_count += 1 if norm > 0 else 0
        norm_sum += norm
        if variance > 0:
            variance_count += 1
            variance_sum += variance
            confidence_sum += compute_confidence(prediction)
            if norm > 0:
                ratio_count += 1
                ratio_sum += variance / norm
    squared_deviations = max(square_sum - margin_sum * margin_sum / max(margin_count, 1), 0.0)
    window["spread"] = math.sqrt(squared_deviations / margin_count) if margin_count else np.nan
    window["confidence"] = confidence_sum / variance_count if variance_count else np.nan
    window["novelty"] = ratio_sum / ratio_count if ratio_count else np.nan
    window["length"] = norm_sum / norm_count if norm_count else np.nan
    window["variance"] = variance_sum / variance_count if variance_count else np.nan


def build_window_rows(windows: NDArray[np.void], metadata_by_slot: Sequence[VersionMetadata]) -> list[MarginWindow]:
    versions = [metadata_by_slot[slot] for slot in windows["slot"].tolist()]
    classes: list[dict[str, int]] = [{} for _ in versions]
    for row, code, count in _list_nonzero(windows["class_counts"]):
        classes[row][versions[row].get_class_name(code)] = int(count)
    segments: list[dict[str, Any]] = [{} for _ in versions]
    named_segment_counts = windows["segment_counts"][:, :MAX_SEGMENTS]
    for row, code, count, margin_sum in _list_nonzero(named_segment_counts, windows["segment_margin_sums"]):
        segments[row][versions[row].segment_names[code]] = {"records": count, "mean": margin_sum / count}

    sorted_margins = np.sort(windows["abs_margins"])
    indexed_versions = zip(versions, windows["index"].tolist(), strict=True)
    columns: dict[str, list[Any]] = {
        "model": [metadata.model for metadata in versions],
        "version": [metadata.version for metadata in versions],
        "number": [metadata.prior_totals.window_count + index for metadata, index in indexed_versions],
        "records": [WINDOW_LENGTH] * len(versions),
        "classes": classes,
        "segments": segments,
        **{name: windows[name].tolist() for name in ("started", "ended", "mean", "labelled", "correct")},
        **{name: sorted_margins[:, index].tolist() for name, index in _PERCENTILE_INDICES.items()},
        **{name: replace_nan_with_none(windows[name]) for name in _NULLABLE_COLUMNS},
    }
    _omit_missing_margins(columns, sorted_margins)
    return list(map(MarginWindow._make, zip(*(columns[name] for name in MarginWindow._fields), strict=True)))


def _omit_missing_margins(columns: dict[str, list[Any]], sorted_margins: NDArray[np.float32]) -> None:
    """Recompute the margin columns of the windows with class-only predictions, whose NaN margins sort last."""
    for row in np.flatnonzero(np.isnan(sorted_margins[:, -1])).tolist():
        margins = sorted_margins[row, ~np.isnan(sorted_margins[row])].tolist()
        columns["mean"][row] = sum(margins) / len(margins) if margins else None
        for name, index in _PERCENTILE_INDICES.items():
            columns[name][row] = margins[index * len(margins) // WINDOW_LENGTH] if margins else None
        for segment in columns["segments"][row].values():
            segment["mean"] = None


def replace_nan_with_none(values: NDArray[np.float64]) -> list[float | None]:
    return [value if value == value else None for value in values.tolist()]


def _list_nonzero(counts: NDArray[np.number], *other_tables: NDArray[np.float64]) -> zip[tuple[Any, ...]]:
    """Return the row, the column and the value in each table, for every nonzero count."""
    indices = np.nonzero(counts)
    arrays: list[NDArray[Any]] = [*indices, counts[indices], *(table[indices] for table in other_tables)]
    return zip(*(array.tolist() for array in arrays), strict=True)
