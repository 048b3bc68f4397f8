"""Formats a notification as plain text."""

import uuid
from typing import NamedTuple

from driftwire.agents.formatting import format_minute
from driftwire.agents.notifications.paging import Notification
from driftwire.agents.terminal import escape_controls
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.incidents.alerts import Alert, AlertData
from driftwire.models.times import format_time

# In characters. A title and a sentence together fit the 1,024 of PagerDuty's summary.
_MAX_NAME_LENGTH = 120
_MAX_SENTENCE_LENGTH = 750


class Message(NamedTuple):
    title: str
    sentence: str  # the summary, or the resolution
    details: list[str]  # further lines
    link: str


def build_message(notification: Notification) -> Message:
    alert, data = notification.alert, notification.alert.data
    state = {
        "opened": data.severity.capitalize(),
        "escalated": f"Escalated to {data.severity}",
        "resolved": "Resolved",
        "test": "Test",
    }[notification.change]
    name = _format_text(f"{alert.subject} {data.version}" if data.version else alert.subject, _MAX_NAME_LENGTH)
    if data.resolution is None:
        details = [f"Began about {format_minute(data.onset)}."]
    else:
        details = [f"It was: {_format_text(data.summary, _MAX_SENTENCE_LENGTH)}"]
    details.append(f"Incident: {data.incident}" + (f", part of {data.cause}" if data.cause else ""))
    if notification.page != data.incident:
        details.append(f"First paged as: {notification.page}")
    sentence = _format_text(data.resolution or data.summary, _MAX_SENTENCE_LENGTH)
    return Message(f"{state}: {data.kind} incident on {name}", sentence, details, data.link)


def create_test_notification(grafana_url: str) -> Notification:
    incident_id, now = f"test-{uuid.uuid4().hex[:12]}", format_time(get_current_time())
    data = AlertData(
        incident=incident_id,
        revision=1,
        kind="test",
        model=None,
        version=None,
        corpus=None,
        concept=None,
        topic=None,
        trigger_id="",
        cause=None,
        onset=now,
        severity="warning",
        summary="This is a test from driftwire doctor. Nothing is wrong.",
        explanation={},
        link=f"{grafana_url.rstrip('/')}/d/driftwire-overview",
        resolution=None,
        acknowledged_by=None,
        muted_until=None,
    )
    alert = Alert(id=f"{incident_id}-1", type="driftwire.incident.opened", subject="driftwire", time=now, data=data)
    return Notification(incident_id, "test", alert)


def _format_text(text: str, max_length: int) -> str:
    """Return one line without control characters, so that a name cannot add a line or an email header."""
    line = escape_controls(text)
    return line if len(line) <= max_length else f"{line[: max_length - 1]}…"
