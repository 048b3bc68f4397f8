"""The defaults of `RecordContext`, for many records at once."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from driftwire.models.decoding import timestamps
from driftwire.models.decoding.casts import Mask, to_mask
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.envelopes import EnvelopeColumns, group_by_headers
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.raw import EnvelopeGetter, Positions
from driftwire.models.decoding.timestamps import Times

_EVENT_HEADERS = ("ce_id", "ce_time", "ce_type")


class ColumnDefaults:
    """`get_ids` and `get_times` take only positions that `find_plain_records` has selected."""

    def __init__(self, envelope: EnvelopeGetter, now: int) -> None:
        self.now = now
        self._envelope = envelope
        self._context = RecordContext(envelope, now)

    def find_plain_records(self, positions: Positions) -> Mask:
        """CloudEvents headers can name, date or skip a record, so the general path takes those that have them."""
        if isinstance(self._envelope, EnvelopeColumns) and self._envelope.encoded_headers is None:
            return np.ones(len(positions), np.bool_)
        return to_mask(self._evaluate(positions, self._has_no_event_header, pa.bool_()))

    def get_models(self, positions: Positions, configured_model: str | None) -> pa.Array:
        """Null where the record is to be rejected."""
        return self._evaluate(positions, partial(self._context.get_default_model, configured_model), pa.string())

    def get_ids(self, positions: Positions) -> pa.Array:
        if isinstance(self._envelope, EnvelopeColumns):
            return self._envelope.format_origins(positions)
        return self._evaluate(positions, self._context.get_default_id, pa.string())

    def get_times(self, positions: Positions) -> Times:
        if not isinstance(self._envelope, EnvelopeColumns):
            return np.asarray(self._evaluate(positions, self._context.get_default_timestamp, pa.int64()))
        if self._envelope.timestamps is None:
            return np.full(len(positions), self.now)
        return timestamps.convert_record_timestamps(self._envelope.timestamps[positions], self.now)

    def _has_no_event_header(self) -> bool:
        return not any(map(self._context.get_header, _EVENT_HEADERS))

    def _evaluate(self, positions: Positions, get_value: Callable[[], object], data_type: pa.DataType) -> pa.Array:
        """Call `get_value` once for each group of equal headers. The result is null where it raises."""
        representatives, group_indices = group_by_headers(self._envelope, positions)
        values = []
        for position in representatives:
            self._context.position = position
            try:
                values.append(get_value())
            except InvalidRecordError:
                values.append(None)
        return pa.array(values, data_type).take(group_indices)
