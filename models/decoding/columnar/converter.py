"""Builds a batch from the columns of the records' fields: the vectorized `RecordValidator`."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.batches import DEFAULT_CORPUS, conform_batch, create_nulls
from driftwire.models.decoding import casts, score_forms, timestamps
from driftwire.models.decoding.adapters.classifiers import CONFIDENCE_FIELDS, INDICATORS, SINGLE_SCORE_FIELDS
from driftwire.models.decoding.casts import Mask, find_valid_rows, to_mask
from driftwire.models.decoding.column_checks import check_column
from driftwire.models.decoding.columnar.defaults import ColumnDefaults
from driftwire.models.decoding.columnar.score_lists import create_scored_lists
from driftwire.models.decoding.columnar.scores import compute_score_columns
from driftwire.models.decoding.exported_rows import SAMPLE_FIELD
from driftwire.models.decoding.model_inputs.columns import add_input_columns, find_rows_with_any
from driftwire.models.decoding.model_inputs.values import InputColumn
from driftwire.models.decoding.names import normalize_name, normalize_name_columns
from driftwire.models.decoding.raw import DecodedBatch, Positions
from driftwire.models.decoding.readers.predictions import PredictionReader
from driftwire.models.decoding.readers.reader import RecordReader
from driftwire.models.decoding.records import INPUT_FIELDS, SCORE_FIELDS
from driftwire.models.decoding.scores import MAX_PROBABILITY, MIN_PROBABILITY
from driftwire.models.decoding.timestamps import Times


class FieldColumns(NamedTuple):
    """What a codec has parsed. Each array has one row for each record."""

    positions: Positions  # in the input
    is_candidate: Mask  # false where the columns do not fully describe the record
    by_field: dict[str, pa.Array]  # canonical. It may hold one of SINGLE_SCORE_FIELDS, if there is no other output.
    inputs: dict[str, InputColumn]
    has_adapter_fields: bool  # a record may have further keys in which an adapter would find an output
    validated_fields: Container[str] = ()  # these columns are valid, and of the batch's types
    excluded_models: Container[str] = ()


def convert_columns(columns: FieldColumns, reader: RecordReader[Any], defaults: ColumnDefaults) -> DecodedBatch:
    """Return the records that are accepted, each as one row."""
    if reader.vectorized_field is not None and columns.is_candidate.any():
        converter = _ColumnConverter(columns, reader, defaults)
        if (batch := converter.build_batch(reader.vectorized_field)) is not None:
            return DecodedBatch(batch, columns.positions[converter.is_accepted], [], 0)
    return DecodedBatch(pa.RecordBatch.from_pylist([], reader.schema), columns.positions[:0], [], 0)


class _ColumnConverter:
    """Each step adds columns to `_arrays`, and removes from `is_accepted` the rows that it cannot convert."""

    def __init__(self, columns: FieldColumns, reader: RecordReader[Any], defaults: ColumnDefaults) -> None:
        self.is_accepted = columns.is_candidate.copy()
        self._columns = columns
        self._row_count = len(columns.positions)
        self._reader = reader
        self._defaults = defaults
        self._arrays: dict[str, pa.Array] = {}

    def build_batch(self, required_field: str) -> pa.RecordBatch | None:
        schema, arrays, columns = self._reader.schema, self._arrays, self._columns
        field_names = schema.names
        for name, column in columns.by_field.items():
            if name in field_names:
                self._convert_field(name, column)
        if SAMPLE_FIELD in columns.by_field:  # exported rows have escapes
            self.is_accepted &= ~find_valid_rows(columns.by_field[SAMPLE_FIELD])
        self._fill_ids()
        if "model" in field_names:
            self._fill_models()
        if "corpus" in field_names:
            arrays["corpus"] = self._get_array("corpus").fill_null(DEFAULT_CORPUS)
        if isinstance(self._reader, PredictionReader):
            self._convert_scores(self._reader)
            add_input_columns(arrays, columns.inputs)
        fallback_fields = () if columns.has_adapter_fields else ("predicted", *INPUT_FIELDS)
        self.is_accepted &= find_rows_with_any(arrays, (required_field, *fallback_fields), self._row_count)
        arrays["time"] = pa.array(self._convert_timestamps())

        if not self.is_accepted.any():
            return None
        batch = pa.record_batch(arrays)
        batch = batch if self.is_accepted.all() else batch.filter(self.is_accepted)
        return normalize_name_columns(conform_batch(batch, schema))

    def _get_array(self, name: str) -> pa.Array:
        if name in self._arrays:
            return self._arrays[name]
        return create_nulls(self._row_count, self._reader.schema.field(name).type)

    def _convert_field(self, name: str, column: pa.Array) -> None:
        if name in self._columns.validated_fields:
            self._arrays[name] = column
            return
        checked = check_column(column, self._reader.schema.field(name))
        if checked is None:
            self.is_accepted &= ~find_valid_rows(column)
            return
        self._arrays[name] = checked.array
        for violation in checked.violations:
            self.is_accepted &= ~violation.rows
        if casts.is_text(column.type):
            self.is_accepted &= ~to_mask(pc.equal(column, ""))  # usually a missing field
        # The record types limit most integers to the range of int64.
        items = column.flatten() if pa.types.is_large_list(column.type) else column
        if items.type == pa.uint64() and name != "id" and (pc.max(items).as_py() or 0) > np.iinfo(np.int64).max:
            self.is_accepted[:] = False

    def _fill_ids(self) -> None:
        if (ids := self._get_array("id")).null_count:
            is_filled = self._select_plain_records(~find_valid_rows(ids))
            self._fill_column("id", is_filled, self._defaults.get_ids(self._columns.positions[is_filled]))

    def _fill_models(self) -> None:
        if (models := self._get_array("model")).null_count:
            is_filled = ~find_valid_rows(models) & self.is_accepted
            defaults = self._defaults.get_models(self._columns.positions[is_filled], self._reader.options.model)
            self._fill_column("model", is_filled, defaults)
            self.is_accepted &= find_valid_rows(models := self._arrays["model"])
        if excluded_models := self._columns.excluded_models:
            names = [
                name for name in pc.unique(models).drop_null().to_pylist() if normalize_name(name) in excluded_models
            ]
            self.is_accepted &= ~to_mask(pc.is_in(models, pa.array(names, pa.string())))

    def _fill_column(self, name: str, is_filled: Mask, values: pa.Array) -> None:
        if not is_filled.all():
            array = self._get_array(name)
            values = pc.replace_with_mask(array, pa.array(is_filled), values.cast(array.type))
        self._arrays[name] = values

    def _select_plain_records(self, is_missing: Mask) -> Mask:
        """Return the accepted rows among `is_missing`, after removing those whose headers could supply the field."""
        rows = np.flatnonzero(is_missing & self.is_accepted)
        self.is_accepted[rows] = self._defaults.find_plain_records(self._columns.positions[rows])
        return is_missing & self.is_accepted

    def _convert_scores(self, reader: PredictionReader) -> None:
        columns = self._columns.by_field
        if "labels" in columns and pa.types.is_large_list(columns["labels"].type):
            self.is_accepted &= ~find_valid_rows(columns["labels"])  # they may name the scores
        has_scores = np.zeros(self._row_count, np.bool_)
        for field_name in SCORE_FIELDS:
            if field_name in columns:
                has_field = find_valid_rows(columns[field_name])
                self.is_accepted &= ~(has_scores & has_field)
                has_scores |= has_field
                self._add_scores(columns[field_name], field_name, reader)
        for field_name in SINGLE_SCORE_FIELDS:
            if field_name in columns:
                self._add_single_scores(columns[field_name], field_name, reader)

    def _add_scores(self, column: pa.Array, field_name: str, reader: PredictionReader) -> None:
        derived = compute_score_columns(column, field_name, self._get_array("model"), reader.settings)
        self.is_accepted &= ~find_valid_rows(column) | find_valid_rows(derived["margin"])
        if "margin" in self._arrays:
            has_margin = find_valid_rows(self._arrays["margin"])
            if casts.is_number(column.type):  # beside a `margin`, the reader ignores a single score of zero
                self.is_accepted &= ~(has_margin & to_mask(pc.equal(casts.cast_to_float(column), 0.0)))
            if "score_values" in derived:  # the reader ignores scores beside both a `margin` and a `predicted`
                has_both = has_margin & find_valid_rows(self._get_array("predicted"))
                self.is_accepted &= ~(has_both & find_valid_rows(derived["score_values"]))
            for name in derived.keys() & {"is_log_odds", "score_form", "score_scale"}:  # a given `margin` overrides
                derived[name] = pc.if_else(has_margin, None, derived[name])
        for name, array in derived.items():
            self._arrays[name] = pc.coalesce(self._arrays[name], array) if name in self._arrays else array

    def _add_single_scores(self, column: pa.Array, field_name: str, reader: PredictionReader) -> None:
        """The vectorized `_convert_single_score`. The column that names the class is the same for all rows."""
        scores = casts.cast_to_float(column)
        numbers = scores.to_numpy(zero_copy_only=False)
        is_probability = (numbers >= MIN_PROBABILITY) & (numbers <= MAX_PROBABILITY)
        self.is_accepted &= is_probability if field_name in CONFIDENCE_FIELDS else ~np.isnan(numbers)
        class_field = next((name for name in ("predicted", "label") if name in self._arrays), None)
        if class_field is None:
            self._add_scores(scores, "scores", reader)
            return
        names = self._arrays.pop(class_field)
        self._add_scores(create_scored_lists(np.arange(len(names) + 1), names, scores), "scores", reader)
        if class_field == "label":
            is_indicator = to_mask(pc.is_in(names, pa.array(INDICATORS, names.type)))
            forms = np.where(is_indicator, score_forms.SCORE_AND_INDICATOR, score_forms.SCORE_AND_LABEL)
            self._arrays["score_form"] = pa.array(forms.astype(np.uint8))
            self._arrays.pop("score_scale", None)

    def _convert_timestamps(self) -> Times:
        times = np.full(self._row_count, timestamps.INVALID_TIME)
        is_missing = np.ones(self._row_count, np.bool_)
        if (column := self._columns.by_field.get("timestamp")) is not None:
            is_missing = ~find_valid_rows(column)
            times[~is_missing] = _parse_timestamp_column(column.drop_null() if column.null_count else column)
        if is_missing.any():
            is_filled = self._select_plain_records(is_missing)
            times[is_filled] = self._defaults.get_times(self._columns.positions[is_filled])
        self.is_accepted[timestamps.find_invalid_times(times, self._defaults.now)] = False
        return times


def _parse_timestamp_column(column: pa.Array) -> Times:
    """`column` has no nulls."""
    if casts.is_datetime(column.type):
        return casts.cast_to_microseconds(column)
    if casts.is_text(column.type):
        return timestamps.parse_text_column(column)
    if casts.is_number(column.type):
        numbers = casts.cast_to_float(column).to_numpy()
        return timestamps.convert_epoch_numbers(np.where(np.isnan(numbers), np.inf, numbers))
    return np.full(len(column), timestamps.INVALID_TIME)
