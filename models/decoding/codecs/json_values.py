"""The codec for JSON values.

In a long batch, the values that resemble each other take the columnar path, through `json_templates` if they differ
only in their scalars, or else through `json_columns`. For the others, msgspec parses each value directly into the
record type, and only a value that fails goes to the adapters.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from driftwire.models.decoding.binary_arrays import list_values
from driftwire.models.decoding.codecs import json_text
from driftwire.models.decoding.codecs.json_columns import parse_columns, parse_values
from driftwire.models.decoding.codecs.json_layouts import infer_layout
from driftwire.models.decoding.codecs.json_templates import match_columns
from driftwire.models.decoding.codecs.json_text import CONFLUENT_MAGIC_BYTE, PARSE_ERRORS
from driftwire.models.decoding.columnar.converter import convert_columns
from driftwire.models.decoding.columnar.defaults import ColumnDefaults
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.merging import merge_remainder
from driftwire.models.decoding.raw import DecodedBatch, EnvelopeGetter, Positions, Values
from driftwire.models.decoding.records import Record
from driftwire.models.decoding.validator import RecordValidator

type _RecordParser = Callable[[Any], Record]

# Measured: the numbers of values from which the columnar path is faster, despite its fixed cost.
MIN_COLUMNAR_LENGTH = 300
MIN_COLUMNAR_LENGTH_WITHOUT_SCORES = 1000  # the general path runs no Python code for each such record
MIN_TEMPLATE_LENGTH = 2000  # from which a template is faster than parsing each value
# Both chosen by hand.
_SAMPLE_LENGTH = 12
_MIN_ACCEPTED_SHARE = 0.25  # of a sample, to start a columnar pass, and of that pass, to try another


class JsonCodec:
    def __init__(self, validator: RecordValidator) -> None:
        self._validator = validator
        self._parse_record = _create_parser(validator.json_record_type)
        self._parse_narrow_record = _create_parser(validator.narrow_record_type)

    def decode(self, source: Values | pa.Array, envelope: EnvelopeGetter, now: int) -> DecodedBatch:
        if len(source) < MIN_COLUMNAR_LENGTH:
            return self._decode_records(list_values(source), envelope, now)
        values = source if isinstance(source, pa.Array) else pa.array(source, pa.large_binary())
        positions, accepted_parts = np.arange(len(source)), []
        while len(values) >= MIN_COLUMNAR_LENGTH:
            accepted = self._decode_columns(values, positions, ColumnDefaults(envelope, now))
            if accepted is None or not len(accepted.positions):
                break
            if len(accepted.positions) == len(source):
                return accepted
            accepted_parts.append(accepted)
            is_productive = len(accepted.positions) >= _MIN_ACCEPTED_SHARE * len(values)
            remaining_indices = np.delete(np.arange(len(values)), positions.searchsorted(accepted.positions))
            values, positions = values.take(remaining_indices), positions[remaining_indices]
            if not is_productive:
                break
        if not accepted_parts:
            return self._decode_records(list_values(source), envelope, now)
        remainder = self._decode_records(list_values(values), lambda index: envelope(int(positions[index])), now)
        return merge_remainder(accepted_parts, remainder, positions)

    def _decode_columns(self, values: pa.Array, positions: Positions, defaults: ColumnDefaults) -> DecodedBatch | None:
        """Return the records that the columnar path accepts, or None if a sample shows that they would be few."""
        stride = len(values) // _SAMPLE_LENGTH | 1  # odd, so that the sample has both of two alternating shapes
        framed_sample = list(filter(None, _remove_oversized_values(list_values(values[::stride]))[0]))
        sample = _strip_schema_ids(framed_sample)
        if (layout := infer_layout(sample, self._validator)) is None:
            return None
        failed_indices = parse_values(sample, layout)[1]
        parsed_sample = [value for index, value in enumerate(framed_sample) if index not in failed_indices]
        if not parsed_sample or len(parsed_sample) < _MIN_ACCEPTED_SHARE * len(sample):
            return None
        if len(values) < MIN_COLUMNAR_LENGTH_WITHOUT_SCORES and not layout.has_scores:
            return None
        is_long = len(values) >= MIN_TEMPLATE_LENGTH
        if not (is_long and (columns := match_columns(values, positions, parsed_sample[0], layout))):
            bodies, _ = _remove_oversized_values(list_values(values))
            columns = parse_columns(bodies if sample == framed_sample else _strip_schema_ids(bodies), positions, layout)
        if layout.needs_adapters:
            columns.is_candidate[~defaults.find_plain_records(columns.positions)] = False
        if not layout.is_bare_array:
            self._validator.mark_mapping_matched()
        return convert_columns(columns, self._validator.reader, defaults)

    def _decode_records(self, values: Values, envelope: EnvelopeGetter, now: int) -> DecodedBatch:
        values, errors = _remove_oversized_values(values)
        if self._parse_record:
            records = self._parse_records(self._parse_record, values)
        else:
            records = [self._validator.empty_record] * len(values)
        return self._validator.build_batch(records, values, json_text.parse_json, RecordContext(envelope, now), errors)

    def _parse_records(self, parse_record: _RecordParser, values: Values) -> list[Record]:
        """Return one record for each value: `empty_record` if the value does not parse."""
        records: list[Record] = []
        remaining_records = map(self._parse_narrow_record or parse_record, values)
        while len(records) < len(values):
            try:
                records.extend(remaining_records)  # keeps the records before a failure, and resumes after it
            except PARSE_ERRORS:
                value = values[len(records)]
                record = _parse_framed_record(parse_record, value)
                if record is None and self._parse_narrow_record and value and value.lstrip().startswith(b"{"):
                    with suppress(*PARSE_ERRORS):
                        record, self._parse_narrow_record = parse_record(value), None
                        remaining_records = map(parse_record, values[len(records) + 1 :])
                records.append(record or self._validator.empty_record)
        return records


def _remove_oversized_values(values: Values) -> tuple[Values, dict[int, InvalidRecordError]]:
    """Replace by None each value that is over a limit, and return its error by position."""
    if errors := json_text.find_limit_errors(values):
        values = [None if position in errors else value for position, value in enumerate(values)]
    return values, errors


def _strip_schema_ids(values: Sequence[Any]) -> list[Any]:
    return [json_text.strip_framing(value) if value and value[0] == CONFLUENT_MAGIC_BYTE else value for value in values]


def _create_parser(record_type: type[Record] | None) -> _RecordParser | None:
    return msgspec.json.Decoder(record_type, strict=False).decode if record_type else None


def _parse_framed_record(parse_record: _RecordParser, value: bytes | None) -> Record | None:
    if not value or value[0] != CONFLUENT_MAGIC_BYTE:
        return None
    try:
        return parse_record(json_text.strip_framing(value))
    except PARSE_ERRORS:
        return None
