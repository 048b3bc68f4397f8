"""The A-distance detector, for use from Python. `detectors.a_distance` has the method and its source."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from driftwire.models.errors import InvalidOptionError
from driftwire.models.margins.detectors import a_distance
from driftwire.models.margins.detectors.a_distance import Tiling, compute_tile_edges
from driftwire.models.margins.options import MAX_TILES
from driftwire.models.margins.single_detectors import (
    find_first_true,
    validate_integer,
    validate_number,
    validate_values,
)
from driftwire.models.runtime.jit import jit_allocating

__all__ = ["ADistance", "Tiling", "compute_tile_edges"]


class ADistance:
    """Divides the real line into tiles, and compares the first `n` values with the latest `n`.

    The distance is twice the largest difference in any tile's share, from 0 to 2. A distance above `epsilon` is an
    alarm. Tiles come from the first `n` values: `quantile` tiles hold equal shares of them, and `uniform` tiles
    split their range evenly.

    >>> rng = np.random.default_rng(0)
    >>> margins = np.r_[rng.normal(3, 1, 500), rng.normal(2, 1, 500)]
    >>> ADistance(n=200, tiles=3, epsilon=0.35).first_alarm(margins)
    598
    """

    def __init__(self, n: int = 200, tiles: int = 3, epsilon: float = 0.35, tiling: Tiling = "quantile") -> None:
        n = validate_integer("n", n, 2)
        tiles = validate_integer("tiles", tiles, 2, min(n, MAX_TILES))
        self.epsilon = validate_number("epsilon", epsilon, 0, a_distance.MAX_DISTANCE, is_inclusive=True)
        if not isinstance(tiling, str) or tiling not in get_args(Tiling):
            raise InvalidOptionError("tiling", f"expected 'quantile' or 'uniform', got {tiling!r}")
        self._state = np.zeros(1, a_distance.A_DISTANCE_STATE)[0]
        self._window = np.zeros(n, np.float32)
        a_distance.configure(self._state, n, tiles, tiling)

    @property
    def distance(self) -> float:
        return float(self._state["distance"])

    @property
    def drift_detected(self) -> bool:
        return self.distance > self.epsilon

    def update(self, value: float) -> None:
        self._add_values(validate_values("value", value, np.float32, is_scalar=True))

    def update_many(self, values: ArrayLike) -> NDArray[np.float64]:
        """Return the distance after each value. It is zero until there have been `n` values."""
        return self._add_values(validate_values("values", values, np.float32))

    def first_alarm(self, values: ArrayLike) -> int | None:
        """Take all of `values`, and return the index of the first alarm among them."""
        return find_first_true(self.update_many(values) > self.epsilon)

    def _add_values(self, values: NDArray[np.float32]) -> NDArray[np.float64]:
        missing_count = len(self._window) - int(self._state["count"])  # of the first window
        if not 0 < missing_count <= len(values):
            return _compute_distances(self._state, self._window, values)
        first_distances = _compute_distances(self._state, self._window, values[:missing_count])
        a_distance.fit_tiles(self._state, self._window)
        later_distances = _compute_distances(self._state, self._window, values[missing_count:])
        return np.concatenate([first_distances, later_distances])


@jit_allocating
def _compute_distances(
    state: a_distance.ADistanceState, window: a_distance.SlidingWindow, values: NDArray[np.float32]
) -> NDArray[np.float64]:
    distances = np.empty(len(values))
    for index in range(len(values)):
        a_distance.update(state, window, values[index])
        distances[index] = a_distance.get_evidence(state)
    return distances
