"""An embedding's sketch: the signs of 512 pseudo-random projections, whose Hamming distance estimates the angle.

Sources: Charikar, "Similarity Estimation Techniques from Rounding Algorithms", STOC 2002; Ailon and Chazelle, "The
Fast Johnson-Lindenstrauss Transform and Approximate Nearest Neighbors", SIAM Journal on Computing 2009.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

from driftwire.models.decoding.limits import MAX_DIMENSION_COUNT
from driftwire.models.runtime.jit import jit_kernel
from driftwire.models.runtime.splitmix import GOLDEN_RATIO, mix_bits

BIT_COUNT = 512
WORD_COUNT = BIT_COUNT // 64

_RANDOM_BITS = mix_bits(np.arange(1, MAX_DIMENSION_COUNT + 1, dtype=np.uint64) * GOLDEN_RATIO) >> np.uint64(63)
_SIGNS = 1 - 2 * _RANDOM_BITS.astype(np.float32)

type Sketches = NDArray[np.uint64]  # a row of `WORD_COUNT` for each embedding
type Vector = NDArray[np.float32]


@jit_kernel
def project(embedding: Vector, projection: Vector, scratch: Vector) -> float:
    """Set `projection` to a randomised Hadamard transform of `embedding`, of unit length. Return zero if it is zero.

    A short embedding is repeated, and a long one is folded, with different signs in each part.
    """
    dimension_count, largest = len(embedding), np.float32(0)
    for index in range(dimension_count):
        largest = max(largest, abs(embedding[index]))
    scale = np.float32(1 / largest if largest > 1e-30 else 0)  # so that no sum overflows
    for index in range(BIT_COUNT):
        projection[index] = 0
    for offset in range(0, max(BIT_COUNT - dimension_count, 0) + 1, dimension_count):
        for start in range(0, dimension_count, BIT_COUNT):
            source, signs, target = embedding[start : start + BIT_COUNT], _SIGNS[offset + start :], projection[offset:]
            for index in range(len(source)):
                target[index] += source[index] * scale * signs[index]
    for _ in range(3):  # 512 is the cube of 8
        _transform_digit(projection, scratch)
    norm = math.sqrt(compute_dot_product(projection, projection))
    scale = np.float32(1 / norm if norm else 0)
    for index in range(BIT_COUNT):
        projection[index] *= scale
    return norm


@jit_kernel
def _transform_digit(values: Vector, scratch: Vector) -> None:
    """Apply the Hadamard transform of order 8 to the highest octal digit of the index, then rotate the digits."""
    for stride in (256, 128, 64):
        for start in range(0, BIT_COUNT, 2 * stride):
            low, high = values[start : start + stride], values[start + stride : start + 2 * stride]
            for index in range(stride):
                low[index], high[index] = low[index] + high[index], low[index] - high[index]
    for index in range(BIT_COUNT):
        scratch[index] = values[index]
    for index in range(64):
        for digit in range(8):
            values[8 * index + digit] = scratch[64 * digit + index]


@jit_kernel
def compute_dot_product(first: Vector, second: Vector) -> float:
    """Four partial sums hide the latency of addition, and give the same result on every processor."""
    a = b = c = d = np.float32(0)
    for index in range(BIT_COUNT // 4):
        a += first[4 * index] * second[4 * index]
        b += first[4 * index + 1] * second[4 * index + 1]
        c += first[4 * index + 2] * second[4 * index + 2]
        d += first[4 * index + 3] * second[4 * index + 3]
    return float(a + b + c + d)


@jit_kernel
def fill_sketch(projection: Vector, centre: Vector, sketch: NDArray[np.uint64]) -> None:
    for word_index in range(WORD_COUNT):
        word = np.uint64(0)
        for bit in range(64):
            index = 64 * word_index + bit
            word |= np.uint64(projection[index] > centre[index]) << np.uint64(bit)
        sketch[word_index] = word


@jit_kernel
def add_distances(sketches: Sketches, query: NDArray[np.uint64], distances: NDArray[np.int32]) -> None:
    """Add each sketch's Hamming distance from `query` to `distances`."""
    for index in range(len(sketches)):
        distance = 0
        for word_index in range(WORD_COUNT):
            distance += count_bits(sketches[index, word_index] ^ query[word_index])
        distances[index] += distance


def unpack_signs(sketches: Sketches) -> NDArray[np.int8]:
    """Return each bit as 1 or -1."""
    return np.unpackbits(sketches.view(np.uint8), axis=1, bitorder="little").view(np.int8) * np.int8(2) - np.int8(1)


@jit_kernel
def compute_weighted_sums(sketches: NDArray[np.uint8], byte_weights: Vector, sums: Vector) -> None:
    """`byte_weights[i, value]` is the contribution of a sketch's byte `i`."""
    for index in range(len(sketches)):
        even = odd = np.float32(0)
        for byte_index in range(BIT_COUNT // 16):
            even += byte_weights[2 * byte_index, sketches[index, 2 * byte_index]]
            odd += byte_weights[2 * byte_index + 1, sketches[index, 2 * byte_index + 1]]
        sums[index] = even + odd


def _count_bits(typing_context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


count_bits: Callable[[np.uint64], int] = intrinsic(_count_bits)
