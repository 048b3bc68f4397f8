from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from driftwire.agents.worker.metrics import IncidentCollector, initialize_series
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.open_incident import OpenIncident


def test_each_rejection_counter_starts_at_zero():
    initialize_series({"labels": ["unread"]})
    for reason in ("json", "field", "batch"):
        labels = {"stream": "labels", "topic": "unread", "reason": reason}
        assert REGISTRY.get_sample_value("driftwire_rejected_records_total", labels) == 0


def test_control_characters_in_a_name_are_escaped():
    name = "a\0b\x1b\r\nc"
    subject = Subject(kind="margin", model=name)
    finding = Finding(
        change="opened",
        subject=subject,
        time=0,
        trigger_id="",
        onset=0,
        severity="warning",
        summary=name,
        explanation={},
    )
    incident = OpenIncident(id="margin-1", finding=finding, trigger_id="", opened=0, link="", backfilled=False)
    registry = CollectorRegistry()
    registry.register(IncidentCollector(lambda: [incident]))

    text = generate_latest(registry).decode()

    assert text.replace("\n", "").isprintable()
    *_, family = text_string_to_metric_families(text)
    labels = family.samples[0].labels
    assert labels["subject"] == labels["summary"] == "a\\x00b\\x1b\\r\nc"
