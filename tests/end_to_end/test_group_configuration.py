"""A group on topics that an administrator created, through a change of settings and the expiry of its identity."""

import os
import subprocess

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.end_to_end.harness import DRIFTWIRE, read_stored_rows
from tests.end_to_end.topic_admin import create_default_topics, fetch_overrides, find_doctor_problems
from tests.streams import make_predictions


def test_topics_are_repaired_and_a_rolling_restart_moves_the_group_to_new_settings(kafka_deployment, monkeypatch):
    deployment = kafka_deployment
    create_default_topics(deployment.broker, deployment.topic_prefix, {"min.compaction.lag.ms": "1"})
    state_topic = deployment.get_topic("margins-state")
    assert any(problem.startswith(state_topic) for problem in find_doctor_problems(deployment, monkeypatch))
    old_worker = deployment.start_worker().wait_until_ready()
    assert find_doctor_problems(deployment, monkeypatch) == []
    unlimited = {"retention.ms": "-1", "retention.bytes": "-1", "min.compaction.lag.ms": "1"}
    assert fetch_overrides(deployment.broker, state_topic) == unlimited | {"cleanup.policy": "compact,delete"}
    assert fetch_overrides(deployment.broker, deployment.get_topic("margins-shards")) == unlimited | {
        "cleanup.policy": "delete",
        "max.message.bytes": "8000000",
    }

    # Retention would delete the identity record in the same way.
    admin = AdminClient({"bootstrap.servers": deployment.broker})
    (deletion,) = admin.delete_records([TopicPartition(deployment.get_topic("identity"), 0, OFFSET_END)]).values()
    deletion.result()
    [problem] = find_doctor_problems(deployment, monkeypatch, database=f"sqlite:///{deployment.directory / 'other.db'}")
    assert "another database" in problem
    assert "DRIFTWIRE_FOLD_CASE is False" in find_doctor_problems(deployment, monkeypatch, fold_case="false")[0]

    new_worker = deployment.start_worker(false_alarm_every="30d").wait_until_ready()
    assert "the running workers differ in DRIFTWIRE_FALSE_ALARM_EVERY." in new_worker.read_log()
    [problem] = find_doctor_problems(deployment, monkeypatch, false_alarm_every="30d")
    assert "differ in DRIFTWIRE_FALSE_ALARM_EVERY;" in problem
    records = [("predictions", record) for record in make_predictions([1.0] * 20)]
    deployment.produce_records([*records[:10], ("predictions", b"invalid")])
    old_worker.wait_until_processed(10)
    assert (new_worker.get_metric("driftwire_standby"), new_worker.get_metric("driftwire_shards")) == (1, 0)

    assert old_worker.stop() == 0
    deployment.produce_records(records[10:])
    new_worker.wait_until_processed(10)
    assert new_worker.get_metric("driftwire_standby") == 0
    assert new_worker.stop() == 0
    assert read_stored_rows(deployment.database)["models"]["m", ""]["records"] == 20

    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)  # as `head` does once it has its line
    result = subprocess.run(
        [DRIFTWIRE, "dead-letters"], env=deployment.build_environment(), stdout=write_descriptor, stderr=subprocess.PIPE
    )
    os.close(write_descriptor)
    assert (result.returncode, result.stderr) == (141, b"")
