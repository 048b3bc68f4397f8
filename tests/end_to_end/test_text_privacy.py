"""Each text holds a unique word that starts with `canary`. Nothing that driftwire writes may hold one."""

import asyncio
import json
import struct
from collections import defaultdict

import sqlalchemy as sa

from driftwire.agents.kafka.connection import connect_admin
from driftwire.agents.kafka.reader import read_topic
from driftwire.agents.kafka.topics import fetch_partition_counts
from driftwire.agents.settings import KafkaOptions
from driftwire.agents.store.database import open_database
from driftwire.agents.worker.checkpoints import CompressedState, decompress_state
from tests.agents.command_line import get_json_output, get_output
from tests.text_streams import generate_text_predictions

CANARY = b"canary"
EMBEDDING = [0.1 * index + 0.013 for index in range(8)]
COUNT, RESTART_INDEX = 4000, 3010
CHANGE = range(3000, COUNT)


def read_topics(deployment):
    """Return the records of each of the deployment's topics, by suffix."""

    async def read_all():
        options, prefix = KafkaOptions(broker=deployment.broker), deployment.get_topic("")
        async with connect_admin(options) as admin:
            partition_counts = await fetch_partition_counts(admin)
        return {
            topic.removeprefix(prefix): [record async for record in read_topic(options, topic, partition_count)]
            for topic, partition_count in partition_counts.items()
            if topic.startswith(prefix) and "concepts" not in topic
        }

    return asyncio.run(read_all())


def decompress_checkpoints(changelog_records):
    values = {record.key.decode(): record.value for record in changelog_records if record.value}
    manifests = [json.loads(value) for key, value in values.items() if key.endswith("/manifest")]
    return [
        bytes(decompress_state(CompressedState(b"".join(values[key] for key in each["pieces"]), each["size"])))
        for each in manifests
        if values.keys() >= set(each["pieces"])
    ]


def dump_database(url):
    engine, metadata = open_database(url), sa.MetaData()
    metadata.reflect(engine)
    with engine.connect() as connection:
        rows = [tuple(row) for table in metadata.tables.values() for row in connection.execute(table.select())]
    engine.dispose()
    return repr(rows).encode()


def test_no_text_is_stored_and_explain_reads_it_from_the_topic(kafka_deployment, monkeypatch):
    deployment, outputs = kafka_deployment, defaultdict(bytes)
    predictions = generate_text_predictions(0, COUNT, topic=CHANGE, low_confidence=CHANGE)
    predictions[RESTART_INDEX - 1]["embedding"] = EMBEDDING
    records = [("predictions", record) for record in predictions]

    def collect_outputs(worker):
        outputs["metrics"] += worker.http_get("/metrics").body.encode()
        assert worker.stop() == 0
        outputs["logs"] += worker.read_log().encode()
        topics = read_topics(deployment)
        outputs["checkpoints"] += b"".join(decompress_checkpoints(topics["margins-state"]))
        for suffix, topic_records in topics.items():
            outputs[suffix] += b"".join(record.value or b"" for record in topic_records)

    # The first worker's lateness releases nothing, so the second must decrypt the records that the first has logged.
    deployment.settings |= {"partitions": 1, "shards": 1}
    worker = deployment.start_worker(lateness="1h").wait_until_ready()
    deployment.produce_records([*records[:RESTART_INDEX], ("predictions", b'{"text": "canary in invalid JSON')])
    worker.wait_until(lambda: worker.get_metric("driftwire_held_records") == RESTART_INDEX)
    outputs["shard log"] = b"".join(record.value for record in read_topics(deployment)["margins-shards"])
    collect_outputs(worker)

    worker = deployment.start_worker().wait_until_ready()
    deployment.produce_records(records[RESTART_INDEX:])
    expected = deployment.run_replay(records)
    deployment.assert_results(expected)
    assert {alert["data"]["kind"] for alert in expected.alerts_by_id.values()} == {"input", "margin"}
    collect_outputs(worker)

    for name, value in deployment.build_environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(deployment.directory)
    get_output("report")
    outputs["database"] = dump_database(deployment.database)
    for path in [deployment.directory / "report.html", *deployment.directory.glob("replay-*/*")]:
        outputs[str(path)] = path.read_bytes()
    assert b"p3009" in outputs["shard log"] and b"router" in outputs["checkpoints"]
    assert {name for name, data in outputs.items() if CANARY in data} == {"classifier-outputs", "dead-letters"}
    assert not any(struct.pack("<8f", *EMBEDDING) in outputs[name] for name in ("shard log", "margins-shards"))

    examples = [each for examples in get_json_output("explain", "router")["examples"].values() for each in examples]
    text_by_id = {record["id"]: record["text"] for record in predictions}
    assert examples and all(example["excerpt"] == text_by_id[example["id"]] for example in examples)

    get_output("export", "router", "--out", "export.jsonl")
    export = deployment.directory / "export.jsonl"
    export.write_text(export.read_text().replace('"label":null', '"label":"positive"', 150))
    assert get_json_output("send", "--labels", export)["unlabelled"] == 50
    sent = b"".join(record.value for record in read_topics(deployment)["labels"])
    assert CANARY in export.read_bytes() and CANARY not in sent and sent.count(b"driftwire_sample") == 150
