"""The compiled loop that gives each label of a multi-label prediction to that label's own baseline and detectors."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_GENRES, MAX_SEGMENTS, find_code
from driftwire.models.margins.columns import InputRow, KernelInput
from driftwire.models.margins.incidents.examples import add_example
from driftwire.models.margins.labels.calibration import UNCALIBRATED_BIN
from driftwire.models.margins.predictions import WINDOW_LENGTH, append_prediction
from driftwire.models.margins.record_update import is_refresh_due, observe_prediction, refresh_version
from driftwire.models.margins.score_kinds.hints import LabelScores
from driftwire.models.margins.state import Version, VersionArrays, get_version_in_kernel
from driftwire.models.runtime.jit import jit_internal, jit_kernel

MAX_LABELS = 100  # of one version; chosen by hand, as each takes the memory of two versions
CLASS_NAMES = ("absent", "present")  # of one label, by code

# A label is monitored in all predictions, and again in those that have it. Among all, those few are often the least
# confident already, so that their ranks could not fall.
CHANNEL_COUNT = 2
ALL_PREDICTIONS, POSITIVE_PREDICTIONS = range(CHANNEL_COUNT)

FINISHED, UNKNOWN_LABEL, ACTIONS_PENDING, OVERFLOW = range(4)  # why `process_rows` returned

# The labels of one version, in order of first appearance.
LABEL_GROUP = np.dtype(
    [
        ("keys", np.uint32, MAX_LABELS),  # zero if unassigned
        ("slots", np.int64, MAX_LABELS * CHANNEL_COUNT),  # one row for each label, row-major
        ("margins", np.float64, MAX_LABELS),  # of the row being processed
        ("has_overflow", np.bool_),  # that row has a label past the limit
    ],
    align=True,
)


@jit_kernel
def process_rows(
    batch: KernelInput, scores: LabelScores, start: int, end: int, groups: NDArray[np.void], arrays: VersionArrays
) -> tuple[int, int, int]:
    """Process the rows that have a `label_group`. Return a row's index, the reason, and an unknown score's index.

    The row has been processed unless one of its labels is unknown. A full window counts as a pending action. After an
    OVERFLOW, actions may be pending too.
    """
    rows, id_offsets, id_bytes = batch
    for index in range(start, end):
        row = rows[index]
        if not row["label_group"]:
            continue
        group = groups[row["label_group"] - 1]
        unknown_index = _load_margins(group, row, scores, index)
        if unknown_index >= 0:
            return index, UNKNOWN_LABEL, unknown_index
        has_actions = False
        for position in range(MAX_LABELS * CHANNEL_COUNT):
            code, channel = position // CHANNEL_COUNT, position % CHANNEL_COUNT
            if not group["keys"][code]:
                break
            if channel == POSITIVE_PREDICTIONS and not group["margins"][code] > 0:
                continue
            version = get_version_in_kernel(arrays, group["slots"][position])
            if _observe_margin(version, row, group["margins"][code], channel):
                add_example(
                    version.examples, version.recent["count"], id_bytes, id_offsets[index], id_offsets[index + 1]
                )
            is_window_full = channel == ALL_PREDICTIONS and version.recent["count"] % WINDOW_LENGTH == 0
            has_actions |= is_window_full or version.header["pending_actions"] != 0
        if group["has_overflow"]:
            return index, OVERFLOW, -1
        if has_actions:
            return index, ACTIONS_PENDING, -1
    return end, FINISHED, -1


@jit_internal
def _load_margins(group: np.void, row: InputRow, scores: LabelScores, row_index: int) -> int:
    """Fill the group's `margins`, with NaN for a label without a score. Return the index of a new label, or -1."""
    keys, margins = group["keys"], group["margins"]
    start, end = scores.offsets[row_index], scores.offsets[row_index + 1]
    for code in range(MAX_LABELS):  # of scores that sum to one, the decoder keeps only the top label and its margin
        margins[code] = row["margin"] if start == end and keys[code] == row["label_set_key"] else np.nan
    has_overflow = False
    for index in range(start, end):
        code = index - start  # the usual case, as a producer keeps its order
        if code >= MAX_LABELS or keys[code] != scores.keys[index]:
            code = find_code(keys, scores.keys[index])
        if code == MAX_LABELS:
            has_overflow = True
        elif keys[code]:
            margins[code] = scores.margins[index]
        else:
            return index
    group["has_overflow"] = has_overflow
    return -1


@jit_internal
def _observe_margin(version: Version, row: InputRow, margin: float, channel: int) -> bool:
    """Return whether the prediction is an example of a possible change."""
    header, selection = version.header, version.detectors.selection
    time = header["last_time"] = max(header["last_time"], row["time"]) if version.recent["count"] else row["time"]
    prediction = append_prediction(version.recent, row["time"], margin, np.nan, np.nan)
    prediction["class_code"] = margin > 0
    prediction["class_key"] = channel == ALL_PREDICTIONS  # nonzero enables the tests of its share
    prediction["segment_code"], prediction["genre_code"] = MAX_SEGMENTS, MAX_GENRES
    prediction["confidence_bin"] = UNCALIBRATED_BIN  # true labels are scored as sets
    is_example = observe_prediction(version, time)
    count = version.recent["count"]
    if not header["warmup_end"] and is_refresh_due(count, selection["peak_evidence"]):
        refresh_version(version, time)
    if count % WINDOW_LENGTH == 0:
        selection["peak_evidence"] = 0
    return is_example
