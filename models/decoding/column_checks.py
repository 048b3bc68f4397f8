"""The constraints of `records.py`, applied to whole columns of the internal schemas."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.decoding import limits
from driftwire.models.decoding.casts import (
    Mask,
    cast_to_float,
    cast_to_text,
    get_list_offsets,
    is_number,
    is_scalar,
    is_text,
    to_mask,
)

_NUMBER_TYPE, _TEXT_TYPE, _TAGS_TYPE = CHECKED_TYPES = pa.float64(), pa.string(), pa.list_(pa.string())
_POSITIVE_COLUMNS = ("variance", "squared_norm")
_NAME_COLUMNS = ("model", "predicted", "label", "version", "segment", "genre", "corpus", "concepts")
_MAX_LENGTH_BY_COLUMN = {
    "id": limits.MAX_ID_LENGTH,
    "title": limits.MAX_TITLE_LENGTH,
    "url": limits.MAX_TITLE_LENGTH,
    **dict.fromkeys(_NAME_COLUMNS, limits.MAX_NAME_LENGTH),
}
# These hold strings or integers. A float is accepted only if it is an exact integer, as pandas produces beside a null.
_IDENTIFIER_COLUMNS = ("id", "model", "corpus", "concepts")
_MAX_EXACT_INTEGER = 2**53  # of float64


class Violation(NamedTuple):
    requirement: str  # completes "the column must ..."
    rows: Mask


class CheckedColumn(NamedTuple):
    array: pa.Array  # of the field's type, but with 64-bit offsets if the input had them
    violations: list[Violation]


def check_column(column: pa.Array, field: pa.Field) -> CheckedColumn | None:
    """Cast a canonical `column` for `field`, and find its invalid values. A null is valid here.

    Return None if the types are incompatible, or if the field's is not among CHECKED_TYPES.
    """
    if field.type == _NUMBER_TYPE:
        return _check_numbers(column, field.name) if is_number(column.type) else None
    if field.type == _TEXT_TYPE:
        return _check_texts(column, field.name) if _is_castable_to_text(column.type, field.name) else None
    if field.type == _TAGS_TYPE and pa.types.is_large_list(column.type):
        return _check_tags(column, field.name)
    return None


def find_oversized_numbers(numbers: NDArray[np.float64]) -> Mask:
    """NaN counts as oversized."""
    return ~(np.abs(numbers) <= limits.MAX_MAGNITUDE)


def _is_castable_to_text(data_type: pa.DataType, name: str) -> bool:
    if name == "url":
        return is_text(data_type)
    if name in (*_IDENTIFIER_COLUMNS, "title"):
        return is_text(data_type) or is_number(data_type)
    return is_scalar(data_type)


def _check_numbers(column: pa.Array, name: str) -> CheckedColumn:
    array = cast_to_float(column)
    numbers = array.fill_null(1.0).to_numpy()
    requirement = f"be finite, and within the limit of {limits.MAX_MAGNITUDE:g}"
    violations = [Violation(requirement, find_oversized_numbers(numbers))]
    if name in _POSITIVE_COLUMNS:
        violations.append(Violation("be above zero", numbers <= 0))
    return CheckedColumn(array, violations)


def _check_texts(column: pa.Array, name: str) -> CheckedColumn:
    violations = []
    if pa.types.is_floating(column.type):
        numbers = column.fill_null(0.0).to_numpy()
        violations.append(Violation("be finite", ~np.isfinite(numbers)))
        if name in _IDENTIFIER_COLUMNS:
            is_inexact = (numbers != np.trunc(numbers)) | (np.abs(numbers) >= _MAX_EXACT_INTEGER)
            violations.append(Violation("hold strings or exact integers", is_inexact))
    elif is_text(column.type) and (max_length := _MAX_LENGTH_BY_COLUMN.get(name)):
        max_byte_count = pc.max(pc.binary_length(column)).as_py() or 0  # much faster than counting characters
        if max_byte_count > max_length:
            is_too_long = to_mask(pc.greater(pc.utf8_length(column), max_length))
            violations.append(Violation(f"be within the limit of {max_length:,} characters", is_too_long))
    return CheckedColumn(cast_to_text(column), violations)


def _check_tags(column: pa.Array, name: str) -> CheckedColumn | None:
    tags = column.flatten()
    if tags.null_count == len(tags):  # such as the list<null> that is inferred when every list is empty
        tags = pa.nulls(len(tags), pa.string())
    if not _is_castable_to_text(tags.type, name):
        return None
    texts, tag_violations = _check_texts(tags, name)
    if tags.null_count:
        tag_violations.append(Violation("hold no null tags", to_mask(tags.is_null())))

    offsets = get_list_offsets(column)
    has_too_many_tags = np.diff(offsets) > limits.MAX_TAG_COUNT
    violations = [Violation(f"be within the limit of {limits.MAX_TAG_COUNT:,} tags", has_too_many_tags)]
    for requirement, is_invalid_tag in tag_violations:
        is_invalid_row = np.zeros(len(column), np.bool_)
        is_invalid_row[offsets.searchsorted(np.flatnonzero(is_invalid_tag), "right") - 1] = True
        violations.append(Violation(requirement, is_invalid_row))
    return CheckedColumn(pa.LargeListArray.from_arrays(offsets, texts, mask=column.is_null()), violations)
