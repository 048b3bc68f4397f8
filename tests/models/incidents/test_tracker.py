import pytest
from msgspec.structs import replace

from driftwire.models.incidents.commands import Command
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.tracker import IncidentTracker
from driftwire.models.times import HOUR, format_time

MODEL, CORPUS = Subject("margin", model="m"), Subject("corpus", corpus="news")
CONCEPT = Subject("concept", corpus="news", concept="Police")


def make_finding(change, time, subject=MODEL, **fields):
    return Finding(
        change=change,
        subject=subject,
        time=time,
        trigger_id=str(time),
        onset=0,
        severity="warning",
        summary="s",
        **fields,
    )


def make_command(action, time, **fields):
    return Command(id=f"{action}{time}", time=time, action=action, **fields)


def get_published_alerts(*steps):
    tracker = IncidentTracker("http://grafana", str.casefold)
    for step in steps:
        (tracker.apply_command if isinstance(step, Command) else tracker.apply_finding)(step)
    return tracker.drain()[1]


MUTE = make_command("mute", 2, model="m", duration=10)
ACK = make_command("ack", 2, model="m")


@pytest.mark.parametrize(
    ("steps", "changes"),
    [
        ([make_finding("updated", 1), make_finding("resolved", 2)], ""),
        (
            [make_finding("opened", 1), make_finding("updated", 2), make_finding("resolved", 3)],
            "opened updated resolved",
        ),
        ([make_finding("opened", 1), make_finding("opened", 2)], "opened resolved opened"),
        ([make_finding("opened", 1), ACK, ACK, make_command("ack", 3, model="m")], "opened updated"),
        (
            [make_finding("opened", 1), MUTE, make_finding("updated", 3), make_finding("resolved", 4)],
            "opened updated resolved",
        ),
        ([MUTE, make_finding("opened", 3), make_finding("resolved", 4)], ""),
        ([MUTE, make_finding("opened", 3), make_finding("resolved", 20)], "opened resolved"),
        ([MUTE, make_finding("opened", 12)], "opened"),
        ([MUTE, make_finding("opened", 3), make_command("unmute", 4, model="m")], "opened"),
        ([MUTE, make_finding("opened", 3, CONCEPT)], "opened"),
        ([make_finding("opened", 1, CONCEPT), make_command("accept", 2, concept="POLICE")], "opened resolved"),
        ([make_finding("opened", 1, CONCEPT), make_command("accept", 2, concept="Police", corpus="other")], "opened"),
    ],
)
def test_which_changes_are_published(steps, changes):
    alerts = get_published_alerts(*steps)
    assert " ".join(alert.type.rpartition(".")[2] for alert in alerts) == changes
    assert len({alert.id for alert in alerts}) == len(alerts)


@pytest.mark.parametrize(
    ("live", "expected"),
    [
        (make_finding("updated", 2, CORPUS), [("corpus", "opened")]),
        (replace(make_finding("updated", 2, CORPUS), severity="info"), []),
        (make_finding("resolved", 2, CORPUS), []),
        (make_finding("opened", 2, CONCEPT, cause=CORPUS), [("corpus", "opened"), ("concept", "opened")]),
    ],
)
def test_an_archive_s_open_incident_is_published_once_live_records_add_to_it(live, expected):
    tracker = IncidentTracker("http://grafana", str.casefold)
    tracker.apply_finding(make_finding("opened", 1, CORPUS), is_backfill=True)
    tracker.apply_finding(live)
    assert [(alert.data.kind, alert.type.rpartition(".")[2]) for alert in tracker.drain()[1]] == expected


def test_a_concept_names_its_cause_and_links_to_its_panel():
    corpus, concept = get_published_alerts(
        make_finding("opened", 1, CORPUS), make_finding("opened", 1, CONCEPT, cause=CORPUS)
    )
    assert concept.data.cause == corpus.data.incident != concept.data.incident
    assert concept.data.link.startswith(f"http://grafana/d/driftwire-incident?var-incident={concept.data.incident}&")


@pytest.mark.parametrize(
    ("explanation", "lead_hours"),
    [
        ({}, 3),
        ({"problem": "silence"}, 24),
        ({"records": 250}, 10),
        ({"records": "many"}, 3),
        ({"documents": 4, "periods": {"before": None}}, 50),
        ({"documents": 4, "periods": {"before": {"start": format_time(80 * HOUR)}}}, 20),
    ],
)
def test_a_link_s_time_range_has_several_windows_on_each_side_of_the_onset(explanation, lead_hours):
    [alert] = get_published_alerts(
        replace(make_finding("opened", 101 * HOUR, explanation=explanation), onset=100 * HOUR)
    )
    start_time, end_time = (100 - lead_hours) * HOUR, 101 * HOUR + lead_hours * HOUR // 2
    assert alert.data.link.endswith(f"&from={start_time // 1000}&to={end_time // 1000}")
