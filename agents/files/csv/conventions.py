"""Detects the conventions that hold for a whole CSV file: its decimal mark, and what separates a cell's concepts."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.agents.files.cells import is_bracketed, is_number
from driftwire.agents.files.csv.table import CsvTable
from driftwire.models.decoding.casts import to_mask
from driftwire.models.decoding.errors import quote_value
from driftwire.models.decoding.tag_lists import SEPARATOR_ADVICE

_DECIMAL_MARKS = frozenset(",.")
_IDENTIFIER = re.compile(r"#\w+|\w\w+([-._:]\w\w+)+")  # like #tea, cs.CL or machine-learning

# These were chosen by hand.
_SAMPLE_LENGTH = 4096  # rows of each block that are searched for lists with spaces
_AMBIGUOUS_COMMA_RATIO = 10  # the separator is ambiguous if over this many times as many cells have a comma as ; or |
_AMBIGUOUS_SPACE_SHARE = 0.5  # or if this share of the cells with spaces look like lists


class CsvConventions:
    def __init__(self, table: CsvTable, list_separator: str | None) -> None:
        self.allow_decimal_comma = table.delimiter == ";"
        self.list_separator = list_separator
        self._table = table
        self._first_number_by_mark: dict[str, tuple[int, str]] = {}  # the line number and the cell

    def check_decimal_marks(self, cells: pa.Array, line_numbers: NDArray[np.int64]) -> None:
        """Raise if the file uses both marks: beside a decimal comma, the point in 1.085 may separate thousands."""
        if not self.allow_decimal_comma:
            return
        for mark in _DECIMAL_MARKS - self._first_number_by_mark.keys():
            for position in np.flatnonzero(to_mask(pc.match_substring(cells, mark))).tolist():
                if is_number(cell := cells[position].as_py()):
                    self._first_number_by_mark[mark] = int(line_numbers[position]), cell
                    break
        if self._first_number_by_mark.keys() == _DECIMAL_MARKS:
            line_number, point_cell = self._first_number_by_mark["."]
            _, comma_cell = self._first_number_by_mark[","]
            advice = "use one decimal mark, and none between thousands"
            problem = f"{quote_value(point_cell)} is unclear beside {quote_value(comma_cell)}: {advice}"
            raise self._table.create_error(line_number, problem)

    def detect_list_separator(self, cells: pa.Array, line_numbers: NDArray[np.int64]) -> None:
        """The more frequent of ; and | applies to the whole file. Commas and spaces occur in names, so they raise."""
        if self.list_separator is not None:
            return
        is_unbracketed = pc.invert(pc.match_substring_regex(cells, r"(?s)^(\[.*\]|\{.*\})$"))

        def find_rows(pattern: str) -> NDArray[np.intp]:
            return np.flatnonzero(to_mask(pc.and_(is_unbracketed, pc.match_substring_regex(cells, pattern))))

        cell_count, separator = max((len(find_rows(f"[{candidate}]")), candidate) for candidate in ";|")
        ambiguous_rows = find_rows("[,\n]").tolist()
        if not (cell_count or ambiguous_rows):
            ambiguous_rows = _find_space_separated_lists(cells[:_SAMPLE_LENGTH].to_pylist())
        if len(ambiguous_rows) > cell_count * _AMBIGUOUS_COMMA_RATIO:
            position = ambiguous_rows[0]
            problem = f"{quote_value(cells[position].as_py())} may be one concept or several: {SEPARATOR_ADVICE}"
            raise self._table.create_error(int(line_numbers[position]), problem)
        self.list_separator = separator if cell_count else None


def _find_space_separated_lists(cells: list[str]) -> list[int]:
    """Unlike the words of a name, each item of a list is an identifier or also occurs in a different cell.

    >>> _find_space_separated_lists(["python", "python pandas", "pandas sql"])
    [1]
    >>> _find_space_separated_lists(["New York", "New Delhi", "New York"])
    []
    """
    words_by_cell = {cell: cell.split() for cell in cells if not is_bracketed(cell)}
    cell_counts = Counter(word for words in words_by_cell.values() for word in set(words))
    multi_word_cells = [cell for cell, words in words_by_cell.items() if len(words) > 1]
    lists = {
        cell
        for cell in multi_word_cells
        if all(cell_counts[word] > 1 or _IDENTIFIER.fullmatch(word) for word in words_by_cell[cell])
    }
    if len(lists) < _AMBIGUOUS_SPACE_SHARE * len(multi_word_cells):
        return []
    return [position for position, cell in enumerate(cells) if cell in lists]
