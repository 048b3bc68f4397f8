"""A complete third monitor, as small as one can be. Running this module runs `driftwire` with it registered.

It counts each corpus's untagged documents, and opens an incident when a window has too many.
"""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from driftwire.agents.cli.main import main
from driftwire.agents.registry import register_monitor
from driftwire.models.batches import DOCUMENTS
from driftwire.models.incidents.findings import Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.monitor import Monitor, MonitorResults, MonitorSpec
from driftwire.models.options import Options
from driftwire.models.runtime.migrations import StateFormat
from driftwire.models.tables import TableSpec
from driftwire.models.times import EventTime

WINDOW_LENGTH = 10
STATE_FORMAT = StateFormat("untagged")


class UntaggedOptions(Options, frozen=True, kw_only=True):
    max_untagged: int = 5


class UntaggedWindow(NamedTuple):
    corpus: str
    number: int
    ended: EventTime
    untagged: int


class Counts(msgspec.Struct):
    document_count: int = 0
    untagged_count: int = 0  # in the current window


class UntaggedMonitor(Monitor):
    schema = DOCUMENTS

    def __init__(self, options):
        self._options, self._counts, self._findings = options, defaultdict(Counts), OpenFindings()

    def process_batch(self, batch):
        results = MonitorResults()
        for document in batch.to_pylist():
            counts = self._counts[document["corpus"]]
            counts.document_count += 1
            counts.untagged_count += not document["concepts"]
            if counts.document_count % WINDOW_LENGTH == 0:
                number = counts.document_count // WINDOW_LENGTH
                results.rows.append(UntaggedWindow(document["corpus"], number, document["time"], counts.untagged_count))
                self._check_window(document, counts.untagged_count)
                results.findings += self._findings.drain()
                counts.untagged_count = 0
        return results

    def _check_window(self, document, untagged_count):
        findings, subject = self._findings, Subject("untagged", corpus=document["corpus"])
        findings.set_trigger(document["time"], document["id"])
        if untagged_count > self._options.max_untagged and not findings.get(subject):
            summary = f"{untagged_count} documents of {subject.corpus} have no tags."
            findings.open(findings.create(subject, document["time"], "warning", summary, {"untagged": untagged_count}))
        elif untagged_count == 0 and findings.get(subject):
            findings.resolve(subject, "Documents are tagged again.")

    def accept(self, subject):
        self._findings.discard(subject)

    def drain_statuses(self):
        return []

    def get_record_counts(self):
        return {corpus: counts.document_count for corpus, counts in self._counts.items()}

    def copy_keys(self, source, keys):
        self._counts.update({corpus: counts for corpus, counts in source._counts.items() if corpus in keys})
        self._findings.copy_keys(source._findings, keys)

    def snapshot(self):
        return STATE_FORMAT.add_version({"counts": self._counts, "findings": self._findings.snapshot()})

    def restore(self, state):
        state = STATE_FORMAT.migrate(state)
        self._counts.update(msgspec.convert(state["counts"], dict[str, Counts]))
        self._findings.restore(state["findings"])


UNTAGGED_MONITOR = MonitorSpec(
    name="untagged",
    streams=("documents", "commands"),
    key="corpus",
    schema=DOCUMENTS,
    options_type=UntaggedOptions,
    create_monitor=lambda config: UntaggedMonitor(config.options),
    tables=(TableSpec("untagged_windows", UntaggedWindow, ("corpus", "number"), expiry_column="ended"),),
    incident_kinds=("untagged",),
)

if __name__ == "__main__":
    register_monitor(UNTAGGED_MONITOR)
    main()
