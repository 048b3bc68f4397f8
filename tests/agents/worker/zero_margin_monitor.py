"""A minimal third monitor, which reads the same stream as a built-in one. Importing this module registers it."""

from collections import Counter

from driftwire.agents.registry import register_monitor
from driftwire.models.batches import PREDICTIONS
from driftwire.models.incidents.findings import Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.monitor import Monitor, MonitorResults, MonitorSpec
from driftwire.models.options import Options


class ZeroMarginOptions(Options, frozen=True, kw_only=True):
    PINNED = ("zero_tolerance",)

    zero_tolerance: float = 0.0


class ZeroMarginMonitor(Monitor):
    """Opens an incident at a model's first margin of zero."""

    schema = PREDICTIONS

    def __init__(self, config):
        self._tolerance = config.options.zero_tolerance
        self._record_counts = Counter()
        self._findings = OpenFindings()

    def process_batch(self, batch):
        for record in batch.select(["time", "id", "model", "margin"]).to_pylist():
            self._record_counts[record["model"]] += 1
            subject = Subject("zero-margin", model=record["model"])
            if abs(record["margin"]) <= self._tolerance and not self._findings.get(subject):
                self._findings.set_trigger(record["time"], record["id"])
                summary = f"Record {self._record_counts[record['model']]} has a margin of zero."
                self._findings.open(self._findings.create(subject, record["time"], "warning", summary))
        return MonitorResults(self._findings.drain())

    def accept(self, subject):
        self._findings.discard(subject)

    def drain_statuses(self):
        return []

    def get_record_counts(self):
        return dict(self._record_counts)

    def copy_keys(self, source, keys):
        self._record_counts.update({model: count for model, count in source._record_counts.items() if model in keys})
        self._findings.copy_keys(source._findings, keys)

    def snapshot(self):
        return {"record_counts": dict(self._record_counts), "findings": self._findings.snapshot()}

    def restore(self, state):
        self._record_counts = Counter(state["record_counts"])
        self._findings.restore(state["findings"])


register_monitor(
    MonitorSpec(
        name="zeros",
        streams=("predictions", "commands"),
        key="model",
        schema=PREDICTIONS,
        options_type=ZeroMarginOptions,
        create_monitor=ZeroMarginMonitor,
        tables=(),
        incident_kinds=("zero-margin",),
    )
)
