"""Invalid records, compression, transactions, skewed partitions, and truncated or recreated topics."""

import base64
import json
import os
from random import Random

from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from driftwire.agents.kafka.compression import MAX_DECOMPRESSED_BYTES
from tests.agents.kafka.raw_batches import compress_zeros, encode_batch, generate_log
from tests.end_to_end.harness import WorkerProcess, parse_json_lines, read_stored_rows
from tests.services.server import wait_until
from tests.streams import START, generate_margins, make_predictions


def run_admin_operation(deployment, method_name, *arguments):
    client = AdminClient({"bootstrap.servers": deployment.broker})
    for future in getattr(client, method_name)(*arguments).values():
        future.result()


def fetch_committed_offset(deployment, topic):
    """Return the workers' committed offset on partition 0."""
    consumer = Consumer({"bootstrap.servers": deployment.broker, "group.id": deployment.topic_prefix})
    (partition,) = consumer.committed([TopicPartition(topic, 0)], timeout=30)
    consumer.close()
    return partition.offset


def read_dead_letters(deployment):
    return parse_json_lines(deployment.run_command("dead-letters", "--json").stdout)


def test_invalid_records_become_dead_letters_and_processing_continues(deployment):
    topic = deployment.get_topic("classifier-outputs")
    worker = deployment.start_worker().wait_until_ready()
    valid = make_predictions([1.0, 2.0])
    without_model = {"timestamp": START + 5, "margin": 0.5}
    future_dated = valid[0] | {"id": "future", "timestamp": "2099-01-01T00:00:00Z"}
    invalid = [
        b"hello",
        b'{"id": "\xff"}',
        b"[]",
        json.dumps(future_dated).encode(),
        json.dumps(without_model).encode(),
    ]
    deployment.produce_records(("predictions", value, 0) for value in [valid[0], *invalid, None])
    worker.wait_until_processed(1)
    deployment.produce_records(("predictions", value, 0) for value in [valid[1], None])
    worker.wait_until_processed(2)
    wait_until(lambda: fetch_committed_offset(deployment, topic) == 9)

    dead_letters = read_dead_letters(deployment)
    assert sorted(base64.b64decode(record["original"]) for record in dead_letters) == sorted(invalid)
    assert {record["origin"] for record in dead_letters} == {f"{topic}/0/{offset}" for offset in range(1, 6)}
    assert len({record["reason"] for record in dead_letters}) == 5
    assert worker.get_metric("driftwire_rejected_records_total") == 5
    assert worker.get_metric("driftwire_tombstones_total") == 2
    assert worker.get_metric("driftwire_irregular_records_total", reason="late") == 0
    doctor_result = deployment.run_command("doctor", check=False)
    assert doctor_result.returncode == 1
    assert "5 of the latest 9 records are rejected" in doctor_result.stdout

    # The `model` setting makes `without_model` valid. Resent twice, it counts once, although it has no id.
    assert worker.stop() == 0
    worker = deployment.start_worker(model="m")
    for _ in range(2):
        resend_result = deployment.run_command("dead-letters", "--resend", "--json", model="m")
        assert json.loads(resend_result.stdout)["sent"] == 1
    worker.wait_until_processed(2)
    assert worker.stop() == 0
    assert read_stored_rows(deployment.database)["models"]["m", ""]["records"] == 3


def test_records_that_exceed_limits_are_rejected_and_processing_continues(kafka_deployment):
    deployment = kafka_deployment
    max_message_bytes = 20_000_000
    topic = NewTopic(
        deployment.get_topic("classifier-outputs"), 1, config={"max.message.bytes": str(max_message_bytes)}
    )
    run_admin_operation(deployment, "create_topics", [topic])
    worker = deployment.start_worker().wait_until_ready()
    valid, template = make_predictions([1.0, None])
    oversized = [
        template | {"text": "x" * 10**7},
        b"[" * 10_000,
        template | {"id": "x" * 1000, "scores": [[0.1]] * 10_000},
    ]
    overlong_mute = {"action": "mute", "model": "m", "duration": "9999y"}
    deployment.produce_records(
        [("commands", overlong_mute), *(("predictions", value) for value in [*oversized, valid])],
        {"message.max.bytes": max_message_bytes},
    )
    worker.wait_until_processed(1)
    dead_letters = read_dead_letters(deployment)
    assert sorted(record["truncated"] for record in dead_letters) == [False, False, False, True]
    assert all("limit" in record["reason"] for record in dead_letters)


def test_a_monitor_exception_suspends_one_model(deployment):
    (deployment.directory / "sitecustomize.py").write_text(
        "from driftwire.models.margins.monitor import MarginMonitor\n"
        "process_batch = MarginMonitor.process_batch\n"
        "MarginMonitor.process_batch = lambda self, batch: (\n"
        "    1 / 0 if 'faulty' in batch['model'].to_pylist() else process_batch(self, batch)\n"
        ")\n"
    )
    margins = generate_margins(1, (1000, 4), (100, 1))
    deployment.produce_records(
        ("predictions", each) for model in ("faulty", "m") for each in make_predictions(margins, model)
    )
    environment = deployment.build_environment() | {"PYTHONPATH": str(deployment.directory)}
    worker = WorkerProcess(deployment.directory, environment)
    deployment.workers.append(worker)
    worker.wait_until_ready().wait_until_processed(2 * len(margins))
    worker.wait_until(lambda: len({alert["subject"] for alert in deployment.read_alerts()}) == 2)
    kinds = {(alert["subject"], alert["data"]["kind"]) for alert in deployment.read_alerts()}
    assert kinds == {("faulty", "feed"), ("m", "margin")}
    assert worker.read_log().count("Traceback") == 1


def test_every_compression_codec_and_only_committed_transactions_are_read(kafka_deployment):
    deployment = kafka_deployment
    documents_topic = NewTopic(deployment.get_topic("documents"), 1, config={"compression.type": "zstd"})
    run_admin_operation(deployment, "create_topics", [documents_topic])
    worker = deployment.start_worker().wait_until_ready()
    deployment.produce_records([("documents", {"concepts": ["a", "b"]})] * 100)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        predictions = make_predictions([1.0] * 100, model=codec)
        deployment.produce_records([("predictions", record) for record in predictions], {"compression.type": codec})

    producer = Producer(
        {"bootstrap.servers": deployment.broker, "transactional.id": deployment.topic_prefix, "log_level": 0}
    )
    producer.init_transactions(60)
    for model, end_transaction in (("committed", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        for record in make_predictions([1.0] * 100, model):
            producer.produce(deployment.get_topic("classifier-outputs"), json.dumps(record), partition=1)
        producer.flush(60)
        end_transaction(60)
    # Partition 1 ends with aborted records and their control marker, which must not stall the watermark.
    predictions = make_predictions([1.0] * 100, "after", first=1000)
    deployment.produce_records([("predictions", record, 2) for record in predictions])
    worker.wait_until_processed(700)
    assert worker.stop() == 0
    model_rows = read_stored_rows(deployment.database)["models"]
    record_counts = {model: row["records"] for (model, _), row in model_rows.items()}
    assert record_counts == dict.fromkeys(["gzip", "snappy", "lz4", "zstd", "committed", "after"], 100)


def test_a_backlog_on_one_partition_is_merged_in_event_time_order(kafka_deployment):
    """Partition 0 takes several fetches to read, partitions 1 and 2 take one, and partition 3 is idle."""
    deployment = kafka_deployment
    run_admin_operation(deployment, "create_topics", [NewTopic(deployment.get_topic("classifier-outputs"), 4)])
    records = make_predictions(generate_margins(7, (9000, 4), (1000, 1)))
    partitioned_records = []
    for index, record in enumerate(records):
        partition = (0, 0, 1, 2)[index % 4]
        padding = {"padding": "x" * 1000} if partition == 0 else {}
        partitioned_records.append(("predictions", padding | record, partition))
    deployment.produce_records(partitioned_records)
    worker = deployment.start_worker()
    deployment.assert_results(deployment.run_replay([("predictions", record) for record in records]))
    assert worker.get_metric("driftwire_irregular_records_total", reason="late") == 0

    deployment.produce_records([("predictions", records[0] | {"id": "late"})])
    worker.wait_until_processed(len(records) + 1)
    assert worker.get_metric("driftwire_irregular_records_total", reason="late") == 1


def test_expired_input_is_counted_and_lost_state_is_reported(kafka_deployment):
    deployment = kafka_deployment
    input_topic = deployment.get_topic("classifier-outputs")
    deployment.produce_records(("predictions", record, 0) for record in make_predictions([1.0] * 50))
    run_admin_operation(deployment, "delete_records", [TopicPartition(input_topic, 0, 20)])
    worker = deployment.start_worker(shards=1)
    worker.wait_until_processed(30)
    assert worker.get_metric("driftwire_skipped_offsets_total") == 20
    assert worker.stop() == 0

    state_topic = deployment.get_topic("margins-state")
    run_admin_operation(deployment, "delete_records", [TopicPartition(state_topic, 0, OFFSET_END)])
    worker = deployment.start_worker(shards=1)
    assert worker.process.wait(120) == 1
    assert f"records are missing from {state_topic}" in worker.read_log()
    assert "Traceback" not in worker.read_log()


def read_topic_incidents(deployment):
    """Return the latest (severity, count) of each cause, and check that each has one incident."""
    alerts = [alert["data"] for alert in deployment.read_alerts() if alert["data"]["kind"] == "feed"]
    latest = {data["explanation"]["problem"]: (data["severity"], data["explanation"]["count"]) for data in alerts}
    assert len({data["incident"] for data in alerts}) == len(latest)
    return latest


def recreate_topic(deployment, topic, partition_count):
    run_admin_operation(deployment, "delete_topics", [topic])
    run_admin_operation(deployment, "create_topics", [NewTopic(topic, partition_count)])


def test_a_recreated_input_topic_is_read_exactly_once(kafka_deployment):
    """First with fewer partitions while the worker runs, then with more records while it is stopped."""
    deployment = kafka_deployment
    deployment.settings["checkpoint_every"] = "1s"
    topic = deployment.get_topic("classifier-outputs")
    predictions = make_predictions(generate_margins(3, (1000, 4), (300, 1)))

    def produce_predictions(start, end, partition_count):
        records = [("predictions", {"model": "without ids", "margin": 1}, 0)] * 10
        records += [("predictions", predictions[index], index % partition_count) for index in range(start, end)]
        deployment.produce_records(records)

    worker = deployment.start_worker().wait_until_ready()
    produce_predictions(0, 200, partition_count=4)
    worker.wait_until_processed(210)
    recreate_topic(deployment, topic, partition_count=2)
    produce_predictions(200, 500, partition_count=2)
    worker.wait_until_processed(520)
    assert worker.stop() == 0

    recreate_topic(deployment, topic, partition_count=3)
    produce_predictions(500, 1300, partition_count=3)
    worker = deployment.start_worker()
    worker.wait_until_processed(810)
    worker.wait_until(lambda: worker.get_metric("driftwire_open_incidents", kind="feed"))
    assert worker.get_metric("driftwire_irregular_records_total") == 0
    assert worker.stop() == 0
    assert read_topic_incidents(deployment) == {"recreated": ("warning", 0)}
    tables = read_stored_rows(deployment.database)
    assert tables["models"].pop(("without ids", ""))["records"] == 30
    expected = deployment.run_replay([("predictions", record) for record in predictions])
    assert expected.tables["incidents"]
    assert (tables["models"], tables["incidents"]) == (expected.tables["models"], expected.tables["incidents"])


def test_damaged_logs_stop_no_consumer_and_every_loss_is_an_incident(kafka, kafka_deployment):
    """The segment files are edited while the broker is stopped, since it accepts few of these batches from a client.

    Partitions 0 and 1 are truncated, as by an unclean leader election, and only the first grows past its old end.
    Partition 2 gets generated batches of every kind. Records of partition 3 expire.
    """
    deployment = kafka_deployment
    deployment.settings["checkpoint_every"] = "1s"
    topic = deployment.get_topic("classifier-outputs")

    def produce_predictions(partition, count):
        deployment.produce_records([("predictions", {"model": f"p{partition}", "margin": 1}, partition)] * count)

    def get_segment_path(topic, partition):
        return kafka.directory / "data" / f"{topic}-{partition}" / f"{0:020}.log"

    worker = deployment.start_worker().wait_until_ready()
    for partition in (0, 1):
        produce_predictions(partition, 5)
    retained_sizes = [get_segment_path(topic, partition).stat().st_size for partition in (0, 1)]
    for partition in (0, 1):
        produce_predictions(partition, 10)
    worker.wait_until_processed(30)
    assert worker.stop() == 0

    kafka.stop()
    for partition, size in enumerate(retained_sizes):
        os.truncate(get_segment_path(topic, partition), size)
    log = generate_log(Random(0), batch_count=150)
    log.append_batch([log.create_prediction()], payload=compress_zeros(MAX_DECOMPRESSED_BYTES + 1), is_readable=False)
    get_segment_path(topic, 2).write_bytes(log.data)
    for suffix in ("alerts", "dead-letters"):
        get_segment_path(deployment.get_topic(suffix), 0).write_bytes(encode_batch(0, [], is_control=True))
    kafka.start()
    produce_predictions(0, 20)
    produce_predictions(1, 3)
    produce_predictions(3, 10)
    run_admin_operation(deployment, "delete_records", [TopicPartition(topic, 3, 7)])
    deployment.produce_records([("predictions", "not JSON", 3)])

    worker = deployment.start_worker()
    worker.wait_until_processed(20 + 3 + 3 + len(log.records))
    worker.wait_until(lambda: worker.get_metric("driftwire_open_incidents", kind="feed") == 4)
    incidents = {
        "truncated": ("warning", 0),
        "expired": ("warning", 7),
        "unreadable": ("warning", len(log.unreadable_offsets)),
        "rejections": ("info", 1),
    }
    worker.wait_until(lambda: read_topic_incidents(deployment) == incidents)
    assert worker.stop() == 0
    tables = read_stored_rows(deployment.database)
    record_counts = {model: row["records"] for (model, _), row in tables["models"].items()}
    assert record_counts == {"p0": 35, "p1": 18, "p3": 3, "generated": len(log.records)}
    reasons = [dead_letter["reason"] for dead_letter in read_dead_letters(deployment)]
    assert sum("expands beyond the limit of 67,108,864 bytes" in reason for reason in reasons) == 1
    doctor_result = deployment.run_command("doctor", check=False)
    assert "records are rejected" in doctor_result.stdout
    assert "Traceback" not in doctor_result.stderr
