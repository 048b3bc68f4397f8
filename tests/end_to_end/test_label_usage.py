"""Unusable labels, as an operator sees them: a `feed` incident, `doctor` and `accept`."""

import json

from tests.services.server import wait_until

START_SECONDS, RECORD_COUNT = 1_767_225_600, 200


def generate_records(model, label):
    for index in range(RECORD_COUNT):
        record = {"id": index, "model": model, "timestamp": START_SECONDS + 3600 * index}
        yield "predictions", record | {"margin": 2 + index * 37 % 101 / 101, "label": label}, 0


def run_doctor(deployment):
    result = deployment.run_command("doctor", "--json", check=False)
    checks = [check for check in json.loads(result.stdout) if check["name"] == "label usage"]
    return result.returncode, {check["status"]: check["detail"] for check in checks}


def test_doctor_names_unusable_labels_until_the_incident_is_accepted(deployment):
    worker = deployment.start_worker().wait_until_ready()
    records = [*generate_records("usable", "positive"), *generate_records("misspelt", "spam")]
    deployment.produce_records(sorted(records, key=lambda record: record[1]["timestamp"]))
    worker.wait_until_processed(2 * RECORD_COUNT)
    wait_until(lambda: run_doctor(deployment)[1].keys() == {"ok", "problem"})

    exit_code, details = run_doctor(deployment)
    [alert] = deployment.read_alerts()
    assert (alert["data"]["kind"], alert["data"]["model"]) == ("feed", "misspelt")
    assert exit_code == 1 and "set `classes`" in details["problem"] and alert["data"]["incident"] in details["problem"]
    assert details["ok"] == "usable uses 100% of recent labels"

    deployment.run_command("accept", alert["data"]["incident"])
    wait_until(lambda: run_doctor(deployment)[0] == 0)
    assert run_doctor(deployment)[1] == {"ok": "misspelt uses 0%, usable uses 100% of recent labels"}
