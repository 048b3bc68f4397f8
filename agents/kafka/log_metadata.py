"""Two requests that aiokafka lacks: for topic ids (KIP-516), and for the end offset of a leader epoch (KIP-320).

The layouts are those of https://kafka.apache.org/protocol.
"""

import asyncio
import base64
from collections.abc import Iterable
from io import BytesIO
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, TopicPartition, errors
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v1, MetadataRequest_v4
from aiokafka.protocol.types import Array, Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema, String

_CONNECTION_GROUP = "log-metadata"  # a connection of its own, so that a request does not wait behind a long poll
_UUID_BYTES = 16
_TEXT = CompactString("utf-8")
_NODE_IDS = CompactArray(Int32)


class TopicDescription(NamedTuple):
    topic_id: str  # empty if the broker has no topic ids, as before Kafka 2.8
    partition_count: int


async def describe_topics(client: AIOKafkaClient, node_id: int, topics: Iterable[str]) -> dict[str, TopicDescription]:
    """Return those of `topics` that exist, according to that broker."""
    response = await _send_request(client, node_id, _MetadataRequest(list(topics)))
    descriptions = {}
    field_names = response.SCHEMA.fields[response.SCHEMA.names.index("topics")].array_of.names  # differ by version
    for values in response.topics:
        topic = dict(zip(field_names, values, strict=True))
        if topic["partitions"]:
            descriptions[topic["topic"]] = TopicDescription(topic.get("topic_id", ""), len(topic["partitions"]))
        elif topic["error_code"] not in (errors.NoError.errno, errors.UnknownTopicOrPartitionError.errno):
            raise errors.for_code(topic["error_code"])(topic["topic"])
    return descriptions


async def fetch_epoch_end_offset(
    client: AIOKafkaClient, leader_id: int, partition: TopicPartition, leader_epoch: int
) -> int | None:
    """Return the offset at which the leader's log passes `leader_epoch`, or None if the broker cannot tell."""
    try:
        response = await _send_request(client, leader_id, _EpochRequest(partition, leader_epoch))
    except errors.IncompatibleBrokerVersion, NotImplementedError:
        return None
    [(_, [(error_code, _, _, end_offset)])] = response.topics
    if error_code and (error := errors.for_code(error_code)).retriable:
        raise error(partition)
    return None if error_code or end_offset < 0 else int(end_offset)


async def _send_request(client: AIOKafkaClient, node_id: int, request: Request) -> Any:
    """The request outlives a caller's timeout, since only aiokafka's own timeout closes a dead connection."""
    response = asyncio.ensure_future(client.send(node_id, request, group=_CONNECTION_GROUP))
    response.add_done_callback(lambda _: response.cancelled() or response.exception())  # marks an error as retrieved
    await asyncio.wait([response])
    return response.result()


class _TopicId:
    """A UUID, as Kafka's tools print it. The empty string is the null UUID."""

    @classmethod
    def encode(cls, _: str) -> bytes:
        return bytes(_UUID_BYTES)  # requests here name their topics

    @classmethod
    def decode(cls, data: BytesIO) -> str:
        uuid = data.read(_UUID_BYTES)
        return base64.urlsafe_b64encode(uuid).rstrip(b"=").decode() if any(uuid) else ""


def _create_flexible_array(*fields: tuple[str, Any]) -> CompactArray:
    return CompactArray(Schema(*fields, tagged_fields=()))


class _MetadataResponseV10(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _create_flexible_array(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        (
            "topics",
            _create_flexible_array(
                ("error_code", Int16),
                ("topic", _TEXT),
                ("topic_id", _TopicId),
                ("is_internal", Boolean),
                (
                    "partitions",
                    _create_flexible_array(
                        ("error_code", Int16),
                        ("partition", Int32),
                        ("leader", Int32),
                        ("leader_epoch", Int32),
                        ("replicas", _NODE_IDS),
                        ("isr", _NODE_IDS),
                        ("offline_replicas", _NODE_IDS),
                    ),
                ),
                ("topic_authorized_operations", Int32),
            ),
        ),
        ("cluster_authorized_operations", Int32),
        tagged_fields=(),
    )


class _MetadataRequestV10(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _MetadataResponseV10
    SCHEMA = Schema(
        ("topics", _create_flexible_array(("topic_id", _TopicId), ("topic", _TEXT))),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        tagged_fields=(),
    )


class _MetadataRequest(Request[MetadataRequest_v1 | MetadataRequest_v4 | _MetadataRequestV10]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, request_struct_class: type) -> Any:
        """aiokafka passes the latest version that the broker supports."""
        if request_struct_class is _MetadataRequestV10:
            return _MetadataRequestV10([("", topic) for topic in self._topics], False, False, False)
        if request_struct_class is MetadataRequest_v4:
            return MetadataRequest_v4(self._topics, False)
        return MetadataRequest_v1(self._topics)


class _EpochResponseV2(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 23, 2
    _PARTITIONS = Array(("error_code", Int16), ("partition", Int32), ("leader_epoch", Int32), ("end_offset", Int64))
    SCHEMA = Schema(
        ("throttle_time_ms", Int32), ("topics", Array(("topic", String("utf-8")), ("partitions", _PARTITIONS)))
    )


class _EpochRequestV2(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 23, 2, _EpochResponseV2
    _PARTITIONS = Array(("partition", Int32), ("current_leader_epoch", Int32), ("leader_epoch", Int32))
    SCHEMA = Schema(("topics", Array(("topic", String("utf-8")), ("partitions", _PARTITIONS))))


class _EpochRequest(Request[_EpochRequestV2]):  # type: ignore[misc]
    """OffsetForLeaderEpoch."""

    API_KEY = 23

    def __init__(self, partition: TopicPartition, leader_epoch: int) -> None:
        any_current_epoch = -1
        self._topics = [(partition.topic, [(partition.partition, any_current_epoch, leader_epoch)])]

    def build(self, request_struct_class: type) -> Any:
        return request_struct_class(self._topics)
