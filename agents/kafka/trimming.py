"""Deletes the records of internal topics that a checkpoint has made unnecessary, where the broker allows it."""

import asyncio
import logging
import time
from collections.abc import Mapping

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from driftwire.agents.kafka.connection import BROKER_ERRORS, REFUSAL_ERRORS

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5  # chosen by hand, since the next checkpoint waits for the request
_REFUSAL_BACKOFF_SECONDS = 600  # chosen by hand, so that refusals do not flood the broker's audit log


class Trimmer:
    def __init__(self, admin: AIOKafkaAdminClient) -> None:
        self._admin = admin
        self._retry_times: dict[str, float] = {}  # of `time.monotonic`, for each topic whose last request failed

    async def trim_partitions(self, start_offsets: Mapping[TopicPartition, int]) -> None:
        """Delete the records below `start_offsets`. Of a topic's consecutive failures, only the first is logged."""
        for partition, offset in start_offsets.items():
            topic = partition.topic
            if time.monotonic() < self._retry_times.get(topic, 0):
                continue
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
                    await self._admin.delete_records({partition: RecordsToDelete(offset)})
                self._retry_times.pop(topic, None)
            except REFUSAL_ERRORS as error:
                if topic not in self._retry_times:
                    log.info("The broker refuses to trim %s, so its retention or compaction applies: %r", topic, error)
                self._retry_times[topic] = time.monotonic() + _REFUSAL_BACKOFF_SECONDS
            except BROKER_ERRORS as error:
                if topic not in self._retry_times:
                    log.warning("Cannot trim %s, which grows until a checkpoint can: %r", topic, error)
                self._retry_times[topic] = 0


async def probe_trimming(admin: AIOKafkaAdminClient, topic: str) -> bool:
    """Return whether the broker lets this principal delete records from `topic`. The request deletes none."""
    try:
        await admin.delete_records({TopicPartition(topic, 0): RecordsToDelete(0)})
    except REFUSAL_ERRORS:
        return False
    except errors.KafkaError as error:  # such as a new topic's lack of a leader; brokers check permissions first
        log.debug("The request to trim %s failed: %r", topic, error)
    return True
