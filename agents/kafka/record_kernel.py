"""Finds the records in uncompressed record batches, without a Python object for each. See `record_formats`."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel

# The columns of the index. Positions are in the batches' bytes, and the encoded headers lie between the last two.
OFFSET, TIMESTAMP, IS_TOMBSTONE, RECORD_START, VALUE_START, VALUE_END, RECORD_END = range(COLUMN_COUNT := 7)
MIN_RECORD_BYTES = 7
MALFORMED = -1

_BASE_OFFSET, _ATTRIBUTES_LOW_BYTE, _LAST_OFFSET_DELTA = 0, 22, 23  # positions in a batch's header
_BASE_TIMESTAMP, _MAX_TIMESTAMP, _RECORD_COUNT, _HEADER_BYTES = 27, 35, 57, 61
_LOG_APPEND_TIME_MASK = 0x08
_MAX_VARINT_BITS = 63


@jit_kernel
def index_records(
    data: NDArray[np.uint8], batch_ends: NDArray[np.int64], start_offsets: NDArray[np.int64], index: NDArray[np.int64]
) -> int:
    """Fill a row of `index` for each record from its batch's start offset on, and return their count.

    `index` has a row for every MIN_RECORD_BYTES. Return MALFORMED for anything irregular, such as a header's
    name that is not ASCII.
    """
    count, position = 0, 0
    for batch_index in range(len(batch_ends)):
        batch_end = batch_ends[batch_index]
        base_offset = _read_integer(data, position + _BASE_OFFSET, 8)
        last_offset_delta = _read_integer(data, position + _LAST_OFFSET_DELTA, 4)
        has_append_time = data[position + _ATTRIBUTES_LOW_BYTE] & _LOG_APPEND_TIME_MASK
        time_position = position + (_MAX_TIMESTAMP if has_append_time else _BASE_TIMESTAMP)
        base_timestamp = _read_integer(data, time_position, 8)
        remaining_count = _read_integer(data, position + _RECORD_COUNT, 4)
        position, previous_delta = position + _HEADER_BYTES, -1
        while position < batch_end:
            record_start = position
            position, length = _read_varint(data, position, batch_end)
            if not 0 < length <= batch_end - position or data[position]:  # the attributes are unused, and zero
                return MALFORMED
            end = position + length
            position, time_delta = _read_varint(data, position + 1, end)
            position, offset_delta = _read_varint(data, position, end)
            position, _ = _skip_bytes(data, position, end)  # the key
            value_end, value_length = _skip_bytes(data, position, end)
            position, header_count = _read_varint(data, value_end, end)
            while header_count > 0 and position < end:
                position, name_length = _skip_bytes(data, position, end)
                if name_length < 0:
                    return MALFORMED
                for name_position in range(position - name_length, position):
                    if data[name_position] >= 0x80:
                        return MALFORMED
                position, _ = _skip_bytes(data, position, end)
                header_count -= 1
            if position != end or header_count or not previous_delta < offset_delta <= last_offset_delta:
                return MALFORMED
            index[count, OFFSET] = base_offset + offset_delta
            index[count, TIMESTAMP] = base_timestamp + (0 if has_append_time else time_delta)
            index[count, IS_TOMBSTONE] = value_length < 0
            index[count, RECORD_START], index[count, RECORD_END] = record_start, end
            index[count, VALUE_START], index[count, VALUE_END] = (
                value_end - value_length - (value_length < 0),
                value_end,
            )
            count += base_offset + offset_delta >= start_offsets[batch_index]
            remaining_count, previous_delta = remaining_count - 1, offset_delta
        if remaining_count:
            return MALFORMED
    return count


@jit_internal
def _read_integer(data: NDArray[np.uint8], position: int, length: int) -> int:
    value = as_int64(np.int8(data[position]))
    for index in range(position + 1, position + length):
        value = value << 8 | as_int64(data[np.uint64(index)])
    return value


@jit_internal
def _read_varint(data: NDArray[np.uint8], position: int, end: int) -> tuple[int, int]:
    """Return the next position and the value. On failure, that position is past `end`, so each later read fails too."""
    value, shift = 0, 0
    while position < end and shift < _MAX_VARINT_BITS:
        byte = as_int64(data[np.uint64(position)])  # an unsigned index needs no check for wraparound
        position, value, shift = position + 1, value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return position, (value >> 1) ^ -(value & 1)  # zigzag encoding
    return end + 1, -1


@jit_internal
def _skip_bytes(data: NDArray[np.uint8], position: int, end: int) -> tuple[int, int]:
    """Return the next position, as `_read_varint` does, and the length, which is -1 for a null."""
    position, length = _read_varint(data, position, end)
    if not -1 <= length <= end - position:
        return end + 1, -1
    return position + length + (length < 0), length
