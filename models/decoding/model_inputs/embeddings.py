"""Builds the `embedding` column of PREDICTIONS."""

import binascii
import struct
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.decoding import casts
from driftwire.models.decoding.limits import MAX_DIMENSION_COUNT, MIN_DIMENSION_COUNT
from driftwire.models.decoding.model_inputs.values import InputColumn, parse_value, unwrap_batch_of_one
lazy from driftwire.models.decoding.model_inputs.float_arrays import NOT_PARSED, parse_float_array

_FLOAT32 = np.dtype("<f4")
_ARRAY_START = ord("[")


def build_embedding_column(values: list[Any]) -> InputColumn:
    """Each of `values` is None, `Raw` JSON, or a deserialized value of any type."""
    scratch = np.empty(MAX_DIMENSION_COUNT, _FLOAT32)
    vectors = [None if value is None else _pack_vector(value, scratch) for value in values]
    lengths = np.array([len(vector or b"") for vector in vectors], np.int64) // _FLOAT32.itemsize
    numbers = np.frombuffer(b"".join(filter(None, vectors)), _FLOAT32)
    return InputColumn.from_presence(_build_array(numbers, lengths), np.array([v is not None for v in vectors], bool))


def convert_embedding_column(column: pa.Array) -> InputColumn:
    """`column` is canonical, and of any type."""
    if not (pa.types.is_large_list(column.type) and casts.is_number(column.type.value_type)):
        return build_embedding_column(casts.convert_to_python(column))
    with np.errstate(over="ignore"):
        numbers = casts.cast_to_float(column.flatten()).to_numpy(zero_copy_only=False).astype(_FLOAT32)
    array = _build_array(numbers, np.diff(casts.get_list_offsets(column)))
    return InputColumn.from_presence(array, casts.to_mask(column.is_valid()))


def _pack_vector(value: object, scratch: NDArray[np.float32]) -> bytes | None:
    """Return little-endian float32: empty if `value` is unusable, and None if it is missing."""
    if type(value) is msgspec.Raw and (text := np.frombuffer(value, np.uint8))[0] == _ARRAY_START:
        count = parse_float_array(text, scratch)
        if count != NOT_PARSED:
            return scratch[:count].tobytes()
    value = unwrap_batch_of_one(parse_value(value))
    if value is None or value == "":
        return None
    try:
        if type(value) is str:
            value = binascii.a2b_base64(value, strict_mode=True)
        elif type(value) is list and set(map(type, value)) <= {int, float}:
            value = struct.pack(f"<{len(value)}f", *value)
    except ValueError, OverflowError, struct.error:
        return b""
    return value if type(value) is bytes and not len(value) % _FLOAT32.itemsize else b""


def _build_array(numbers: NDArray[np.float32], lengths: NDArray[np.int64]) -> pa.Array:
    """A vector is null if its length is outside the limits, or if one of its numbers is not finite."""
    is_usable = (lengths >= MIN_DIMENSION_COUNT) & (lengths <= MAX_DIMENSION_COUNT)
    if not (is_finite := np.isfinite(numbers)).all():
        is_usable[lengths.cumsum().searchsorted(np.flatnonzero(~is_finite), "right")] = False
    if lengths[~is_usable].any():
        numbers = numbers[is_usable.repeat(lengths)]
    offsets = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths * is_usable, out=offsets[1:])
    return pa.ListArray.from_arrays(offsets, numbers, mask=None if is_usable.all() else pa.array(~is_usable))
