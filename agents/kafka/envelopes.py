"""Reads a Kafka record's metadata: its origin, its timestamp and driftwire's headers."""

from aiokafka import ConsumerRecord

from driftwire.models.decoding.raw import Envelope, Headers
from driftwire.models.decoding.timestamps import convert_record_timestamp

BACKFILL_HEADER = "driftwire-backfill"  # marks a backfilled record, whose incidents are stored but not published
SCHEMA_ID_HEADER = "__value_schema_id"  # where Confluent's serializers put the id, if not before the value
ORIGIN_HEADER = "driftwire-origin"  # where a resent dead letter was first read, which is its id if it has none
ORIGIN_TIME_HEADER = "driftwire-origin-time"  # its first Kafka timestamp, in microseconds

_MAX_ORIGIN_BYTES = 300  # fits Kafka's longest topic name (249), a partition and an offset
_MAX_TIME_DIGITS = 18  # so that the value fits an int64


def build_envelope(topic: str, partition: int, offset: int, timestamp: int | None, headers: Headers) -> Envelope:
    origin, time = f"{topic}/{partition}/{offset}", convert_record_timestamp(timestamp)
    if headers:
        values_by_name = dict(headers)
        if origin_header := values_by_name.get(ORIGIN_HEADER):
            origin = origin_header[:_MAX_ORIGIN_BYTES].decode(errors="replace")
        time_header = values_by_name.get(ORIGIN_TIME_HEADER) or b""
        if time_header.isdigit() and len(time_header) <= _MAX_TIME_DIGITS:
            time = int(time_header)
    return Envelope(origin, time, headers)


def build_record_envelope(record: ConsumerRecord) -> Envelope:
    return build_envelope(record.topic, record.partition, record.offset, record.timestamp, record.headers)
