"""Reads the alerts and dead-letter topics. Workers write both at least once, so duplicates are dropped here."""

import asyncio
import logging
from collections.abc import AsyncIterator

import msgspec

from driftwire.agents.kafka.connection import connect_admin
from driftwire.agents.kafka.reader import read_topic
from driftwire.agents.kafka.topics import Topics, fetch_partition_counts
from driftwire.agents.settings import KafkaOptions
from driftwire.models.decoding.dead_letters import DeadLetter
from driftwire.models.errors import DriftwireError
from driftwire.models.incidents.alerts import Alert

log = logging.getLogger(__name__)

_TOPIC_POLL_INTERVAL_SECONDS = 1  # chosen by hand


async def read_alerts(options: KafkaOptions, *, follow: bool = False) -> AsyncIterator[Alert]:
    seen_ids = set()
    async for alert in _read_values(options, Topics(options).alerts.name, Alert, follow=follow):
        if alert.id not in seen_ids:
            seen_ids.add(alert.id)
            yield alert


async def read_dead_letters(options: KafkaOptions) -> AsyncIterator[DeadLetter]:
    """An origin alone does not identify a record, since a recreated topic reuses its offsets."""
    seen_records = set()
    async for dead_letter in _read_values(options, Topics(options).dead_letters.name, DeadLetter, follow=False):
        record_key = dead_letter.origin, dead_letter.received, hash(dead_letter.original)
        if record_key not in seen_records:
            seen_records.add(record_key)
            yield dead_letter


async def _read_values[Value](
    options: KafkaOptions, topic: str, value_type: type[Value], *, follow: bool
) -> AsyncIterator[Value]:
    """Yield the records that decode as `value_type`. If `follow`, wait for a missing topic to be created."""
    async with connect_admin(options) as admin:
        while (partition_count := (await fetch_partition_counts(admin)).get(topic)) is None:
            if not follow:
                raise DriftwireError(f"there is no topic {topic} at {options.broker}; a worker creates it")
            await asyncio.sleep(_TOPIC_POLL_INTERVAL_SECONDS)
        async for record in read_topic(options, topic, partition_count, follow=follow):
            try:
                yield msgspec.json.decode(record.value or b"", type=value_type)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                log.warning(
                    "Skipping %s/%d/%d, which is not a valid %s: %s",
                    topic,
                    record.partition,
                    record.offset,
                    value_type.__name__,
                    error,
                )
