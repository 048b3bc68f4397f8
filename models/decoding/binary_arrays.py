"""Serialized values as a `large_binary` array, which needs no Python object for each."""

from collections.abc import Buffer

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.decoding.raw import Values


def list_values(values: Values | pa.Array) -> Values:
    return values.to_pylist() if isinstance(values, pa.Array) else values


def take_byte_ranges(
    data: Buffer, starts: NDArray[np.int64], ends: NDArray[np.int64], is_null: NDArray[np.bool_] | None = None
) -> pa.Array:
    """The ranges must be in order, and must not overlap. They and the gaps between them then form a binary array.

    >>> take_byte_ranges(b"ab,c", np.array([0, 3]), np.array([2, 4])).to_pylist()
    [b'ab', b'c']
    """
    offsets = np.zeros(2 * len(starts) + 1, np.int64)
    offsets[1::2], offsets[2::2] = starts, ends
    pieces = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, *map(pa.py_buffer, (offsets, data))])
    return pieces.take(pa.array(np.arange(1, len(offsets), 2), mask=is_null))
