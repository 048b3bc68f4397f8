"""The codec for Arrow tables.

Each row that the columnar path does not accept is converted to a dict and validated like a JSON record,
so both codecs give the same rows and the same reasons.
"""

from math import isfinite
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from driftwire.models.decoding.adapters.field_mapping import apply_field_mapping
from driftwire.models.decoding.codecs.table_columns import TableColumns
from driftwire.models.decoding.columnar.converter import convert_columns
from driftwire.models.decoding.columnar.defaults import ColumnDefaults
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.errors import InvalidRecordError, create_magnitude_error
from driftwire.models.decoding.merging import merge_remainder
from driftwire.models.decoding.raw import DecodedBatch, EnvelopeGetter, Positions
from driftwire.models.decoding.records import INPUT_FIELDS, Record
from driftwire.models.decoding.validator import RecordValidator


class ArrowTableCodec:
    def __init__(self, validator: RecordValidator) -> None:
        self._validator = validator
        self._field_names = frozenset(validator.reader.record_type.__struct_fields__).difference(INPUT_FIELDS)

    def decode(self, source: pa.Table | pa.RecordBatch, envelope: EnvelopeGetter, now: int) -> DecodedBatch:
        reader = self._validator.reader
        columns = TableColumns(source, reader, self._validator.mapper)
        accepted = convert_columns(columns.select_field_columns(), reader, ColumnDefaults(envelope, now))
        if len(accepted.positions) == len(source):
            return accepted
        positions = np.delete(np.arange(len(source)), accepted.positions)
        return merge_remainder([accepted], self._decode_rows(columns, positions, envelope, now), positions)

    def _decode_rows(
        self, columns: TableColumns, positions: Positions, envelope: EnvelopeGetter, now: int
    ) -> DecodedBatch:
        rows: list[dict[str, Any] | None] = []
        records: list[Record] = []
        errors: dict[int, InvalidRecordError] = {}
        for index, row in enumerate(columns.take_rows(positions)):
            if field_name := self._find_non_finite_field(row):
                errors[index] = create_magnitude_error(f"`{field_name}`")
                rows.append(None)
                records.append(self._validator.empty_record)
            else:
                rows.append(row)
                records.append(self._convert_row(row))

        position_list: list[int] = positions.tolist()
        context = RecordContext(lambda index: envelope(position_list[index]), now)
        return self._validator.build_batch(records, rows, lambda row: row, context, errors)

    def _find_non_finite_field(self, row: dict[str, Any]) -> str | None:
        """JSON has no NaN, so the record types would accept one as a timestamp or a class."""
        if self._validator.field_mapping:
            row = apply_field_mapping(row, self._validator.field_mapping)
        for name, value in row.items():
            if type(value) is float and not isfinite(value) and name in self._field_names:
                return name
        return None

    def _convert_row(self, row: dict[str, Any]) -> Record:
        if self._validator.record_type is None:
            return self._validator.empty_record
        try:
            return msgspec.convert(row, self._validator.record_type, strict=False)
        except msgspec.ValidationError:
            return self._validator.empty_record
