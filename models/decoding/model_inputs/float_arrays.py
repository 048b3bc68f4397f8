"""Parses a JSON array of numbers directly to float32, without a Python object for each number."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel

NOT_PARSED = -1

_ARRAY_START, _ARRAY_END, _MINUS, _PLUS, _POINT, _ZERO, _SPACE, _LOWER_CASE_E = b"[]-+.0 e"
_LOWER_CASE_BIT = 0x20
_MAX_EXPONENT = 80  # beyond the range of float32, for any mantissa
_POWERS_OF_TEN = np.array([float(f"1e{exponent}") for exponent in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)])
_MAX_MANTISSA = 10**18  # so that int64 has room for one more digit
_RELATIVE_ERROR = 2.0**-50  # bounds the three roundings to float64: the mantissa, the power and their product
_EIGHT_ZEROS, _HIGH_BITS = 0x3030303030303030, 0x8080808080808080


@jit_kernel
def parse_float_array(text: NDArray[np.uint8], numbers: NDArray[np.float32]) -> int:
    """Fill `numbers` from `text`, which must be valid JSON, and return their count.

    Each number equals its correctly rounded float64, rounded to float32. Return NOT_PARSED where that is uncertain,
    and for anything but a flat array that fits in `numbers`.
    """
    if text[0] != _ARRAY_START:
        return NOT_PARSED
    index = 1
    for count in range(len(numbers)):
        while _get_byte(text, index) <= _SPACE:
            index += 1
        is_negative = _get_byte(text, index) == _MINUS
        start = index + is_negative
        index, mantissa, dropped_count = _parse_digits(text, start, 0)
        if index == start or dropped_count:
            return NOT_PARSED
        exponent = 0
        if _get_byte(text, index) == _POINT:
            start = index + 1
            index, mantissa = _parse_digit_words(text, start, mantissa)
            index, mantissa, dropped_count = _parse_digits(text, index, mantissa)
            exponent = start - index + dropped_count
        if _get_byte(text, index) | _LOWER_CASE_BIT == _LOWER_CASE_E:
            sign = _get_byte(text, index + 1)
            index, magnitude, _ = _parse_digits(text, index + 1 + (sign in (_MINUS, _PLUS)), 0)
            exponent += -magnitude if sign == _MINUS else magnitude
        if abs(exponent) > _MAX_EXPONENT:
            return NOT_PARSED
        value = mantissa * _POWERS_OF_TEN[np.uint64(exponent + _MAX_EXPONENT)] * (1 - 2 * is_negative)
        rounded = np.float32(value * (1 - _RELATIVE_ERROR))
        if rounded != np.float32(value * (1 + _RELATIVE_ERROR)):
            return NOT_PARSED
        numbers[count] = rounded
        while _get_byte(text, index) <= _SPACE:
            index += 1
        if _get_byte(text, index) == _ARRAY_END:
            return count + 1
        index += 1
    return NOT_PARSED


@jit_internal
def _get_byte(text: NDArray[np.uint8], index: int) -> int:
    return as_int64(text[np.uint64(index)])  # an unsigned index needs no check for wraparound


@jit_internal
def _parse_digits(text: NDArray[np.uint8], index: int, mantissa: int) -> tuple[int, int, int]:
    """Append digits to `mantissa`. Return the next index, the mantissa, and the number of digits that did not fit."""
    dropped_count = 0
    while _ZERO <= _get_byte(text, index) <= _ZERO + 9:
        if mantissa < _MAX_MANTISSA // 10:
            mantissa = 10 * mantissa + _get_byte(text, index) - _ZERO
        else:
            dropped_count += 1
        index += 1
    return index, mantissa, dropped_count


@jit_internal
def _parse_digit_words(text: NDArray[np.uint8], index: int, mantissa: int) -> tuple[int, int]:
    """Append digits eight at a time, within one 64-bit word (Lemire, 2021). Return the next index and the mantissa."""
    while index + 8 <= len(text) and mantissa < _MAX_MANTISSA // 10**8:
        word = np.uint64(0)
        for byte_index in range(8):  # LLVM combines these into one load
            word |= np.uint64(text[np.uint64(index + byte_index)]) << np.uint64(8 * byte_index)
        digits = word - np.uint64(_EIGHT_ZEROS)
        if (digits | (word + np.uint64(0x4646464646464646))) & np.uint64(_HIGH_BITS):
            break
        digits = (digits * np.uint64(10 << 8 | 1)) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
        digits = (digits * np.uint64(100 << 16 | 1)) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
        digits = (digits * np.uint64(10_000 << 32 | 1)) >> np.uint64(32)
        mantissa = mantissa * 10**8 + as_int64(digits)
        index += 8
    return index, mantissa
