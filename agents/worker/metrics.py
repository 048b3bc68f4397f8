"""Every Prometheus metric. Label values come from small fixed sets, except on the capped `driftwire_incident_open`.

The `lane` label is a monitor's name.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import get_args

from prometheus_client import Counter, Gauge, Summary, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from driftwire.agents.registry import get_incident_kinds, get_monitor_specs
from driftwire.agents.terminal import escape_controls
from driftwire.models.batches import Stream
from driftwire.models.decoding.errors import RejectionCode
from driftwire.models.incidents.findings import SEVERITIES, Change
from driftwire.models.incidents.open_incident import OpenIncident

# Both chosen by hand, to bound the size of a scrape.
MAX_INCIDENT_SERIES = 100
_MAX_LABEL_LENGTH = 300  # characters

_DEAD_LETTER_CODES = (*get_args(RejectionCode.__value__), "batch")

disable_created_metrics()  # type: ignore[no-untyped-call]

READY = Gauge("driftwire_ready", "1 if the worker has its state and can reach the broker and the database.")
STANDBY = Gauge("driftwire_standby", "1 while the worker waits for workers with other settings to stop.")

# Input topics
READ_RECORDS = Counter("driftwire_records", "Records read from the input topics.", ["stream", "topic"])
REJECTED_RECORDS = Counter(
    "driftwire_rejected_records", "Records sent to the dead-letter topic.", ["stream", "topic", "reason"]
)
TOMBSTONES = Counter("driftwire_tombstones", "Records without a value, which are skipped.", ["stream", "topic"])
SKIPPED_OFFSETS = Counter(
    "driftwire_skipped_offsets",
    "Offsets without a record: expired, compacted or part of a transaction.",
    ["stream", "topic"],
)
LAST_RECORD_TIME = Gauge("driftwire_last_record_timestamp_seconds", "When a record was last read.", ["stream", "topic"])
LAG = Gauge("driftwire_lag_records", "Records not yet read from this worker's partitions.", ["topic"])

# Shards
OWNED_SHARDS = Gauge("driftwire_shards", "Shards that this worker owns.", ["lane"])
BUFFERED_RECORDS = Gauge("driftwire_held_records", "Records buffered until the watermark passes them.", ["lane"])
PROCESSED_RECORDS = Counter("driftwire_processed_records", "Records whose results are stored and published.", ["lane"])
IRREGULAR_RECORDS = Counter(
    "driftwire_irregular_records", "Records that were late, repeated and so on.", ["lane", "reason"]
)
ALERTS = Counter("driftwire_alerts", "Events published to the alerts topic.", ["kind", "change"])

# Notifications
NOTIFICATION_ATTEMPTS = Counter(
    "driftwire_notification_attempts", "Attempts to send a notification.", ["destination", "outcome"]
)
PENDING_NOTIFICATIONS = Gauge(
    "driftwire_pending_notifications", "Notifications that all the workers have yet to deliver.", ["destination"]
)

# Checkpoints
CHECKPOINT_DURATION = Summary("driftwire_checkpoint_duration_seconds", "Time taken by checkpoints.", ["lane"])
CHECKPOINT_SIZE = Gauge("driftwire_checkpoint_size_bytes", "The size of this worker's shards as stored.", ["lane"])
LAST_CHECKPOINT_TIME = Gauge(
    "driftwire_last_checkpoint_timestamp_seconds", "When a checkpoint was last made.", ["lane"]
)


def initialize_series(input_topics: Mapping[Stream, Iterable[str]]) -> None:
    """Export the predictable series at zero, so that `rate` and `increase` see their first increment."""
    for stream, topics in input_topics.items():
        for counter, topic in product((READ_RECORDS, TOMBSTONES, SKIPPED_OFFSETS), topics):
            counter.labels(stream, topic)
        for topic, code in product(topics, _DEAD_LETTER_CODES):
            REJECTED_RECORDS.labels(stream, topic, code)
    for spec in get_monitor_specs():
        for metric in (PROCESSED_RECORDS, BUFFERED_RECORDS, OWNED_SHARDS, CHECKPOINT_DURATION, CHECKPOINT_SIZE):
            metric.labels(spec.name)
        IRREGULAR_RECORDS.labels(spec.name, "late")
    for kind in get_incident_kinds():
        for change in get_args(Change):
            ALERTS.labels(kind, change)


class IncidentCollector(Collector):
    """Exports the open incidents at each scrape, so that a series disappears when its incident ends."""

    def __init__(self, get_incidents: Callable[[], Iterable[OpenIncident]]) -> None:
        self._get_incidents = get_incidents

    def collect(self) -> Iterator[GaugeMetricFamily]:
        incidents = list(self._get_incidents())
        yield _build_count_family(incidents)
        yield _build_incident_family(incidents)


def _build_count_family(incidents: list[OpenIncident]) -> GaugeMetricFamily:
    family = GaugeMetricFamily("driftwire_open_incidents", "Open, unmuted incidents.", labels=["kind", "severity"])
    for kind in get_incident_kinds():
        severities = [incident.finding.severity for incident in incidents if incident.subject.kind == kind]
        for severity in SEVERITIES:
            family.add_metric([kind, severity], severities.count(severity))
    return family


def _build_incident_family(incidents: list[OpenIncident]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(
        "driftwire_incident_open",
        f"1 for each of the {MAX_INCIDENT_SERIES} most severe open, unmuted incidents.",
        labels=["incident", "kind", "severity", "subject", "summary", "link"],
    )
    ranked_incidents = sorted(
        incidents, key=lambda incident: (SEVERITIES.index(incident.finding.severity), incident.opened), reverse=True
    )
    for incident in ranked_incidents[:MAX_INCIDENT_SERIES]:
        subject, finding = incident.subject, incident.finding
        subject_name = _format_label(subject.name)
        summary = _format_label(finding.summary)
        family.add_metric([incident.id, subject.kind, finding.severity, subject_name, summary, incident.link], 1)
    return family


def _format_label(text: str) -> str:
    """Escape each control character but the line feed, the only one for which the exposition format has an escape."""
    return "\n".join(map(escape_controls, text[:_MAX_LABEL_LENGTH].split("\n")))
