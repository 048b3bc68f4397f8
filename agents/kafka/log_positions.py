"""Checks that a fetch continues the log that was being read. An offset alone does not say which log it belongs to."""

import asyncio
import math
import time
from collections.abc import Collection
from typing import NamedTuple, Self

from aiokafka import AIOKafkaClient, TopicPartition, errors

from driftwire.agents.kafka.log_metadata import TopicDescription, describe_topics, fetch_epoch_end_offset
from driftwire.agents.kafka.raw_fetches import RawFetch
from driftwire.models.stream.messages import UNKNOWN_EPOCH

# All chosen by hand.
TOPIC_ID_MAX_AGE_SECONDS = 0.1  # less than it takes to delete a topic, create it and refill it
_REQUEST_TIMEOUT_SECONDS = 5
_BACKOFF_SECONDS = 10


class LogPosition(NamedTuple):
    offset: int  # of the next record to read
    topic_id: str | None = None  # None until a broker has been asked
    leader_epoch: int = UNKNOWN_EPOCH  # of the batch before `offset`

    @classmethod
    def from_commit(cls, offset: int, metadata: str | None) -> Self:
        """Other metadata, as after an operator's offset reset, gives the offset alone.

        >>> LogPosition.from_commit(*LogPosition(7, "Zm9v", 2).to_commit())
        LogPosition(offset=7, topic_id='Zm9v', leader_epoch=2)
        """
        match (metadata or "").split():
            case ["topic_id", topic_id, "leader_epoch", epoch] if epoch.removeprefix("-").isdecimal():
                return cls(offset, topic_id, int(epoch))
        return cls(offset)

    def to_commit(self) -> tuple[int, str]:
        return self.offset, f"topic_id {self.topic_id} leader_epoch {self.leader_epoch}" if self.topic_id else ""

    def advance(self, fetch: RawFetch) -> Self:
        if fetch.end_offset == self.offset:
            return self
        leader_epoch = fetch.batches[-1].leader_epoch if fetch.batches else UNKNOWN_EPOCH
        return self._replace(offset=fetch.end_offset, leader_epoch=leader_epoch)


class PositionValidator:
    def __init__(self, client: AIOKafkaClient, topics: Collection[str]) -> None:
        self._client = client
        self._topics = topics
        self._descriptions: dict[int, tuple[float, dict[str, TopicDescription]]] = {}  # by broker, with their time
        self._timeout_times: dict[int, float] = {}  # by broker

    async def validate_position(self, partition: TopicPartition, position: LogPosition, fetch: RawFetch) -> LogPosition:
        """Return the position from which to read, after `fetch` was made at `position`. May raise a broker error.

        That is the start of a recreated topic, the point at which a log was truncated, or else `position`.
        After an offset was out of range, `fetch` is from the log's start offset.
        """
        leader_id = self._client.cluster.leader_for_partition(partition)
        if leader_id is None or leader_id < 0:
            raise errors.LeaderNotAvailableError(partition)
        was_unresponsive = time.monotonic() - self._timeout_times.get(leader_id, -math.inf) < _BACKOFF_SECONDS
        if was_unresponsive and not fetch.batches:  # so that one broker's partitions do not delay the others'
            raise errors.NodeNotReadyError(leader_id)
        try:
            async with asyncio.timeout(_REQUEST_TIMEOUT_SECONDS):
                return await self._query_position(leader_id, partition, position, fetch)
        except TimeoutError:
            self._timeout_times[leader_id] = time.monotonic()
            self._client.force_metadata_update()
            raise

    async def _query_position(
        self, leader_id: int, partition: TopicPartition, position: LogPosition, fetch: RawFetch
    ) -> LogPosition:
        was_out_of_range = fetch.fetch_offset != position.offset
        topic_id = None if was_out_of_range else self._get_recent_topic_id(leader_id, partition.topic)
        if topic_id is None or topic_id != position.topic_id:
            topic_id = await self._fetch_topic_id(leader_id, partition.topic)
        if position.topic_id not in (None, topic_id):
            return LogPosition(0, topic_id)

        is_past_end = fetch.fetch_offset < position.offset
        has_new_leader = bool(fetch.batches) and fetch.batches[0].leader_epoch > position.leader_epoch
        end_offset = None
        if position.leader_epoch != UNKNOWN_EPOCH and (is_past_end or has_new_leader):
            end_offset = await fetch_epoch_end_offset(self._client, leader_id, partition, position.leader_epoch)
        if end_offset is None:
            return LogPosition(fetch.fetch_offset, topic_id) if is_past_end else position._replace(topic_id=topic_id)
        return LogPosition(end_offset, topic_id) if end_offset < position.offset else position

    def _get_recent_topic_id(self, node_id: int, topic: str) -> str | None:
        request_time, descriptions = self._descriptions.get(node_id, (0, {}))
        is_recent = topic in descriptions and time.monotonic() - request_time < TOPIC_ID_MAX_AGE_SECONDS
        return descriptions[topic].topic_id if is_recent else None

    async def _fetch_topic_id(self, node_id: int, topic: str) -> str:
        """Ask the broker that served the fetch, since another's metadata may be older than its log."""
        request_time = time.monotonic()
        descriptions = await describe_topics(self._client, node_id, self._topics)
        self._descriptions[node_id] = request_time, descriptions
        if topic not in descriptions:
            raise errors.UnknownTopicOrPartitionError(topic)
        return descriptions[topic].topic_id
