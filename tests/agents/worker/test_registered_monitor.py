"""A worker runs any monitor that is registered before start-up."""

import shutil
from pathlib import Path

import pytest

from tests.end_to_end.harness import Deployment
from tests.streams import make_predictions


@pytest.fixture
def deployment(broker, tmp_path, monkeypatch):
    """Each of its processes registers the third monitor as Python starts."""
    shutil.copy(Path(__file__).with_name("zero_margin_monitor.py"), tmp_path / "sitecustomize.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Deployment(broker, f"sqlite:///{tmp_path / 'driftwire.db'}", tmp_path, lateness="300ms") as deployment:
        deployment.needs_subprocesses = True
        yield deployment


def test_a_third_monitor_gets_shards_checkpoints_metrics_alerts_and_pinned_settings(deployment):
    records = [("predictions", record) for record in make_predictions([1.0] * 14 + [0.0])]
    worker = deployment.start_worker().wait_until_ready()
    assert worker.get_metric("driftwire_shards", lane="zeros") == 4
    deployment.produce_records(records[:10])
    worker.wait_until_processed(2 * 10)
    assert worker.get_metric("driftwire_processed_records_total", lane="zeros") == 10
    assert worker.get_metric("driftwire_processed_records_total", lane="margins") == 10
    assert worker.stop() == 0

    worker = deployment.start_worker()
    deployment.produce_records(records[10:])
    worker.wait_until(lambda: worker.get_metric("driftwire_alerts_total", kind="zero-margin", change="opened"))
    assert worker.get_metric("driftwire_checkpoint_size_bytes", lane="zeros") > 0
    assert worker.get_metric("driftwire_open_incidents", kind="zero-margin") == 1
    [alert] = deployment.read_alerts()
    assert alert["data"]["summary"] == "Record 15 has a margin of zero."

    deployment.run_command("accept", alert["data"]["incident"], database="sqlite:///missing.db")
    worker.wait_until(lambda: worker.get_metric("driftwire_alerts_total", kind="zero-margin", change="resolved"))
    assert "DRIFTWIRE_ZERO_TOLERANCE is 0.5" in deployment.run_command("doctor", check=False, zero_tolerance=0.5).stdout


def test_two_monitors_of_one_stream_open_each_feed_incident_once(deployment):
    worker = deployment.start_worker(silence="1s").wait_until_ready()
    valid_records = make_predictions([1.0] * 10)
    deployment.produce_records(("predictions", value) for value in [*valid_records, *["not JSON"] * 30])
    worker.wait_until_processed(2 * 10)
    worker.wait_until(lambda: worker.get_metric("driftwire_open_incidents", kind="feed", severity="warning") >= 2)
    openings = [alert for alert in deployment.read_alerts() if alert["type"].endswith("opened")]
    # A tick between two fetches can first open an `info` incident for the rejections so far.
    problems = [alert["data"]["explanation"]["problem"] for alert in openings if alert["data"]["severity"] != "info"]
    assert sorted(problems) == ["rejections", "silence"]
    assert worker.get_metric("driftwire_open_incidents", kind="feed") == 2
    assert worker.get_metric("driftwire_rejected_records_total") == 30
