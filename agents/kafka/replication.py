"""Chooses the replication factor of new topics, so that it does not depend on which brokers are up."""

from contextlib import suppress

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import InvalidReplicationFactorError

from driftwire.agents.kafka.connection import REFUSAL_ERRORS

PREFERRED_REPLICATION_FACTOR = 3  # the lowest that stays writable in one broker's outage with min.insync.replicas=2
_DEFAULT_FACTOR_SETTING = "default.replication.factor"


async def choose_replication_factor(admin: AIOKafkaAdminClient, new_topic_name: str) -> int:
    """Return the cluster's default. If that is 1, as it is when nobody has set it, prefer three replicas."""
    if (default_factor := await _fetch_default_factor(admin)) > 1:
        return default_factor
    # Metadata omits a broker that is down, but a KRaft controller still assigns replicas to it, so ask the controller.
    min_factor = min(PREFERRED_REPLICATION_FACTOR, await count_known_brokers(admin))
    for factor in range(PREFERRED_REPLICATION_FACTOR, min_factor, -1):
        response = await admin.create_topics([NewTopic(new_topic_name, 1, factor)], validate_only=True)
        [(_, error_code, *_)] = response.topic_errors
        if error_code != InvalidReplicationFactorError.errno:
            return factor
    return min_factor


async def count_known_brokers(admin: AIOKafkaAdminClient) -> int:
    """Count the brokers that are up, or that hold a replica of a visible topic."""
    broker_ids = {broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]}
    for topic in await admin.describe_topics():
        broker_ids.update(*(partition["replicas"] for partition in topic["partitions"]))
    return len(broker_ids)


async def _fetch_default_factor(admin: AIOKafkaAdminClient) -> int:
    """Return 1 if the broker does not tell this principal."""
    broker_id = (await admin.describe_cluster())["brokers"][0]["node_id"]
    resource = ConfigResource(ConfigResourceType.BROKER, str(broker_id), {_DEFAULT_FACTOR_SETTING: None})
    with suppress(*REFUSAL_ERRORS):
        (response,) = await admin.describe_configs([resource])
        for *_, entries in response.resources:
            for name, value, *_ in entries:
                if name == _DEFAULT_FACTOR_SETTING and value:
                    return int(value)
    return 1
