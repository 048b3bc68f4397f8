"""OAUTHBEARER, ACLs and a topic policy, on real Kafka. One test runs every scenario, so that one broker starts."""

import asyncio

import pytest

from driftwire.agents.kafka.connection import connect_admin
from driftwire.agents.kafka.internal_topics import ensure_worker_topics
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import load_settings
from driftwire.models.errors import DriftwireError
from tests.end_to_end.harness import Deployment, read_stored_rows
from tests.end_to_end.topic_admin import create_default_topics, fetch_overrides, find_doctor_problems
from tests.services.managed_kafka import ManagedKafka
from tests.services.token_endpoint import TokenEndpoint
from tests.streams import make_predictions, write_lines

TOKEN_LIFETIME_SECONDS = 6
DAY_MS = 86_400_000
MESSAGE_LIMIT = {"max.message.bytes": "8000000"}


def test_a_managed_broker(kafka, program, tmp_path, monkeypatch, subtests):
    program("javac")
    with ManagedKafka() as broker, TokenEndpoint(TOKEN_LIFETIME_SECONDS) as endpoint:
        for prefix, check_scenario in {
            "restricted": check_a_worker_without_permission_to_trim,
            "capped-retention": check_a_policy_that_caps_retention,
            "precreated": check_topics_that_cannot_be_created_or_repaired,
            "rejected": check_a_rejected_token,
        }.items():
            settings = endpoint.build_settings(prefix) | {"tls_ca": broker.ca_file, "topic_prefix": prefix}
            database = f"sqlite:///{tmp_path / prefix}.db"
            with subtests.test(prefix), Deployment(broker.sasl_address, database, tmp_path, **settings) as deployment:
                deployment.topic_prefix = prefix
                check_scenario(broker, endpoint, deployment, monkeypatch)


def prepare_topics(deployment):
    """Do what a starting worker does to its topics."""

    async def connect_and_prepare(options):
        async with connect_admin(options) as admin:
            await ensure_worker_topics(admin, options)

    asyncio.run(connect_and_prepare(load_settings(deployment.build_environment()).kafka))


def check_a_worker_without_permission_to_trim(broker, endpoint, deployment, monkeypatch):
    prefix = deployment.topic_prefix
    deployment.settings |= {"lateness": "100ms", "oauth_scope": "kafka", "oauth_extensions": "logicalCluster=lkc-1"}
    broker.set_acls(prefix, prefix, ["CREATE", "READ", "WRITE", "DESCRIBE_CONFIGS"])
    first_worker = deployment.start_worker(checkpoint_every="500ms").wait_until_ready()
    assert fetch_overrides(broker.address, f"{prefix}.margins-state") == {"cleanup.policy": "compact"} | MESSAGE_LIMIT
    assert fetch_overrides(broker.address, f"{prefix}.margins-shards") == MESSAGE_LIMIT | {
        "cleanup.policy": "delete",
        "retention.ms": str(30 * DAY_MS),
        "retention.bytes": "-1",
    }

    # A token is refreshed at half its lifetime at the earliest, so after two more, every first session has expired.
    token_count = len(endpoint.forms)
    first_worker.wait_until(lambda: len(endpoint.forms) > token_count + 1 and broker.count_reauthentications() >= 5)
    assert endpoint.forms[-1]["scope"] == ["kafka"]
    records = make_predictions([1.0] * 20)
    deployment.run_command("send", "--predictions", write_lines(deployment.directory / "first.jsonl", records[:10]))
    first_worker.wait_until_processed(10)
    first_worker.wait_until(lambda: f"refuses to trim {prefix}.margins-shards" in first_worker.read_log())
    assert find_doctor_problems(deployment, monkeypatch) == []
    assert first_worker.stop() == 0
    assert "WARNING" not in first_worker.read_log()

    # Now the topics are as if an administrator had created them, for a principal that may only read and write.
    broker.set_acls(prefix, prefix, ["READ", "WRITE"])
    second_worker = deployment.start_worker()
    administrator = {"bootstrap.servers": broker.address}
    deployment.produce_records((("predictions", record) for record in records[10:]), administrator)
    second_worker.wait_until_processed(10)
    assert second_worker.stop() == 0
    assert read_stored_rows(deployment.database)["models"]["m", ""]["records"] == 20
    assert "DescribeConfigs is refused" in second_worker.read_log()
    assert endpoint.client_secret not in first_worker.read_log() + second_worker.read_log()


def check_a_policy_that_caps_retention(broker, _endpoint, deployment, _monkeypatch):
    prefix = deployment.topic_prefix
    broker.set_acls(prefix, prefix, ["CREATE", "READ", "WRITE", "DELETE", "DESCRIBE_CONFIGS"])
    prepare_topics(deployment)
    for suffix in ("identity", "concepts-state"):
        assert fetch_overrides(broker.address, f"{prefix}.{suffix}") == {"cleanup.policy": "compact"} | MESSAGE_LIMIT
    assert fetch_overrides(broker.address, f"{prefix}.concepts-shards")["retention.ms"] == str(7 * DAY_MS)


def check_topics_that_cannot_be_created_or_repaired(broker, _endpoint, deployment, monkeypatch):
    prefix = deployment.topic_prefix
    broker.set_acls(prefix, prefix, ["READ", "WRITE", "DESCRIBE_CONFIGS"])
    with pytest.raises(DriftwireError, match=rf"see or create {prefix}\..*an administrator can"):
        prepare_topics(deployment)
    [problem] = find_doctor_problems(deployment, monkeypatch)
    assert f"{prefix}.margins-state" in problem

    create_default_topics(broker.address, prefix, MESSAGE_LIMIT)
    with pytest.raises(
        DriftwireError, match=r"margins-state has .*retention\.ms=604800000.*set cleanup\.policy=compact"
    ):
        prepare_topics(deployment)
    problems = find_doctor_problems(deployment, monkeypatch)
    assert sorted(problem.split()[0] for problem in problems) == sorted(
        f"{prefix}.{spec.name}-state" for spec in get_monitor_specs()
    )


def check_a_rejected_token(_broker, endpoint, deployment, monkeypatch):
    [problem] = find_doctor_problems(deployment, monkeypatch, oauth_client_secret="hunter2")
    assert "HTTP 401: invalid_client" in problem
    assert "hunter2" not in problem
    endpoint.fixed_response = (200, '{"access_token": "not-a-jwt"}')
    [problem] = find_doctor_problems(deployment, monkeypatch)
    assert "the broker rejected the access token" in problem
    assert "not-a-jwt" not in problem
