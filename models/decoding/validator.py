"""Validates deserialized records and builds their batch. This general path alone rejects, whatever the codec."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from driftwire.models.decoding import timestamps
from driftwire.models.decoding.adapters.conversion import convert_value
from driftwire.models.decoding.adapters.field_mapping import create_mapped_type
from driftwire.models.decoding.adapters.wrappers import is_request_event
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.field_mapper import FieldMapper
from driftwire.models.decoding.model_settings import SettingsByModel
from driftwire.models.decoding.names import normalize_name_columns
from driftwire.models.decoding.raw import DecodedBatch, Positions, Rejection
from driftwire.models.decoding.readers.arrays import build_time_array
from driftwire.models.decoding.readers.reader import RecordReader
from driftwire.models.decoding.records import Record


class RecordValidator:
    """The rules of one stream, independent of the serialization format."""

    def __init__(self, reader: RecordReader[Any], settings: SettingsByModel | None) -> None:
        self.reader = reader
        self.mapper = FieldMapper(reader.fields, settings)
        self.field_mapping = self.mapper.field_mapping
        # A codec's fast path deserializes directly into this type. None if no type can express the mapping.
        self.record_type = create_mapped_type(reader.record_type, self.field_mapping)
        self.json_record_type = create_mapped_type(reader.json_record_type or reader.record_type, self.field_mapping)
        narrow_type = reader.narrow_record_type
        self.narrow_record_type = narrow_type and create_mapped_type(narrow_type, self.field_mapping)
        self.empty_record: Record = reader.record_type()

    def mark_mapping_matched(self) -> None:
        """Call once a value has parsed into a type that requires each mapped key, as `record_type` does."""
        self.mapper.matched_paths.update(self.field_mapping.values())

    def build_batch[Value](
        self,
        records: list[Record],
        values: Sequence[Value | None],
        deserialize: Callable[[Value], object],
        context: RecordContext,
        errors: dict[int, InvalidRecordError],
    ) -> DecodedBatch:
        """Complete, validate and convert `records`, of which there is one for each of `values`.

        Where the codec's fast path failed, the record is `empty_record`, and the adapters get `deserialize(value)`.
        A value is None if it is a tombstone, or if the codec has rejected it in `errors`.
        """
        reader, mapper, empty_record = self.reader, self.mapper, self.empty_record
        if self.field_mapping and any(record is not empty_record for record in records):
            self.mark_mapping_matched()
        if mapper.mappings_by_model:  # the fast path has applied the general mapping
            records = [empty_record if mapper.may_have_own_mapping(record.model) else record for record in records]  # type: ignore[attr-defined]
        replacements: dict[int, list[Record]] = {}  # for the values that do not give exactly one row
        for position in reader.find_incomplete_records(records):
            record = records[position]
            context.position = position
            try:
                if reader.has_required_field(record):
                    rows = reader.complete_record(record, context)
                elif (value := values[position]) is None or is_request_event(context.get_header("ce_type")):
                    rows = []
                else:
                    rows = convert_value(deserialize(value), reader, mapper.map_fields, context)
            except InvalidRecordError as error:
                rows = []
                errors[position] = InvalidRecordError(error.code, error.reason)  # the copy holds no traceback
            if len(rows) == 1:
                records[position] = rows[0]
            else:
                replacements[position] = rows
        tombstone_count = sum(not rows for rows in replacements.values()) - len(errors)
        rows, positions = _replace_records(records, replacements)

        raw_timestamps = [row.timestamp for row in rows]
        times = timestamps.parse_timestamps(raw_timestamps)
        if invalid_indices := timestamps.find_invalid_times(times, context.now):
            for index in invalid_indices:
                errors[int(positions[index])] = timestamps.create_timestamp_error(raw_timestamps[index], times[index])
            rows, valid_indices = _replace_records(rows, {index: [] for index in invalid_indices})
            times, positions = times[valid_indices], positions[valid_indices]

        columns = [build_time_array(times), *reader.build_columns(rows, times)]
        if context.source_keys and "source_key" in reader.schema.names:
            source_keys = pa.array(map(context.source_keys.get, positions.tolist()), pa.uint32())
            columns[reader.schema.get_field_index("source_key")] = source_keys
        batch = normalize_name_columns(pa.RecordBatch.from_arrays(columns, schema=reader.schema))
        if errors_by_index := reader.find_invalid_rows(batch):
            errors |= {int(positions[index]): error for index, error in errors_by_index.items()}
            valid_indices = np.delete(np.arange(len(batch)), list(errors_by_index))
            batch, positions = batch.take(valid_indices), positions[valid_indices]
        rejections = [Rejection(position, error.code, error.reason) for position, error in sorted(errors.items())]
        return DecodedBatch(batch, positions, rejections, tombstone_count)


def _replace_records(records: list[Record], replacements: dict[int, list[Record]]) -> tuple[list[Any], Positions]:
    """Splice each list of `replacements` in at its index. Also return the index that each row came from."""
    indices = np.arange(len(records), dtype=np.int64)
    if not replacements:
        return records, indices
    rows: list[Record] = []
    row_counts = np.ones(len(records), np.int64)
    start = 0
    for index, replacement in replacements.items():
        rows += records[start:index]
        rows += replacement
        row_counts[index] = len(replacement)
        start = index + 1
    rows += records[start:]
    return rows, indices.repeat(row_counts)
