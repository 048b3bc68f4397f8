"""Parses the text of CSV cells. An invalid number stays text, so that the decoder rejects it and names the field."""

import ast
import csv
import math
import re
import warnings
from contextlib import suppress
from typing import Any

import msgspec

from driftwire.models.decoding.codecs.json_text import parse_json_within_limits
from driftwire.models.decoding.errors import InvalidRecordError, quote_value
from driftwire.models.decoding.limits import MAX_DIMENSION_COUNT, MAX_NESTING_DEPTH
from driftwire.models.decoding.model_inputs.values import UNUSABLE
from driftwire.models.decoding.tag_lists import split_tags

# How R, SQL tools and spreadsheets write a missing value.
MISSING_VALUES = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N", "<NA>"})

_STRING_LITERAL = re.compile(r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\"""")
_DECIMAL_COMMA_NUMBER = re.compile(r"[-+]?\d*,\d*([eE][-+]?\d+)?")
_INTEGER_AS_FLOAT = re.compile(r"(-?\d+)\.0+")
_INTEGER_LIST = re.compile(r"\[(?:[\s,]*+\d{1,9}+(?:\.0*+)?+(?![\d.]))*+\s*+\]")
_MAX_LITERAL_LENGTH = 100_000  # characters, chosen by hand; Python's parser needs far more memory than the text
_MAX_EMBEDDING_LENGTH = 32 * MAX_DIMENSION_COUNT  # characters; a float64 and its separator take at most 26
_BASE64 = re.compile(r"[A-Za-z0-9+/]++=*+")
_LITERAL_ERRORS = (SyntaxError, ValueError, TypeError, OverflowError, MemoryError, RecursionError, InvalidRecordError)
_validate_json = msgspec.json.Decoder(msgspec.Raw).decode


def parse_number(cell: str, allow_decimal_comma: bool) -> float | str | None:
    if cell in MISSING_VALUES:
        return None
    text = cell.replace("\N{MINUS SIGN}", "-")
    if allow_decimal_comma and _DECIMAL_COMMA_NUMBER.fullmatch(text):
        text = text.replace(",", ".")
    try:
        number = float(text)
    except ValueError:
        return cell
    return number if math.isfinite(number) else cell


def parse_class_scores(cell_by_class: dict[str, str], allow_decimal_comma: bool) -> dict[str, float | str] | None:
    scores = {name: parse_number(cell, allow_decimal_comma) for name, cell in cell_by_class.items()}
    return {name: score for name, score in scores.items() if score is not None} or None


def is_number(cell: str) -> bool:
    return isinstance(parse_number(cell, allow_decimal_comma=True), float)


def is_bracketed(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}")


def normalize_category(cell: str) -> str:
    """Return the text that a number or a boolean would have if it had arrived in JSON.

    >>> [normalize_category(cell) for cell in ("1.0", "TRUE", "Spam")]
    ['1', 'true', 'Spam']
    """
    if match := _INTEGER_AS_FLOAT.fullmatch(cell):
        return match[1]
    return cell.lower() if cell in ("True", "TRUE", "False", "FALSE") else cell


def parse_names(cell: str, separator: str) -> Any:
    """Parse a list as JSON, Python, NumPy or PostgreSQL writes it, or names joined by `separator`.

    >>> [parse_names(cell, ";") for cell in ('["a", "b"]', "['a' 'b']", "{a,b}", "a; b")]
    [['a', 'b'], ['a', 'b'], ['a', 'b'], ['a', 'b']]
    """
    if not is_bracketed(cell):
        return split_tags(cell, separator)
    if cell.startswith("{") and not cell.startswith("{'"):  # a PostgreSQL array
        with suppress(csv.Error):
            return next(csv.reader([cell[1:-1]], escapechar="\\", skipinitialspace=True), [])
    if not cell.startswith("['") and (names := _try_parse_json(cell)) is not None:
        return names
    if _STRING_LITERAL.sub("", cell[1:-1]).strip(", \r\n"):
        raise InvalidRecordError(
            "field", f'cannot read the list {quote_value(cell)}: write it like ["a", "b"] or a{separator}b'
        )
    literals = _STRING_LITERAL.findall(cell)
    return [_parse_python_literal(literal) if "\\" in literal else literal[1:-1] for literal in literals]


def try_parse_label_set(cell: str, separator: str | None) -> list[Any] | None:
    """Parse a list-valued label. Return None for any other cell, such as the class `[UNK]`.

    >>> [try_parse_label_set(cell, ";") for cell in ("['a', 'b']", "[]", "[0 1 1]", "a;b", "[UNK]")]
    [['a', 'b'], [], [0, 1, 1], ['a', 'b'], None]
    """
    if _INTEGER_LIST.fullmatch(cell):
        return [int(float(item)) for item in re.findall(r"[\d.]+", cell)]
    if is_bracketed(cell) or (separator and separator in cell):
        with suppress(InvalidRecordError):
            names = parse_names(cell, separator or ";")
            return names if isinstance(names, list) else None
    return None


def parse_scores(cell: str, separator: str | None, allow_decimal_comma: bool) -> Any:
    """Parse scores as JSON, Python or NumPy writes them, or numbers joined by a separator.

    >>> [parse_scores(cell, None, False) for cell in ("[0.2 0.8]", "0.2;0.8", "{'a': 0.2}")]
    [[0.2, 0.8], [0.2, 0.8], {'a': 0.2}]
    """
    if is_bracketed(cell):
        if (scores := _try_parse_json(cell)) is not None:
            return scores
        if ":" in cell:
            return _parse_python_literal(cell)
        items = re.findall(r"[^\s,\[\]{}]+", cell)
    elif not isinstance(number := parse_number(cell, allow_decimal_comma), str):
        return number
    elif separator:
        items = cell.split(separator)
    else:
        items = re.split("[;|]" if re.search("[;|]", cell) else r"[\s,]+", cell)
    return [parse_number(item.strip(), allow_decimal_comma) for item in items]


def parse_embedding(cell: str, separator: str | None, allow_decimal_comma: bool) -> Any:
    """Parse base64, or numbers in any form of `parse_scores`. No cell rejects its row."""
    if cell in MISSING_VALUES:
        return None
    if len(cell) > _MAX_EMBEDDING_LENGTH or cell.count("[") + cell.count("{") > 2:
        return UNUSABLE
    if _BASE64.fullmatch(cell):
        return cell
    with suppress(msgspec.DecodeError):
        return _validate_json(cell)
    with suppress(InvalidRecordError):
        return parse_scores(cell, separator, allow_decimal_comma)
    return UNUSABLE


def _try_parse_json(cell: str) -> Any:
    if cell.count("[") + cell.count("{") > MAX_NESTING_DEPTH:
        return parse_json_within_limits(cell.encode())
    try:
        return msgspec.json.decode(cell)
    except msgspec.DecodeError:
        return None


def _parse_python_literal(text: str) -> Any:
    """Return the literal's value in JSON's types. No code is executed."""
    if len(text) <= _MAX_LITERAL_LENGTH:
        with suppress(*_LITERAL_ERRORS), warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
            if isinstance(value, dict):
                value = {normalize_category(str(name)): score for name, score in value.items()}
            return parse_json_within_limits(msgspec.json.encode(value))
    raise InvalidRecordError("field", f"cannot read {quote_value(text)}: write it as JSON")
