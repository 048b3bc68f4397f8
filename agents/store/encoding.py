"""Encodes text and JSON for storage. PostgreSQL cannot store NUL, so every database stores a symbol instead."""

import re
from collections.abc import Sequence

import msgspec

NUL_SYMBOL = "\u2400"  # SYMBOL FOR NULL
_NUL_ESCAPE = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")  # after an even number of backslashes
_encode_lines = msgspec.json.Encoder().encode_lines


def encode_json(value: object) -> str:
    return encode_json_values([value])[0]


def encode_json_values(values: Sequence[object]) -> list[str]:
    text = _encode_lines(values).decode()
    if "\\u0000" in text:
        text = _NUL_ESCAPE.sub(rf"\1{NUL_SYMBOL}", text)
    return text.split("\n")[:-1]  # JSON escapes a newline in a string


def encode_text(text: str) -> str:
    return text.replace("\0", NUL_SYMBOL)
