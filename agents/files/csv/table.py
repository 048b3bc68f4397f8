"""Reads a CSV file into blocks of string columns, with Arrow's reader."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
lazy from pyarrow import csv as arrow_csv

from driftwire.agents.files.csv.header import (
    find_header,
    find_record_above_header,
    format_column_names,
    normalize_column_name,
)
from driftwire.agents.files.csv.quoting import QuotingNormalizer
from driftwire.agents.files.source import InputFile
from driftwire.models.decoding.casts import to_mask
from driftwire.models.decoding.errors import quote_value
from driftwire.models.decoding.limits import MAX_RECORD_BYTES
from driftwire.models.errors import DriftwireError

# These were chosen by hand.
BLOCK_CHARACTERS = 2**20
_HEADER_SEARCH_CHARACTERS = 2**18
_MAX_BLOCK_CELLS = 2**27  # Arrow pads each blank line to the header's width
# Well above the record limit, so that an oversized record is rejected and does not abort the file.
_MAX_ROW_CHARACTERS = 32 * MAX_RECORD_BYTES

csv.field_size_limit(4 * _MAX_ROW_CHARACTERS)


class CsvBlock(NamedTuple):
    line_numbers: NDArray[np.int64]  # of each row's first line
    columns: list[pa.Array]  # one for each name in the header; a cell is an unstripped string, never null
    long_rows: dict[int, list[str]]  # by line number, all cells of the rows that have more than the header

    def get_cells(self, position: int) -> list[str]:
        line_number = int(self.line_numbers[position])
        return self.long_rows.get(line_number) or [column[position].as_py() for column in self.columns]


class CsvTable:
    def __init__(self, file: InputFile, expected_names: Collection[str] = ()) -> None:
        """`expected_names` tell the header from any rows above it."""
        self._path = file.path
        # Keep a reference to the wrapper, which closes the file when it is garbage-collected.
        self._text = io.TextIOWrapper(file.content, "utf-8-sig")
        prefix = self._text.read(_HEADER_SEARCH_CHARACTERS) + self._text.readline(_MAX_ROW_CHARACTERS)
        header = find_header(prefix, expected_names)
        self.delimiter = header.delimiter if header else ","
        self.column_names = header.cells if header else []
        self.normalized_names = [normalize_column_name(name) for name in self.column_names]
        self._normalizer = QuotingNormalizer(self.delimiter)
        self._header_line_number = header.line_number if header else 1
        self._first_line_number = header.next_line_number if header else 1
        self._buffered_text = prefix[header.end_position :] if header else ""
        if header is None:
            return
        for name, count in Counter(filter(None, self.normalized_names)).items():
            if count > 1:
                raise self.create_error(header.line_number, f"the header has {count} columns named {quote_value(name)}")
        if record := find_record_above_header(prefix, header):
            problem = f"this row is above the header on line {header.line_number}: start the file with its header"
            raise self.create_error(record.line_number, problem)
        _, invalid_text = self._normalizer.split_records(prefix[header.start_position : header.end_position] + "\n")
        if invalid_text:
            raise self._create_quoting_error(header.line_number)

    def read_blocks(self) -> Iterator[CsvBlock]:
        """Blank rows and repeated headers are skipped, and short rows are padded."""
        if not self.column_names:
            return
        block_length = min(BLOCK_CHARACTERS, _MAX_BLOCK_CELLS // len(self.column_names))
        line_number, remainder, is_at_end = self._first_line_number, self._buffered_text, False
        self._buffered_text = ""
        while not is_at_end:
            # A long remainder doubles, so the time to scan it again stays linear.
            text = self._text.read(max(block_length, len(remainder)))
            is_at_end = not text
            records, remainder = self._normalizer.split_records(remainder + (text or ("\n" if remainder else "")))
            if records:
                line_count = records.count("\n")
                block = self._drop_blank_rows(self._parse_records(records, line_number, line_count))
                line_number += line_count
                if len(block.line_numbers):
                    yield block
            if remainder and (is_at_end or len(remainder) > _MAX_ROW_CHARACTERS):
                raise self._create_quoting_error(line_number)

    def describe_extra_cells(self, cells: list[str]) -> str:
        return (
            f"the row has {len(cells)} cells, but the header on line {self._header_line_number} has "
            f"{len(self.column_names)}: quote any cell that holds {self.delimiter!r}"
        )

    def create_error(self, line_number: int, problem: str) -> DriftwireError:
        return DriftwireError(f"{self._path}, line {line_number}: {problem}")

    def create_missing_column_error(self, expected: str) -> DriftwireError:
        actual = format_column_names(filter(None, self.column_names))
        problem = f"the file needs a header that names {expected}, but has {actual}"
        return self.create_error(self._header_line_number, problem)

    def _create_quoting_error(self, line_number: int) -> DriftwireError:
        problem = f"a quotation mark is not closed, or the row is over the limit of {_MAX_ROW_CHARACTERS:,} characters"
        return self.create_error(line_number, f'{problem}; write "" for a quotation mark inside a cell')

    def _parse_records(self, records: str, first_line_number: int, line_count: int) -> CsvBlock:
        column_count = len(self.column_names)
        columns, ragged_rows = _read_columns(records.encode(), self.delimiter, column_count)
        if ragged_rows:
            columns = _insert_rows(columns, ragged_rows)
        row_count = len(columns[0])
        line_numbers = np.arange(first_line_number, first_line_number + row_count)
        if row_count < line_count:  # some cells span several lines
            newline_counts = np.sum([pc.count_substring(column, "\n").to_numpy() for column in columns], axis=0)
            for position, cells in ragged_rows.items():
                newline_counts[position] = "".join(cells).count("\n")
            line_numbers[1:] += newline_counts[:-1].cumsum()
        long_rows = {
            int(line_numbers[position]): cells
            for position, cells in ragged_rows.items()
            if "".join(cells[column_count:]).strip()
        }
        return CsvBlock(line_numbers, columns, long_rows)

    def _drop_blank_rows(self, block: CsvBlock) -> CsvBlock:
        """Repeated headers are dropped too."""
        is_blank = is_header = np.ones(len(block.line_numbers), np.bool_)
        for name, column in zip(self.column_names, block.columns, strict=True):
            cells = pc.ascii_trim_whitespace(column)
            is_blank = is_blank & to_mask(pc.equal(cells, ""))
            # Each of several concatenated files may start with a byte order mark.
            is_header = is_header & to_mask(pc.or_(pc.equal(cells, name), pc.equal(cells, f"\ufeff{name}")))
            if not (is_blank.any() or is_header.any()):
                return block
        is_kept = ~(is_blank | is_header) | np.isin(block.line_numbers, list(block.long_rows))
        columns = [column.filter(is_kept) for column in block.columns]
        return CsvBlock(block.line_numbers[is_kept], columns, block.long_rows)


def _read_columns(records: bytes, delimiter: str, column_count: int) -> tuple[list[pa.Array], dict[int, list[str]]]:
    """Return the columns of the rows that have `column_count` cells, and the cells of each other row by position."""
    ragged_rows: dict[int, list[str]] = {}

    def collect_ragged_row(row: arrow_csv.InvalidRow) -> str:
        ragged_rows[row.number - 1] = next(csv.reader([row.text], delimiter=delimiter))
        return "skip"

    names = list(map(str, range(column_count)))
    table = arrow_csv.read_csv(  # as one block, so Arrow need not scan for a record boundary
        pa.BufferReader(records),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(records) + 1, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            ignore_empty_lines=False,
            invalid_row_handler=collect_ragged_row,
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
    )
    return [column.combine_chunks() for column in table.columns], ragged_rows


def _insert_rows(columns: list[pa.Array], cells_by_position: dict[int, list[str]]) -> list[pa.Array]:
    """Each row is padded or truncated to the number of columns."""
    is_inserted = np.zeros(len(columns[0]) + len(cells_by_position), np.bool_)
    is_inserted[list(cells_by_position)] = True
    order = np.argsort(np.argsort(is_inserted, kind="stable"))
    inserted_columns = (
        pa.array([cells[index] if index < len(cells) else "" for cells in cells_by_position.values()], pa.string())
        for index in range(len(columns))
    )
    return [pa.concat_arrays(parts).take(order) for parts in zip(columns, inserted_columns, strict=True)]
