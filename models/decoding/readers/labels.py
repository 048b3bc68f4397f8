"""Reads true labels, into the schema of predictions."""

from collections.abc import Callable, Sequence

import pyarrow as pa

from driftwire.models.batches import PREDICTIONS, create_nulls
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.exported_rows import restore_exported_label
from driftwire.models.decoding.label_sets import build_label_array
from driftwire.models.decoding.options import InputOptions
from driftwire.models.decoding.readers.arrays import build_text_array
from driftwire.models.decoding.readers.reader import RecordReader
from driftwire.models.decoding.records import Label
from driftwire.models.decoding.timestamps import Times


class LabelReader(RecordReader[Label]):
    record_type = Label
    schema = PREDICTIONS
    requirement = "a value for `label`"
    vectorized_field = "label"

    def __init__(self, options: InputOptions, get_classes: Callable[[object], Sequence[str]]) -> None:
        super().__init__(options)
        self._get_classes = get_classes

    def find_incomplete_records(self, records: list[Label]) -> list[int]:
        return [
            index
            for index, record in enumerate(records)
            if record.label is None
            or record.model is None
            or record.id is None
            or record.timestamp is None
            or record.driftwire_sample is not None
        ]

    def has_required_field(self, record: Label) -> bool:
        return record.label is not None or record.driftwire_sample is not None

    def complete_record(self, record: Label, context: RecordContext) -> list[Label]:
        if record.driftwire_sample is not None and not restore_exported_label(record):
            return []
        context.fill_id_and_timestamp(record)
        if record.model is None:
            record.model = context.get_default_model(self.options.model)
        return [record]

    def build_columns(self, rows: list[Label], times: Times) -> list[pa.Array]:
        columns = {
            "id": build_text_array([row.id for row in rows]),
            "model": build_text_array([row.model for row in rows]),
            "label": build_label_array(rows, self._get_classes),
        }
        if any(samples := [row.driftwire_sample for row in rows]):
            columns["sample"] = build_text_array(samples)
            columns["exported_class"] = build_text_array([row.driftwire_sample and row.model_output for row in rows])
        return [
            columns[field.name] if field.name in columns else create_nulls(len(rows), field.type)
            for field in self.schema
            if field.name != "time"
        ]
