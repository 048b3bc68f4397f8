"""Finds the column of each record field in a producer's table, honouring the `fields` setting."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.decoding.adapters.classifiers import SINGLE_SCORE_FIELDS
from driftwire.models.decoding.adapters.field_mapping import get_path_root
from driftwire.models.decoding.casts import convert_to_dicts, has_json_equivalent, is_number, load_column, to_mask
from driftwire.models.decoding.columnar.converter import FieldColumns
from driftwire.models.decoding.field_mapper import FieldMapper
from driftwire.models.decoding.model_inputs.columns import CONVERTER_BY_FIELD, load_input_column
from driftwire.models.decoding.raw import Positions
from driftwire.models.decoding.readers.reader import RecordReader
from driftwire.models.decoding.records import INPUT_FIELDS, SCORE_FIELDS
from driftwire.models.errors import DriftwireError


class TableColumns:
    """Only the columns that the stream can use are loaded, so the others may have any type."""

    def __init__(self, table: pa.Table | pa.RecordBatch, reader: RecordReader[Any], mapper: FieldMapper) -> None:
        field_mapping = mapper.field_mapping
        self._mapper = mapper
        self._by_field: dict[str, pa.Array] = {}  # without the fields that are absent or all null
        self._is_unresolved = np.zeros(len(table), np.bool_)  # rows whose fields `_by_field` does not fully describe
        self._table = table
        self._adapter_fields = reader.adapter_fields
        self._input_fields = set(reader.record_type.__struct_fields__).intersection(INPUT_FIELDS)
        self._columns_by_name: dict[str, pa.Array | None] = {}
        self._combined_names: dict[str, str] = {}  # such as `probabilities` for `probabilities.spam`

        for field_name in reader.fields:
            path = field_mapping.get(field_name)
            column = None if path is None else self._resolve_path(path, field_name)
            if path is not None and column is not None:
                mapper.matched_paths.add(path)
            elif field_name in SCORE_FIELDS and path is None:
                column = self._combine_mapped_classes(mapper, field_name)
            if field_name not in reader.record_type.__struct_fields__:
                continue  # a document's `text` is loaded only for the adapters
            column = self._apply_default_name(field_name, column, set(field_mapping.values()))
            if column is None:
                continue
            if not has_json_equivalent(column.type) and field_name not in (*INPUT_FIELDS, "labels"):
                raise DriftwireError(f"the column `{path or field_name}` has the unsupported type {column.type}")
            self._by_field[field_name] = column

        column_names = set(table.schema.names)
        for field in mapper.iterate_fields():
            if field.path in column_names:  # even if it is all null
                mapper.matched_paths.add(field.path)
            elif field.name in column_names:
                mapper.default_named_fields.add(field.name)
            if field.model is not None:
                for name in (field.path, get_path_root(field.path)):
                    self._load_column(name, field.name)

    def select_field_columns(self) -> FieldColumns:
        by_field = {name: column for name, column in self._by_field.items() if name not in INPUT_FIELDS}
        inputs = {
            name: CONVERTER_BY_FIELD[name](self._by_field[name]) for name in INPUT_FIELDS if name in self._by_field
        }
        adapter_names = set(self._adapter_fields).intersection(self._table.schema.names)
        if len(adapter_names) == 1 and by_field.keys().isdisjoint(("margin", *SCORE_FIELDS)):
            by_field |= self._load_single_score(*adapter_names)
        return FieldColumns(
            np.arange(len(self._table)),
            ~self._is_unresolved,
            by_field,
            inputs,
            has_adapter_fields=bool(adapter_names),
            excluded_models=self._mapper.mappings_by_model.keys(),
        )

    def take_rows(self, positions: Positions) -> list[dict[str, Any]]:
        """Return the rows at `positions` as records with the producer's field names."""
        for name in self._adapter_fields:
            with suppress(DriftwireError):  # it may be an unrelated column of the same name
                self._load_column(name, name)
        # Keys keep the table's order, since a rejection names the first invalid field.
        columns: dict[str, pa.Array] = {}
        for column_name in self._table.schema.names:
            for name in (column_name, self._combined_names.get(column_name, column_name)):
                if name not in columns and (column := self._columns_by_name.get(name)) is not None:
                    columns[name] = column.take(positions)
        return convert_to_dicts(columns, len(positions))

    def _load_single_score(self, name: str) -> dict[str, pa.Array]:
        if name in SINGLE_SCORE_FIELDS and name not in map(get_path_root, self._mapper.field_mapping.values()):
            with suppress(DriftwireError):
                if (column := self._load_column(name, name)) is not None and is_number(column.type):
                    return {name: column}
        return {}

    def _apply_default_name(
        self, field_name: str, mapped_column: pa.Array | None, mapped_paths: set[str]
    ) -> pa.Array | None:
        """Where a field has no mapped value, it is read under its default name, unless another field consumes that."""
        default_column = None if field_name in mapped_paths else self._load_column(field_name, field_name)
        if default_column is None:
            return mapped_column
        if mapped_column is None and field_name not in map(get_path_root, mapped_paths):
            return default_column
        lacks_mapped_value = True if mapped_column is None else to_mask(mapped_column.is_null())
        self._is_unresolved |= lacks_mapped_value & to_mask(default_column.is_valid())
        return mapped_column

    def _resolve_path(self, path: str, field_name: str) -> pa.Array | None:
        """A column whose name is the whole path takes precedence over a member of a nested column."""
        column = self._load_column(path, field_name)
        root, *members = path.split(".")
        if not members:
            return column
        nested = self._load_column(root, root)
        if column is not None:
            if nested is not None:
                self._is_unresolved |= to_mask(column.is_null())
            return column
        for member in members:
            if nested is None:
                return None
            if not pa.types.is_struct(nested.type):  # a list or a map is indexed row by row
                self._is_unresolved |= to_mask(nested.is_valid())
                return None
            index = nested.type.get_field_index(member)
            nested = pc.struct_field(nested, [index]) if index >= 0 else None
        return nested if nested is not None and nested.null_count < len(nested) else None

    def _load_column(self, name: str, field_name: str) -> pa.Array | None:
        if name not in self._columns_by_name:
            is_input = field_name in self._input_fields
            column = load_input_column(self._table, name, field_name) if is_input else load_column(self._table, name)
            if column is None and field_name in SCORE_FIELDS:
                column = self._combine_class_columns(name)
            self._columns_by_name[name] = column
        return self._columns_by_name[name]

    def _combine_class_columns(self, name: str) -> pa.Array | None:
        """Combine columns like `probabilities.spam` into a struct, which is null where all of them are."""
        prefix = f"{name}."
        columns_by_class = {
            column_name.removeprefix(prefix): column
            for column_name in self._table.schema.names
            if column_name.startswith(prefix) and column_name != prefix
            if (column := load_column(self._table, column_name)) is not None
        }
        self._combined_names |= {prefix + class_name: name for class_name in columns_by_class}
        return _build_score_struct(columns_by_class)

    def _combine_mapped_classes(self, mapper: FieldMapper, field_name: str) -> pa.Array | None:
        columns_by_class = {}
        for name, path in mapper.field_mapping.items():
            if get_path_root(name) == field_name and (column := self._resolve_path(path, name)) is not None:
                columns_by_class[name.partition(".")[2]] = column
                mapper.matched_paths.add(path)
        return _build_score_struct(columns_by_class)


def _build_score_struct(columns_by_class: dict[str, pa.Array]) -> pa.Array | None:
    if not columns_by_class:
        return None
    is_null = np.logical_and.reduce([to_mask(column.is_null()) for column in columns_by_class.values()])
    return pa.StructArray.from_arrays(columns_by_class.values(), list(columns_by_class), mask=pa.array(is_null))
