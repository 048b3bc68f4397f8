"""Strings as 64-bit hashes. Stored state and the assignment of keys to shards depend on these exact values."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.runtime.jit import jit_allocating, jit_kernel
from driftwire.models.runtime.splitmix import GOLDEN_RATIO, mix_bits

_mix_bits = jit_kernel(mix_bits)


def hash_strings(column: pa.Array) -> NDArray[np.uint64]:
    """Hash each value of a `string` array, identically in every process. Only a null hashes to zero."""
    if column.null_count == len(column):
        return np.zeros(len(column), np.uint64)
    hashes = _hash_buffers(*get_string_buffers(column))
    if column.null_count:
        hashes[column.is_null().to_numpy(zero_copy_only=False)] = 0
    return hashes


def get_string_buffers(column: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return a `string` array's offsets and bytes. Both are always read-only, so that kernels compile once."""
    _, offset_buffer, data_buffer = column.buffers()
    offsets = np.frombuffer(memoryview(offset_buffer).toreadonly(), np.int32, len(column) + 1, 4 * column.offset)
    return offsets, np.frombuffer(memoryview(data_buffer or b"").toreadonly(), np.uint8)


@jit_allocating
def _hash_buffers(offsets: NDArray[np.int32], data: NDArray[np.uint8]) -> NDArray[np.uint64]:
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        value = np.uint64(offsets[row + 1] - offsets[row] + 1) * GOLDEN_RATIO
        for word_start in range(offsets[row], offsets[row + 1], 8):
            word = np.uint64(0)
            for index in range(word_start, min(word_start + 8, offsets[row + 1])):
                word = (word << np.uint64(8)) | np.uint64(data[np.uint64(index)])
            value = _mix_bits(value ^ word)
        hashes[row] = max(value, np.uint64(1))
    return hashes
