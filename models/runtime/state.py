"""State as plain data: dictionaries, lists, numbers, strings and NumPy arrays, serialised without pickle.

Everything is loaded by field name, so the order of fields never matters. See `migrations` for other changes.
"""

import io
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftwire.models.errors import DriftwireError

State = dict[str, Any]
type Columns = dict[str, Any]  # by field name: an array, or the `Columns` of a nested record

_ARRAY_EXTENSION_CODE = 1


def pack_state(state: State) -> bytes:
    """Structs and dataclasses are unpacked as dictionaries, and tuples and sets as lists."""
    return msgspec.msgpack.encode(state, enc_hook=_encode_value)


def unpack_state(packed: bytes | memoryview) -> State:
    return msgspec.msgpack.decode(packed, type=State, ext_hook=_decode_array)


def load_records(
    stored: NDArray[np.void] | Columns | None, dtype: np.dtype[np.void], length: int = 0
) -> NDArray[np.void]:
    """Return `stored` as an array of `dtype`, matching fields by name. Names, shapes and types must all agree.

    A migration adds a field of zeros as None. If `stored` itself is None, the result is `length` records of zeros.

    >>> stored = np.array([(1, 2)], [("a", np.int64), ("b", np.int64)])
    >>> load_records(stored, np.dtype([("b", np.int64), ("a", np.int64)])).tolist()
    [(2, 1)]
    """
    if stored is None:
        return np.zeros(length, dtype)
    if isinstance(stored, np.ndarray) and stored.dtype == dtype:
        return stored.view(dtype)  # unpacking drops the dtype's alignment flag, which would make kernels recompile
    first_column = stored
    while isinstance(first_column, Mapping):
        first_column = next(column for column in first_column.values() if column is not None)
    records = np.zeros(len(first_column), dtype)
    _copy_fields(stored, records, "")
    return records


def to_columns(records: NDArray[np.void]) -> Columns:
    """Return views of each field, for a migration to rename, add, drop or regroup. `load_records` accepts them."""
    fields = {name: records[name] for name in records.dtype.names or ()}
    return {name: to_columns(field) if field.dtype.names else field for name, field in fields.items()}


def _copy_fields(stored: Any, destination: NDArray[Any], path: str) -> None:
    stored_names = stored if isinstance(stored, Mapping) else stored.dtype.names or ()
    if unmatched := sorted(set(stored_names) ^ set(destination.dtype.names or ())):
        raise DriftwireError(f"the stored state needs a migration: the field {path}{unmatched[0]} was added or removed")
    for name in stored_names:
        if stored[name] is not None:
            _copy_fields(stored[name], destination[name], f"{path}{name}.")
    if not stored_names:
        if (stored.shape, stored.dtype) != (destination.shape, destination.dtype):
            raise DriftwireError(
                f"the stored state needs a migration: the field {path[:-1]} is {stored.dtype}{list(stored.shape[1:])}, "
                f"but {destination.dtype}{list(destination.shape[1:])} is expected"
            )
        destination[...] = stored


def _encode_value(value: object) -> object:
    if isinstance(value, np.ndarray):
        buffer = io.BytesIO()
        np.save(buffer, value, allow_pickle=False)
        return msgspec.msgpack.Ext(_ARRAY_EXTENSION_CODE, buffer.getbuffer())
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int):  # a subclass, such as a `Duration`
        return int(value)
    raise TypeError(f"{type(value).__name__} is not plain data")


def _decode_array(code: int, data: memoryview) -> Any:
    return np.load(io.BytesIO(data), allow_pickle=False)


def clear_record(record: np.void) -> None:
    """Set every field to zero, in place."""
    for name in record.dtype.names or ():
        record[name] = 0
