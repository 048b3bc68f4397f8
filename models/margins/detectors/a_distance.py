"""The A-distance between a stream's first `n` values and its latest `n`.

The real line is divided into intervals, which the paper calls tiles. The distance is twice the largest difference
in any tile's share of the two windows. Since `n` is a setting, the sliding window is a separate array.

Source: Dredze, Oates and Piatko, "We're Not in Kansas Anymore: Detecting Domain Changes in Streams", EMNLP 2010.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driftwire.models.margins.options import MAX_TILES
from driftwire.models.runtime.jit import jit_internal

Tiling = Literal["quantile", "uniform"]

MAX_DISTANCE = 2.0

# These two are chosen by hand. Consecutive windows overlap, so they make fewer independent tests than records.
_LOG_OVERLAP_FACTOR = 3
_MIN_LOG_TEST_COUNT = 1.0

A_DISTANCE_STATE = np.dtype(
    [
        ("window_length", np.int64),
        ("tile_count", np.int32),
        ("is_uniform", np.bool_),
        ("count", np.int64),
        ("distance", np.float64),
        ("count_differences", np.int32, MAX_TILES),  # by tile: the latest window's count less the first window's
        ("edges", np.float32, MAX_TILES),
    ],
    align=True,
)

type ADistanceState = np.void
type SlidingWindow = NDArray[np.float32]  # a ring buffer of at least `window_length` values


def configure(state: ADistanceState, window_length: int, tile_count: int, tiling: Tiling) -> None:
    """Set the parameters. If one changes, the detector is reset."""
    parameters = {"window_length": window_length, "tile_count": tile_count, "is_uniform": tiling == "uniform"}
    for name, value in parameters.items():
        if state[name] != value:
            state[name] = value
            reset(state)


def reset(state: ADistanceState) -> None:
    """Make the next `window_length` values the first window."""
    state["count"] = 0
    state["distance"] = 0


@jit_internal
def update(state: ADistanceState, window: SlidingWindow, value: np.float32) -> bool:
    """Return whether `value` completed the first window, in which case the caller must call `fit_tiles` next."""
    index = state["count"] % state["window_length"]
    oldest_value = window[index]
    window[index] = value
    state["count"] += 1
    if state["count"] > state["window_length"]:
        old_tile = new_tile = 0
        for edge in range(state["tile_count"] - 1):
            old_tile += oldest_value > state["edges"][edge]
            new_tile += value > state["edges"][edge]
        differences = state["count_differences"]
        differences[old_tile] -= 1
        differences[new_tile] += 1
        largest_difference = 0
        for tile in range(state["tile_count"]):
            largest_difference = max(largest_difference, abs(differences[tile]))
        state["distance"] = 2 * largest_difference / state["window_length"]
    return bool(state["count"] == state["window_length"])


@jit_internal
def get_evidence(state: ADistanceState) -> float:
    """Return the distance, which is zero until the first window is complete."""
    return float(state["distance"])


@jit_internal
def has_first_window(state: ADistanceState) -> bool:
    return bool(state["count"] >= state["window_length"])


@jit_internal
def compute_threshold(state: ADistanceState, log_run_length: float, inflation: float) -> float:
    """Return the distance that gives this in-control average run length, by a normal tail bound for one tile."""
    tile_count = state["tile_count"]
    # A tile's share has the variance p(1 - p)/n in each of two windows, with p = 1/tile_count, and is doubled.
    variance = 8 * (tile_count - 1) / tile_count**2 / state["window_length"] * inflation
    return math.sqrt(2 * variance * max(log_run_length - _LOG_OVERLAP_FACTOR, _MIN_LOG_TEST_COUNT))


def fit_tiles(state: ADistanceState, window: SlidingWindow) -> None:
    """Compute the tiles from the first window."""
    tile_count = state["tile_count"]
    tiling: Tiling = "uniform" if state["is_uniform"] else "quantile"
    state["edges"][: tile_count - 1] = compute_tile_edges(window[: state["window_length"]], tile_count, tiling)
    state["count_differences"] = 0
    state["distance"] = 0


def compute_tile_edges(reference: ArrayLike, tiles: int, tiling: Tiling = "quantile") -> NDArray[np.float64]:
    """Return the boundaries between `tiles` tiles. A value on a boundary belongs to the tile below it."""
    values = np.sort(np.asarray(reference, np.float64))
    levels = np.arange(1, tiles) / tiles
    if tiling == "uniform":
        return np.asarray(values[0] + levels * (values[-1] - values[0]))
    edges = np.interp(levels * (len(values) - 1), np.arange(len(values)), values)
    # Saturated scores tie at the maximum, and would otherwise share a tile with every lower value.
    return np.where(edges < values[-1], edges, np.nextafter(np.float32(values[-1]), np.float32(-np.inf)))
