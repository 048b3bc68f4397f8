"""Encodes a record from a format that has more types than JSON, such as Avro or Parquet."""

from math import isfinite
from typing import Any

import msgspec

# Timestamps become ISO 8601, UUIDs text, and bytes base64.
_encode = msgspec.json.Encoder(enc_hook=repr, decimal_format="number").encode


def encode_json(record: Any) -> bytes:
    """NaN and infinity become text, which rejects the record in a numeric field and is ignored in an unknown one.

    >>> encode_json({"margin": float("nan"), "label": None})
    b'{"margin":"nan","label":null}'
    """
    encoded = _encode(record)
    if encoded.find(b"null") < 0:  # msgspec writes NaN as null, which would be a missing field. `in` is slower.
        return encoded
    if type(record) is dict and encoded.count(b"null") == list(record.values()).count(None):
        return encoded
    return _encode(_replace_non_finite(record))


def _replace_non_finite(value: Any) -> Any:
    if type(value) is dict:
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_replace_non_finite, value))
    return str(value) if type(value) is float and not isfinite(value) else value
