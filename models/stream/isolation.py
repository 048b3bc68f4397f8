"""Suspends a model or corpus for which its monitor raises, with a `feed` incident. The other keys continue."""

import logging
import traceback
from collections.abc import Container, Iterable
from typing import Any, Self
lazy from importlib import metadata

import pyarrow as pa

from driftwire.models.decoding.timestamps import MAX_TIME, MIN_TIME
from driftwire.models.faults import Fault, collect_faults, forbid_retry, get_collector, isolate_faults, report_fault
from driftwire.models.grouping import exclude_keys, group_rows
from driftwire.models.incidents.findings import FEED_KIND, Finding, Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.monitor import Monitor, MonitorResults, MonitorSpec
from driftwire.models.runtime.state import State
from driftwire.models.stream.row_checks import check_finding, check_rows
from driftwire.models.tables import Row

log = logging.getLogger(__name__)

SUSPENDED = "suspended"  # the incident's `problem`, and the reason under which the key's records are counted


def get_release() -> str:
    return metadata.version("driftwire")


def process_in_isolation(monitor: Monitor, batch: pa.RecordBatch) -> MonitorResults:
    """Call `process_batch`, so that within `collect_faults` an exception affects only the key that causes it."""
    if (collector := get_collector()) is None:
        return monitor.process_batch(batch)
    if monitor.isolates_faults:
        collector.may_retry = True
        try:
            return monitor.process_batch(batch)
        except Exception:
            if not collector.may_retry:
                raise  # the other keys' results are lost, and only a restart from the checkpoint recovers them
        finally:
            forbid_retry()
    results, keys = MonitorResults(), batch["corpus" if "corpus" in batch.schema.names else "model"]
    for key, indices in group_rows(keys).items():
        records = batch if len(indices) == len(batch) else batch.take(indices)
        with isolate_faults(key, records["time"][0].as_py(), records["id"][0].as_py()):
            results.extend(monitor.process_batch(records), indices.tolist())
    results.sort_findings()
    return results


class IsolatedMonitor:
    """Wraps a `Monitor`. A suspended key keeps its state, and resumes from it on `accept` or under another release."""

    def __init__(self, monitor: Monitor, spec: MonitorSpec[Any]) -> None:
        self._monitor, self._key_column = monitor, spec.key
        self._time_columns = {table.row_type: table.expiry_column for table in spec.tables}
        self._releases: dict[str, str] = {}  # by suspended key: the release that raised
        self._findings = OpenFindings()
        self._unreported_errors: dict[str, str] = {}  # the type's name, by key, of faults that no record triggered
        self.normalize_concept = monitor.normalize_concept

    def process_batch(self, batch: pa.RecordBatch) -> MonitorResults:
        """Take a non-empty batch."""
        earlier_findings = self.drain_findings(batch["time"][0].as_py()) if self._releases else []
        records = exclude_keys(batch, self._key_column, list(self._releases)) if self._releases else batch
        with collect_faults() as faults:
            results = process_in_isolation(self._monitor, records)
            results.rows = self._select_valid_rows(results.rows)
            results.findings = earlier_findings + self._select_valid_findings(results.findings)
        results.findings += self._suspend_keys(faults)
        if len(records) < len(batch):
            results.counts[SUSPENDED] += len(batch) - len(records)
        return results

    def accept(self, subject: Subject) -> None:
        if subject.problem == SUSPENDED:
            self._releases.pop(subject.key, None)
            self._findings.discard(subject)
        else:
            with collect_faults() as faults, isolate_faults(subject.key):
                self._monitor.accept(subject)
            self._suspend_keys(faults)

    def drain_statuses(self) -> list[Row]:
        with collect_faults() as faults:
            rows = self._select_valid_rows(self._monitor.drain_statuses())
        self._suspend_keys(fault._replace(time=None) for fault in faults)
        return rows

    def drain_findings(self, time: int) -> list[Finding]:
        """Report, as of `time`, the faults that no record triggered, and resume the keys of another release."""
        findings = [self._open_incident(key, name, time, "") for key, name in self._unreported_errors.items()]
        self._unreported_errors = {}
        for key in [key for key, release in self._releases.items() if not release]:
            del self._releases[key]
            self._findings.set_trigger(time, "")
            self._findings.resolve(self._get_subject(key), "Monitoring has resumed after an upgrade.")
        return findings + self._findings.drain()

    def get_record_counts(self) -> dict[str, int]:
        """A suspended key is omitted, since it is not silent."""
        counts = self._monitor.get_record_counts()
        return {key: count for key, count in counts.items() if key not in self._releases} if self._releases else counts

    def copy_keys(self, source: Self, keys: Container[str]) -> None:
        self._monitor.copy_keys(source._monitor, keys)
        self._findings.copy_keys(source._findings, keys)
        self._releases |= {key: release for key, release in source._releases.items() if key in keys}
        self._unreported_errors |= {key: name for key, name in source._unreported_errors.items() if key in keys}

    def snapshot(self) -> State:
        suspensions = {
            "releases": self._releases,
            "unreported_errors": self._unreported_errors,
            "findings": self._findings.snapshot(),
        }
        return {"monitor": self._monitor.snapshot(), "suspensions": suspensions}

    def restore(self, state: State) -> None:
        self._monitor.restore(state["monitor"])
        stored = state["suspensions"]
        # An empty release marks a key that `drain_findings` resumes.
        self._releases = {key: each if each == get_release() else "" for key, each in stored["releases"].items()}
        self._unreported_errors = stored["unreported_errors"]
        self._findings.restore(stored["findings"])

    def _select_valid_rows(self, rows: list[Row]) -> list[Row]:
        try:
            check_rows(rows)
        except Exception:
            return [row for row in rows if self._is_valid_row(row)]
        return rows

    def _is_valid_row(self, row: Row) -> bool:
        try:
            check_rows([row])
        except Exception as error:
            time_column = self._time_columns[type(row)]
            time = getattr(row, time_column) if time_column else None
            is_valid_time = isinstance(time, int) and MIN_TIME <= time <= MAX_TIME
            report_fault(Fault(getattr(row, self._key_column), error, time if is_valid_time else None))
            return False
        return True

    def _select_valid_findings(self, findings: list[Finding]) -> list[Finding]:
        valid_findings = []
        for finding in findings:
            with isolate_faults(finding.subject.key):
                check_finding(finding)
                valid_findings.append(finding)
        return valid_findings

    def _suspend_keys(self, faults: Iterable[Fault]) -> list[Finding]:
        findings = []
        for key, error, time, trigger_id in faults:
            if key not in self._releases:
                self._releases[key], error_name = get_release(), type(error).__name__
                # The error's message is omitted, since it may quote a record.
                frames = "".join(traceback.format_tb(error.__traceback__))
                log.error(
                    "Suspending a %s\nTraceback (most recent call last):\n%s%s", self._key_column, frames, error_name
                )
                if time is None:
                    self._unreported_errors[key] = error_name
                else:
                    findings.append(self._open_incident(key, error_name, time, trigger_id))
        return findings

    def _open_incident(self, key: str, error_name: str, time: int, trigger_id: str) -> Finding:
        summary = (
            f"The {self._key_column} {key} is not being monitored, after an internal error ({error_name}); "
            "the log has the traceback, and `driftwire accept` resumes it."
        )
        findings, explanation = self._findings, {"problem": SUSPENDED, "error": error_name}
        findings.set_trigger(time, trigger_id)
        findings.open(findings.create(self._get_subject(key), time, "warning", summary, explanation))
        return findings.drain()[0]

    def _get_subject(self, key: str) -> Subject:
        return Subject.for_key(FEED_KIND, self._key_column, key, SUSPENDED)
