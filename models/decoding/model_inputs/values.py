"""What the conversions of texts and embeddings share."""

from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from driftwire.models.decoding.casts import Mask, to_mask
from driftwire.models.decoding.codecs.json_text import parse_json_within_limits
from driftwire.models.decoding.errors import InvalidRecordError

UNUSABLE = False  # a JSON value that is neither a text nor an embedding


class InputColumn(NamedTuple):
    array: pa.Array  # null where the value is missing or unusable
    is_unusable: Mask | None  # None if no row is

    @classmethod
    def from_presence(cls, array: pa.Array, is_present: Mask) -> InputColumn:
        is_unusable = is_present & to_mask(array.is_null())
        return cls(array, is_unusable if np.any(is_unusable) else None)


def parse_value(value: object) -> object:
    """Parse a field that the JSON codec left as `Raw`. Invalid UTF-8 is a kind of broken text, so it is replaced."""
    if type(value) is not msgspec.Raw:
        return value
    try:
        return parse_json_within_limits(bytes(value).decode(errors="replace").encode())
    except InvalidRecordError:
        return UNUSABLE


def unwrap_batch_of_one(value: object) -> object:
    return value[0] if type(value) is list and len(value) == 1 else value


def split_batched_value(value: object, row_count: int) -> list[object]:
    """Return the `text` or `embedding` of each row of a batched response, which needs a list with one for each."""
    value = parse_value(value)
    if type(value) is list and len(value) == row_count:
        return value
    return [None if value is None else UNUSABLE] * row_count
