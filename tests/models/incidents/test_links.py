"""Each event is "kind change severity", with an optional onset. The trigger's time is 100 plus its index."""

from random import Random

import pytest

from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.links import IncidentLinker
from driftwire.models.incidents.tracker import IncidentTracker
from driftwire.models.runtime.state import pack_state, unpack_state


def apply_events(events):
    """Return the alerts. The linker is restored from a snapshot after each event."""
    linker, tracker = IncidentLinker(), IncidentTracker("", str)
    for time, event in enumerate(events, 100):
        kind, change, severity, *onset = event.split()
        subject = Subject(kind, model="m")
        if change == "accepted":
            linker.discard(subject)
            del tracker.open_incidents[subject]
            continue
        fields = {"time": time, "trigger_id": str(time), "onset": int(*onset or [99]), "summary": f"{kind} {change}."}
        finding = Finding(change=change, subject=subject, severity=severity, **fields)
        for linked in linker.apply_finding(finding, is_cause=kind == "input"):
            tracker.apply_finding(linked)
        state, linker = unpack_state(pack_state(linker.snapshot())), IncidentLinker()
        linker.restore(state)
    return tracker.drain()[1]


def describe_alert(alert):
    return (
        f"{alert.data.kind} {alert.type.rpartition('.')[2]} {alert.data.severity}{' linked' * bool(alert.data.cause)}"
    )


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param(
            "input opened warning, margin opened warning, accuracy opened critical",
            "input opened warning, margin opened info linked, input updated critical, accuracy opened info linked",
            id="the cause pages with the highest severity",
        ),
        pytest.param(
            "input opened info, margin opened warning, margin resolved warning",
            "input opened info, input updated warning, margin opened info linked, input updated info, "
            "margin resolved info linked",
            id="an effect escalates a cause that is only info",
        ),
        pytest.param(
            "margin opened warning, input opened warning, margin resolved warning, input resolved warning",
            "margin opened warning, input opened info, margin updated warning linked, margin updated warning linked, "
            "input resolved info, margin resolved warning linked",
            id="an effect that has paged keeps the page",
        ),
        pytest.param(
            "input opened warning, margin opened warning, input resolved warning, margin resolved warning",
            "input opened warning, margin opened info linked, input updated warning, input resolved warning, "
            "margin resolved info linked",
            id="the page stays open until the effect resolves",
        ),
        pytest.param(
            "input opened warning, margin opened warning, input accepted warning, margin updated warning, "
            "margin updated critical",
            "input opened warning, margin opened info linked, margin updated info linked, "
            "margin updated critical linked",
            id="after accept only a higher severity pages",
        ),
        pytest.param(
            "input opened warning 99, feed opened warning, "
            + "input updated warning, " * 9
            + "margin opened warning 110",
            "input opened warning, feed opened warning, " + "input updated warning, " * 9 + "margin opened warning",
            id="a later change is not linked",
        ),
        pytest.param(
            "input opened warning, margin opened warning, input resolved warning, input opened warning",
            "input opened warning, margin opened info linked, input updated warning, input updated warning",
            id="a change that is detected again continues the open page",
        ),
        pytest.param("margin updated warning", "", id="an incident from before the linker is passed on"),
    ],
)
def test_linked_incidents_page_once(events, expected):
    assert ", ".join(map(describe_alert, apply_events(events.split(", ")))) == expected


def test_an_escalated_cause_says_why():
    alerts = apply_events(["input opened info", "accuracy opened critical"])
    assert alerts[1].data.summary == "input opened; also, accuracy opened."


@pytest.mark.parametrize("seed", range(30))
def test_an_incident_pages_exactly_while_some_member_would(seed):
    random, severities, events = Random(seed), {}, []
    for _ in range(25):
        kind, severity = random.choice(["input", "margin", "accuracy"]), random.choice(["info", "warning", "critical"])
        change = random.choice(["updated", "updated", "resolved"]) if kind in severities else "opened"
        severities[kind] = severity
        if change == "resolved":
            del severities[kind]
        events.append(f"{kind} {change} {severity} 0")
        latest = {alert.data.incident: alert.data for alert in apply_events(events)}
        actual = {data.severity for data in latest.values() if not data.resolution}
        expected = set(severities.values())
        assert ("critical" in actual, bool(actual - {"info"})) == ("critical" in expected, bool(expected - {"info"}))
