"""Which topic configurations are safe, and which replication factor new topics get."""

import asyncio
from itertools import product
from types import SimpleNamespace

import pytest
from aiokafka.errors import InvalidReplicationFactorError

from driftwire.agents.kafka.replication import choose_replication_factor
from driftwire.agents.kafka.topic_configs import find_config_problems, list_candidate_configs

ROLES = ("identity", "shard log", "changelog")
KAFKA_DEFAULTS = {"cleanup.policy": "delete", "retention.ms": "604800000", "retention.bytes": "-1"}


def find_severities(role, overrides, can_trim):
    problems = find_config_problems("topic", role, KAFKA_DEFAULTS | overrides, can_trim=can_trim)
    return [problem.severity for problem in problems]


@pytest.mark.parametrize(
    ("role", "overrides", "can_trim", "expected"),
    [
        ("identity", {}, True, ["note"]),
        ("changelog", {}, True, ["fatal"]),
        ("changelog", {"cleanup.policy": "compact,delete"}, True, ["fatal"]),
        ("changelog", {"retention.ms": "-1", "retention.bytes": "1000000000000"}, True, ["fatal"]),
        ("changelog", {"cleanup.policy": "compact"}, False, []),
        ("changelog", {"retention.ms": "-1"}, True, []),
        ("changelog", {"retention.ms": "-1"}, False, ["problem"]),
        ("changelog", {"cleanup.policy": "compact", "max.message.bytes": "500000"}, True, ["fatal"]),
        ("shard log", {}, False, []),
        ("shard log", {}, True, ["note"]),
        ("shard log", {"retention.ms": "-1"}, False, ["problem"]),
        ("shard log", {"retention.ms": "86400000"}, False, ["fatal"]),
        ("shard log", {"retention.bytes": "100000000"}, False, ["fatal"]),
        ("shard log", {"cleanup.policy": "compact"}, True, ["fatal"]),
        ("shard log", {"max.message.bytes": "1048588"}, False, ["problem"]),
    ],
)
def test_a_configuration_is_judged_by_what_it_would_lose(role, overrides, can_trim, expected):
    assert find_severities(role, overrides, can_trim) == expected


@pytest.mark.parametrize(("role", "can_trim"), list(product(ROLES, [False, True])))
def test_every_fallback_configuration_is_bounded_and_keeps_what_is_needed(role, can_trim):
    best_config, *fallback_configs = list_candidate_configs(role, can_trim=can_trim)
    assert find_severities(role, best_config, can_trim) == []
    for config in fallback_configs:
        assert set(find_severities(role, config, can_trim)) <= {"note"}


class StubAdmin:
    """Answers as a cluster whose controller can assign replicas to `assignable_count` brokers."""

    def __init__(self, default_factor, live_count, assignable_count, replica_ids):
        self.default_factor, self.live_count, self.assignable_count = default_factor, live_count, assignable_count
        self.replica_ids = replica_ids

    async def describe_cluster(self):
        return {"brokers": [{"node_id": index} for index in range(self.live_count)]}

    async def describe_topics(self):
        return [{"partitions": [{"replicas": self.replica_ids}]}]

    async def describe_configs(self, _resources):
        entries = [("default.replication.factor", str(self.default_factor))] if self.default_factor else []
        return [SimpleNamespace(resources=[(0, None, 4, "0", entries)])]

    async def create_topics(self, topics, validate_only):
        assert validate_only
        is_too_high = topics[0].replication_factor > self.assignable_count
        return SimpleNamespace(topic_errors=[("topic", InvalidReplicationFactorError.errno if is_too_high else 0, "")])


@pytest.mark.parametrize(
    ("default_factor", "live_count", "assignable_count", "replica_ids", "expected"),
    [
        (3, 2, 3, [], 3),  # one of three brokers is down
        (5, 6, 6, [], 5),
        (1, 3, 3, [], 3),  # nobody has set the default
        (1, 2, 3, [], 3),
        (None, 2, 3, [], 3),  # the principal may not read the default
        (1, 2, 2, [0, 1, 2], 3),  # a ZooKeeper controller ignores a broker that is down, so creation must fail
        (1, 2, 2, [0, 1], 2),
        (1, 1, 1, [], 1),
    ],
)
def test_the_replication_factor_ignores_outages(default_factor, live_count, assignable_count, replica_ids, expected):
    admin = StubAdmin(default_factor, live_count, assignable_count, replica_ids)
    assert asyncio.run(choose_replication_factor(admin, "topic")) == expected
