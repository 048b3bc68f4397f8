"""An unusable configuration gives a one-line error, with no traceback and no secret."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer

from tests.end_to_end.harness import Deployment, parse_json_lines
from tests.services.server import find_free_port, wait_until
from tests.streams import make_predictions, write_lines

SECRET = "hunter2-very-secret"


def capture_error(deployment, *arguments, **overrides):
    """Run a command that must fail, and return its single line of stderr."""
    result = deployment.run_command(*arguments, check=False, **overrides)
    assert result.returncode == 1
    (error_line,) = result.stderr.splitlines()
    assert SECRET not in error_line + result.stdout
    return error_line


def send_predictions(deployment, record_count):
    path = write_lines(deployment.directory / "predictions.jsonl", make_predictions([1.0] * record_count))
    deployment.run_command("send", "--predictions", path)


@pytest.mark.parametrize("command", ["worker", "alerts"])
def test_an_unreachable_broker_is_reported(tmp_path, command):
    address = f"127.0.0.1:{find_free_port()}"
    deployment = Deployment(address, "sqlite:///x.db", tmp_path)
    assert f"cannot reach the broker at {address}" in capture_error(deployment, command)
    assert not (tmp_path / "x.db").exists()


def test_an_unreachable_database_is_reported(deployment):
    address = f"127.0.0.1:{find_free_port()}/drift"
    url = f"postgresql://me:{SECRET}@{address}?sslpassword={SECRET}"
    assert address in capture_error(deployment, "worker", database=url)
    assert "DRIFTWIRE_DATABASE" in capture_error(deployment, "worker", database=f"host=db password={SECRET}")


def test_a_rejected_group_join_is_reported(kafka_deployment):
    worker = kafka_deployment.start_worker(session_timeout="2h")  # Kafka's default maximum is 30 minutes
    assert worker.process.wait(30) == 1
    last_line = worker.read_log().splitlines()[-1]
    assert "InvalidSessionTimeoutError" in last_line
    assert "DRIFTWIRE_SESSION_TIMEOUT" in last_line


def test_a_consumer_group_that_another_program_uses_is_reported(kafka_deployment):
    deployment = kafka_deployment
    other_consumer = Consumer({"bootstrap.servers": deployment.broker, "group.id": deployment.topic_prefix})
    send_predictions(deployment, record_count=1)
    other_consumer.subscribe([deployment.get_topic("classifier-outputs")])
    with closing(other_consumer):
        wait_until(lambda: other_consumer.poll(0.1) or other_consumer.assignment())
        worker = deployment.start_worker()
        assert worker.process.wait(30) == 1
    assert "another program uses its consumer group" in worker.read_log().splitlines()[-1]


def test_a_worker_whose_settings_conflict_with_the_group_does_not_start(deployment):
    worker = deployment.start_worker().wait_until_ready()
    checks = json.loads(deployment.run_command("doctor", "--json").stdout)
    statuses = {check["name"]: check["status"] for check in checks}
    assert {statuses[name] for name in ("settings", "database", "broker", "topics", "state")} == {"ok"}
    other_prefix = f"{deployment.topic_prefix}-other"
    assert "another database" in capture_error(deployment, "worker", database="sqlite:///other.db")
    assert "holds the results of another" in capture_error(deployment, "worker", topic_prefix=other_prefix)
    assert "DRIFTWIRE_SHARDS is 2" in capture_error(deployment, "worker", shards=2)
    assert "DRIFTWIRE_FOLD_CASE is False" in capture_error(deployment, "worker", fold_case="false")
    assert "DRIFTWIRE_METRICS" in capture_error(deployment, "worker", metrics=worker.get_metrics_address())
    assert "DRIFTWIRE_FOLD_CASE" in deployment.run_command("doctor", check=False, fold_case="false").stdout


@pytest.mark.parametrize("mechanism", ["mutual TLS", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_tls_and_sasl(kafka, deployment, mechanism):
    if mechanism == "mutual TLS":
        settings = {"broker": kafka.mutual_ssl_address, "security_protocol": "SSL"}
        settings |= {"tls_certificate": kafka.client_certificate, "tls_key": kafka.client_key}
    else:
        settings = {"broker": kafka.sasl_address, "security_protocol": "SASL_SSL", "sasl_mechanism": mechanism}
        settings |= {"sasl_username": kafka.user, "sasl_password": kafka.password}
    deployment.settings |= settings | {"tls_ca": kafka.ca_file}
    worker = deployment.start_worker(log_level="debug", log_format="json")
    send_predictions(deployment, record_count=10)
    worker.wait_until_processed(10)
    assert kafka.password not in worker.read_log()
    assert "Ready" in [entry["message"] for entry in parse_json_lines(worker.read_log())]
    if mechanism == "mutual TLS":
        assert "certificate verify failed" in capture_error(deployment, "alerts", tls_ca="")
    else:
        assert "Authentication failed" in capture_error(deployment, "alerts", sasl_password=SECRET)
