"""A database that is restored from a backup, and the `delete` command."""

import asyncio
from contextlib import contextmanager

import msgspec
import sqlalchemy as sa

from driftwire.agents.kafka.reader import read_topic
from driftwire.agents.kafka.topics import Topics
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import KafkaOptions
from driftwire.agents.worker.checkpoints import CompressedState, Manifest, decompress_state
from tests.end_to_end.harness import Deployment, read_stored_rows
from tests.streams import START, generate_mixed_stream

STEP_COUNT = 2500


@contextmanager
def connect_tables(url):
    engine = sa.create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
    with engine.begin() as connection:
        metadata = sa.MetaData()
        metadata.reflect(connection)
        yield connection, metadata.tables
    engine.dispose()


def back_up_database(url):
    with connect_tables(url) as (connection, tables):
        return {name: connection.execute(table.select()).mappings().all() for name, table in tables.items()}


def restore_database(url, backup):
    with connect_tables(url) as (connection, tables):
        for name, rows in backup.items():
            connection.execute(tables[name].delete())
            if rows:
                connection.execute(tables[name].insert(), rows)


def read_checkpoints(deployment):
    """Return every checkpoint that the changelogs hold, decompressed."""

    async def read_records(topic):
        return [record async for record in read_topic(options, topic.name, topic.partition_count)]

    options = KafkaOptions(broker=deployment.broker, topic_prefix=deployment.topic_prefix)
    states = []
    for spec in get_monitor_specs():
        records = asyncio.run(read_records(Topics(options).get_changelog(spec.name)))
        values = {record.key.decode(): record.value for record in records if record.value}
        manifests = [msgspec.json.decode(value, type=Manifest) for key, value in values.items() if "manifest" in key]
        for manifest in manifests:
            data = b"".join(values[key] for key in manifest.chunk_keys)
            states.append(bytes(decompress_state(CompressedState(data, manifest.uncompressed_size))))
    return states


def select_steps(records, start, end):
    return [pair for pair in records if START + 60 * start <= pair[1]["timestamp"] < START + 60 * end]


def get_open_incidents(tables):
    return {key: (row["severity"], row["summary"]) for key, row in tables["incidents"].items() if not row["resolved"]}


def test_a_restored_database_is_noticed_and_its_incidents_are_rewritten(broker, database, tmp_path):
    records = generate_mixed_stream(0, STEP_COUNT)
    with Deployment(broker, database, tmp_path, partitions=1, checkpoint_every="1s") as deployment:

        def wait_for_one_gap_incident(worker):
            worker.wait_until(lambda: get_open_incidents(read_stored_rows(database)) == expected_incidents)
            worker.wait_until(lambda: worker.get_metric("driftwire_alerts_total", kind="feed") or has_reported)
            [alert] = [alert["data"] for alert in deployment.read_alerts() if alert["data"]["kind"] == "feed"]
            assert (alert["severity"], alert["explanation"]["problem"]) == ("warning", "database")
            assert alert["explanation"]["start"] < alert["explanation"]["end"]

        worker = deployment.start_worker().wait_until_ready()
        deployment.produce_records(early_records := select_steps(records, 0, 1500))
        deployment.assert_results(early := deployment.run_replay(early_records))
        backup = back_up_database(database)
        deployment.produce_records(select_steps(records, 1500, 2 * STEP_COUNT))
        deployment.assert_results(expected := deployment.run_replay(records))
        expected_incidents, early_incidents = get_open_incidents(expected.tables), get_open_incidents(early.tables)
        assert expected_incidents.keys() - early_incidents and early_incidents.keys() - expected_incidents

        has_reported = False
        restore_database(database, backup)
        wait_for_one_gap_incident(worker)

        has_reported = True
        assert worker.stop() == 0
        restore_database(database, backup)
        assert "backup" in (result := deployment.run_command("doctor", check=False)).stdout
        assert result.returncode == 1
        wait_for_one_gap_incident(deployment.start_worker())


def test_delete_removes_a_subject_from_the_database_the_metrics_and_the_state(kafka, broker, database, tmp_path):
    records = select_steps(generate_mixed_stream(0, STEP_COUNT), 0, 1500)
    with Deployment(broker, database, tmp_path, partitions=1, checkpoint_every="1s") as deployment:

        def is_stored(name):
            tables = read_stored_rows(database)
            del tables["operator_actions"]
            return name in repr(tables)

        def is_checkpointed(name):
            return any(name.encode() in state for state in read_checkpoints(deployment))

        worker = deployment.start_worker().wait_until_ready()
        deployment.produce_records(records)
        deployment.assert_results(expected := deployment.run_replay(records))
        assert "model-1" in worker.http_get("/metrics").body
        worker.wait_until(lambda: is_checkpointed("model-1") and is_checkpointed("corpus-1"))
        assert "no model is called 'x'" in deployment.run_command("delete", "--model", "x", check=False).stderr
        assert (
            "stop them all"
            in deployment.run_command("reshard", "--shards", 2, check=False, session_timeout="1s").stderr
        )

        assert deployment.run_command("delete", "--model", "model-1").stdout == "Deleted the model model-1.\n"
        assert not is_stored("model-1")
        assert "model-1" not in worker.http_get("/metrics").body
        assert worker.stop() == 0
        assert "No worker is running" in deployment.run_command("delete", "--corpus", "corpus-1").stdout
        assert not is_stored("corpus-1")
        deployment.start_worker().wait_until(lambda: not is_checkpointed("model-1") and not is_checkpointed("corpus-1"))

        for table, rows in read_stored_rows(database).items():
            kept_rows = {
                key: row
                for key, row in expected.tables[table].items()
                if not {"model-1", "corpus-1"} & {row.get("model"), row.get("corpus")}
            }
            assert table in ("operator_actions", "incident_events") or rows == kept_rows
        resolutions = {alert["data"]["resolution"] for alert in deployment.read_alerts()}
        assert any(resolution and resolution.startswith("Deleted by") for resolution in resolutions)
