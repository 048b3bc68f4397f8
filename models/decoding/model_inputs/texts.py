"""Builds the `text` column of PREDICTIONS."""

from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.decoding import casts
from driftwire.models.decoding.limits import MAX_TEXT_LENGTH
from driftwire.models.decoding.model_inputs.values import InputColumn, parse_value, unwrap_batch_of_one

_encode_json = msgspec.json.Encoder().encode
_decode_texts = msgspec.json.Decoder(list[str | None]).decode


def build_text_column(values: list[Any]) -> InputColumn:
    """Each of `values` is None, `Raw` JSON, or a deserialized value of any type."""
    if set(map(type, values)) <= {msgspec.Raw, type(None)}:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):  # one call parses them all
            return convert_text_column(pa.array(_decode_texts(_encode_json(values)), pa.large_string()))
    values = [unwrap_batch_of_one(parse_value(value)) for value in values]
    texts = pa.array([_convert_to_text(value) for value in values], pa.large_string())
    return InputColumn.from_presence(convert_text_column(texts).array, np.array([v is not None for v in values]))


def convert_text_column(column: pa.Array) -> InputColumn:
    """`column` is canonical, and of any type."""
    if not casts.is_text(column.type):
        return build_text_column(casts.convert_to_python(column))
    if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_TEXT_LENGTH:
        column = pc.utf8_slice_codeunits(column, 0, MAX_TEXT_LENGTH)
    return InputColumn(column.cast(pa.string()), None)


def _convert_to_text(value: object) -> str | None:
    if type(value) is bytes:
        return value.decode(errors="replace")
    return value if type(value) is str else None
