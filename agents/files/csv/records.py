"""Decodes a CSV file's blocks as Arrow tables.

A row with a cell that does not fit its column's type is decoded as a JSON value instead, which accepts any type and
gives the reason for a rejection.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.agents.files.csv.conventions import CsvConventions
from driftwire.agents.files.csv.fields import FieldColumn, FieldParser, find_column_indices
from driftwire.agents.files.csv.header import normalize_column_name
from driftwire.agents.files.csv.row_checks import find_invalid_rows
from driftwire.agents.files.csv.table import CsvBlock, CsvTable
from driftwire.agents.files.record_blocks import RecordBlock
from driftwire.agents.files.source import InputFile
from driftwire.models.batches import Stream
from driftwire.models.decoding.adapters.classifiers import SINGLE_SCORE_FIELDS
from driftwire.models.decoding.casts import Mask
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.limits import MAX_RECORD_BYTES
from driftwire.models.decoding.merging import merge_decoded_batches, replace_rejections
from driftwire.models.decoding.raw import DecodedBatch, Positions
from driftwire.models.decoding.records import REQUIRED_FIELDS

_MAX_JSON_GROWTH = 6  # a control character is escaped as \uXXXX


@dataclass
class CsvRecordBlock(RecordBlock):
    rows: CsvBlock
    delimiter: str
    columns: dict[str, FieldColumn]  # by the producer's name for the field
    errors: dict[int, InvalidRecordError]  # by position; encoding a row may add one

    def decode(self, now: int) -> DecodedBatch:
        arrays, is_unparsed = {}, self._find_large_rows()
        is_unparsed[list(self.errors)] = True
        for name, column in self.columns.items():
            arrays[name], is_unparsed_cell = column.parse_column(column.cells)
            is_unparsed |= is_unparsed_cell
        table = pa.record_batch(arrays)
        if not is_unparsed.any():
            return self.decoder.decode_table(self.stream, table, self.create_envelopes(), now)

        parsed, unparsed = np.flatnonzero(~is_unparsed), np.flatnonzero(is_unparsed)
        values = self.encode_records(unparsed)
        from_table = self.decoder.decode_table(
            self.stream, table.take(parsed), lambda index: self.get_envelope(parsed[index]), now
        )
        from_values = self.decoder.decode(self.stream, values, lambda index: self.get_envelope(unparsed[index]), now)
        return replace_rejections(merge_decoded_batches([(from_table, parsed), (from_values, unparsed)]), self.errors)

    def encode_records(self, positions: Positions) -> list[bytes]:
        """A row in `errors` becomes a JSON string of its text, which the decoder rejects."""
        position_list = positions.tolist()
        records: list[Any] = [{} for _ in position_list]
        for name, column in self.columns.items():
            parse_cell, cells = column.parse_cell, column.cells.take(positions).to_pylist()
            for position, record, cell in zip(position_list, records, cells, strict=True):
                try:
                    if (value := parse_cell(cell)) is not None:
                        record[name] = value
                except InvalidRecordError as error:
                    self.errors.setdefault(position, InvalidRecordError(error.code, error.reason))
        if self.errors:
            for index, position in enumerate(position_list):
                if position in self.errors:
                    records[index] = self.delimiter.join(self.rows.get_cells(position))
        return list(map(msgspec.json.Encoder().encode, records))

    def _find_large_rows(self) -> Mask:
        """Find the rows that may be over the size limit as JSON."""
        columns = [column.cells for column in self.columns.values() if pa.types.is_string(column.cells.type)]
        byte_counts = np.zeros(len(self.lines), np.int64)
        for cells in columns:
            byte_counts += pc.binary_length(cells).to_numpy()
        return byte_counts > MAX_RECORD_BYTES // _MAX_JSON_GROWTH


def read_csv_blocks(file: InputFile, stream: Stream, decoder: Decoder) -> Iterator[RecordBlock]:
    producer_names = decoder.get_field_names(stream) | {
        name: name for name in SINGLE_SCORE_FIELDS if stream == "predictions"
    }
    # A model's own fields, and single classes, are read under the producer's names, for the decoder to map.
    mapped_fields = decoder.get_field_mapper(stream).iterate_fields()
    field_by_path = {path: name for model, name, path in mapped_fields if model is not None or "." in name}
    table = CsvTable(file, [*producer_names, *producer_names.values(), *field_by_path])
    index_by_path = {
        path: table.normalized_names.index(name)
        for path in field_by_path
        if (name := normalize_column_name(path)) in table.normalized_names
    }
    index_by_field = find_column_indices(table, producer_names)
    if "concepts" in index_by_field:
        index_by_field.pop("text", None)
    if (
        table.column_names
        and not index_by_path
        and index_by_field.keys().isdisjoint((*REQUIRED_FIELDS[stream], "score"))
    ):
        expected = " or ".join(f"`{producer_names[field]}`" for field in REQUIRED_FIELDS[stream])
        raise table.create_missing_column_error(expected)

    parser = FieldParser(decoder, stream, CsvConventions(table, decoder.options.list_separator))
    for rows in table.read_blocks():
        errors = find_invalid_rows(table, rows, index_by_field)
        columns = {
            producer_names[field]: parser.select_column(rows, field, index) for field, index in index_by_field.items()
        }
        for path, index in index_by_path.items():
            columns[path] = parser.select_column(
                rows, "score" if "." in field_by_path[path] else field_by_path[path], index
            )
        yield CsvRecordBlock(
            decoder, stream, file.name, rows.line_numbers, file.progress, rows, table.delimiter, columns, errors
        )
