"""Alerts and destinations for the tests of notifications."""

from msgspec.structs import replace

from driftwire.agents.notifications.destinations import load_destinations
from driftwire.agents.notifications.messages import create_test_notification
from driftwire.agents.settings import load_settings

LINK = "http://grafana.example/d/driftwire-model?var-model=spam&from=1"


def make_alert(incident="a", revision=1, severity="warning", model="spam", **fields):
    alert = create_test_notification("").alert
    defaults = {"kind": "margin", "summary": "It is less sure.", "link": LINK, "onset": "2026-03-01T09:00:00Z"}
    data = replace(
        alert.data, incident=incident, revision=revision, severity=severity, model=model, **defaults | fields
    )
    return replace(alert, id=f"{incident}-{revision}", subject=model, data=data)


def create_destinations(urls):
    return load_destinations(load_settings({"DRIFTWIRE_NOTIFY": urls}))
