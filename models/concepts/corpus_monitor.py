"""Monitors one corpus: runs the batch kernel, passes its signals to the evaluator, and does periodic maintenance."""

import numpy as np
import pyarrow as pa

from driftwire.models.concepts.array_types import NO_INDEX, Booleans, Integers, Records
from driftwire.models.concepts.batch_kernel import process_documents
from driftwire.models.concepts.detectors.rare_change import MIN_SAMPLE_COUNT
from driftwire.models.concepts.example_rows import build_example_rows
from driftwire.models.concepts.incidents.baselines import rebaseline_concept
from driftwire.models.concepts.incidents.evaluator import CandidateEvaluator
from driftwire.models.concepts.incidents.examples import ExampleBuffer
from driftwire.models.concepts.incidents.finding_builder import FindingBuilder
from driftwire.models.concepts.incidents.registry import IncidentRegistry
from driftwire.models.concepts.incidents.reviews import WEEK, IncidentReviewer
from driftwire.models.concepts.options import ConceptOptions
from driftwire.models.concepts.profiles import RECENT_SIZE
from driftwire.models.concepts.rows import ConceptStatus, ConceptWindow
from driftwire.models.concepts.signals import OUTPUT_COUNTS, SIGNAL, KernelOutput, SignalKind
from driftwire.models.concepts.state import CorpusState
from driftwire.models.concepts.vocabulary import OVER_LIMIT
from driftwire.models.concepts.windows import WINDOW, build_window_rows, compute_log_idf_total, score_fixed_windows
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.losses import Loss
from driftwire.models.monitor import MonitorResults
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.state import State
from driftwire.models.tables import Row

# These constants were chosen by hand.
MAINTENANCE_INTERVAL = 4096  # documents; a schedule by count keeps results independent of batch boundaries
_MIN_RETIRED_SHARE = 1 / 16  # retirement renumbers all concepts, so it waits until this share of them is idle

type RowFindings = list[tuple[int, Finding]]  # each finding, with the batch row of its trigger


class CorpusMonitor:
    def __init__(self, name: str, options: ConceptOptions) -> None:
        self._name, self._options = name, options
        self._state = CorpusState(options)
        self._incidents = IncidentRegistry(name)
        self._examples = ExampleBuffer()
        builder = FindingBuilder(self._state, self._incidents.findings, self._examples, name)
        self._reviewer = IncidentReviewer(self._state, self._incidents, builder)
        self._evaluator = CandidateEvaluator(
            self._state, self._incidents, builder, self._reviewer, options.false_alarm_every
        )
        self._retired_statuses: list[ConceptStatus] = []  # not yet drained

    @property
    def document_count(self) -> int:
        return int(self._state.corpus["document_count"])

    @property
    def last_time(self) -> int:
        return int(self._state.corpus["last_time"])

    def count_documents(self, concept: str, start_time: int, end_time: int) -> int:
        """Return how many of the concept's samples in the history lie strictly between these times."""
        state, concept_id = self._state, self._state.vocabulary.find_id(concept)
        if concept_id == NO_INDEX:
            return 0
        times = state.history.times[state.find_samples(concept_id, state.get_sample_count(concept_id))]
        return int(np.count_nonzero((times > start_time) & (times < end_time)))

    def process_batch(self, batch: pa.RecordBatch, results: MonitorResults) -> RowFindings:
        """Take a non-empty batch. Add its windows and counts to `results`, and return its findings."""
        corpus, event_times = self._state.corpus, batch["time"].to_numpy()
        if not self.document_count:
            corpus["first_time"] = corpus["last_time"] = event_times[0]
        times = np.maximum.accumulate(np.maximum(event_times, corpus["last_time"]))
        count_irregular(results, "late", times > event_times)

        findings: RowFindings = []
        start, bin_duration = 0, self._options.fixed_bin
        while start < len(batch):
            end = min(len(batch), start + MAINTENANCE_INTERVAL - self.document_count % MAINTENANCE_INTERVAL)
            if "fixed-cosine" in self._options.concept_scores:
                bin_number = int(times[start] // bin_duration)
                if bin_number > corpus["last_time"] // bin_duration:
                    results.rows += self._close_fixed_bin(bin_number)
                end = min(end, int(np.searchsorted(times, (bin_number + 1) * bin_duration)))
            slice_findings = self._process_slice(batch[start:end], times[start:end], results)
            findings += [(start + row, finding) for row, finding in slice_findings]
            start = end
        return findings

    def accept(self, subject: Subject) -> None:
        state, incidents = self._state, self._incidents
        if subject.kind == "corpus":
            if subject.concept is None:
                incidents.accept_bulk_load()
            else:
                incidents.causes.accept_cause(subject.concept)
            return
        concept_id = state.vocabulary.find_id(subject.concept or "")
        if concept_id == NO_INDEX:
            return
        samples = state.find_samples(concept_id, RECENT_SIZE)
        if incident := incidents.get_open_incident(state.vocabulary.get_name(concept_id)):
            samples = samples[state.history.times[samples] >= incident.finding.onset]
            incidents.accept_incident(incident)
        rebaseline_concept(state, concept_id, len(samples))

    def drain_statuses(self) -> list[ConceptStatus]:
        statuses, self._retired_statuses = self._retired_statuses, []
        return statuses + self._take_statuses(self._state.live_concepts["is_status_stale"])

    def snapshot(self) -> State:
        return {
            "state": self._state.snapshot(),
            "incidents": self._incidents.snapshot(),
            "examples": self._examples.snapshot(),
            "retired_statuses": [status._asdict() for status in self._retired_statuses],
        }

    def restore(self, state: State) -> None:
        self._state.restore(state["state"])
        self._incidents.restore(state["incidents"])
        self._examples.restore(state["examples"])
        self._retired_statuses = [ConceptStatus(**fields) for fields in state["retired_statuses"]]
        # The `ignore` setting may have changed since the snapshot.
        vocabulary = self._state.vocabulary
        is_ignored = np.array([vocabulary.is_ignored(name) for name in vocabulary.names], np.bool_)
        if is_ignored.any():
            self._retire_concepts(is_ignored)

    def _process_slice(self, batch: pa.RecordBatch, times: Integers, results: MonitorResults) -> RowFindings:
        """Take documents that lie within one maintenance interval and one fixed bin."""
        state, open_findings = self._state, self._incidents.findings
        offsets, concept_ids = self._encode_tags(batch, results)
        max_tag_count = int(np.diff(offsets).max())
        first_new_id = len(state.live_concepts)
        state.add_new_concepts()
        state.reserve_history(len(batch), len(concept_ids))
        self._examples.add_documents(batch)
        output = self._create_kernel_output(len(concept_ids), max_tag_count)
        output_counts = output.counts[0]

        findings: RowFindings = []
        weeks = times // WEEK
        elapsed_weeks = np.diff(weeks, prepend=state.corpus["last_time"] // WEEK)
        row = 0
        while row < len(batch):
            state.reserve_profiles(max_tag_count)
            # A finding that was queued between documents, by a command or a new setting, takes the next as its trigger.
            # The first document of each week also stops the kernel, since open incidents are then reviewed.
            is_single_step = open_findings.pending or elapsed_weeks[row]
            end = row + 1 if is_single_step else int(np.searchsorted(weeks, weeks[row], "right"))
            row = self._run_kernel(output, times[:end], offsets, concept_ids, row)
            signals = output.signals[: output_counts["signal_count"]].tolist()
            output_counts["signal_count"] = 0

            is_finished = row == len(batch)
            if is_finished:  # before maintenance, which can change concept ids
                results.rows += self._build_slice_rows(
                    batch, output.windows[: output_counts["window_count"]], first_new_id
                )
            is_maintenance_due = is_finished and self.document_count % MAINTENANCE_INTERVAL == 0
            if signals or is_maintenance_due or is_single_step:
                trigger_row = row - 1
                open_findings.set_trigger(batch["time"][trigger_row].as_py(), batch["id"][trigger_row].as_py())
                for signal in signals:
                    self._evaluator.evaluate_signal(*signal)
                if elapsed_weeks[trigger_row]:
                    self._reviewer.review_open_incidents(int(elapsed_weeks[trigger_row]))
                if is_maintenance_due:
                    self._run_maintenance()
                findings += [(trigger_row, finding) for finding in open_findings.drain()]
        return findings

    def _encode_tags(self, batch: pa.RecordBatch, results: MonitorResults) -> tuple[Integers, Integers]:
        """Return each document's offset into an array of concept ids, and that array. A dropped tag is NO_INDEX."""
        tag_lists = batch["concepts"]
        concept_ids = self._state.vocabulary.encode_tags(tag_lists.flatten())
        count_irregular(results, "over_concept_limit", concept_ids == OVER_LIMIT)
        offsets = tag_lists.offsets.to_numpy().astype(np.int64)
        for row in offsets.searchsorted(offsets[0] + np.flatnonzero(concept_ids == OVER_LIMIT), "right") - 1:
            results.losses.append(
                Loss(self._name, "over_concept_limit", batch["time"][row].as_py(), batch["id"][row].as_py())
            )
        return offsets - offsets[0], np.maximum(concept_ids, NO_INDEX)

    def _create_kernel_output(self, mention_count: int, max_tag_count: int) -> KernelOutput:
        # The kernel stops after one document's signals: at most one of each kind for each tag.
        signal_capacity = len(SignalKind) * max(1, max_tag_count)
        # Each concept may complete a bin that began earlier, and then one more for every `flexible_bin` mentions.
        mentioned_count = min(mention_count, len(self._state.live_concepts))
        window_capacity = mentioned_count + mention_count // self._options.flexible_bin
        return KernelOutput(
            signals=np.zeros(signal_capacity, SIGNAL),
            windows=np.zeros(window_capacity, WINDOW),
            counts=np.zeros(1, OUTPUT_COUNTS),
        )

    def _run_kernel(
        self, output: KernelOutput, times: Integers, offsets: Integers, concept_ids: Integers, row: int
    ) -> int:
        state = self._state
        return process_documents(
            state.corpus_records,
            state.concepts,
            state.log_frequencies,
            state.inverse_shares,
            state.history,
            state.profiles,
            state.accumulator,
            state.kernel_options,
            output,
            times,
            offsets,
            concept_ids,
            row,
        )

    def _close_fixed_bin(self, next_bin_number: int) -> list[ConceptWindow]:
        """Score the current fixed bin of every concept that has documents in it."""
        state, concepts, bin_duration = self._state, self._state.live_concepts, self._options.fixed_bin
        bin_number = int(state.corpus["last_time"] // bin_duration)
        bin_sizes = concepts["document_count"] - concepts["fixed_bin_start_count"]
        in_vocabulary = concepts["document_count"] >= self._options.vocabulary_threshold
        concept_ids = np.flatnonzero((bin_sizes > 0) & in_vocabulary)

        windows = np.zeros(len(concept_ids), WINDOW)
        windows["concept_id"] = concept_ids
        windows["documents"] = bin_sizes[concept_ids]
        windows["number"] = bin_number
        windows["started"] = bin_number * bin_duration
        windows["ended"] = (bin_number + 1) * bin_duration

        max_pair_size = int((bin_sizes + concepts["previous_fixed_bin_size"]).max(initial=0))
        buffer_size = min(max_pair_size, int(state.corpus["history_length"]))
        accumulator = state.accumulator._replace(documents=grow_array(state.accumulator.documents, buffer_size))
        log_idf_total = compute_log_idf_total(state.corpus, state.kernel_options)
        score_fixed_windows(windows, state.history, accumulator, state.log_frequencies, log_idf_total, concepts)

        concepts["fixed_bin_start_count"] = concepts["document_count"]
        concepts["previous_fixed_bin_size"] = bin_sizes if next_bin_number == bin_number + 1 else 0
        return self._build_window_rows(windows, "fixed")

    def _build_slice_rows(self, batch: pa.RecordBatch, windows: Records, first_new_id: int) -> list[Row]:
        """Return the slice's flexible windows and examples, in the order of their documents."""
        if not len(windows) and first_new_id == len(self._state.live_concepts):
            return []
        documents, examples = build_example_rows(self._state, self._name, batch, windows, first_new_id)
        rows: list[Row] = [*self._build_window_rows(windows, "flexible"), *examples]
        order = np.argsort(np.concatenate([windows["last_document"], documents]), kind="stable")
        return [rows[index] for index in order.tolist()]

    def _build_window_rows(self, windows: Records, bin_kind: str) -> list[ConceptWindow]:
        concept_names = self._state.vocabulary.names
        return build_window_rows(windows, self._name, bin_kind, concept_names, self._options.concept_scores)

    def _run_maintenance(self) -> None:
        """Expire suspected causes, retire concepts, and bound the history."""
        state, incidents, options = self._state, self._incidents, self._options
        # Idle time ends at the previous maintenance, so that a silence of the whole corpus does not count.
        previous_time = state.history.times[max(0, state.corpus["history_length"] - MAINTENANCE_INTERVAL)]
        idle_times = previous_time - state.live_concepts["last_time"]
        incidents.causes.expire_causes()

        if options.retire_concepts_after:
            is_expired = idle_times > options.retire_concepts_after
            is_full = len(is_expired) >= options.concept_limit
            if is_expired.any() and (is_expired.mean() > _MIN_RETIRED_SHARE or is_full):
                self._retire_concepts(is_expired)
        state.limit_history()
        self._examples.truncate()

    def _retire_concepts(self, is_retired: Booleans) -> None:
        state = self._state
        self._retired_statuses += self._take_statuses(is_retired & state.live_concepts["is_status_stale"])
        self._incidents.remove_concepts(set(map(state.vocabulary.get_name, np.flatnonzero(is_retired).tolist())))
        state.retire_concepts(is_retired)

    def _take_statuses(self, is_selected: Booleans) -> list[ConceptStatus]:
        """Return the selected concepts' status rows, and mark them as up to date."""
        state, vocabulary = self._state, self._state.vocabulary
        concept_ids = np.flatnonzero(is_selected)
        concepts = state.concepts[concept_ids]
        state.concepts["is_status_stale"][concept_ids] = False
        # NO_INDEX selects the appended NaN.
        distances = np.append(state.profiles.records["gradual_change"]["anchor_distance"], np.nan)
        columns = (
            concept_ids,
            concepts["retired_document_count"] + concepts["document_count"],
            (MIN_SAMPLE_COUNT - concepts["sample_count"]).clip(0),
            concepts["first_time"],
            concepts["last_time"],
            distances[concepts["profile_index"]],
        )
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [
            ConceptStatus(
                self._name,
                vocabulary.names[concept_id],
                document_count,
                warm_up_remainder,
                first_time,
                last_time,
                distance if distance >= 0 else None,  # false for NaN
                list(vocabulary.spellings.get(concept_id, ())),
            )
            for concept_id, document_count, warm_up_remainder, first_time, last_time, distance in rows
        ]


def count_irregular(results: MonitorResults, reason: str, is_irregular: Booleans) -> None:
    """Add to `results.counts`, without creating an entry of zero."""
    if count := int(np.count_nonzero(is_irregular)):
        results.counts[reason] += count
