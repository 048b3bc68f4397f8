import os
import signal
import subprocess

import pytest

from tests.end_to_end.harness import DRIFTWIRE, parse_json_lines
from tests.services.server import wait_until


def has_process_group_exited(group_id):
    try:
        os.killpg(group_id, 0)
    except ProcessLookupError:
        return True
    return False


def test_the_demo_detects_the_drift_in_its_scenario(tmp_path):
    environment = os.environ | {"DRIFTWIRE_FALSE_ALARM_EVERY": "invalid, but the demo ignores it"}
    stdout = subprocess.check_output([DRIFTWIRE, "demo", "--out", "out"], cwd=tmp_path, env=environment, text=True)
    output_directory = tmp_path / "out"
    file_names = {path.name for path in output_directory.iterdir()}
    assert file_names == {"alerts.jsonl", "rejected.jsonl", "driftwire.db", "report.html"}
    events = parse_json_lines((output_directory / "alerts.jsonl").read_text())
    assert {event["subject"] for event in events} == {"sentiment", "Amazon"}
    assert all(event["data"]["incident"] in stdout for event in events)
    [example, *_] = next(event["data"] for event in events if event["data"]["kind"] == "input")["explanation"][
        "examples"
    ]
    assert " ".join(example["excerpt"].split()[:3]) in stdout
    assert str(output_directory / "report.html") in stdout


@pytest.mark.parametrize("interrupt_after", ["Starting a broker", "Still running"])
def test_sigint_stops_every_process(tmp_path, interrupt_after):
    command = [DRIFTWIRE, "demo", "--keep-running"]
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as demo:
        assert any(interrupt_after in line for line in demo.stdout)
        os.killpg(demo.pid, signal.SIGINT)
        _, stderr = demo.communicate(timeout=60)
        assert "Traceback" not in stderr
    wait_until(lambda: has_process_group_exited(demo.pid), "every process to exit", timeout_seconds=5)
