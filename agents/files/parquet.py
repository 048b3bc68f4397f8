"""Reads a Parquet file, or a directory of them as Spark and Hive write it, a batch at a time."""

import io
import json
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
lazy from pyarrow import parquet

from driftwire.agents.files.csv.header import normalize_column_name
from driftwire.agents.files.record_blocks import RecordBlock
from driftwire.agents.files.source import InputFile, open_input_file
from driftwire.models.batches import Stream
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.json_encoding import encode_json
from driftwire.models.decoding.raw import DecodedBatch, Positions
from driftwire.models.errors import DriftwireError

# These were chosen by hand.
_MAX_BATCH_ROWS = 2**15
_MAX_BATCH_BYTES = 2**22  # by the file's mean row size
_READ_BUFFER_BYTES = 2**20  # for each column; without a buffer, Arrow reads a whole row group at once

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

type ColumnNamer = Callable[[list[str]], dict[str, str]]  # selects from the file's columns, and gives their new names


class ParquetBatch(NamedTuple):
    row_numbers: range  # from 1
    table: pa.RecordBatch
    progress: float


@dataclass
class ParquetRecordBlock(RecordBlock):
    path: Path
    table: pa.RecordBatch

    def decode(self, now: int) -> DecodedBatch:
        try:
            return self.decoder.decode_table(self.stream, self.table, self.create_envelopes(), now)
        except DriftwireError as error:
            raise DriftwireError(f"{self.path}: {error}") from None

    def encode_records(self, positions: Positions) -> list[bytes]:
        return list(map(encode_json, self.decoder.convert_table_rows(self.stream, self.table, positions)))

    def encode_rejected_records(self, positions: Positions) -> list[bytes]:
        """The standard library's encoder keeps NaN, which may be why the row was rejected."""
        rows = self.decoder.convert_table_rows(self.stream, self.table, positions)
        return [json.dumps(row, default=repr).encode() for row in rows]


def list_data_files(path: Path) -> list[Path]:
    """Return the Parquet files in a directory, or else `path` itself. A name that starts with _ or . is not data."""
    if not path.is_dir():
        return [path]
    if (path / "_delta_log").exists():
        raise DriftwireError(f"{path} is a Delta table, whose files include deleted rows: export it as Parquet")
    file_paths = sorted(
        file_path
        for file_path in path.rglob("*")
        if file_path.is_file() and not any(part.startswith(("_", ".")) for part in file_path.relative_to(path).parts)
    )
    if not file_paths:
        raise DriftwireError(f"the directory {path} holds no Parquet files")
    for file_path in file_paths:
        with open_input_file(file_path) as file:
            if not file.is_parquet:
                raise DriftwireError(f"a directory may hold only Parquet files, and {file_path} is not one")
    return file_paths


def read_parquet_blocks(file: InputFile, stream: Stream, decoder: Decoder) -> Iterator[RecordBlock]:
    select_columns = partial(_select_columns, decoder.get_column_names(stream))
    for row_numbers, table, progress in read_parquet_batches(file, select_columns):
        yield ParquetRecordBlock(decoder, stream, file.name, row_numbers, progress, file.path, table)


def read_parquet_batches(file: InputFile, name_columns: ColumnNamer) -> Iterator[ParquetBatch]:
    with ExitStack() as stack:
        content: io.BufferedIOBase = file.content
        if not file.is_seekable:  # Parquet's metadata is at the end
            content = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file.content, content)
        try:
            reader = parquet.ParquetFile(
                content,
                buffer_size=_READ_BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",
                page_checksum_verification=True,
            )
            yield from _read_batches(reader, _parse_partition_values(file.name), name_columns)
        except (pa.ArrowException, OSError) as error:
            problem = " ".join(str(error).split())
            raise DriftwireError(f"{file.path} is a damaged or incomplete Parquet file: {problem}") from None


def _read_batches(
    reader: parquet.ParquetFile, partition_values: dict[str, str | None], name_columns: ColumnNamer
) -> Iterator[ParquetBatch]:
    metadata, stored_names = reader.metadata, reader.schema_arrow.names
    # pandas stores an index of evenly spaced integers as metadata, not as a column.
    range_indexes = {
        index["name"]: index
        for index in (reader.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        if isinstance(index, dict) and isinstance(index["name"], str)
        if len(range(index["start"], index["stop"], index["step"])) == metadata.num_rows
    }
    derived_names = [name for name in partition_values | range_indexes if name not in stored_names]
    new_names = name_columns([*stored_names, *derived_names])

    byte_count = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
    batch_length = min(_MAX_BATCH_ROWS, _MAX_BATCH_BYTES * metadata.num_rows // max(byte_count, 1) + 1)
    columns = [name for name in new_names if name in stored_names]
    start = 0
    for batch in reader.iter_batches(batch_length, columns=columns, use_threads=False):
        end = start + len(batch)
        for name in derived_names:
            if index := range_indexes.get(name):
                batch = batch.append_column(name, pa.array(index["start"] + index["step"] * np.arange(start, end)))
            else:
                batch = batch.append_column(name, pa.repeat(partition_values[name], len(batch)))
        indices = [index for index, name in enumerate(batch.schema.names) if name in new_names]
        if indices:  # a batch without columns would lose its length
            batch = batch.select(indices).rename_columns([new_names[batch.schema.names[index]] for index in indices])
        yield ParquetBatch(range(start + 1, end + 1), batch, end / metadata.num_rows)
        start = end


def _parse_partition_values(file_name: str) -> dict[str, str | None]:
    """
    >>> _parse_partition_values("logs/model=spam%20v2/part-0.parquet")
    {'model': 'spam v2'}
    """
    pairs = (name.split("=", 1) for name in PurePath(file_name).parts[1:-1] if "=" in name)
    return {unquote(key): None if value == _NULL_PARTITION else unquote(value) for key, value in pairs}


def _select_columns(expected_names: Collection[str], column_names: list[str]) -> dict[str, str]:
    """Case and spacing do not matter, as in CSV, unless another column matches exactly.

    >>> _select_columns(["id", "model", "scores"], ["ID", "Model", "model", "Scores.Spam", "other"])
    {'ID': 'id', 'model': 'model', 'Scores.Spam': 'scores.Spam'}
    """
    expected_by_normalized = {normalize_column_name(name): name for name in expected_names}
    new_names = {}
    for name in column_names:
        field_name, _, class_name = name.rpartition(".")
        if normalize_column_name(field_name) not in expected_by_normalized:  # a class name may have dots too
            field_name, _, class_name = name.partition(".")
        if name in expected_names:
            new_names[name] = name
        elif (expected := expected_by_normalized.get(normalize_column_name(name))) and expected not in column_names:
            new_names[name] = expected
        elif class_name and (expected := expected_by_normalized.get(normalize_column_name(field_name))):
            new_names[name] = f"{expected}.{class_name}"
    return new_names
