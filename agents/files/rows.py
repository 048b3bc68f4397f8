"""Reads a file of any format as dicts, for inputs that are not stream records, such as training data."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from driftwire.agents.files.csv.header import normalize_column_name
from driftwire.agents.files.csv.table import CsvTable
from driftwire.agents.files.json_lines import read_line_blocks
from driftwire.agents.files.parquet import list_data_files, read_parquet_batches
from driftwire.agents.files.source import CSV_SUFFIXES, InputFile, get_format, open_input_file
from driftwire.models.decoding.casts import convert_to_python, has_json_equivalent, load_column
from driftwire.models.decoding.codecs.json_text import parse_json_within_limits
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.errors import DriftwireError

type NumberedRows = Iterator[tuple[int, dict[str, Any]]]


def read_rows(path: Path, expected_names: Collection[str] = ()) -> NumberedRows:
    """Yield each row's line number, or its row number in Parquet, and fields. An invalid row raises `DriftwireError`.

    Column names are normalized by `normalize_column_name`. A CSV row's values are stripped strings, and
    `expected_names` tell its header from any rows above it.
    """
    for file_path in list_data_files(path):
        with open_input_file(file_path, path if path.is_dir() else None) as file:
            if file.is_parquet:
                yield from _read_parquet_rows(file)
            elif get_format(file_path) in CSV_SUFFIXES:
                yield from _read_csv_rows(CsvTable(file, expected_names))
            else:
                yield from _read_json_rows(file)


def _read_csv_rows(table: CsvTable) -> NumberedRows:
    for block in table.read_blocks():
        for line_number, cells in block.long_rows.items():
            raise table.create_error(line_number, table.describe_extra_cells(cells))
        rows = zip(*(column.to_pylist() for column in block.columns), strict=True)
        for line_number, row in zip(block.line_numbers.tolist(), rows, strict=True):
            yield (
                line_number,
                {name: cell.strip() for name, cell in zip(table.normalized_names, row, strict=True) if name},
            )


def _read_parquet_rows(file: InputFile) -> NumberedRows:
    """A column of a type that JSON lacks, such as an image's bytes, is null."""
    for row_numbers, table, _ in read_parquet_batches(file, _normalize_names):
        rows: list[dict[str, Any]] = [dict.fromkeys(table.schema.names) for _ in row_numbers]
        for name in table.schema.names:
            if (column := load_column(table, name)) is not None and has_json_equivalent(column.type):
                for row, value in zip(rows, convert_to_python(column), strict=True):
                    row[name] = value
        yield from zip(row_numbers, rows, strict=True)


def _normalize_names(names: list[str]) -> dict[str, str]:
    return {name: name if normalize_column_name(name) in names else normalize_column_name(name) for name in names}


def _read_json_rows(file: InputFile) -> NumberedRows:
    for line_numbers, values in read_line_blocks(file):
        for line_number, value in zip(line_numbers.tolist(), values.to_pylist(), strict=True):
            try:
                fields = parse_json_within_limits(value)
            except InvalidRecordError as error:
                raise DriftwireError(f"{file.path}, line {line_number}: {error.reason}") from None
            if not isinstance(fields, dict):
                raise DriftwireError(f"{file.path}, line {line_number}: each line must hold one JSON object")
            yield line_number, fields
