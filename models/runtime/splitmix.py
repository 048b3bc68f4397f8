"""SplitMix64 without Numba or Arrow, which producers that import `Familiarity` should not have to load."""

import numpy as np
from numpy.typing import NDArray

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, SplitMix64's increment


def mix_bits[Bits: (np.uint64, NDArray[np.uint64])](value: Bits) -> Bits:
    """Permute 64 bits with the finaliser of Steele, Lea and Flood's SplitMix64. An array is modified in place."""
    value ^= value >> np.uint64(30)
    value *= np.uint64(0xBF58476D1CE4E5B9)
    value ^= value >> np.uint64(27)
    value *= np.uint64(0x94D049BB133111EB)
    value ^= value >> np.uint64(31)
    return value
