"""Monitors one model version: runs the batch kernel, and does the work that the kernel leaves for Python."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.inputs import batch_kernel
from driftwire.models.inputs.batch_kernel import VERSION_HEADER, WINDOW_LENGTH
from driftwire.models.inputs.channel import REPLACE_MODEL, Candidate, Channel, Field
from driftwire.models.inputs.columns import InputBatch
from driftwire.models.inputs.detectors.proportions import compute_share
from driftwire.models.inputs.embeddings.channel import EmbeddingChannel
from driftwire.models.inputs.incidents import summaries
from driftwire.models.inputs.incidents.reviews import ChangeReviews
from driftwire.models.inputs.options import InputOptions
from driftwire.models.inputs.records import RecordLog
from driftwire.models.inputs.rows import InputStatus
from driftwire.models.inputs.text.channel import TextChannel
from driftwire.models.inputs.windows import build_window_row
from driftwire.models.margins.detectors.threshold import reset_rate
from driftwire.models.monitor import MonitorResults
from driftwire.models.runtime.state import State, clear_record, load_records

_CHANNEL_TYPES: dict[Field, type[TextChannel | EmbeddingChannel]] = {"text": TextChannel, "embedding": EmbeddingChannel}
_VANISHING_PERIOD = 4  # windows between searches for a vanished term; chosen by hand
_MAX_RUN_LENGTH = 10**300  # records; near the limit of float64

type IndexedFindings = list[tuple[int, Finding]]  # with the index of each trigger's row


class VersionMonitor:
    """Without `alarms_enabled` it only builds its histories, as for a reference."""

    def __init__(self, model: str, version: str, options: InputOptions, *, alarms_enabled: bool = True) -> None:
        self.model, self.version, self._options, self._alarms_enabled = model, version, options, alarms_enabled
        self._headers = np.zeros(1, VERSION_HEADER)
        self._header: np.void = self._headers[0]
        self._log = RecordLog(options.prediction_horizon, store_excerpts=options.store_excerpts)
        self._channels: dict[Field, Channel] = {}
        subject = Subject("input", model=model, version=version or None)
        self._reviews = ChangeReviews(subject, options, self._channels, self._log, self._header)
        self._apply_options()

    def process_rows(self, inputs: InputBatch, indices: NDArray[np.int64], results: MonitorResults) -> IndexedFindings:
        """Return the findings, and add the closed windows and the counts to `results`."""
        header, batch, findings = self._header, inputs.kernel_input, []
        for field, channel_type in _CHANNEL_TYPES.items():
            if field not in self._channels and inputs.has_field(field, indices):
                self._channels[field] = channel_type()
        while len(indices):
            count = min(len(indices), WINDOW_LENGTH)
            text, embedding = self._channels.get("text"), self._channels.get("embedding")
            processed_count, repeat_count, has_work = batch_kernel.process_rows(
                batch,
                indices[:count],
                self._headers,
                self._log.reserve(int(header["record_count"]), count),
                text.reserve(count, inputs.tokenizer) if isinstance(text, TextChannel) else None,
                embedding.reserve(count, inputs.vectors) if isinstance(embedding, EmbeddingChannel) else None,
            )
            if repeat_count:
                results.counts["duplicate"] += repeat_count
            if has_work:
                index = int(indices[processed_count - 1])
                self._reviews.reporter.findings.set_trigger(int(header["max_time"]), inputs.get_id(index))
                self._run_actions(results)
                findings += [(index, finding) for finding in self._reviews.reporter.findings.drain()]
            indices = indices[processed_count:]
        return findings

    def retire(self, inputs: InputBatch, index: int) -> IndexedFindings:
        """Resolve the open incident, if there is one, at row `index`."""
        reporter = self._reviews.reporter
        time = max(inputs.get_time(index), int(self._header["max_time"]))
        reporter.findings.set_trigger(time, inputs.get_id(index))
        reporter.resolve_if_reported(reporter.change, summaries.describe_eviction(reporter.subject))
        return [(index, finding) for finding in reporter.findings.drain()]

    def accept(self) -> None:
        self._reviews.accept()

    def build_status(self) -> InputStatus:
        header, embedding = self._header, self._channels.get("embedding")
        return InputStatus(
            model=self.model,
            version=self.version,
            records=int(header["record_count"] - header["reference_count"]),
            needed=self._count_needed_records(),
            first_seen=int(header["first_time"]),
            last_seen=int(header["max_time"]),
            texts=int(header["text_count"]),
            embeddings=int(header["embedding_count"]),
            dimensions=int(embedding.header["dimension_count"]) if embedding else None,
        )

    def snapshot(self) -> State:
        return {
            "header": self._headers,
            "log": self._log.snapshot(int(self._header["record_count"])),
            "channels": {field: channel.snapshot() for field, channel in self._channels.items()},
            "reviews": self._reviews.snapshot(),
        }

    def restore(self, state: State) -> None:
        self._headers[:] = load_records(state["header"], VERSION_HEADER)
        self._apply_options()
        self._log.restore(state["log"])
        for field, stored in state["channels"].items():
            self._channels[field] = _CHANNEL_TYPES[field]()
            self._channels[field].restore(stored)
        self._reviews.restore(state["reviews"])

    def start_from_reference(self, state: State) -> None:
        """Take the histories of a version that has processed reference records, and none of its counts or ids."""
        self.restore(state)
        header = self._header
        header["reference_count"] = header["record_count"]
        header["text_count"] = header["embedding_count"] = header["window_count"] = 0
        clear_record(header["window"])
        reset_rate(header["rate"])
        self._log.expire_ids()
        for channel in self._channels.values():
            channel.discard_evidence()

    def _apply_options(self) -> None:
        interval, stored = self._options.false_alarm_every, self._header["interval"]
        stored["duration"] = interval.duration or 0
        stored["record_count"] = min(interval.record_count or 0, _MAX_RUN_LENGTH) if self._alarms_enabled else np.inf

    def _count_needed_records(self) -> int:
        return min(channel.needed_count for channel in self._channels.values())

    def _run_actions(self, results: MonitorResults) -> None:
        header, threshold = self._header, float(self._header["threshold"])
        embedding = self._channels.get("embedding")
        if embedding and embedding.header["actions"] & REPLACE_MODEL:
            dimension_count = int(embedding.header["other_dimension_count"])
            onset_number = int(embedding.header["other_dimension_number"])
            self._reviews.replace_embedding_model(onset_number, dimension_count)
        if isinstance(text := self._channels.get("text"), TextChannel) and text.header["actions"]:
            text.cancel_search(self._reviews.tracker.list_known_terms())
        for field in _CHANNEL_TYPES:
            if channel := self._channels.get(field):
                for candidate in list(channel.find_candidates(threshold)):
                    self._add_candidate(channel, candidate)
        is_window_full = header["window"]["count"] == WINDOW_LENGTH
        if is_window_full and isinstance(text, TextChannel):
            text.prune_spellings()
            is_search_due = header["window_count"] % _VANISHING_PERIOD == 0
            for candidate in text.find_vanished_term(threshold) if is_search_due else ():
                self._add_candidate(text, candidate)
        self._reviews.review_due_changes()
        if is_window_full:
            self._close_window(results)

    def _add_candidate(self, channel: Channel, candidate: Candidate) -> None:
        window = self._header["window"]
        window["evidence"] = max(window["evidence"], candidate.evidence)
        if candidate.evidence > self._header["threshold"]:
            self._reviews.tracker.add_candidate(channel, candidate)

    def _close_window(self, results: MonitorResults) -> None:
        header, affected_share = self._header, None
        if change := self._reviews.reporter.change:
            is_affected = self._reviews.tracker.observe(change, int(header["record_count"]) - WINDOW_LENGTH).is_affected
            affected_share = compute_share(is_affected) if len(is_affected) else None
        is_warm = not self._count_needed_records()
        results.rows.append(build_window_row(self.model, self.version, header, affected_share, is_warm=is_warm))
        header["window_count"] += 1
        clear_record(header["window"])
        self._reviews.decay_penalty(WINDOW_LENGTH)
