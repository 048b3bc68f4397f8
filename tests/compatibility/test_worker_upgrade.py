"""The current worker continues from a released worker's topics, offsets and database."""

import lzma
from contextlib import suppress

from tests.compatibility import worker_phases
from tests.compatibility.kafka_archive import import_group, read_archive
from tests.compatibility.results import RELEASES, assert_same_values, find_differences, read_tables
from tests.compatibility.scenarios import build_mixed_scenario
from tests.compatibility.test_checkpoints import continue_released_worker
from tests.end_to_end.harness import Deployment


def test_a_released_worker_s_state_and_database_continue(kafka, tmp_path):
    release, database_path = RELEASES[-1], tmp_path / "driftwire.db"
    (tmp_path / "without_broker").mkdir()
    _, expected = continue_released_worker(
        tmp_path / "without_broker"
    )  # which test_checkpoints compares with the release
    database_path.write_bytes(lzma.decompress((release / "worker_database.sqlite.xz").read_bytes()))
    kafka.start()
    import_group(kafka.address, worker_phases.TOPIC_PREFIX, read_archive(release / "worker_topics.msgpack.xz"))
    build_mixed_scenario().write_settings(tmp_path)

    with Deployment(kafka.address, f"sqlite:///{database_path}", tmp_path, **worker_phases.SETTINGS) as deployment:
        record_count = worker_phases.send_records(deployment, worker_phases.REMAINING)
        worker = deployment.start_worker()
        worker.wait_until_processed(record_count)
        with suppress(TimeoutError):  # the assertion below lists the differences
            worker.wait_until(lambda: not any(find_differences(read_tables(database_path), expected)), 60)
        assert worker.stop() == 0
        assert_same_values(read_tables(database_path), expected)
        alerts = {alert["id"]: alert for alert in deployment.read_alerts() if alert["data"]["kind"] != "feed"}
        assert_same_values(
            alerts, {key: row["event"] for key, row in expected["incident_events"].items() if row["published"]}
        )
