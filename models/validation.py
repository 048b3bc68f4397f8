"""Validates a Python caller's batch for a monitor. The decoder's batches are valid already."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.batches import create_nulls
from driftwire.models.decoding import casts
from driftwire.models.decoding.column_checks import CHECKED_TYPES, CheckedColumn, Violation, check_column
from driftwire.models.decoding.errors import describe_argument, quote_value
from driftwire.models.decoding.limits import MAX_TITLE_LENGTH
from driftwire.models.decoding.model_inputs.columns import CONVERTER_BY_FIELD, load_input_column
from driftwire.models.decoding.records import INPUT_FIELDS
from driftwire.models.decoding.timestamps import MAX_TIME, MIN_TIME
from driftwire.models.errors import DriftwireError
from driftwire.models.times import to_datetime

_CONTENT_COLUMNS = ("margin", "predicted", "label", *INPUT_FIELDS)
_TIME_RANGE = f"be from the year {to_datetime(MIN_TIME).year} to the year {to_datetime(MAX_TIME).year - 1}"


def validate_batch(batch: object, schema: pa.Schema) -> pa.RecordBatch:
    """Return `batch` with exactly the columns and types of `schema`, or raise `DriftwireError`.

    `batch` is anything that `pyarrow.table` accepts. An absent optional column is null, and so is an empty string.
    """
    table = _convert_to_table(batch)
    missing_names = [field.name for field in schema if not field.nullable and field.name not in table.schema.names]
    if missing_names:
        found_names = quote_value(", ".join(table.schema.names))
        raise DriftwireError(f"the batch lacks the column `{missing_names[0]}`; its columns are {found_names}")
    validated = pa.RecordBatch.from_arrays([_validate_column(table, field) for field in schema], schema=schema)
    if set(_CONTENT_COLUMNS) <= set(schema.names) and validated["margin"].null_count:
        is_empty_row = np.all([casts.to_mask(validated[name].is_null()) for name in _CONTENT_COLUMNS], axis=0)
        if is_empty_row.any():
            raise DriftwireError(
                "each row needs a `margin`, `predicted`, `label` or a usable `text` or `embedding`, "
                f"but all are null in row {is_empty_row.argmax()}"
            )
    if "score_values" in schema.names:
        _validate_scores(validated["score_names"], validated["score_values"])
    return validated


def _validate_scores(names: pa.Array, values: pa.Array) -> None:
    if names.null_count == values.null_count == len(values):
        return
    name_counts, value_counts = (pc.list_value_length(lists).fill_null(0).to_numpy() for lists in (names, values))
    if (is_unequal := name_counts != value_counts).any():
        raise DriftwireError(f"`score_names` and `score_values` differ in length in row {is_unequal.argmax()}")
    probabilities = values.flatten().to_numpy(zero_copy_only=False)
    if (is_invalid := ~((probabilities >= 0) & (probabilities <= 1))).any():
        index = np.cumsum(value_counts).searchsorted(is_invalid.argmax(), "right")
        raise DriftwireError(f"the column `score_values` must hold numbers from 0 to 1, but row {index} does not")


def _convert_to_table(batch: Any) -> pa.Table | pa.RecordBatch:
    if isinstance(batch, pa.Table | pa.RecordBatch):
        return batch
    if isinstance(batch, dict) or hasattr(batch, "__arrow_c_stream__") or hasattr(batch, "__arrow_c_array__"):
        try:
            return pa.table(batch)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise DriftwireError(f"cannot convert the batch to Arrow: {' '.join(str(error).split())}") from None
    raise DriftwireError(f"batch must be an Arrow record batch, table or data frame, not {describe_argument(batch)}")


def _validate_column(table: pa.Table | pa.RecordBatch, field: pa.Field) -> pa.Array:
    if field.name in INPUT_FIELDS:  # as in the decoder, an unusable value is null, and an empty text is valid
        column = load_input_column(table, field.name, field.name)
        return create_nulls(len(table), field.type) if column is None else CONVERTER_BY_FIELD[field.name](column).array
    column = casts.load_column(table, field.name)
    if column is None:
        array = column = create_nulls(len(table), field.type)
    else:
        column = _normalize_texts(column, field.name) if casts.is_text(column.type) else column
        checked = _check_times(column) if field.name == "time" else check_column(column, field)
        if checked is None and (field.name == "time" or field.type in CHECKED_TYPES):
            raise _create_type_error(table, field)
        array, violations = checked or CheckedColumn(column, [])
        for violation in violations:
            _raise_for_violation(violation, field.name, column)
    if array.null_count and not field.nullable:
        index = casts.to_mask(array.is_null()).argmax()
        raise DriftwireError(f"the column `{field.name}` is required, but row {index} is null or empty")
    try:
        return array if array.type == field.type else array.cast(field.type)
    except pa.ArrowException:
        raise _create_type_error(table, field) from None


def _normalize_texts(column: pa.Array, name: str) -> pa.Array:
    """As in the decoder, an empty string is a missing value, a long title is truncated and a long URL is dropped."""
    if name == "title":
        return pc.utf8_slice_codeunits(column, 0, MAX_TITLE_LENGTH)
    is_missing = pc.equal(pc.binary_length(column), 0)
    if name == "url":
        is_missing = pc.or_(is_missing, pc.greater(pc.utf8_length(column), MAX_TITLE_LENGTH))
    return pc.if_else(is_missing, None, column) if is_missing.true_count else column


def _check_times(column: pa.Array) -> CheckedColumn | None:
    if casts.is_datetime(column.type):
        times = casts.cast_to_microseconds(column)
    elif casts.is_number(column.type):
        times = column.fill_null(0).to_numpy()
    else:
        return None
    is_in_range = (times >= MIN_TIME) & (times < MAX_TIME)
    violations = [Violation(_TIME_RANGE, ~is_in_range)]
    if pa.types.is_floating(column.type):
        violations.append(Violation("hold whole microseconds since 1970", times != np.trunc(times)))
    microseconds = np.where(is_in_range, times, 0).astype(np.int64, copy=False)
    is_null = casts.to_mask(column.is_null()) if column.null_count else None
    return CheckedColumn(pa.array(microseconds, mask=is_null), violations)


def _raise_for_violation(violation: Violation, name: str, column: pa.Array) -> None:
    if violation.rows.any():
        index = int(violation.rows.argmax())
        [value] = casts.convert_to_python(column.slice(index, 1))
        text = quote_value(value) if isinstance(value, str | list) else value
        raise DriftwireError(f"the column `{name}` must {violation.requirement}, but row {index} has {text}")


def _create_type_error(table: pa.Table | pa.RecordBatch, field: pa.Field) -> DriftwireError:
    expected_type = "a timestamp or microseconds since 1970" if field.name == "time" else field.type
    actual_type = table.schema.field(field.name).type
    return DriftwireError(
        f"the column `{field.name}` has the type {actual_type}, which cannot be read as {expected_type}"
    )
