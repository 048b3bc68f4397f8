"""Finds the values that equal a template except in their scalars, and the bytes of those scalars.

It converts nothing, and accepts only a subset of JSON's scalars, which every parser reads alike.
"""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel

# A template's placeholders; each of its other symbols is a byte. STRINGS are all the items of an array.
STRING, STRINGS, NUMBER, INTEGER, BOOLEAN = range(-5, 0)

_MISMATCH = -1
_QUOTE, _BACKSLASH, _SPACE, _MINUS, _PLUS, _POINT, _ZERO, _LOWER_CASE_E, _UPPER_CASE_E = b'"\\ -+.0eE'
_TRUE, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"false"))
_COMMA = ord(",")
_MAX_INTEGER_DIGITS = 18  # so that an INTEGER fits in int64
_MAX_WHOLE_DIGITS, _MAX_EXPONENT_DIGITS = 19, 2  # so that a NUMBER is finite; epoch nanoseconds have 19 digits


@jit_kernel
def match_values(
    template: NDArray[np.int64],
    data: NDArray[np.uint8],
    offsets: NDArray[np.int64],
    indices: NDArray[np.int64],
    starts: NDArray[np.int64],
    ends: NDArray[np.int64],
) -> int:
    """Return the number of values that match, and fill as many `indices`.

    `starts[placeholder_index, match_index]` and `ends` get each scalar's range in `data`, without any quotes.
    """
    match_count = 0
    for index in range(len(offsets) - 1):
        position, end, placeholder_index = offsets[index], offsets[index + 1], 0
        for symbol_index in range(len(template)):
            symbol = template[symbol_index]
            if symbol >= 0:
                position = position + 1 if _get_byte(data, position, end) == symbol else _MISMATCH
            else:
                starts[placeholder_index, match_count] = position
                position = _skip_scalar(data, position, end, symbol)
                ends[placeholder_index, match_count] = position
                placeholder_index += 1
            if position == _MISMATCH:
                break
        if position == end:
            indices[match_count] = index
            match_count += 1
    return match_count


@jit_internal
def _skip_scalar(data: NDArray[np.uint8], position: int, end: int, placeholder: int) -> int:
    """Like each function below, return the next position or _MISMATCH."""
    if placeholder == STRING:
        return _skip_characters(data, position, end)
    if placeholder == STRINGS:
        return _skip_strings(data, position, end)
    if placeholder == BOOLEAN:
        word = _TRUE if _get_byte(data, position, end) == _TRUE & 0xFF else _FALSE
        while word and _get_byte(data, position, end) == word & 0xFF:
            position, word = position + 1, word >> 8
        return _MISMATCH if word else position
    return _skip_number(data, position, end, placeholder == INTEGER)


@jit_internal
def _skip_characters(data: NDArray[np.uint8], position: int, end: int) -> int:
    """Stop also at an escape, which then differs from the expected closing quote."""
    while True:
        byte = _get_byte(data, position, end)
        if byte < _SPACE or byte in (_QUOTE, _BACKSLASH):
            return position
        position += 1


@jit_internal
def _skip_strings(data: NDArray[np.uint8], start: int, end: int) -> int:
    position = start
    while _get_byte(data, position, end) == _QUOTE:
        position = _skip_characters(data, position + 1, end)
        if _get_byte(data, position, end) != _QUOTE:
            return _MISMATCH
        if _get_byte(data, position + 1, end) != _COMMA:
            return position + 1
        position += 2 + (_get_byte(data, position + 2, end) == _SPACE)
    return start if position == start else _MISMATCH


@jit_internal
def _skip_number(data: NDArray[np.uint8], start: int, end: int, is_integer: bool) -> int:
    is_negative = _get_byte(data, start, end) == _MINUS
    position = start + is_negative
    if _get_byte(data, position, end) != _ZERO:
        position = _skip_digits(data, position, end, _MAX_INTEGER_DIGITS if is_integer else _MAX_WHOLE_DIGITS)
    elif is_negative and (is_integer or _get_byte(data, position + 1, end) != _POINT):
        return _MISMATCH  # the integer -0 loses its sign
    else:
        position += 1
    if is_integer:
        return position
    if position != _MISMATCH and _get_byte(data, position, end) == _POINT:
        position = _skip_digits(data, position + 1, end, end)
    if position != _MISMATCH and _get_byte(data, position, end) in (_LOWER_CASE_E, _UPPER_CASE_E):
        has_sign = _get_byte(data, position + 1, end) in (_MINUS, _PLUS)
        position = _skip_digits(data, position + 1 + has_sign, end, _MAX_EXPONENT_DIGITS)
    return position


@jit_internal
def _skip_digits(data: NDArray[np.uint8], start: int, end: int, max_count: int) -> int:
    position = start
    while _ZERO <= _get_byte(data, position, end) <= _ZERO + 9:
        position += 1
    return position if 0 < position - start <= max_count else _MISMATCH


@jit_internal
def _get_byte(data: NDArray[np.uint8], position: int, end: int) -> int:
    """Return -1 from `end` on."""
    return as_int64(data[np.uint64(position)]) if position < end else -1  # an unsigned index cannot wrap around
