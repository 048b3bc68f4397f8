"""Runs two monitors over the same records, so that the incidents of one can be the causes of the other's."""

from collections.abc import Container
from dataclasses import fields
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Self

import pyarrow as pa

from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.links import IncidentLinker
from driftwire.models.monitor import Monitor, MonitorResults
from driftwire.models.runtime.migrations import StateFormat
from driftwire.models.runtime.state import State
from driftwire.models.stream.isolation import process_in_isolation
from driftwire.models.tables import Row
from driftwire.models.validation import validate_batch

_LINKED_FORMAT = StateFormat("linked monitor")
_ADDITIVE_FIELDS = [field.name for field in fields(MonitorResults) if field.name not in ("findings", "trigger_indices")]


class LinkedMonitor(Monitor):
    """`effect_monitor` must fill `trigger_indices`. Of two findings with one trigger, the cause's comes first."""

    isolates_faults = True

    def __init__(self, effect_monitor: Monitor, cause_monitor: Monitor) -> None:
        self.effect_monitor, self.cause_monitor = effect_monitor, cause_monitor
        self._linker = IncidentLinker()

    def observe(self, batch: object) -> MonitorResults:
        return self.process_batch(validate_batch(batch, self.effect_monitor.schema))

    def process_batch(self, batch: pa.RecordBatch) -> MonitorResults:
        """The cause monitor takes the batch in slices that end at the other's triggers, which orders all findings."""
        results, effects, start = MonitorResults(), process_in_isolation(self.effect_monitor, batch), 0
        _add_totals(results, effects)
        for index, pairs in groupby(zip(effects.trigger_indices, effects.findings, strict=True), itemgetter(0)):
            self._process_causes(batch.slice(start, index + 1 - start), results)
            self._link_findings(results, [finding for _, finding in pairs], is_cause=False)
            start = index + 1
        self._process_causes(batch.slice(start), results)
        results.losses = sorted(dict.fromkeys(results.losses), key=attrgetter("time"))  # both may refuse one record
        return results

    def accept(self, subject: Subject) -> None:
        self._linker.discard(subject)
        self.effect_monitor.accept(subject)
        self.cause_monitor.accept(subject)

    def drain_statuses(self) -> list[Row]:
        return self.effect_monitor.drain_statuses() + self.cause_monitor.drain_statuses()

    def get_record_counts(self) -> dict[str, int]:
        """A record that both monitors use counts twice. Silence depends only on whether a count changes."""
        counts = dict(self.effect_monitor.get_record_counts())
        for key, count in self.cause_monitor.get_record_counts().items():
            counts[key] = counts.get(key, 0) + count
        return counts

    def copy_keys(self, source: Self, keys: Container[str]) -> None:
        self.effect_monitor.copy_keys(source.effect_monitor, keys)
        self.cause_monitor.copy_keys(source.cause_monitor, keys)
        self._linker.copy_keys(source._linker, keys)

    def snapshot(self) -> State:
        """This extends the effect monitor's state, which is all that a shard stored before the two were linked."""
        linked_state = {"monitor": self.cause_monitor.snapshot(), "linker": self._linker.snapshot()}
        return self.effect_monitor.snapshot() | {"linked": _LINKED_FORMAT.add_version(linked_state)}

    def restore(self, state: State) -> None:
        self.effect_monitor.restore({name: value for name, value in state.items() if name != "linked"})
        if "linked" in state:
            linked_state = _LINKED_FORMAT.migrate(state["linked"])
            self.cause_monitor.restore(linked_state["monitor"])
            self._linker.restore(linked_state["linker"])

    def _process_causes(self, batch: pa.RecordBatch, results: MonitorResults) -> None:
        if len(batch):
            causes = process_in_isolation(self.cause_monitor, batch)
            _add_totals(results, causes)
            self._link_findings(results, causes.findings, is_cause=True)

    def _link_findings(self, results: MonitorResults, findings: list[Finding], *, is_cause: bool) -> None:
        for finding in findings:
            results.findings += self._linker.apply_finding(finding, is_cause=is_cause)


def _add_totals(results: MonitorResults, other: MonitorResults) -> None:
    for name in _ADDITIVE_FIELDS:
        total = getattr(results, name)
        total += getattr(other, name)  # in place, for lists and counters
