"""Creates the internal topics, checks those that exist, and repairs their configuration where the broker allows."""

import logging
from collections.abc import Container, Sequence
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import IncompatibleBrokerVersion, NoError

from driftwire.agents.kafka.connection import REFUSAL_ERRORS
from driftwire.agents.kafka.replication import PREFERRED_REPLICATION_FACTOR, count_known_brokers
from driftwire.agents.kafka.topic_configs import Config, TopicProblem, find_config_problems, format_config
from driftwire.agents.kafka.topics import Topics, ensure_topics
from driftwire.agents.kafka.trimming import probe_trimming
from driftwire.agents.settings import KafkaOptions
from driftwire.models.errors import DriftwireError

log = logging.getLogger(__name__)

_TOPIC_CONFIG_SOURCE = 1  # DescribeConfigs' code for a value that is set on the topic itself


class _DescribedConfig(NamedTuple):
    values: Config
    overrides: Config  # those that are set on the topic itself


async def ensure_worker_topics(admin: AIOKafkaAdminClient, options: KafkaOptions) -> dict[str, int]:
    """Create and repair all that a worker needs, and return every topic's partition count.

    Raise `DriftwireError` if a configuration that cannot be repaired would lose state.
    """
    topics = Topics(options)
    partition_counts = await ensure_topics(admin, [*topics.public, topics.identity], options.replication)
    can_trim = await _probe_internal_topics(admin, topics, partition_counts)
    partition_counts = await ensure_topics(admin, topics.internal, options.replication, can_trim=can_trim)
    unrepaired = await _repair_topics(admin, await find_topic_problems(admin, options, partition_counts))
    if fatal_problems := [problem for problem in unrepaired if problem.severity == "fatal"]:
        descriptions = ". ".join(map(str, fatal_problems))
        raise DriftwireError(f"the broker does not let this worker repair its topics: {descriptions}")
    for problem in unrepaired:
        log.log(logging.INFO if problem.severity == "note" else logging.WARNING, "%s", problem)
    return partition_counts


async def find_topic_problems(
    admin: AIOKafkaAdminClient, options: KafkaOptions, existing_names: Container[str]
) -> list[TopicProblem]:
    """Check the internal topics that are among `existing_names`. This changes nothing."""
    topics = Topics(options)
    internal_topics = [topic for topic in topics.internal if topic.name in existing_names]
    if not internal_topics:
        return []
    can_trim = await _probe_internal_topics(admin, topics, existing_names)
    try:
        configs = await _describe_configs(admin, [topic.name for topic in internal_topics])
    except IncompatibleBrokerVersion:  # such as the embedded broker, whose topics have no settings
        return []
    problems = [
        problem
        for topic in internal_topics
        if topic.role and topic.name in configs
        for problem in find_config_problems(topic.name, topic.role, configs[topic.name].values, can_trim=can_trim)
    ]
    if unchecked_names := [topic.name for topic in internal_topics if topic.name not in configs]:
        description = (
            f"DescribeConfigs is refused, so compare the settings of {', '.join(unchecked_names)} "
            "with docs/managed-kafka.md"
        )
        problems.append(TopicProblem(unchecked_names[0], "note", description, []))
    if options.replication is None:
        problems += await _find_replication_problems(admin, configs)
    return problems


async def _probe_internal_topics(admin: AIOKafkaAdminClient, topics: Topics, existing_names: Container[str]) -> bool:
    """Until a shard log exists, assume that the identity topic has the same permissions."""
    existing_logs = [topic for topic in topics.internal if topic.role == "shard log" and topic.name in existing_names]
    return all([await probe_trimming(admin, topic.name) for topic in existing_logs or [topics.identity]])


async def _find_replication_problems(
    admin: AIOKafkaAdminClient, configs: dict[str, _DescribedConfig]
) -> list[TopicProblem]:
    possible_count = min(PREFERRED_REPLICATION_FACTOR, await count_known_brokers(admin))
    problems = []
    for topic in await admin.describe_topics():
        if (name := topic["topic"]) in configs and topic["partitions"]:
            replica_count = min(len(partition["replicas"]) for partition in topic["partitions"])
            required_count = int(configs[name].values.get("min.insync.replicas", 0))
            if replica_count <= required_count and replica_count < possible_count:
                description = (
                    f"{name} has a replication factor of {replica_count} and min.insync.replicas={required_count}, so "
                    f"one broker's outage stalls the workers; reassign its partitions to {possible_count} brokers"
                )
                problems.append(TopicProblem(name, "problem", description, []))
    return problems


async def _describe_configs(admin: AIOKafkaAdminClient, names: Sequence[str]) -> dict[str, _DescribedConfig]:
    """Omit each topic whose configuration the broker does not tell this principal."""
    (response,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in names])
    configs = {}
    for error_code, _, _, topic_name, entries in response.resources:
        if error_code == NoError.errno:
            values = {name: value for name, value, *_ in entries if value is not None}
            overrides = {name: value for name, value, _, source, *_ in entries if source == _TOPIC_CONFIG_SOURCE}
            configs[topic_name] = _DescribedConfig(values, overrides)
    return configs


async def _repair_topics(admin: AIOKafkaAdminClient, problems: Sequence[TopicProblem]) -> list[TopicProblem]:
    """Apply the first remedy of each problem that the broker accepts, and return the problems that remain."""
    repairable_names = sorted({problem.topic_name for problem in problems if problem.remedies})
    configs = await _describe_configs(admin, repairable_names) if repairable_names else {}
    remaining_problems = []
    for problem in problems:
        for remedy in problem.remedies if problem.topic_name in configs else ():
            overrides = configs[problem.topic_name].overrides
            if await _replace_overrides(admin, problem.topic_name, overrides | remedy):
                overrides |= remedy  # for the topic's next problem, since brokers learn of the change only later
                log.info("Set %s, because %s", format_config(remedy), problem.description)
                break
        else:
            remaining_problems.append(problem)
    return remaining_problems


async def _replace_overrides(admin: AIOKafkaAdminClient, topic_name: str, overrides: Config) -> bool:
    """Return whether the broker accepts `overrides`. AlterConfigs resets every setting that they omit."""
    try:
        (response,) = await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic_name, overrides)])
    except REFUSAL_ERRORS:
        return False
    return all(error_code == NoError.errno for error_code, *_ in response.resources)
