"""Runs the decoder on Python values or bytes."""

import json
from datetime import datetime

from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.options import InputOptions
from driftwire.models.decoding.raw import Envelope
from driftwire.models.times import HOUR, from_datetime

EVENT_TIME = from_datetime(datetime(2026, 3, 1, 9))
KAFKA_TIME = EVENT_TIME + HOUR
NOW = EVENT_TIME + 2 * HOUR
PREDICTION = {"id": "r1", "timestamp": "2026-03-01T09:00:00Z", "model": "spam", "margin": -1.5}
DOCUMENT = {"id": "a1", "timestamp": "2026-03-01T09:00:00Z", "concepts": ["Police", "London"]}
MONITOR_COLUMNS = ("score_form", "score_scale", "source_key")
VALID_RECORD_BY_STREAM = {
    "documents": DOCUMENT,
    "predictions": PREDICTION,
    "labels": PREDICTION | {"label": 1},
    "commands": {"action": "ack", "incident": "i"},
}


def encode_value(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def decode_values(stream, *values, headers=None, decoder=None, **options):
    encoded_headers = [
        (name, content if isinstance(content, bytes) else content.encode()) for name, content in (headers or {}).items()
    ]

    def get_envelope(position):
        return Envelope(f"t/0/{position}", KAFKA_TIME, encoded_headers)

    decoder = decoder or Decoder(InputOptions(**options))
    return decoder.decode(stream, list(map(encode_value, values)), get_envelope, NOW)


def decode_rows(stream, *values, **options):
    """Assert that no value is rejected, and return the rows without their nulls."""
    decoded = decode_values(stream, *values, **options)
    assert decoded.rejections == []
    return convert_to_rows(decoded.batch)


def convert_to_rows(batch):
    """Omit the columns that only tell the monitors how to read the others."""
    return [
        {name: value for name, value in row.items() if value is not None and name not in MONITOR_COLUMNS}
        for row in batch.to_pylist()
    ]


def get_rejection(stream, value, **options):
    """Return "code: reason" for an invalid value, and assert that its valid neighbours are unaffected."""
    valid_record = VALID_RECORD_BY_STREAM[stream]
    decoded = decode_values(stream, valid_record, value, valid_record, **options)
    assert (decoded.positions.tolist(), len(decoded.batch), decoded.tombstone_count) == ([0, 2], 2, 0)
    [(position, code, reason)] = decoded.rejections
    assert position == 1
    return f"{code}: {reason}"
