"""Decides what an alert means to the people on call. It does no I/O.

A page is a sequence of notifications: `opened`, possibly `escalated`, then `resolved`. It covers the incident that
started it, whose id it takes, and every incident with the same cause that reaches a paging severity while it is open.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from driftwire.models.incidents.alerts import Alert
from driftwire.models.incidents.findings import SEVERITIES, Severity, is_more_severe

type PageChange = Literal["opened", "escalated", "resolved"]


class Notification(Struct):
    page: str
    change: PageChange | Literal["test"]
    alert: Alert


class PagedIncident(NamedTuple):
    """An incident that a page covers."""

    incident: str
    revision: int  # of its latest alert
    page: str
    cause: str  # its own id, if it has none
    severity: Severity  # the highest that it has had
    is_open: bool
    is_silenced: bool  # acknowledged or muted


class Decision(NamedTuple):
    incident: PagedIncident
    change: PageChange | None  # None if there is nothing to send
    is_page_silenced: bool


def decide_paging(alert: Alert, related: Sequence[PagedIncident]) -> Decision | None:
    """Return None if `alert` is a resend, or its incident has never had a paging severity.

    `related` has the alert's own incident, if a page covers it, and all the incidents of that page and of each open
    page with the same cause.
    """
    data = alert.data
    is_open, cause = data.resolution is None, data.cause or data.incident
    if previous := next((each for each in related if each.incident == data.incident), None):
        if data.revision <= previous.revision:
            return None
        page = previous.page
    elif is_open and data.severity != "info":
        same_cause = [each for each in related if each.is_open and each.cause == cause]
        page = max(same_cause, key=_rank_incident).page if same_cause else data.incident
    else:
        return None

    members = [each for each in related if each.page == page]
    open_others = [each for each in members if each.is_open and each is not previous]
    change: PageChange | None = None
    if not members:
        change = "opened"
    elif not is_open:
        change = None if open_others else "resolved"
    elif all(is_more_severe(data.severity, each.severity) for each in members):
        change = "escalated"

    severity = max(data.severity, previous.severity if previous else "info", key=SEVERITIES.index)
    is_silenced = data.acknowledged_by is not None or data.muted_until is not None
    incident = PagedIncident(data.incident, data.revision, page, cause, severity, is_open, is_silenced)
    return Decision(incident, change, is_silenced or any(each.is_silenced for each in open_others))


def _rank_incident(incident: PagedIncident) -> tuple[int, str]:
    return SEVERITIES.index(incident.severity), incident.incident
