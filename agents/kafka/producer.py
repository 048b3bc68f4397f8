"""The worker's producer, which retries until the broker has acknowledged every record."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NamedTuple, Self

from aiokafka import AIOKafkaProducer, errors

from driftwire.agents.kafka.connection import BROKER_ERRORS, build_client_config
from driftwire.agents.settings import KafkaOptions
from driftwire.models.errors import DriftwireError

log = logging.getLogger(__name__)

_NON_RETRIABLE_ERRORS = (
    errors.ClusterAuthorizationFailedError,
    errors.InvalidTopicError,
    errors.TopicAuthorizationFailedError,
)
_RETRY_BACKOFF_SECONDS = 1  # chosen by hand
_MAX_REQUEST_BYTES = 16 << 20  # above the internal topics' `max.message.bytes`, so that the broker's limit applies


class ProducerRecord(NamedTuple):
    """The fields are the keyword arguments of `AIOKafkaProducer.send`."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


class RetryingProducer:
    """Delivers at least once through a broker outage of any length.

    After a failure it resends all the records of that `send` call, so consumers must tolerate duplicates.
    """

    def __init__(self, options: KafkaOptions) -> None:
        self._broker = options.broker
        self._client_config = build_client_config(options)
        self._client: AIOKafkaProducer | None = None
        self._start_lock = asyncio.Lock()
        self._send_start_times: dict[object, float] = {}  # one entry for each `send` in progress

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._client:
            await self._client.stop()

    @property
    def longest_wait_seconds(self) -> float:
        """The age of the oldest unacknowledged `send`; 0 if there is none."""
        now = asyncio.get_running_loop().time()
        return now - min(self._send_start_times.values(), default=now)

    async def send(self, records: Sequence[ProducerRecord]) -> list[int]:
        """Return the records' offsets, once the broker has acknowledged them all."""
        if not records:
            return []
        send_token = object()
        self._send_start_times[send_token] = asyncio.get_running_loop().time()
        try:
            while True:
                client = None
                try:
                    client = await self._get_or_start_client()
                    deliveries = [await client.send(**record._asdict()) for record in records]
                    return [metadata.offset for metadata in await asyncio.gather(*deliveries)]
                except errors.MessageSizeTooLargeError:
                    largest = max(records, key=lambda record: len(record.value or b""))
                    raise DriftwireError(
                        f"the broker refuses a record of {len(largest.value or b''):,} bytes; "
                        f"raise max.message.bytes on {largest.topic}"
                    ) from None
                except _NON_RETRIABLE_ERRORS:
                    raise
                except BROKER_ERRORS as error:
                    log.warning("Waiting for the broker at %s: %r", self._broker, error)
                    if client:
                        await self._discard_client(client)
                    await asyncio.sleep(_RETRY_BACKOFF_SECONDS)
        finally:
            del self._send_start_times[send_token]

    async def _get_or_start_client(self) -> AIOKafkaProducer:
        async with self._start_lock:
            if self._client is None:
                client = AIOKafkaProducer(
                    **self._client_config, enable_idempotence=True, max_request_size=_MAX_REQUEST_BYTES
                )
                try:
                    await client.start()
                except BROKER_ERRORS:
                    await client.stop()
                    raise
                self._client = client
            return self._client

    async def _discard_client(self, client: AIOKafkaProducer) -> None:
        """An idempotent producer that failed a batch has a gap in its sequence numbers, so it cannot be reused."""
        is_current = self._client is client  # otherwise a concurrent `send` has already discarded it
        if is_current:
            self._client = None
            await client.stop()
