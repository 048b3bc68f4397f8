"""Defaults for the fields that a record lacks, from its envelope and the settings."""

from zlib import crc32

import numpy as np

from driftwire.models.decoding.errors import InvalidRecordError, describe_argument
from driftwire.models.decoding.limits import MAX_ID_LENGTH, MAX_NAME_LENGTH
from driftwire.models.decoding.raw import Envelope, EnvelopeGetter
from driftwire.models.decoding.records import Record
from driftwire.models.decoding.timestamps import Microseconds
from driftwire.models.errors import DriftwireError

_INTEGER_TYPES = (int, np.integer)


class RecordContext:
    """A cursor over a batch's envelopes. The one at `position` is loaded only if it is needed."""

    def __init__(self, get_envelope: EnvelopeGetter, now: int) -> None:
        self.position = 0
        self.now = Microseconds(now)
        self.source_keys: dict[int, int] = {}  # by position, where a record's id is a CloudEvent's
        self._get_envelope = get_envelope
        self._loaded_position = -1
        self._envelope = Envelope("", None, ())
        self._headers: dict[str, bytes] = {}

    def get_header(self, name: str, max_length: int = MAX_NAME_LENGTH) -> str | None:
        """`name` is in lower case with underscores, and also matches HTTP's spelling, like `Ce-Id`."""
        if self._loaded_position != self.position:
            self._load_envelope()
        if name not in self._headers:
            return None
        if len(self._headers[name]) > max_length:
            raise InvalidRecordError("limit", f"the `{name}` header is over the limit of {max_length:,} bytes")
        try:
            return self._headers[name].decode()
        except UnicodeDecodeError:
            raise InvalidRecordError("encoding", f"the `{name}` header is not UTF-8 text") from None

    def get_default_id(self) -> str:
        if self._loaded_position != self.position:
            self._load_envelope()
        if self._headers and (event_id := self.get_header("ce_id", MAX_ID_LENGTH)):
            if source := self._headers.get("ce_source"):
                self.set_source(source.decode(errors="replace"))
            return event_id
        return self._envelope.origin

    def set_source(self, source: object) -> None:
        """A CloudEvent's id is unique only within its source."""
        self.source_keys[self.position] = crc32(str(source).encode()) or 1

    def get_default_timestamp(self) -> str | Microseconds:
        if self._loaded_position != self.position:
            self._load_envelope()
        if self._headers and (event_time := self.get_header("ce_time")):
            return event_time
        return self.now if self._envelope.time is None else Microseconds(self._envelope.time)

    def get_default_model(self, configured_model: str | None) -> str:
        model = self.get_header("model") or self.get_header("ce_inferenceservicename") or configured_model
        if model is None:
            raise InvalidRecordError(
                "field", "the record names no `model`: add the field or a header, or set DRIFTWIRE_MODEL"
            )
        return model

    def fill_id_and_timestamp(self, record: Record) -> None:
        if record.id is None:
            record.id = self.get_default_id()
        if record.timestamp is None:
            record.timestamp = self.get_default_timestamp()

    def _load_envelope(self) -> None:
        envelope = self._get_envelope(self.position)
        try:
            origin, time, headers = envelope.origin, envelope.time, envelope.headers
            self._headers = {key.lower().replace("-", "_"): value for key, value in headers if value} if headers else {}
            is_valid = isinstance(origin, str) and (time is None or isinstance(time, _INTEGER_TYPES))
            if self._headers and is_valid:
                is_valid = all(isinstance(value, bytes | bytearray) for value in self._headers.values())
        except AttributeError, TypeError, ValueError:
            is_valid = False
        if not is_valid:
            raise DriftwireError(
                f"envelope({self.position}) must return Envelope(str, int or None, [(str, bytes), ...]), "
                f"not {describe_argument(envelope)}"
            )
        self._envelope = envelope
        self._loaded_position = self.position
