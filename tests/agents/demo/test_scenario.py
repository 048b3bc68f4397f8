import json
from collections import Counter
from itertools import islice, takewhile

import pytest

from driftwire.agents.demo.scenario import generate_endless_scenario, generate_scenario
from driftwire.models.times import MINUTE, SECOND, format_time
from tests.agents.command_line import replay_records

END_TIME = 1_790_000_000 * SECOND
MAX_STREAM_BYTES = 3_000_000  # the embedded broker retains about 5 MB per partition


def replay_to_alerts(directory, records):
    output_directory = replay_records(directory, records)
    assert (output_directory / "rejected.jsonl").read_text() == ""
    return [json.loads(line) for line in (output_directory / "alerts.jsonl").read_text().splitlines()]


def get_subject(alert):
    """Return the incident's kind, and the name of its model or concept."""
    incident = alert["data"]
    return incident["kind"], incident.get("model") or incident.get("concept")


def test_the_scenario_is_small_ordered_and_deterministic():
    records = list(generate_scenario(7, END_TIME))
    bytes_by_stream = Counter()
    for stream, record in records:
        bytes_by_stream[stream] += len(json.dumps(record))
    timestamps = [record["timestamp"].removesuffix("Z") for _, record in records]

    assert max(bytes_by_stream.values()) < MAX_STREAM_BYTES
    assert timestamps == sorted(timestamps)
    assert records[-1][1]["timestamp"] == format_time(END_TIME)
    assert records[:500] == list(islice(generate_scenario(7, END_TIME), 500))


def test_another_end_time_gives_other_ids():
    ids = {record["id"] for _, record in generate_scenario(7, END_TIME)}
    assert ids.isdisjoint(record["id"] for _, record in islice(generate_scenario(7, END_TIME + 1), 500))


@pytest.mark.parametrize("seed", [11, 12])
def test_the_detectors_find_exactly_the_injected_changes(tmp_path, seed):
    alerts = replay_to_alerts(tmp_path, generate_scenario(seed, END_TIME))
    opened_subjects = [get_subject(alert) for alert in alerts if alert["type"].endswith("opened")]
    other_subjects = [subject for subject in opened_subjects if subject != ("input", "sentiment")]
    assert sorted(other_subjects) == [("accuracy", "sentiment"), ("concept", "Amazon"), ("margin", "sentiment")]
    events = [alert["data"] for alert in alerts if alert["subject"] == "sentiment"]
    latest = {event["kind"]: event for event in events}
    assert latest["margin"]["cause"] == latest["accuracy"]["cause"] == latest["input"]["incident"]
    assert len({event["incident"] for event in events if event["severity"] != "info"}) == 1
    assert opened_subjects.count(("input", "sentiment")) == 1


def test_incidents_resolve_and_reopen_in_the_endless_scenario(tmp_path):
    stop_timestamp = format_time(END_TIME + 20 * MINUTE)
    records = takewhile(lambda pair: pair[1]["timestamp"] != stop_timestamp, generate_endless_scenario(3, END_TIME))
    alerts = replay_to_alerts(tmp_path, records)
    for subject in (("concept", "Amazon"), ("margin", "sentiment")):
        changes = [alert["type"].rpartition(".")[2] for alert in alerts if get_subject(alert) == subject]
        assert [change for change in changes if change != "updated"][:3] == ["opened", "resolved", "opened"]
    assert {get_subject(alert)[1] for alert in alerts} == {"Amazon", "sentiment"}
