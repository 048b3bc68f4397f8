"""Builds Arrow arrays from lists of Python values."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from driftwire.models.batches import create_nulls
from driftwire.models.decoding.records import to_text
from driftwire.models.decoding.timestamps import Times

_STRING, _FLOAT64, _INT64 = pa.string(), pa.float64(), pa.int64()


def build_text_array(values: list[Any]) -> pa.Array:
    """Numbers and booleans are converted to text."""
    if is_all_null(values):
        return create_nulls(len(values), _STRING)
    try:
        return pa.array(values, _STRING)
    except pa.ArrowTypeError:
        return _convert_to_text_array(values)


def build_float_array(values: list[float | None]) -> pa.Array:
    return create_nulls(len(values), _FLOAT64) if is_all_null(values) else pa.array(values, _FLOAT64)


def build_time_array(times: Times) -> pa.Array:
    """Wraps the buffer of the contiguous `times`, which has less overhead than `pa.array`."""
    return pa.Array.from_buffers(_INT64, len(times), [None, pa.py_buffer(times)])


def _convert_to_text_array(values: list[Any]) -> pa.Array:
    if set(map(type, values)) <= {int, type(None)}:
        with suppress(OverflowError):
            return pa.array(values, _INT64).cast(_STRING)
    return pa.array([value if value is None or type(value) is str else to_text(value) for value in values], _STRING)


def is_all_null(values: list[Any]) -> bool:
    return not values or (values[0] is None and values.count(None) == len(values))
