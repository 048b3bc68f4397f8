"""From input topics to alerts, SQL rows and metrics."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.end_to_end.harness import DRIFTWIRE, Deployment, parse_json_lines, read_stored_rows
from tests.services.server import wait_until
from tests.streams import generate_margins, generate_mixed_stream, make_predictions, write_input_files, write_lines


def send_predictions(deployment, file_name, predictions, command="send"):
    deployment.run_command(command, "--predictions", write_lines(deployment.directory / file_name, predictions))


def list_incidents(deployment, *options):
    return parse_json_lines(deployment.run_command("incidents", "--json", *options).stdout)


def list_listening_addresses(pid):
    """Return the local addresses of a process's listening TCP sockets, in the hexadecimal form of /proc/net/tcp."""
    listen_state = "0A"
    open_files = {str(path.readlink()) for path in Path(f"/proc/{pid}/fd").iterdir()}
    table_paths = [path for path in map(Path, ("/proc/net/tcp", "/proc/net/tcp6")) if path.exists()]
    addresses = []
    for table_path in table_paths:
        for line in table_path.read_text().splitlines()[1:]:
            fields = line.split()
            local_address, state, inode = fields[1], fields[3], fields[9]
            if state == listen_state and f"socket:[{inode}]" in open_files:
                addresses.append(local_address)
    return addresses


def test_kcat_produces_both_streams_and_consumes_alerts(kafka_deployment, program):
    deployment = kafka_deployment
    kcat = [program("kcat"), "-q", "-b", deployment.broker]
    worker = deployment.start_worker().wait_until_ready()
    all_records = generate_mixed_stream(1, 3000, models=1, corpora=1)
    records = [(stream, record) for stream, record in all_records if stream != "labels"]
    for stream, topic_suffix in (("documents", "documents"), ("predictions", "classifier-outputs")):
        lines = "".join(json.dumps(record) + "\n" for record_stream, record in records if record_stream == stream)
        subprocess.run([*kcat, "-P", "-t", deployment.get_topic(topic_suffix)], input=lines, text=True, check=True)
    worker.wait_until_processed(len(records))

    consume_command = [*kcat, "-C", "-e", "-J", "-t", deployment.get_topic("alerts")]
    messages = parse_json_lines(subprocess.check_output(consume_command, text=True))
    events = [json.loads(message["payload"]) for message in messages]
    opened = [event["data"] for event in events if event["type"] == "driftwire.incident.opened"]
    assert {(data["kind"], data["model"] or data["concept"]) for data in opened} == {
        ("margin", "model-0"),
        ("concept", "Jaguar"),
    }
    assert [message["key"] for message in messages] == [event["data"]["incident"] for event in events]
    assert messages[0]["headers"] == ["content-type", "application/cloudevents+json; charset=UTF-8"]

    tables = read_stored_rows(deployment.database)
    assert {incident_id for (incident_id,) in tables["incidents"]} == {data["incident"] for data in opened}
    assert len(tables["margin_windows"]) == 3000 // 250
    assert any(key[1] == "Jaguar" for key in tables["concept_windows"])
    metrics_text = worker.http_get("/metrics").body
    assert worker.get_metric("driftwire_alerts_total", kind="concept", change="opened") == 1
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics_text, text=True, check=True)


def test_a_second_worker_takes_over_when_the_first_is_killed(deployment):
    records = generate_mixed_stream(2, 2500, models=6)
    midpoint = len(records) // 2
    deployment.run_command("send", *write_input_files(deployment.directory, records[:midpoint][::-1]))
    workers = [deployment.start_worker().wait_until_ready(), deployment.start_worker()]
    wait_until(lambda: [worker.get_metric("driftwire_shards", lane="margins") for worker in workers] == [2, 2])
    deployment.run_command("send", *write_input_files(deployment.directory, records[midpoint:]))
    workers[0].kill()
    deployment.assert_results(deployment.run_replay(records))
    assert "OPENED" in deployment.run_command("alerts").stdout


def test_a_subscriber_follows_the_alerts_while_old_windows_expire(deployment):
    deployment.start_worker(retention="5s").wait_until_ready()
    predictions = make_predictions(generate_margins(3, (1000, 4), (250, 1)))
    command = [DRIFTWIRE, "alerts", "--follow", "--json"]
    with subprocess.Popen(command, env=deployment.build_environment(), stdout=subprocess.PIPE) as subscriber:
        deployment.produce_records(("predictions", record, 0) for record in predictions)
        first_line = subscriber.stdout.readline()
        subscriber.kill()
    assert json.loads(first_line)["subject"] == "m"
    wait_until(lambda: list(read_stored_rows(deployment.database)["margin_windows"]) == [("m", "", 4)])


def test_a_restart_resumes_from_the_checkpoint_and_duplicates_count_once(deployment):
    predictions = make_predictions(generate_margins(3, (3000, 4), (500, 1)))
    send_predictions(deployment, "first.jsonl", predictions[:2000])
    worker = deployment.start_worker()
    worker.wait_until_processed(2000)
    assert worker.stop() == 0

    send_predictions(deployment, "second.jsonl", predictions[1900:])
    worker = deployment.start_worker()
    deployment.assert_results(deployment.run_replay([("predictions", record) for record in predictions]))
    assert worker.get_metric("driftwire_processed_records_total") == 1600


def test_backfill_builds_state_and_stores_incidents_without_alerts(deployment):
    archived = make_predictions(generate_margins(4, (1000, 4), (400, 1), (3000, 4)))
    live = make_predictions(generate_margins(5, (150, 1)), first=len(archived))
    worker = deployment.start_worker().wait_until_ready()
    send_predictions(deployment, "archive.jsonl", archived, command="backfill")
    worker.wait_until_processed(len(archived))
    assert [row["backfilled"] for row in read_stored_rows(deployment.database)["incidents"].values()] == [True]
    assert deployment.read_alerts() == []

    # `live` is shorter than a warm-up, so its drift is detectable only with the backfilled baseline.
    send_predictions(deployment, "live.jsonl", live)
    worker.wait_until_processed(len(archived) + len(live))
    assert deployment.read_alerts()[0]["type"] == "driftwire.incident.opened"


def test_ack_mute_and_accept_survive_a_restart(deployment):
    send_predictions(deployment, "predictions.jsonl", make_predictions(generate_margins(6, (1000, 4), (300, 1))))
    worker = deployment.start_worker()
    worker.wait_until_processed(1300)

    (incident,) = list_incidents(deployment)
    assert worker.get_metric("driftwire_incident_open", incident=incident["id"]) == 1
    deployment.run_command("ack", incident["id"], "--by", "night shift")
    deployment.run_command("mute", "m", "--for", "1h", "--note", "retraining")
    wait_until(lambda: list_incidents(deployment)[0]["muted_until"])
    worker.kill()

    worker = deployment.start_worker().wait_until_ready()
    assert "muted" in deployment.run_command("incidents").stdout
    assert worker.get_metric("driftwire_open_incidents") == 0
    deployment.run_command("unmute", "m")
    worker.wait_until(lambda: worker.get_metric("driftwire_open_incidents") == 1)
    deployment.run_command("accept", incident["id"], "--by", "day shift")
    wait_until(lambda: deployment.read_alerts()[-1]["type"] == "driftwire.incident.resolved")
    assert list_incidents(deployment) == []
    assert worker.get_metric("driftwire_open_incidents") == 0
    (resolved_incident,) = list_incidents(deployment, "--all")
    assert resolved_incident["acknowledged_by"] == "night shift"
    assert resolved_incident["resolution"] == "Accepted as the new normal by day shift."
    action_rows = read_stored_rows(deployment.database)["operator_actions"].values()
    assert sorted(row["action"] for row in action_rows if row["incident"]) == ["accept", "ack", "mute", "unmute"]
    assert "already resolved" in deployment.run_command("ack", incident["id"], check=False).stderr
    assert "no incident, model" in deployment.run_command("ack", "margin-000000000000", check=False).stderr


def test_silence_and_a_surge_of_rejections_open_feed_incidents(deployment):
    worker = deployment.start_worker(silence="2s").wait_until_ready()
    corpus = '"} 1\n# </script>\\=1+1'  # must be escaped in a metric label
    predictions = [("predictions", record) for record in make_predictions([1.0] * 10)]
    documents = [("documents", {"corpus": corpus, "concepts": ["a"]})] * 10 + [("documents", "hello")] * 30
    deployment.produce_records(predictions + documents)
    worker.wait_until(lambda: worker.get_metric("driftwire_open_incidents", kind="feed") == 3)
    problems = {event["subject"]: event["data"]["explanation"]["problem"] for event in deployment.read_alerts()}
    assert problems == {"m": "silence", corpus: "silence", deployment.get_topic("documents"): "rejections"}
    assert worker.get_metric("driftwire_incident_open", subject=corpus) == 1
    deployment.produce_records([("predictions", record) for record in make_predictions([1.0], first=10)])
    worker.wait_until(lambda: worker.get_metric("driftwire_alerts_total", kind="feed", change="resolved") == 1)


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads Linux's socket table")
def test_only_the_metrics_port_listens_and_only_on_loopback(broker, tmp_path):
    with Deployment(broker, f"sqlite:///{tmp_path / 'results.db'}", tmp_path) as deployment:
        worker = deployment.start_worker().wait_until_ready()
        metrics_port = int(worker.get_metrics_address().split(":")[1])
        loopback_hex = "0100007F"
        assert list_listening_addresses(worker.process.pid) == [f"{loopback_hex}:{metrics_port:04X}"]
        assert worker.http_get("/healthz").status == 200
