"""Parses whole CSV columns into typed Arrow arrays: the fast path of `cells`, whose results it must equal."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.agents.files.cells import MISSING_VALUES
from driftwire.models.decoding.casts import Mask, get_list_offsets, to_mask
from driftwire.models.decoding.errors import InvalidRecordError

type CellParser = Callable[[str], Any]

_PLAIN_NUMBER = r"^-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_BASE64 = r"^[A-Za-z0-9+/]+=*$"
_MISSING_VALUE_SET = pa.array(MISSING_VALUES, pa.string())
_NULL = pa.scalar(None, pa.string())
_UNPARSED = object()


class ParsedColumn(NamedTuple):
    array: pa.Array
    is_unparsed: Mask | bool = False  # the rows whose value does not have the array's type


def parse_texts(cells: pa.Array) -> ParsedColumn:
    is_empty = pc.equal(cells, "")
    return ParsedColumn(pc.if_else(is_empty, _NULL, cells) if is_empty.true_count else cells)


def parse_numbers(cells: pa.Array, allow_decimal_comma: bool) -> ParsedColumn:
    cells = _replace_missing_values(pc.replace_substring(cells, ",", ".") if allow_decimal_comma else cells)
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        numbers = pc.if_else(pc.match_substring_regex(cells, _PLAIN_NUMBER), cells, _NULL).cast(pa.float64())
    return ParsedColumn(numbers, to_mask(cells.is_valid()) & ~to_mask(pc.is_finite(numbers)))


def parse_class_scores(cells: pa.StructArray, allow_decimal_comma: bool) -> ParsedColumn:
    arrays, masks = zip(*(parse_numbers(member, allow_decimal_comma) for member in cells.flatten()), strict=True)
    is_null = np.logical_and.reduce([to_mask(array.is_null()) for array in arrays])
    scores = pa.StructArray.from_arrays(arrays, cells.type.names, mask=pa.array(is_null))
    return ParsedColumn(scores, np.logical_or.reduce(masks))


def parse_categories(cells: pa.Array, parse_cell: CellParser) -> ParsedColumn:
    encoded = cells.dictionary_encode()
    categories = list(map(parse_cell, encoded.dictionary.to_pylist()))
    array, is_unparsed = _build_array(categories, pa.string(), lambda value: type(value) is str)
    return ParsedColumn(array.take(encoded.indices), is_unparsed[encoded.indices.to_numpy()])


def parse_name_lists(cells: pa.Array, separator: str, parse_cell: CellParser) -> ParsedColumn:
    list_type = pa.list_(pa.string())
    if any(pc.starts_with(cells, bracket).true_count for bracket in "[{<"):
        if (lists := _try_decode_json(cells, list[str])) is not None:
            return ParsedColumn(pa.array(lists, list_type))
        return ParsedColumn(*_build_array(_parse_cells(cells, parse_cell), list_type, _is_name_list))
    lists = pc.split_pattern(cells, separator)
    names, offsets = pc.utf8_trim_whitespace(lists.flatten()), get_list_offsets(lists)
    if not (is_name := to_mask(pc.not_equal(names, ""))).all():
        names, offsets = names.filter(is_name), np.r_[0, is_name.cumsum()][offsets]
    return ParsedColumn(pa.LargeListArray.from_arrays(offsets, names))


def parse_scores(
    cells: pa.Array, separator: str | None, allow_decimal_comma: bool, parse_cell: CellParser
) -> ParsedColumn:
    """The first cell determines the column's type: a number, a list of numbers, or a number for each class."""
    present_cells = _replace_missing_values(cells)
    [first_value] = _parse_cells(present_cells.drop_null()[:1], parse_cell) or [0.0]
    if type(first_value) is float:
        return parse_numbers(cells, allow_decimal_comma)
    if type(first_value) is dict and first_value:
        names = list(first_value)
        values = _try_decode_json(cells, dict[str, float]) or _parse_cells(cells, parse_cell)
        struct_type = pa.struct(dict.fromkeys(names, pa.float64()))
        return ParsedColumn(*_build_array(values, struct_type, lambda value: _is_score_map(value, names)))
    if (lists := _try_split_number_lists(present_cells, separator or ";")) is not None:
        return ParsedColumn(lists)
    return ParsedColumn(*_build_array(_parse_cells(cells, parse_cell), pa.list_(pa.float64()), _is_number_list))


def parse_embeddings(cells: pa.Array, separator: str | None) -> ParsedColumn:
    cells = _replace_missing_values(cells)
    if (lists := _try_split_number_lists(cells, separator or ";")) is not None:
        return ParsedColumn(lists)
    return ParsedColumn(cells, to_mask(pc.invert(pc.match_substring_regex(cells, _BASE64))))


def _replace_missing_values(cells: pa.Array) -> pa.Array:
    is_missing = pc.is_in(cells, _MISSING_VALUE_SET)
    return pc.if_else(is_missing, _NULL, cells) if is_missing.true_count else cells


def _try_split_number_lists(cells: pa.Array, separator: str) -> pa.Array | None:
    """Return None unless all cells are like `[0.2, 0.8]`, or all are like `0.2;0.8`."""
    if pc.all(pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]"))).as_py():
        lists = pc.split_pattern(pc.binary_slice(cells.view(pa.binary()), 1, -1).view(pa.string()), ",")
    elif separator in ";|" and pc.all(pc.match_substring(cells, separator)).as_py():
        lists = pc.split_pattern(cells, separator)
    else:
        return None
    with suppress(pa.ArrowInvalid):
        numbers = pc.ascii_trim_whitespace(lists.flatten()).cast(pa.float64())
        if pc.all(pc.is_finite(numbers)).as_py():
            return pa.LargeListArray.from_arrays(get_list_offsets(lists), numbers, mask=lists.is_null())
    return None


def _try_decode_json(cells: pa.Array, cell_type: Any) -> Any:
    with suppress(msgspec.DecodeError):
        return list(map(msgspec.json.Decoder(cell_type).decode, cells.to_pylist()))
    return None


def _parse_cells(cells: pa.Array, parse_cell: CellParser) -> list[Any]:
    values = []
    for cell in cells.to_pylist():
        try:
            values.append(parse_cell(cell))
        except InvalidRecordError:
            values.append(_UNPARSED)
    return values


def _build_array(values: list[Any], data_type: pa.DataType, has_type: Callable[[Any], bool]) -> tuple[pa.Array, Mask]:
    is_unparsed = [value is not None and not has_type(value) for value in values]
    typed_values = [None if is_skipped else value for value, is_skipped in zip(values, is_unparsed, strict=True)]
    return pa.array(typed_values, data_type), np.array(is_unparsed, np.bool_)


def _is_name_list(value: Any) -> bool:
    return type(value) is list and set(map(type, value)) <= {str}


def _is_number_list(value: Any) -> bool:
    return type(value) is list and set(map(type, value)) == {float}


def _is_score_map(value: Any, names: list[str]) -> bool:
    return type(value) is dict and list(value) == names and set(map(type, value.values())) == {float}
