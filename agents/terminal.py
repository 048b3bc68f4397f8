"""Prints tables, CSV and JSON, escaping text that a terminal or a spreadsheet would otherwise interpret."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Sequence

lazy import msgspec
lazy from rich.cells import cell_len

# C0 and C1 controls, line and paragraph separators, bidirectional controls, and surrogates.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_SPARKLINE_BARS = "▁▂▃▄▅▆▇█"
_MIN_SPARKLINE_RANGE = 1e-9  # avoids division by zero for a constant series


def escape_controls(text: str) -> str:
    r"""Replace each control character with its backslash escape.

    Rich markup is not escaped, so pass the result to `print`, or to Rich as a `Text` or with markup off.

    >>> print(escape_controls("caf\u00e9\x1b[2J\n"))
    café\x1b[2J\n
    """
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_columns(rows: Iterable[Sequence[str]], alignments: str, indent: str = "  ") -> None:
    """`alignments` has a `<` (left) or a `>` (right) for each column."""
    escaped_rows = [[escape_controls(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*escaped_rows, strict=True)]
    for row in escaped_rows:
        cells = map(_pad_cell, row, widths, alignments, strict=True)
        print(indent + "  ".join(cells).rstrip())


def _pad_cell(text: str, width: int, alignment: str) -> str:
    padding = " " * (width - cell_len(text))  # unlike str.ljust, this allows for double-width characters
    return text + padding if alignment == "<" else padding + text


def print_csv(rows: Iterable[Iterable[object]]) -> None:
    # Quoting all text keeps a cell whole in a spreadsheet that splits at semicolons.
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for row in rows:
        writer.writerow([_escape_csv_cell(cell) if isinstance(cell, str) else cell for cell in row])


def _escape_csv_cell(text: str) -> str:
    """Escape a formula and control characters. Unlike `escape_formula`, this is not meant to be undone."""
    prefix = "'" if text.lstrip().startswith(_FORMULA_PREFIXES) else ""
    return prefix + escape_controls(text)


def escape_formula(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula. `unescape_formula` undoes it.

    >>> [escape_formula(text) for text in ("=1+1", "'=1+1", "'Til")]
    ["'=1+1", "''=1+1", "'Til"]
    """
    return f"'{text}" if text.lstrip("'").startswith(_FORMULA_PREFIXES) else text


def unescape_formula(text: str) -> str:
    return text.removeprefix("'") if text.lstrip("'").startswith(_FORMULA_PREFIXES) else text


def print_json(value: object) -> None:
    """Print only ASCII, since JSON does not require every control character to be escaped."""
    json_value = msgspec.json.decode(msgspec.json.encode(value))  # converts datetimes to text, and NaN to null
    print(json.dumps(json_value))


def format_sparkline(values: Sequence[float | None]) -> str:
    """
    >>> format_sparkline([0, 1, None, 4, 7])
    '▁▂ ▅█'
    """
    numbers = [value for value in values if value is not None]
    minimum = min(numbers, default=0)
    value_range = max(max(numbers, default=0) - minimum, _MIN_SPARKLINE_RANGE)
    max_index = len(_SPARKLINE_BARS) - 1
    return "".join(
        " " if value is None else _SPARKLINE_BARS[round(max_index * ((value - minimum) / value_range))]
        for value in values
    )
