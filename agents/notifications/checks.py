"""What `doctor` reports about notifications."""

from collections.abc import Iterator
from typing import Literal

import sqlalchemy as sa

from driftwire.agents.notifications.destinations import Destination, load_destinations
from driftwire.agents.notifications.messages import create_test_notification
from driftwire.agents.notifications.outbox import Backlog, count_pending_notifications, read_backlog
from driftwire.agents.notifications.paging import Notification
from driftwire.agents.notifications.tables import notifications
from driftwire.agents.settings import Settings
from driftwire.models.errors import DriftwireError

type Check = tuple[Literal["ok", "note", "problem"], str]  # a status, and its detail


def check_notifications(settings: Settings, engine: sa.Engine | None, *, sends_test: bool) -> Iterator[Check]:
    """`engine` is None if there is no usable database."""
    try:
        destinations = load_destinations(settings)
    except DriftwireError as error:
        yield "problem", str(error)
        return
    if engine is not None and not sa.inspect(engine).has_table(notifications.name):
        engine = None
    if sends_test and not destinations:
        yield "problem", "there is nowhere to send a test: set DRIFTWIRE_NOTIFY"
    for destination in destinations:
        yield _check_backlog(destination.name, read_backlog(engine, destination.id) if engine else Backlog())
        if sends_test:
            yield _send_test(destination, settings)
    counts = count_pending_notifications(engine) if engine else {}
    if other_count := sum(counts.values()) - sum(counts.get(destination.id, 0) for destination in destinations):
        yield "note", f"{other_count:,} pending for URLs that are not in this DRIFTWIRE_NOTIFY"


def _check_backlog(name: str, backlog: Backlog) -> Check:
    counts = f"{backlog.pending_count:,} pending"
    if backlog.abandoned_count:
        counts += f", {backlog.abandoned_count:,} abandoned"
    if backlog.failure:
        return "problem", f"{name} is failing, because {backlog.failure}; {counts}"
    return "ok", f"{name} is valid; {counts}"


def _send_test(destination: Destination, settings: Settings) -> Check:
    test = create_test_notification(settings.service.grafana_url)
    failure = destination.send_notification(test)
    if not failure and destination.service == "pagerduty":  # where the test would stay open
        failure = destination.send_notification(Notification(test.page, "resolved", test.alert))
    if failure:
        return "problem", f"{destination.name} failed the test, because {failure}"
    return "ok", f"{destination.name} accepted a test notification"
