"""Converts the many Arrow types that pandas, Polars and Arrow produce to a few canonical ones."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.decoding.records import MAX_INTEGER_AS_FLOAT, to_text
from driftwire.models.decoding.timestamps import NANOSECONDS_PER_MICROSECOND, SATURATED_TIME, Times
from driftwire.models.errors import DriftwireError
from driftwire.models.times import DAY, SECOND

type Mask = NDArray[np.bool_]

_MICROSECONDS_BY_UNIT = {"s": SECOND, "ms": SECOND // 1000, "us": 1}
_LIST_TYPES = (pa.ListType, pa.LargeListType, pa.ListViewType, pa.LargeListViewType, pa.FixedSizeListType)


class UnsupportedValue:
    """Represents a nested Arrow value that has no JSON equivalent, such as a duration."""

    def __repr__(self) -> str:
        return "<unsupported value>"


def load_column(table: pa.Table | pa.RecordBatch, name: str) -> pa.Array | None:
    """Return the column as one array of a canonical type, or None if it is absent or all null."""
    indices = table.schema.get_all_field_indices(name)
    if len(indices) > 1:
        raise DriftwireError(f"the table has {len(indices)} columns named `{name}`")
    if not indices or (column := table.column(indices[0])).null_count == len(table):
        return None
    try:
        chunks = [normalize_array(chunk) for chunk in getattr(column, "chunks", [column]) if len(chunk)]
        array = _concat_chunks(chunks)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DriftwireError(f"cannot read the column `{name}`: {' '.join(str(error).split())}") from None
    return array if array.null_count < len(array) else None


def normalize_array(array: pa.Array) -> pa.Array:
    """Convert `array` to bool, int64, uint64, float64, a string type, or a large list, map or struct of those.

    Timestamps, dates and the types that have no JSON equivalent are unchanged.
    """
    data_type = array.type
    if isinstance(data_type, pa.UuidType):
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    if isinstance(data_type, pa.Bool8Type):
        return array.storage.cast(pa.bool_())
    if isinstance(data_type, pa.BaseExtensionType):
        # The storage of a pandas period is an ordinal, which would be misread as an epoch time.
        return array if data_type.extension_name == "pandas.period" else normalize_array(array.storage)
    if pa.types.is_dictionary(data_type):
        return normalize_array(array.dictionary).take(array.indices)
    if pa.types.is_run_end_encoded(data_type):
        return normalize_array(pc.run_end_decode(array))
    if is_text(data_type):
        array.validate(full=True)  # Arrow does not check UTF-8 on construction
        return array
    if pa.types.is_string_view(data_type):
        return normalize_array(array.cast(pa.large_string()))
    if data_type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):
            return array.cast(pa.large_string())
    if pa.types.is_integer(data_type) and data_type != pa.uint64():
        return array.cast(pa.int64())
    if pa.types.is_floating(data_type):
        return array.cast(pa.float64())
    if pa.types.is_decimal(data_type):
        return _normalize_decimals(array)
    if pa.types.is_map(data_type):
        entries = cast_to_entry_lists(array)
        keys, items = entries.flatten().flatten()
        offsets = pa.array(get_list_offsets(entries), pa.int32())
        return pa.MapArray.from_arrays(offsets, normalize_array(keys), normalize_array(items), mask=array.is_null())
    if isinstance(data_type, _LIST_TYPES):
        items = normalize_array(array.flatten())
        return pa.LargeListArray.from_arrays(get_list_offsets(array), items, mask=array.is_null())
    if pa.types.is_struct(data_type) and data_type.num_fields:
        members = [normalize_array(member) for member in array.flatten()]
        return pa.StructArray.from_arrays(members, data_type.names, mask=array.is_null())
    return array


def is_text(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_string(data_type) or pa.types.is_large_string(data_type))


def is_number(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type))


def is_datetime(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(data_type) or pa.types.is_date(data_type))


def is_scalar(data_type: pa.DataType) -> bool:
    return is_text(data_type) or is_number(data_type) or pa.types.is_boolean(data_type)


def has_json_equivalent(data_type: pa.DataType) -> bool:
    is_container = pa.types.is_large_list(data_type) or pa.types.is_map(data_type) or pa.types.is_struct(data_type)
    return is_scalar(data_type) or is_datetime(data_type) or is_container


def to_mask(booleans: pa.Array) -> Mask:
    """A null is false."""
    return np.asarray((booleans.fill_null(False) if booleans.null_count else booleans).to_numpy(zero_copy_only=False))


def find_valid_rows(array: pa.Array) -> Mask:
    if 0 < array.null_count < len(array):
        return to_mask(array.is_valid())
    return np.full(len(array), not array.null_count)


def get_list_offsets(lists: pa.Array) -> NDArray[np.int64]:
    """Return the offsets of the lists in `lists.flatten()`."""
    lengths = pc.list_value_length(lists)
    lengths = (lengths.fill_null(0) if lengths.null_count else lengths).to_numpy()
    return np.concatenate([[0], lengths.cumsum()], dtype=np.int64)


def cast_to_float(numbers: pa.Array) -> pa.Array:
    if pa.types.is_float64(numbers.type):
        return numbers
    return numbers.cast(pa.float64(), safe=False)  # an integer above 2**53 is rounded, as in JSON


def cast_to_text(scalars: pa.Array) -> pa.Array:
    """The vectorized `to_text`."""
    if is_text(scalars.type):
        return scalars
    if not pa.types.is_floating(scalars.type):
        return scalars.cast(pa.string())
    numbers = scalars.fill_null(0.0).to_numpy()
    if ((numbers == np.trunc(numbers)) & (np.abs(numbers) < MAX_INTEGER_AS_FLOAT)).all():
        return scalars.cast(pa.int64(), safe=False).cast(pa.string())
    encoded = scalars.dictionary_encode()
    return pa.array(map(to_text, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def cast_to_microseconds(datetimes: pa.Array) -> Times:
    """Convert timestamps or dates, rounding down. Without a time zone they are in UTC. A null becomes zero."""
    if pa.types.is_date32(datetimes.type):
        counts, scale = datetimes.view(pa.int32()).cast(pa.int64()).fill_null(0).to_numpy(), DAY
    else:
        counts = datetimes.view(pa.int64()).fill_null(0).to_numpy()
        unit = "ms" if pa.types.is_date64(datetimes.type) else datetimes.type.unit
        if unit == "ns":
            return np.asarray(counts // NANOSECONDS_PER_MICROSECOND)
        scale = _MICROSECONDS_BY_UNIT[unit]
    max_count = SATURATED_TIME // scale
    return np.asarray(counts.clip(-max_count, max_count) * scale)


def convert_to_python(array: pa.Array) -> list[Any]:
    """Return the values of a canonical array as JSON would hold them, without null members in maps and structs."""
    data_type = array.type
    values: list[Any]
    if is_scalar(data_type):
        return list(array.to_pylist())
    if is_datetime(data_type):
        times = cast_to_microseconds(array).view("datetime64[us]")
        texts = np.datetime_as_string(times, "D" if pa.types.is_date(data_type) else "us", "UTC")
        values = [text.replace(".000000Z", "Z") for text in texts.tolist()]
    elif pa.types.is_large_list(data_type):
        items = convert_to_python(array.flatten())
        values = [items[start:end] for start, end in pairwise(get_list_offsets(array).tolist())]
    elif pa.types.is_map(data_type):
        entries = cast_to_entry_lists(array)
        keys, items = map(convert_to_python, entries.flatten().flatten())
        pairs = list(zip(map(to_text, keys), items, strict=True))
        values = [
            {key: item for key, item in pairs[start:end] if item is not None}
            for start, end in pairwise(get_list_offsets(entries).tolist())
        ]
    elif pa.types.is_struct(data_type):
        members = dict(zip(data_type.names, array.flatten(), strict=True))
        values = list[Any](convert_to_dicts(members, len(array)))
    else:
        values = [UnsupportedValue()] * len(array)
    for index in np.flatnonzero(to_mask(array.is_null())).tolist():
        values[index] = None
    return values


def convert_to_dicts(columns: dict[str, pa.Array], row_count: int) -> list[dict[str, Any]]:
    """Return each row of the canonical `columns`, without its nulls."""
    rows: list[dict[str, Any]] = [{} for _ in range(row_count)]
    for name, column in columns.items():
        for row, value in zip(rows, convert_to_python(column), strict=True):
            if value is not None:
                row[name] = value
    return rows


def cast_to_entry_lists(maps: pa.Array) -> pa.Array:
    """Arrow's list functions do not all accept a map."""
    return maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))


def _normalize_decimals(decimals: pa.Array) -> pa.Array:
    texts = decimals.cast(pa.string())
    if decimals.type.scale != 0:
        return texts.cast(pa.float64())  # correctly rounded, unlike Arrow's direct cast
    with suppress(pa.ArrowInvalid):
        return texts.cast(pa.int64())
    return texts  # keeps every digit of a long id


def _concat_chunks(chunks: list[pa.Array]) -> pa.Array:
    if len(chunks) == 1:
        return chunks[0]
    has_mixed_types = len({chunk.type for chunk in chunks}) > 1  # only some chunks of decimals may fit in int64
    if has_mixed_types or pa.types.is_string(chunks[0].type):
        chunks = [chunk.cast(pa.large_string()) for chunk in chunks]  # 32-bit offsets could overflow
    return pa.concat_arrays(chunks)
