"""The concept monitor: it deduplicates documents and routes them to one `CorpusMonitor` for each corpus."""

import textwrap
from collections.abc import Container, Sequence
from operator import itemgetter
from typing import Self

import numpy as np
import pyarrow as pa

from driftwire.models.batches import DOCUMENTS
from driftwire.models.concept_names import normalize_concept
from driftwire.models.concepts import deduplication
from driftwire.models.concepts.array_types import Integers
from driftwire.models.concepts.corpus_monitor import CorpusMonitor, RowFindings, count_irregular
from driftwire.models.concepts.mapping_edits import MappingEdits
from driftwire.models.concepts.migrations import CONCEPT_FORMAT
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.errors import InvalidOptionError
from driftwire.models.eviction import select_evictions
from driftwire.models.faults import Fault, forbid_retry, get_faults, isolate_faults, report_fault
from driftwire.models.grouping import exclude_keys, group_rows
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.losses import Loss
from driftwire.models.monitor import Monitor, MonitorResults
from driftwire.models.runtime.recent_ids import RecentIds
from driftwire.models.runtime.state import State
from driftwire.models.tables import Row


class ConceptMonitor(Monitor):
    """Stores the 2017 paper's scores for every concept, and detects the concepts whose context changes.

    docs/concepts.md has an example, and docs/methods/concepts.md describes the method.
    """

    schema = DOCUMENTS
    isolates_faults = True

    def __init__(self, options: ConceptOptions, mapping: Sequence[tuple[str, str]] = ()) -> None:
        """`mapping` is the one that produced the documents' concepts. An edit of it opens no incident."""
        if not isinstance(options, ConceptOptions):
            description = textwrap.shorten(repr(options), width=100)
            raise InvalidOptionError("options", f"expected an instance of ConceptOptions, got {description}")
        self._options = options
        self._corpora: dict[str, CorpusMonitor] = {}
        self._corpus_indices: dict[str, int] = {}  # each corpus's number as an owner in `_recent_ids`
        self._free_indices: list[int] = []
        self._recent_ids = RecentIds(deduplication.HORIZON)
        self._mapping_edits = MappingEdits(mapping, self.normalize_concept)

    def process_batch(self, batch: pa.RecordBatch) -> MonitorResults:
        results = MonitorResults()
        forbid_retry()
        while len(batch):
            rows_by_name = group_rows(batch["corpus"])
            new_names = [name for name in rows_by_name if name not in self._corpora]
            free_count = max(self._options.corpus_limit - len(self._corpora), 0)
            if len(new_names) <= free_count:
                self._process_groups(batch, rows_by_name, results)
                break
            # Evictions depend on the documents before the first one that has no room, and on no later ones.
            index = int(rows_by_name[new_names[free_count]][0])
            self._process_groups(batch[:index], group_rows(batch["corpus"][:index]), results)
            batch = batch[index:]
            if not self._evict_rare_corpora(batch, results):
                batch = self._drop_new_corpora(batch, results)
            batch = exclude_keys(batch, "corpus", [fault.key for fault in get_faults()])
        return results

    def accept(self, subject: Subject) -> None:
        for name, corpus in self._corpora.items():
            if subject.corpus in (name, None):
                corpus.accept(subject)

    def drain_statuses(self) -> list[Row]:
        rows: list[Row] = []
        for name, corpus in self._corpora.items():
            with isolate_faults(name):
                rows += corpus.drain_statuses()
        return rows

    def get_record_counts(self) -> dict[str, int]:
        return {name: corpus.document_count for name, corpus in self._corpora.items()}

    def normalize_concept(self, concept: str) -> str:
        return normalize_concept(concept, self._options.fold_case)

    def copy_keys(self, source: Self, keys: Container[str]) -> None:
        indices = {}
        for name, corpus in source._corpora.items():
            if name in keys:
                indices[source._corpus_indices[name]] = self._corpus_indices[name] = len(self._corpora)
                self._corpora[name] = corpus
        self._recent_ids.copy_owners(source._recent_ids, indices)
        self._mapping_edits.copy_keys(source._mapping_edits, keys)

    def snapshot(self) -> State:
        corpora = {
            name: corpus.snapshot() | {"index": self._corpus_indices[name]} for name, corpus in self._corpora.items()
        }
        return CONCEPT_FORMAT.add_version(
            {"corpora": corpora, "recent_ids": self._recent_ids.snapshot(), "mapping": self._mapping_edits.snapshot()}
        )

    def restore(self, state: State) -> None:
        state = CONCEPT_FORMAT.migrate(state)
        self._recent_ids.restore(state["recent_ids"])
        for name, stored in state["corpora"].items():
            self._add_corpus(name, stored["index"])
            self._corpora[name].restore(stored)
        used_indices = set(self._corpus_indices.values())
        self._free_indices = [index for index in range(max(used_indices, default=0)) if index not in used_indices]
        if mapping := state.get("mapping"):  # the first release did not store it
            self._mapping_edits.restore(mapping, {name: corpus.last_time for name, corpus in self._corpora.items()})

    def _add_corpus(self, name: str, index: int) -> None:
        self._corpora[name] = CorpusMonitor(name, self._options)
        self._corpus_indices[name] = index

    def _process_groups(
        self, batch: pa.RecordBatch, rows_by_name: dict[str, Integers], results: MonitorResults
    ) -> None:
        findings_by_row: list[tuple[int, Finding]] = []
        for name, rows in rows_by_name.items():
            if name not in self._corpora:
                self._add_corpus(name, self._free_indices.pop() if self._free_indices else len(self._corpora))
            documents = batch if len(rows) == len(batch) else batch.take(rows)
            classes = deduplication.classify_documents(self._recent_ids, self._corpus_indices[name], documents)
            if classes.any():
                count_irregular(results, "repeated", classes == deduplication.DUPLICATE)
                count_irregular(results, "repeated_with_other_tags", classes == deduplication.DUPLICATE_WITH_OTHER_TAGS)
                rows = rows[classes == deduplication.UNIQUE]
                documents = batch.take(rows)
            if len(documents):
                findings_by_row += [(rows[row], each) for row, each in self._process_corpus(name, documents, results)]
        results.findings += [finding for _, finding in sorted(findings_by_row, key=itemgetter(0))]

    def _process_corpus(self, name: str, documents: pa.RecordBatch, results: MonitorResults) -> RowFindings:
        corpus = self._corpora[name]
        start_count = corpus.document_count
        try:
            findings = corpus.process_batch(documents, results)
            return [(row, self._mapping_edits.filter_finding(each, corpus.count_documents)) for row, each in findings]
        except Exception as error:
            row = max(corpus.document_count - start_count - 1, 0)  # the last that the kernel processed
            report_fault(Fault(name, error, documents["time"][row].as_py(), documents["id"][row].as_py()))
            return []

    def _evict_rare_corpora(self, batch: pa.RecordBatch, results: MonitorResults) -> bool:
        """Make room for the batch's first document, and return whether that was possible.

        Only a corpus that has no window rows is evicted, since those would be numbered from zero if it returned.
        """
        names, corpora = list(self._corpora), self._corpora.values()
        counts = np.array([corpus.document_count for corpus in corpora])
        indices = select_evictions(counts, np.array([each.last_time for each in corpora]), self._options.flexible_bin)
        for index in indices:
            name = names[index]
            with isolate_faults(name):
                results.rows += self._corpora[name].drain_statuses()
            del self._corpora[name]
            self._free_indices.append(self._corpus_indices.pop(name))
            self._recent_ids.expire_owner(self._free_indices[-1])
            trigger = batch["time"][0].as_py(), batch["id"][0].as_py()
            results.losses.append(Loss(name, "evicted", *trigger, int(counts[index])))
        return bool(indices)

    def _drop_new_corpora(self, batch: pa.RecordBatch, results: MonitorResults) -> pa.RecordBatch:
        """Return the documents of live corpora."""
        dropped = exclude_keys(batch, "corpus", list(self._corpora))
        names, times, ids = (dropped[column].to_pylist() for column in ("corpus", "time", "id"))
        results.counts["over_corpus_limit"] += len(dropped)
        results.losses += [
            Loss(name, "over_corpus_limit", *trigger) for name, *trigger in zip(names, times, ids, strict=True)
        ]
        return exclude_keys(batch, "corpus", names)
