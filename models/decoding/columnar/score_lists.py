"""Gives every column of scores one form: a flat array, with offsets and any class names."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.decoding.casts import cast_to_entry_lists, cast_to_float, get_list_offsets, is_number, is_text
from driftwire.models.decoding.limits import MAX_NAME_LENGTH

_SCORED_MEMBERS = ["label", "score"]


class ScoreLists(NamedTuple):
    offsets: NDArray[np.int64]
    scores: NDArray[np.float64]  # NaN where a score is null, or has an invalid name
    names: pa.Array | None = None  # distinct and sorted
    name_ranks: NDArray[np.int64] = np.zeros(0, np.int64)  # each score's index in `names`


def load_score_lists(column: pa.Array) -> ScoreLists | None:
    """Return None unless the canonical `column` has one sample in each row."""
    data_type = column.type
    if is_number(data_type):
        return ScoreLists(np.arange(len(column) + 1), _to_numpy(column))
    if pa.types.is_struct(data_type) and data_type.num_fields and all(is_number(each.type) for each in data_type):
        offsets = np.arange(len(column) + 1) * data_type.num_fields
        scores = np.column_stack([_to_numpy(member) for member in column.flatten()]).ravel()
        return _rank_names(offsets, scores, data_type.names, np.tile(np.arange(data_type.num_fields), len(column)))
    if pa.types.is_map(data_type):
        column = cast_to_entry_lists(column)
    elif not pa.types.is_large_list(data_type):
        return None
    elif is_number(data_type.value_type):
        return ScoreLists(get_list_offsets(column), _to_numpy(column.flatten()))
    elif not pa.types.is_struct(data_type.value_type) or data_type.value_type.names != _SCORED_MEMBERS:
        return None
    names, scores = column.flatten().flatten()
    if not (is_text(names.type) and is_number(scores.type) and len(names)):
        return None
    encoded = names.dictionary_encode("encode")
    distinct_names = [name or "" for name in encoded.dictionary.to_pylist()]
    return _rank_names(get_list_offsets(column), _to_numpy(scores), distinct_names, encoded.indices.to_numpy())


def create_scored_lists(
    offsets: NDArray[np.int64], names: pa.Array, scores: pa.Array, is_null: pa.Array | None = None
) -> pa.Array:
    """Return a column of `Scored` lists."""
    return pa.LargeListArray.from_arrays(
        offsets, pa.StructArray.from_arrays([names, scores], _SCORED_MEMBERS), mask=is_null
    )


def _rank_names(
    offsets: NDArray[np.int64], scores: NDArray[np.float64], names: list[str], name_indices: NDArray[np.integer]
) -> ScoreLists:
    rank_by_name = {name: rank for rank, name in enumerate(sorted(set(names)))}
    name_ranks = np.array([rank_by_name[name] for name in names]).take(name_indices)
    if not all(is_valid := [0 < len(name) <= MAX_NAME_LENGTH for name in names]):
        scores = np.where(np.take(is_valid, name_indices), scores, np.nan)
    return ScoreLists(offsets, scores, pa.array(list(rank_by_name), pa.string()), name_ranks)


def _to_numpy(numbers: pa.Array) -> NDArray[np.float64]:
    """The result is writable, since Numba would compile a kernel again for a read-only array."""
    return np.asarray(cast_to_float(numbers).to_numpy(zero_copy_only=False, writable=True))
