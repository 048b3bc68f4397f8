"""Six weeks of hourly mean scores, with the extremes within each hour."""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.signals import SIGNAL_COUNT, SignalVector
from driftwire.models.runtime.jit import jit_internal
from driftwire.models.runtime.state import State, load_records
from driftwire.models.times import MINUTE

# These are chosen on the generated patterns of `benchmarks.margins.patterns`.
HISTORY_HOURS = 6 * 7 * 24
SCORE_UNIT = 0.02  # scores are stored in 8 bits, as multiples of this

# Extremes are means of blocks. A block ends at MAX_BLOCK_COUNT records, or earlier once it has both minimums.
MAX_BLOCK_COUNT, MIN_BLOCK_COUNT, MIN_BLOCK_DURATION = 1000, 30, 5 * MINUTE
MIN_STANDARD_ERRORS = 3  # for the mean of an hour's only block to count; with more blocks the bound rises

HOUR_BIN = np.dtype(
    [
        ("count", np.float32),
        ("baseline_weight", np.float32),  # how much of the baseline comes from this hour
        ("means", np.int8, SIGNAL_COUNT),
        ("extremes", np.int8, (2, SIGNAL_COUNT)),  # how far a block went below and above the expected score
    ],
    align=True,
)
HISTORY = np.dtype([("bins", HOUR_BIN, HISTORY_HOURS)], align=True)

type History = np.void
type HourBins = NDArray[np.void]  # a ring buffer of HISTORY_HOURS bins, indexed by the hour since 1970

CURRENT_HOUR = np.dtype(
    [
        ("hour", np.int64),  # since 1970
        ("has_started", np.bool_),
        ("count", np.int64),
        ("block_count", np.int64),
        ("block_start_time", np.int64),
        ("block_sums", np.float32, SIGNAL_COUNT),
        ("block_deviation_sums", np.float32, SIGNAL_COUNT),
        ("completed_block_count", np.int64),
        ("sums", np.float64, SIGNAL_COUNT),  # of completed blocks
        ("extreme_hours", np.int64, (2, SIGNAL_COUNT)),  # the latest with an extreme, which spares most searches
    ],
    align=True,
)
type CurrentHour = np.void


def export_histories(histories: NDArray[np.void]) -> State:
    """Only the hours with records are stored, which for a young or sparse version are few."""
    bins = histories["bins"]
    slots, indices = np.nonzero(bins["count"] + bins["baseline_weight"])
    return {"slots": slots.astype(np.int32), "indices": indices.astype(np.int16), "bins": bins[slots, indices]}


def load_histories(state: State, slot_count: int) -> NDArray[np.void]:
    histories = np.zeros(slot_count, HISTORY)
    histories["bins"][state["slots"], state["indices"]] = load_records(state["bins"], HOUR_BIN)
    return histories


@jit_internal
def add_to_block(
    current: CurrentHour, time: int, scores: SignalVector, offsets: SignalVector, level: SignalVector
) -> bool:
    """Return whether the block is complete, after which the caller must call `end_block`."""
    if not current["block_count"]:
        current["block_start_time"] = time
    current["block_count"] += 1
    for signal in range(SIGNAL_COUNT):
        current["block_sums"][signal] += scores[signal]
        current["block_deviation_sums"][signal] += scores[signal] - offsets[signal] - level[signal]
    count, duration = current["block_count"], time - current["block_start_time"]
    return bool(count >= MAX_BLOCK_COUNT or (count >= MIN_BLOCK_COUNT and duration >= MIN_BLOCK_DURATION))


@jit_internal
def end_block(current: CurrentHour, bins: HourBins, inflation: SignalVector) -> None:
    count, extremes = current["block_count"], bins[current["hour"] % HISTORY_HOURS]["extremes"]
    if not count:
        return
    current["completed_block_count"] += 1
    bound = (MIN_STANDARD_ERRORS**2 + 2 * math.log(current["completed_block_count"])) / count
    for signal in range(SIGNAL_COUNT):
        deviation = current["block_deviation_sums"][signal] / count
        if deviation * deviation > bound * inflation[signal]:
            side = int(deviation > 0)
            current["extreme_hours"][side, signal] = current["hour"]
            extremes[side, signal] = max(extremes[side, signal], quantize_score(abs(deviation)))
        current["sums"][signal] += current["block_sums"][signal]
        current["block_sums"][signal] = current["block_deviation_sums"][signal] = 0
    current["count"] += count
    bins[current["hour"] % HISTORY_HOURS]["count"] = current["count"]
    current["block_count"] = 0


@jit_internal
def start_hour(current: CurrentHour, bins: HourBins, hour: int) -> None:
    """Store the current hour, whose last block must have ended, and clear the bins up to `hour`."""
    completed = bins[current["hour"] % HISTORY_HOURS]
    for signal in range(SIGNAL_COUNT):
        completed["means"][signal] = quantize_score(current["sums"][signal] / max(current["count"], 1))
        current["sums"][signal] = 0
    for skipped_hour in range(max(current["hour"] + 1, hour + 1 - HISTORY_HOURS), hour + 1):
        cleared = bins[skipped_hour % HISTORY_HOURS]
        cleared["count"] = cleared["baseline_weight"] = 0
        for signal in range(SIGNAL_COUNT):
            cleared["means"][signal] = cleared["extremes"][0, signal] = cleared["extremes"][1, signal] = 0
    current["hour"] = hour
    current["count"] = current["completed_block_count"] = 0


@jit_internal
def count_stored_hours(bins: HourBins, hour: int) -> int:
    """Return how many hours before `hour` the oldest bin with records is."""
    for age in range(HISTORY_HOURS - 1, 0, -1):
        if bins[(hour - age) % HISTORY_HOURS]["count"]:
            return age
    return 0


@jit_internal
def quantize_score(score: float) -> int:
    return min(max(round(score / SCORE_UNIT), -127), 127)
