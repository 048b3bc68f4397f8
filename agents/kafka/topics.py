"""The name of every topic, and the creation of missing ones."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import NoError, TopicAlreadyExistsError, TopicAuthorizationFailedError, for_code

from driftwire.agents.kafka.connection import REFUSAL_ERRORS
from driftwire.agents.kafka.replication import choose_replication_factor
from driftwire.agents.kafka.topic_configs import Config, Role, list_candidate_configs
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import KafkaOptions
from driftwire.models.batches import Stream
from driftwire.models.errors import DriftwireError

_PARTITIONED_STREAMS = ("documents", "predictions")
# Chosen by hand: a new topic has 10 s to appear in the broker's metadata.
_METADATA_POLL_COUNT = 100
_METADATA_POLL_INTERVAL_SECONDS = 0.1


class Topic(NamedTuple):
    name: str
    partition_count: int = 1  # applies only if driftwire creates the topic
    role: Role | None = None  # None for a public topic, which gets the broker's default configuration


class Topics:
    def __init__(self, options: KafkaOptions) -> None:
        self._options = options
        prefix = options.topic_prefix
        self.inputs: dict[Stream, list[Topic]] = {  # commands such as `send` write to each stream's first
            stream: [Topic(name, options.partitions if stream in _PARTITIONED_STREAMS else 1) for name in names]
            for stream, names in options.input_topics.items()
        }
        self.all_inputs = [topic for topics in self.inputs.values() for topic in topics]
        self.alerts = Topic(options.alerts_topic or f"{prefix}.alerts")
        self.dead_letters = Topic(options.dead_letters_topic or f"{prefix}.dead-letters")
        self.identity = self._build_internal_topic("identity", 1, "identity")
        self.public = [*self.all_inputs, self.alerts, self.dead_letters]
        if len({topic.name for topic in self.public}) < len(self.public):
            raise DriftwireError("two of the DRIFTWIRE_*_TOPIC settings name the same topic")

    @property
    def internal(self) -> list[Topic]:
        return [self.identity, *self.sharded]

    @property
    def sharded(self) -> list[Topic]:
        names = [spec.name for spec in get_monitor_specs()]
        return [*map(self.get_shard_log, names), *map(self.get_changelog, names)]

    def get_shard_log(self, monitor_name: str) -> Topic:
        """Each partition is the log of one of the monitor's shards."""
        return self._build_internal_topic(f"{monitor_name}-shards", self._options.shard_count, "shard log")

    def get_changelog(self, monitor_name: str) -> Topic:
        """Each partition holds the checkpoints of one of the monitor's shards."""
        return self._build_internal_topic(f"{monitor_name}-state", self._options.shard_count, "changelog")

    def _build_internal_topic(self, suffix: str, partition_count: int, role: Role) -> Topic:
        return Topic(f"{self._options.topic_prefix}.{suffix}", partition_count, role)


async def fetch_partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    """Request all topics, since a request by name would make some brokers create the topic."""
    descriptions = await admin.describe_topics()
    return {topic["topic"]: len(topic["partitions"]) for topic in descriptions if topic["partitions"]}


async def ensure_topics(
    admin: AIOKafkaAdminClient, topics: Iterable[Topic], replication_factor: int | None, *, can_trim: bool = True
) -> dict[str, int]:
    """Create the missing `topics`, and return the partition count of every topic on the broker."""
    partition_counts = await fetch_partition_counts(admin)
    missing_topics = [topic for topic in topics if topic.name not in partition_counts]
    if missing_topics:
        await create_topics(admin, missing_topics, replication_factor, can_trim=can_trim)
    for _ in range(_METADATA_POLL_COUNT):
        if all(topic.name in partition_counts for topic in missing_topics):
            return partition_counts
        await asyncio.sleep(_METADATA_POLL_INTERVAL_SECONDS)
        partition_counts = await fetch_partition_counts(admin)
    missing_names = [topic.name for topic in missing_topics if topic.name not in partition_counts]
    raise DriftwireError(f"the broker did not create {', '.join(missing_names)}")


async def create_topics(
    admin: AIOKafkaAdminClient,
    topics: list[Topic],
    replication_factor: int | None,
    *,
    can_trim: bool = True,
    validate_only: bool = False,
) -> None:
    """Give each topic the best configuration that the broker accepts, or raise `DriftwireError`."""
    cluster = await admin.describe_cluster()
    broker_ids = [broker["node_id"] for broker in cluster["brokers"]]
    if cluster["controller_id"] not in broker_ids:  # the embedded broker, which creates topics on a metadata request
        if not validate_only:
            await admin.describe_topics([topic.name for topic in topics])
        return
    replication_factor = replication_factor or await choose_replication_factor(admin, topics[0].name)
    untried_configs: dict[str, list[Config]] = {
        topic.name: list_candidate_configs(topic.role, can_trim=can_trim) if topic.role else [{}] for topic in topics
    }
    while topics:
        requests = [
            NewTopic(name, partition_count, replication_factor, topic_configs=untried_configs[name].pop(0))
            for name, partition_count, _ in topics
        ]
        response = await admin.create_topics(requests, validate_only=validate_only)
        failures = {
            name: for_code(error_code)(*filter(None, details))
            for name, error_code, *details in response.topic_errors
            if error_code not in (NoError.errno, TopicAlreadyExistsError.errno)
        }
        topics = [topic for topic in topics if topic.name in failures]
        for name, error in failures.items():
            if isinstance(error, TopicAuthorizationFailedError):
                raise DriftwireError(
                    f"the broker does not let this principal see or create {', '.join(failures)}; "
                    "an administrator can create them as docs/managed-kafka.md describes"
                )
            if not (isinstance(error, REFUSAL_ERRORS) and untried_configs[name]):
                raise DriftwireError(f"cannot create the topic {name}: {error}")
