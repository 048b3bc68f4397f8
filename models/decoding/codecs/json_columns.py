"""Parses JSON values into the columns of their fields.

msgspec parses each value, as on the general path, so both read every number and escape alike. That and building the
columns also takes less time than Arrow's JSON reader, which fails a whole batch for one value.
"""

from contextlib import suppress
from functools import reduce
from operator import attrgetter, iadd
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.decoding.adapters.classifiers import SINGLE_SCORE_FIELDS
from driftwire.models.decoding.codecs.json_layouts import Layout, ScoreShape
from driftwire.models.decoding.codecs.json_text import PARSE_ERRORS
from driftwire.models.decoding.columnar.converter import FieldColumns
from driftwire.models.decoding.columnar.score_lists import create_scored_lists
from driftwire.models.decoding.model_inputs.embeddings import build_embedding_column
from driftwire.models.decoding.model_inputs.texts import convert_text_column
from driftwire.models.decoding.raw import Positions, Values
from driftwire.models.decoding.readers.arrays import build_float_array, build_text_array
from driftwire.models.decoding.timestamps import parse_timestamps

_NUMBER_FIELDS = ("margin", "variance", "squared_norm", *SINGLE_SCORE_FIELDS)
_UNLIMITED_FIELDS = ("title", "url")  # their types accept any length


def parse_columns(values: Values, positions: Positions, layout: Layout) -> FieldColumns:
    """`positions` has one item for each of `values`."""
    records, failed_indices = parse_values(values, layout)
    is_candidate = np.ones(len(values), np.bool_)
    is_candidate[failed_indices] = False
    by_field, inputs = {}, {}
    for name, shape in layout.shapes.items():
        items = records if layout.is_bare_array else _get_members(records, name)
        if shape:
            by_field[name] = _build_score_column(items, shape)
        elif name == "text":
            inputs[name] = convert_text_column(pa.array(items, pa.large_string()))
        elif name == "embedding":
            inputs[name] = build_embedding_column(items)
        elif name == "timestamp":
            by_field[name] = _build_timestamp_column(items)
        elif name == "concepts":
            offsets, tags, is_null = _flatten_lists(items)
            by_field[name] = pa.LargeListArray.from_arrays(offsets, build_text_array(tags), mask=is_null)
        else:
            by_field[name] = build_float_array(items) if name in _NUMBER_FIELDS else build_text_array(items)
    validated_fields = by_field.keys() - _UNLIMITED_FIELDS
    return FieldColumns(positions, is_candidate, by_field, inputs, not layout.needs_adapters, validated_fields)


def parse_values(values: Values, layout: Layout) -> tuple[list[Any], list[int]]:
    """Return one record for each value, and the indices of the values that do not parse."""
    records: list[Any] = []
    failed_indices = []
    remaining_records = map(layout.parse_value, values)
    while len(records) < len(values):
        try:
            records.extend(remaining_records)  # keeps the records before a failure, and resumes after it
        except PARSE_ERRORS:
            failed_indices.append(len(records))
            records.append(layout.empty_value)
    return records, failed_indices


def _get_members(records: list[Any], name: str) -> list[Any]:
    return list(map(attrgetter(name), records))


def _flatten_lists(lists: list[Any]) -> tuple[NDArray[np.int64], list[Any], pa.Array | None]:
    """Return the offsets, the items, and a mask of the nulls if there are any. A dict's items are its keys."""
    is_null = None
    try:
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    except TypeError:
        is_null, lists = pa.array([items is None for items in lists]), [items or () for items in lists]
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    return np.concatenate([[0], lengths.cumsum()]), reduce(iadd, lists, []), is_null


def _build_score_column(values: list[Any], shape: ScoreShape) -> pa.Array:
    if shape == "number":
        return build_float_array(values)
    if shape == "numbers":
        return pa.array(values, pa.large_list(pa.float64()))
    if isinstance(shape, tuple):
        return _build_class_columns(values, shape)
    if shape == "nested scored":
        values = [samples and samples[0] for samples in values]
    offsets, items, is_null = _flatten_lists(values)
    if shape == "map":
        names, scores = items, reduce(iadd, map(dict.values, filter(None, values)), [])
    else:
        names, scores = [item.label for item in items], [item.score for item in items]
    return create_scored_lists(offsets, build_text_array(names), build_float_array(scores), is_null)


def _build_class_columns(score_maps: list[Any], classes: tuple[str, ...]) -> pa.Array:
    with suppress(AttributeError):  # from a null
        members = [build_float_array(_get_members(score_maps, f"score_{index}")) for index in range(len(classes))]
        return pa.StructArray.from_arrays(members, classes)
    present_maps = list(filter(None, score_maps))
    return _insert_nulls(_build_class_columns(present_maps, classes), score_maps)


def _build_timestamp_column(values: list[Any]) -> pa.Array:
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError):  # from a mixture of texts and numbers
        first_value = next((value for value in values if value is not None), None)
        return pa.array(values, pa.string() if type(first_value) is str else pa.float64())
    times = parse_timestamps([value for value in values if value is not None])
    return _insert_nulls(pa.array(times, pa.timestamp("us")), values)


def _insert_nulls(array: pa.Array, values: list[Any]) -> pa.Array:
    """`array` has a row for each of `values` that is not None."""
    is_null = np.array([value is None for value in values])
    return array.take(pa.array(np.cumsum(~is_null) - 1, mask=is_null))
