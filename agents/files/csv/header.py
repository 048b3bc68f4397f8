"""Finds a CSV file's header, which may follow a title, export details or Excel's `sep=` line."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from driftwire.models.decoding.errors import quote_value

_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([\t!#-~])"?[,;\t ]*\n', re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"[-+]?\d")

# These were chosen by hand.
_MAX_LEADING_ROWS = 50  # non-blank rows in which the header is searched for
_MAX_LISTED_NAMES = 8  # in an error message
_MAX_METADATA_CELLS = 2  # a key and its value


class CsvRow(NamedTuple):
    cells: list[str]  # stripped
    delimiter: str
    line_number: int
    next_line_number: int
    start_position: int  # in the text
    end_position: int

    @property
    def value_count(self) -> int:
        return sum(map(bool, self.cells))


def normalize_column_name(name: str) -> str:
    """
    >>> normalize_column_name(" Squared Norm")
    'squared_norm'
    """
    return "_".join(name.lower().split())


def format_column_names(names: Iterable[str]) -> str:
    return ", ".join(map(quote_value, islice(names, _MAX_LISTED_NAMES)))


def find_header(text: str, expected_names: Collection[str]) -> CsvRow | None:
    r"""Return the leading row, under any delimiter, that has the most `expected_names`, or else the first row.

    >>> find_header("Margins, by day\n\nID;Margin\n1;0,5\n", ["id", "margin"])[:3]
    (['ID', 'Margin'], ';', 3)
    """
    normalized_names = set(map(normalize_column_name, expected_names))

    def rank_row(row: CsvRow) -> tuple[int, ...]:
        names = list(map(normalize_column_name, row.cells))
        # A class's column, like `probabilities.spam`, counts as its field.
        prefixes = (name.partition(".")[0] for name in names if len(names) > 1)
        match_count = len(normalized_names.intersection([*names, *prefixes]))
        return match_count, min(row.value_count, 2) if match_count else 0, -row.line_number, len(names)

    declaration = _SEPARATOR_LINE.match(text)
    rows = (
        row
        for delimiter in (declaration[1] if declaration else _DELIMITERS)
        for row in _read_leading_rows(text, delimiter)
        if not (declaration and row.line_number == 1)
    )
    return max(rows, key=rank_row, default=None)


def find_record_above_header(text: str, header: CsvRow) -> CsvRow | None:
    """Sorting a file's lines moves records above its header. Unlike a title, they must not be skipped."""
    for row in _read_leading_rows(text[: header.end_position], header.delimiter):
        is_full = row.value_count >= max(header.value_count - 1, _MAX_METADATA_CELLS + 1)
        if row != header and is_full and any(map(_NUMBER_OR_DATE.match, row.cells)):
            return row
    return None


def _read_leading_rows(text: str, delimiter: str) -> Iterator[CsvRow]:
    lines = io.StringIO(text)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line_number, position, row_count = 1, 0, 0
    with suppress(csv.Error):  # under the wrong delimiter, a cell may exceed the size limit
        for cells in reader:
            if "".join(cells).strip(_DELIMITERS + '" '):
                stripped_cells = list(map(str.strip, cells))
                yield CsvRow(stripped_cells, delimiter, line_number, reader.line_num + 1, position, lines.tell())
                if (row_count := row_count + 1) == _MAX_LEADING_ROWS:
                    return
            line_number, position = reader.line_num + 1, lines.tell()
