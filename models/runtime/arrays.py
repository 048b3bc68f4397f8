"""Growable arrays."""

import numpy as np
from numpy.typing import NDArray


def pad_array[Scalar: np.generic](array: NDArray[Scalar], length: int) -> NDArray[Scalar]:
    """Return a copy with `length` rows, which must be at least `len(array)`. The new rows are zero."""
    padded = np.zeros((length, *array.shape[1:]), array.dtype)
    if array.size:
        # NumPy copies structured arrays field by field, and bytes much faster.
        padded[: len(array)].view(np.uint8)[:] = np.ascontiguousarray(array).view(np.uint8)
    return padded


def copy_with_capacity[Scalar: np.generic](array: NDArray[Scalar], min_length: int) -> NDArray[Scalar]:
    """Return a copy with a little spare capacity, for a bounded array that would never use what `grow_array` adds."""
    return pad_array(array, min_length + min_length // 8 + 1)


def grow_array[Scalar: np.generic](array: NDArray[Scalar], min_length: int, fill_value: float = 0) -> NDArray[Scalar]:
    """Return `array` if it has `min_length` rows, or else a copy with half as many again, padded with `fill_value`."""
    if len(array) >= min_length:
        return array
    grown = pad_array(array, min_length + min_length // 2)
    if fill_value:
        grown[len(array) :] = fill_value
    return grown
