"""Which alerts reach which destination, and when. The clock is an argument, and nothing is sent."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from random import Random

import pytest
import sqlalchemy as sa

from driftwire.agents.notifications import outbox
from driftwire.agents.notifications.checks import check_notifications
from driftwire.agents.notifications.enqueuing import enqueue_alerts
from driftwire.agents.notifications.tables import Status, notifications, paged_incidents
from driftwire.agents.settings import load_settings
from driftwire.agents.store.database import open_database
from tests.agents.notifications.factories import create_destinations, make_alert

NOW = datetime(2026, 3, 1, tzinfo=UTC)
LATER = NOW + timedelta(hours=1)
SLACK, EMAIL = "slack:1", "email:2"
FIELDS_BY_WORD = {
    "resolved": {"resolution": "Recovered."},
    "acked": {"acknowledged_by": "me"},
    "muted": {"muted_until": "2026-03-02T00:00:00Z"},
    "of-x": {"cause": "x"},
}


@pytest.fixture
def engine():
    engine = sa.create_engine("sqlite://")
    for table in (notifications, paged_incidents):
        table.create(engine)
    yield engine
    engine.dispose()


def parse_alerts(text):
    """Each alert is an incident, a severity and any of `FIELDS_BY_WORD`. Commas separate them."""
    alerts = []
    for revision, description in enumerate(text.split(", "), 1):
        incident, severity, *words = description.split()
        fields = {name: value for word in words for name, value in FIELDS_BY_WORD[word].items()}
        alerts.append(make_alert(incident, revision, severity, **fields))
    return alerts


def deliver_all(engine, destination_id=SLACK, now=NOW):
    delivered = []
    while claim := outbox.claim_notification(engine, destination_id, now):
        outbox.record_attempt(engine, claim, None, now)
        delivered.append(f"{claim.notification.page} {claim.notification.change}")
    return delivered


def fail_attempt(engine, destination_id=SLACK, now=NOW):
    return outbox.record_attempt(engine, outbox.claim_notification(engine, destination_id, now), "it is down", now)


@pytest.mark.parametrize(
    ("alerts", "expected"),
    [
        ("a info, a info, a info resolved", ""),
        ("a critical resolved", ""),
        ("a warning, a warning, a warning resolved", "a opened, a resolved"),
        ("a info, a warning, a critical, a warning, a critical", "a opened, a escalated"),
        ("a warning, a info, a warning, a info resolved", "a opened, a resolved"),
        ("a warning, b warning", "a opened, b opened"),
        # Operators
        ("a warning, a warning acked, a critical acked, a critical acked resolved", "a opened, a resolved"),
        ("a info acked, a critical acked, a critical acked resolved", ""),
        ("a warning, a warning muted, a warning, a warning resolved", "a opened, a resolved"),
        ("a warning, a warning muted, a critical muted resolved", "a opened, a resolved"),
        ("a warning, a warning muted, a critical", "a opened, a escalated"),
        # Shared causes
        ("x warning, a warning of-x, a warning of-x resolved, x warning resolved", "x opened, x resolved"),
        ("x info, a warning of-x, b warning of-x, x info resolved", "a opened"),
        ("a warning of-x, x warning, b critical of-x, c critical of-x", "a opened, a escalated"),
        ("a warning, a warning of-x, x warning, b warning of-x", "a opened"),
        ("a warning of-x, b warning of-x, a warning of-x resolved", "a opened"),
        ("a warning of-x, b warning of-x, a warning of-x resolved, b warning of-x resolved", "a opened, a resolved"),
        ("a warning of-x, a warning of-x resolved, b warning of-x", "a opened, a resolved, b opened"),
        ("x warning, x warning acked, a critical of-x", "x opened"),
        ("x warning, x warning muted, a critical of-x, x warning", "x opened, x escalated"),
        (
            "a warning, b warning, a warning of-x, b warning of-x, b warning of-x resolved, a warning of-x resolved",
            "a opened, b opened, b resolved, a resolved",
        ),
    ],
)
def test_alerts_give_these_notifications_however_they_are_resent(engine, alerts, expected):
    alerts, delivered, random = parse_alerts(alerts), [], Random(1)
    for index in range(len(alerts)):
        enqueue_alerts(engine, alerts[random.randint(0, index) : index + 1], [SLACK], NOW)
        delivered += deliver_all(engine)
    enqueue_alerts(engine, alerts, [SLACK], NOW)
    assert ", ".join(delivered + deliver_all(engine)) == expected
    with engine.connect() as connection:
        assert not any(connection.scalars(sa.select(notifications.c.payload).filter_by(status=Status.DELIVERED)))


def test_a_destination_that_is_added_later_gets_no_resolution(engine):
    opened, resolved = parse_alerts("a warning, a warning resolved")
    enqueue_alerts(engine, [opened], [SLACK], NOW)
    enqueue_alerts(engine, [resolved], [SLACK, EMAIL], NOW)
    assert (deliver_all(engine, SLACK), deliver_all(engine, EMAIL)) == (["a opened", "a resolved"], [])


def test_a_failure_delays_only_the_same_page_at_the_same_destination(engine):
    enqueue_alerts(engine, parse_alerts("a warning, a warning resolved, b warning"), [SLACK, EMAIL], NOW)
    assert fail_attempt(engine) == Status.PENDING
    assert deliver_all(engine, EMAIL) == ["a opened", "a resolved", "b opened"]
    assert deliver_all(engine) == ["b opened"]
    assert deliver_all(engine, now=LATER) == ["a opened", "a resolved"]


def test_the_backoff_doubles_up_to_two_minutes(engine):
    enqueue_alerts(engine, parse_alerts("a warning"), [SLACK], NOW)
    now = NOW
    for backoff_seconds in (1, 2, 4, 8, 16, 32, 64, 120, 120):
        fail_attempt(engine, now=now)
        now += timedelta(seconds=backoff_seconds)
        assert outbox.claim_notification(engine, SLACK, now - timedelta(milliseconds=1)) is None


@pytest.mark.parametrize(
    ("later_alerts", "expected"),
    [
        ("a warning acked", []),
        ("a warning muted, a warning muted resolved", []),
        ("a warning muted, a warning", ["a opened"]),
    ],
)
def test_ack_and_mute_suspend_retries(engine, later_alerts, expected):
    opened, *others = parse_alerts(f"a warning, {later_alerts}")
    enqueue_alerts(engine, [opened], [SLACK], NOW)
    fail_attempt(engine)
    enqueue_alerts(engine, others, [SLACK], NOW)
    assert deliver_all(engine, now=LATER) == expected


def test_a_page_that_is_in_flight_during_an_ack_is_resolved(engine):
    opened, *others = parse_alerts("a warning, a warning acked, a warning acked resolved")
    enqueue_alerts(engine, [opened], [SLACK], NOW)
    claim = outbox.claim_notification(engine, SLACK, NOW)
    enqueue_alerts(engine, others, [SLACK], NOW)
    assert deliver_all(engine) == []
    outbox.record_attempt(engine, claim, None, NOW)
    assert deliver_all(engine) == ["a resolved"]


def test_a_dead_worker_s_lease_expires(engine):
    enqueue_alerts(engine, parse_alerts("a warning"), [SLACK], NOW)
    assert outbox.claim_notification(engine, SLACK, NOW)
    assert deliver_all(engine, now=NOW + outbox.LEASE_DURATION / 2) == []
    assert deliver_all(engine, now=NOW + outbox.LEASE_DURATION) == ["a opened"]


def test_doctor_reports_an_abandoned_notification_until_the_next_delivery(engine):
    url = "json://127.0.0.1/hook"
    [destination], settings = create_destinations(url), load_settings({"DRIFTWIRE_NOTIFY": url})
    opened, resolved, other = parse_alerts("a warning, a warning resolved, b warning")
    enqueue_alerts(engine, [opened], [destination.id], NOW)
    assert fail_attempt(engine, destination.id, LATER + outbox.MAX_AGE) == Status.ABANDONED
    assert list(check_notifications(settings, engine, sends_test=False)) == [
        ("problem", "URL 1 (json) is failing, because it is down; 0 pending, 1 abandoned")
    ]
    enqueue_alerts(engine, [resolved, other], [destination.id], NOW)
    assert deliver_all(engine, destination.id) == ["b opened"]
    assert list(check_notifications(settings, engine, sends_test=False)) == [("ok", "URL 1 (json) is valid; 0 pending")]


def test_a_corrected_url_takes_over_and_a_removed_one_expires(engine):
    enqueue_alerts(engine, parse_alerts("a warning"), [SLACK, "slack:kept", EMAIL], NOW)
    fail_attempt(engine)
    destination_ids = ["json:new", "slack:kept", "slack:corrected"]
    outbox.transfer_notifications(engine, destination_ids, NOW)
    assert [deliver_all(engine, each) for each in destination_ids] == [[], ["a opened"], ["a opened"]]
    assert outbox.count_pending_notifications(engine) == {EMAIL: 1}
    outbox.transfer_notifications(engine, destination_ids, LATER + outbox.MAX_AGE)
    assert outbox.count_pending_notifications(engine) == {}


def test_concurrent_workers_queue_and_claim_each_notification_once(database):
    engine = open_database(database)
    alerts = [make_alert(f"i{index}") for index in range(20)]

    def run_worker(_):
        enqueue_alerts(engine, alerts, [SLACK], NOW)
        return deliver_all(engine)

    with ThreadPoolExecutor(4) as pool:
        delivered = [each for results in pool.map(run_worker, range(4)) for each in results]
    engine.dispose()
    assert sorted(delivered) == sorted(f"{alert.data.incident} opened" for alert in alerts)
