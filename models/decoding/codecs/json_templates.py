"""Builds the columns of JSON values that differ only in their scalars, as those of one producer usually do.

msgspec parses one value, with each scalar replaced by its number, which shows the column that each scalar belongs to.
A kernel finds those scalars in the other values, and Arrow converts them, so no value becomes a Python object.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.batches import create_nulls
from driftwire.models.decoding.binary_arrays import take_byte_ranges
from driftwire.models.decoding.codecs.json_columns import parse_columns
from driftwire.models.decoding.codecs.json_layouts import Layout
from driftwire.models.decoding.codecs.json_text import strip_framing
from driftwire.models.decoding.columnar.converter import FieldColumns
from driftwire.models.decoding.limits import MAX_RECORD_BYTES
from driftwire.models.decoding.model_inputs.texts import convert_text_column
from driftwire.models.decoding.raw import Positions
lazy from driftwire.models.decoding.codecs import template_kernel as kernel

_MAX_SCALAR_COUNT = 256  # chosen by hand; each takes 16 bytes for each value
_STRING = rb'"(?:[^"\\]|\\.)*+"'
_STRINGS = rb"(?<=\[)%b(?:, ?%b)*+(?=\])" % (_STRING, _STRING)  # they count as one scalar, since tags vary in number
# In valid JSON: any keys, punctuation and nulls, and then a scalar unless the value ends.
_LITERAL_AND_SCALAR = re.compile(rb'((?:%b\s*:|[^"\dtf-])*+)((%b)|%b|[\w.+-]*)' % (_STRING, _STRINGS, _STRING))


class _Matches(NamedTuple):
    data: pa.Buffer
    placeholders: NDArray[np.int64]
    indices: NDArray[np.int64]
    starts: NDArray[np.int64]  # these two have a row for each placeholder, and a column for each of `indices`
    ends: NDArray[np.int64]


def match_columns(values: pa.Array, positions: Positions, example: bytes, layout: Layout) -> FieldColumns | None:
    """Return the columns of the values that differ from `example` only in their scalars, or None unless most do.

    `example` must parse in `layout`, after `strip_framing`.
    """
    # A map's keys vary, and an embedding has a faster parser.
    if "embedding" in layout.shapes or "map" in layout.shapes.values():
        return None
    template, numbered_example = _create_template(example)
    if np.count_nonzero(template < 0) > _MAX_SCALAR_COUNT:
        return None
    numbered = parse_columns([numbered_example], positions[:1], layout)
    for column in numbered.by_field.values():
        _require_integers(template, column)
    matches = _find_matches(values, template)
    if 2 * len(matches.indices) <= len(values):
        return None
    matched_values = values if len(matches.indices) == len(values) else values.take(matches.indices)
    if not _are_utf8(matched_values, len(example) - len(strip_framing(example))):
        return None
    return FieldColumns(
        positions[matches.indices],
        np.diff(_get_offsets(matched_values)) <= MAX_RECORD_BYTES,
        {name: _expand_column(column, matches) for name, column in numbered.by_field.items()},
        {name: convert_text_column(_expand_column(text.array, matches)) for name, text in numbered.inputs.items()},
        numbered.has_adapter_fields,
    )


def _create_template(example: bytes) -> tuple[NDArray[np.int64], bytes]:
    """Return the kernel's template, and `example` with each scalar replaced by its placeholder's index plus one."""
    body = strip_framing(example)
    template, numbered_parts = list(example.removesuffix(body)), []
    for number, (literal, scalar, strings) in enumerate(_LITERAL_AND_SCALAR.findall(body), 1):
        template += literal
        numbered_parts.append(literal)
        if strings:
            template.append(kernel.STRINGS)
            numbered_parts.append(b'"%d"' % number)
        elif scalar:
            quote = b'"' if scalar.startswith(b'"') else b""
            placeholder = kernel.STRING if quote else kernel.BOOLEAN if scalar.isalpha() else kernel.NUMBER
            template += [*quote, placeholder, *quote]
            numbered_parts.append(b"%b%d%b" % (quote, number, quote))
    return np.array(template), b"".join(numbered_parts)


def _require_integers(template: NDArray[np.int64], numbered: pa.Array) -> None:
    """In a column of strings, only an integer is sure to be spelled as `to_text` would."""
    if pa.types.is_struct(numbered.type):
        for member in numbered.flatten():
            _require_integers(template, member)
    elif pa.types.is_large_list(numbered.type):
        _require_integers(template, numbered.flatten())
    elif pa.types.is_string(numbered.type):
        indices = np.flatnonzero(template < 0)[_get_placeholder_indices(numbered)]
        template[indices[template[indices] == kernel.NUMBER]] = kernel.INTEGER


def _find_matches(values: pa.Array, template: NDArray[np.int64]) -> _Matches:
    data, indices = values.buffers()[2], np.empty(len(values), np.int64)
    starts, ends = np.empty((2, np.count_nonzero(template < 0), len(values)), np.int64)
    data_bytes = np.frombuffer(memoryview(data).toreadonly(), np.uint8)
    count = kernel.match_values(template, data_bytes, _get_offsets(values), indices, starts, ends)
    return _Matches(data, template[template < 0], indices[:count], starts[:, :count], ends[:, :count])


def _are_utf8(values: pa.Array, prefix_length: int) -> bool:
    """The prefix is a schema id, which may have any bytes."""
    try:
        (pc.binary_replace_slice(values, 0, prefix_length, b"") if prefix_length else values).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


def _expand_column(numbered: pa.Array, matches: _Matches) -> pa.Array:
    """Repeat the rows of `numbered` for each match, with that match's scalars."""
    data_type, match_count = numbered.type, len(matches.indices)
    if numbered.null_count == len(numbered):
        return create_nulls(len(numbered) * match_count, data_type)
    if pa.types.is_struct(data_type):
        members = [_expand_column(member, matches) for member in numbered.flatten()]
        return pa.StructArray.from_arrays(members, data_type.names)
    if pa.types.is_large_list(data_type):
        items = numbered.flatten()
        if pa.types.is_string(items.type) and len(items) == 1:
            [index] = _get_placeholder_indices(items)
            if matches.placeholders[index] == kernel.STRINGS:
                return _split_strings(take_byte_ranges(matches.data, matches.starts[index], matches.ends[index]))
        return pa.LargeListArray.from_arrays(np.arange(match_count + 1) * len(items), _expand_column(items, matches))
    indices = _get_placeholder_indices(numbered)
    scalars = take_byte_ranges(matches.data, matches.starts[indices].T.ravel(), matches.ends[indices].T.ravel())
    return scalars.view(pa.large_string()).cast(data_type)


def _split_strings(arrays: pa.Array) -> pa.Array:
    """Each of `arrays` matches STRINGS, so it has no escapes, and its quotes alternately open and close a string."""
    data, offsets = arrays.buffers()[2], _get_offsets(arrays)
    quotes = np.flatnonzero(np.frombuffer(data, np.uint8, offsets[-1]) == ord('"'))
    strings = take_byte_ranges(data, quotes[::2] + 1, quotes[1::2]).view(pa.large_string())
    return pa.LargeListArray.from_arrays(quotes.searchsorted(offsets) // 2, strings)


def _get_placeholder_indices(numbered: pa.Array) -> list[int]:
    return [int(number) - 1 for number in numbered.to_pylist() if number is not None]


def _get_offsets(values: pa.Array) -> NDArray[np.int64]:
    """The result is always read-only, so that the kernel compiles once."""
    return np.frombuffer(memoryview(values.buffers()[1]).toreadonly(), np.int64, len(values) + 1, 8 * values.offset)
