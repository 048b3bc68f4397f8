"""The entry point of decoding: checks its arguments, and selects the stream's codec."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from driftwire.models.batches import Stream
from driftwire.models.decoding.adapters.field_mapping import get_path_root
from driftwire.models.decoding.codecs.arrow_tables import ArrowTableCodec
from driftwire.models.decoding.codecs.codec import Codec
from driftwire.models.decoding.codecs.json_values import JsonCodec
from driftwire.models.decoding.codecs.table_columns import TableColumns
from driftwire.models.decoding.errors import describe_argument
from driftwire.models.decoding.field_mapper import FieldMapper
from driftwire.models.decoding.isolation import decode_with_isolation
from driftwire.models.decoding.model_settings import SettingsByModel
from driftwire.models.decoding.options import InputOptions, MultiLabelModels
from driftwire.models.decoding.raw import DecodedBatch, EnvelopeGetter, Positions, Values
from driftwire.models.decoding.readers.commands import CommandReader
from driftwire.models.decoding.readers.documents import DocumentReader
from driftwire.models.decoding.readers.labels import LabelReader
from driftwire.models.decoding.readers.predictions import PredictionReader
from driftwire.models.decoding.taxonomy import Taxonomy
from driftwire.models.decoding.timestamps import MAX_FUTURE_SKEW, MAX_TIME, MIN_TIME
from driftwire.models.decoding.validator import RecordValidator
from driftwire.models.errors import DriftwireError, InvalidOptionError

_BYTES_TYPES = (bytes, bytearray, memoryview)
_VALUE_TYPES = frozenset({bytes, type(None)})


class Decoder:
    """Stateless: the result for a record never depends on the other records of its batch."""

    def __init__(
        self,
        options: InputOptions | None = None,
        classes: Sequence[str] = (),
        classes_by_model: Mapping[str, Sequence[str]] | None = None,
        taxonomy: Taxonomy | None = None,
        multi_label_models: MultiLabelModels | None = None,
        option_overrides: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        """`option_overrides` holds, by model, values for some of `InputOptions.PER_MODEL`."""
        _check_type("option_overrides", option_overrides, Mapping)
        _check_type("options", options, InputOptions)
        _check_type("classes_by_model", classes_by_model, Mapping)
        _check_type("taxonomy", taxonomy, Taxonomy)
        _check_type("multi_label_models", multi_label_models, MultiLabelModels)
        classes = _convert_classes("classes", classes)
        classes_by_model = {
            str(model): _convert_classes(f"classes_by_model[{model!r}]", model_classes)
            for model, model_classes in (classes_by_model or {}).items()
        }
        self.options = options = options or InputOptions()
        self.taxonomy = taxonomy
        self.known_classes = frozenset(classes).union(*classes_by_model.values())
        settings = SettingsByModel(
            options, option_overrides or {}, classes, classes_by_model, multi_label_models or MultiLabelModels()
        )
        self._validators: dict[Stream, RecordValidator] = {
            "documents": RecordValidator(DocumentReader(options, taxonomy), settings),
            "predictions": RecordValidator(PredictionReader(settings), settings),
            "labels": RecordValidator(LabelReader(options, settings.get_classes), settings),
            "commands": RecordValidator(CommandReader(options), None),
        }
        self._value_codecs = self._create_codecs(JsonCodec)
        self._table_codecs = self._create_codecs(ArrowTableCodec)

    def get_field_names(self, stream: Stream) -> dict[str, str]:
        """Return the producer's name for each field that the stream's records may have."""
        self._check_stream(stream)
        validator = self._validators[stream]
        return {name: validator.field_mapping.get(name, name) for name in validator.reader.fields}

    def get_column_names(self, stream: Stream) -> set[str]:
        """Return the names of the table columns that the stream can use, each also as a prefix like `scores.spam`."""
        validator = self._validators[stream]
        paths = [field.path for field in validator.mapper.iterate_fields()]
        return {*validator.reader.fields, *validator.reader.adapter_fields, *paths, *map(get_path_root, paths)}

    def convert_table_rows(self, stream: Stream, table: pa.RecordBatch, positions: Positions) -> list[dict[str, Any]]:
        """Return the rows at `positions` as the equivalent JSON objects."""
        validator = self._validators[stream]
        return TableColumns(table, validator.reader, validator.mapper).take_rows(positions)

    def get_field_mapper(self, stream: Stream) -> FieldMapper:
        self._check_stream(stream)
        return self._validators[stream].mapper

    def decode(self, stream: Stream, values: Values | pa.Array, envelope: EnvelopeGetter, now: int) -> DecodedBatch:
        """Decode serialized records. An invalid record is rejected; only an invalid argument raises.

        A `large_binary` array of `values` is faster than a sequence.
        `envelope(position)` is called only for the values that need it. `now` is in microseconds since 1970.
        """
        self._check_arguments(stream, envelope, now)
        return decode_with_isolation(self._value_codecs[stream], _convert_values(values), envelope, int(now))

    def decode_table(
        self, stream: Stream, table: pa.Table | pa.RecordBatch, envelope: EnvelopeGetter, now: int
    ) -> DecodedBatch:
        """Like `decode`, for a table with one row for each record and one column for each field.

        A null is a missing field. A field's column that is duplicated, or of an unsupported type, raises.
        """
        self._check_arguments(stream, envelope, now)
        if not isinstance(table, pa.Table | pa.RecordBatch):
            raise DriftwireError(f"table must be a pyarrow Table or RecordBatch, not {describe_argument(table)}")
        return decode_with_isolation(self._table_codecs[stream], table, envelope, int(now))

    def _create_codecs[Source](
        self, create_codec: Callable[[RecordValidator], Codec[Source]]
    ) -> dict[Stream, Codec[Source]]:
        return {stream: create_codec(validator) for stream, validator in self._validators.items()}

    def _check_stream(self, stream: object) -> None:
        if not isinstance(stream, str) or stream not in self._validators:
            streams = ", ".join(self._validators)
            raise DriftwireError(f"stream must be one of {streams}, not {describe_argument(stream)}")

    def _check_arguments(self, stream: object, envelope: object, now: object) -> None:
        self._check_stream(stream)
        if not callable(envelope):
            raise DriftwireError(
                f"envelope must be a function from a position to an Envelope, not {describe_argument(envelope)}"
            )
        if not (type(now) is int or isinstance(now, np.integer)) or not MIN_TIME <= now <= MAX_TIME - MAX_FUTURE_SKEW:
            raise DriftwireError(f"now must be an integer of microseconds since 1970, not {describe_argument(now)}")


def _check_type(name: str, value: object, expected_type: type) -> None:
    if value is not None and not isinstance(value, expected_type):
        raise InvalidOptionError(name, f"expected {expected_type.__name__} or None, got {describe_argument(value)}")


def _convert_classes(name: str, classes: Any) -> tuple[str, ...]:
    if hasattr(classes, "tolist"):  # scikit-learn's `classes_` is a NumPy array
        classes = classes.tolist()
    is_sequence = isinstance(classes, Sequence) and not isinstance(classes, str | bytes)
    if not is_sequence or not all(isinstance(item, str) for item in classes):
        raise InvalidOptionError(name, f"expected a sequence of class names as str, got {describe_argument(classes)}")
    return tuple(classes)


def _convert_values(values: Any) -> Values | pa.Array:
    if isinstance(values, pa.LargeBinaryArray):
        return values
    if type(values) is not list and (not isinstance(values, Sequence) or isinstance(values, (str, *_BYTES_TYPES))):
        raise DriftwireError(f"values must be a sequence of bytes, not {describe_argument(values)}")
    if set(map(type, values)) <= _VALUE_TYPES:
        return values
    for position, value in enumerate(values):
        if value is not None and not isinstance(value, _BYTES_TYPES):
            raise DriftwireError(f"values[{position}] must be bytes or None, not {describe_argument(value)}")
    return [None if value is None else bytes(value) for value in values]
