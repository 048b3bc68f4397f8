"""Reviews one version's tracked changes: whether each has ended, what it is, and how severe."""

import math

import numpy as np

from driftwire.models.incidents.findings import SEVERITIES, Subject
from driftwire.models.inputs.channel import DELAY_PER_PENALTY, Channel, Field
from driftwire.models.inputs.detectors.proportions import compute_share
from driftwire.models.inputs.detectors.recency import MAX_WINDOW_LENGTH
from driftwire.models.inputs.embeddings.channel import EmbeddingChannel
from driftwire.models.inputs.embeddings.replacement import compute_relatedness
from driftwire.models.inputs.incidents import summaries
from driftwire.models.inputs.incidents.change import Change, Observation
from driftwire.models.inputs.incidents.explainer import Explainer
from driftwire.models.inputs.incidents.reporter import IncidentReporter
from driftwire.models.inputs.incidents.severity import MIN_PAGING_SHARE, assess_harm, assess_persistence
from driftwire.models.inputs.incidents.tracker import ChangeTracker
from driftwire.models.inputs.options import InputOptions
from driftwire.models.inputs.records import MAX_RECORD_COUNT, RecordLog
from driftwire.models.runtime.state import State
from driftwire.models.times import DAY

# These are chosen by hand.
_MIN_REVIEW_INTERVAL, _MAX_REVIEW_INTERVAL = 16, 250  # records; between them, half of those since the onset
_SETTLED_REVIEW_FACTOR = 2
_MAX_UNNAMED_COUNT = 20  # affected texts, up to which a new topic waits for a term that can be shown
_TERM_REVIEW_INTERVAL = 8  # records between reviews of such a topic
_MIN_ABSORBED_COUNT, _MIN_ABSORBED_DURATION = 20_000, 14 * DAY  # before a paging topic joins the reference
_PENALTY_STEP, _MAX_PENALTY = 2.0, 8.0  # that each passing change adds to the threshold
_PENALTY_MEMORY = 5  # false-alarm intervals
_MIN_REPLACED_SHARE = 0.8  # of the embeddings, if their model has been replaced
_MIN_REPLACED_COUNT = 32  # entries that are needed to tell
_MAX_DOUBTFUL_RELATEDNESS = 1.3  # below this, a shift is not reported until there are that many
_MIN_UNCHANGED_TEXT_COUNT = 100  # texts without a changed term, which show that the model changed and not the input


class ChangeReviews:
    """`channels`, `log` and `header` belong to the version."""

    def __init__(
        self, subject: Subject, options: InputOptions, channels: dict[Field, Channel], log: RecordLog, header: np.void
    ) -> None:
        self.tracker, self.reporter = ChangeTracker(channels), IncidentReporter(subject)
        self._options, self._channels, self._log, self._header = options, channels, log, header

    def review_due_changes(self) -> None:
        """A new change is due at once."""
        header, tracker = self._header, self.tracker
        record_count = int(header["record_count"])
        due_changes = [change for change in tracker.active if change.review_number <= record_count]
        if not due_changes:
            header["review_number"] = min((each.review_number for each in tracker.active), default=0)
            return
        explainer = Explainer(tracker, self._log, record_count, self._options)
        for change in due_changes:
            interval = min(max((record_count - change.onset_number) // 2, _MIN_REVIEW_INTERVAL), _MAX_REVIEW_INTERVAL)
            is_settled = change.severity != "info" and not change.is_major
            change.review_number = record_count + interval * (_SETTLED_REVIEW_FACTOR if is_settled else 1)
            if change in tracker.active:
                self._review_change(change, explainer)
        self.reporter.open_if_due(tracker.active, explainer)
        header["review_number"] = min((max(each.review_number, record_count + 1) for each in tracker.active), default=0)

    def decay_penalty(self, record_count: int) -> None:
        """The penalty lasts for a few false-alarm intervals."""
        self._header["penalty"] *= math.exp(-record_count / _PENALTY_MEMORY * math.exp(-self._header["log_run_length"]))

    def replace_embedding_model(self, onset_number: int, dimension_count: int) -> None:
        """Start a new embedding history, of `dimension_count` dimensions."""
        details: dict[str, int | str] = {
            "dimensions": dimension_count,
            "dimensions_before": int(self._channels["embedding"].header["dimension_count"]),
        }
        onset_number = max(onset_number, int(self._header["record_count"]) - MAX_RECORD_COUNT)
        onset_time = int(self._log.records["time"][onset_number % MAX_RECORD_COUNT])
        reported = self.reporter.change
        change = self.tracker.replace_embedding_model(onset_number, onset_time, details)
        self._channels["embedding"] = EmbeddingChannel()
        self._channels["embedding"].header["dimension_count"] = dimension_count
        if (
            reported
            and reported.field == "embedding"
            and reported.onset_number == onset_number
            and reported is not change
        ):
            self.reporter.change = change  # the same incident, whose cause is now known

    def accept(self) -> None:
        """Make the records since the latest change's onset the reference."""
        changes = [change for change in self.tracker.active if change.type != "embedding_model"]
        self.tracker.remove_entries(0, max((change.onset_number for change in changes), default=0))
        self.tracker.active = []
        self.reporter.discard_incident()

    def snapshot(self) -> State:
        return {"tracker": self.tracker.snapshot(), "reporter": self.reporter.snapshot(self.tracker.active)}

    def restore(self, state: State) -> None:
        self.tracker.restore(state["tracker"])
        self.reporter.restore(state["reporter"], self.tracker.active)

    def _review_change(self, change: Change, explainer: Explainer) -> None:
        tracker, reporter = self.tracker, self.reporter
        if change.type == "embedding_model":
            if not self._channels["embedding"].needed_count:
                tracker.active.remove(change)
                reporter.resolve_if_reported(change, summaries.describe_new_reference(reporter.subject))
            elif change.reported_severity is None:  # it took over an open incident
                reporter.update_if_due(change, 0, explainer)
            return
        observation = tracker.observe(change)
        if tracker.refit(change, observation):
            observation = tracker.observe(change)
        if not len(observation.is_affected) or self._end_if_over(change, observation):
            return
        change.share = compute_share(observation.is_affected)
        if tracker.merge_duplicates(change, observation, reporter.change):
            return
        if self._check_embedding_model(change, observation, explainer):
            return

        severities = [change.severity, assess_persistence(change, observation, explainer.record_count)]
        label_count = 0
        if self._log.outputs["label"].any():
            affected, rest = explainer.compare_outcomes(change)
            severities.append(assess_harm(change, affected, rest, self._options))
            label_count = affected.labelled
        change.severity = max(severities, key=SEVERITIES.index)
        change.is_pending |= change.severity == "info" and self._may_be_passing(change, observation)
        if not change.is_pending and _awaits_terms(change, observation, explainer):
            change.is_pending, change.review_number = True, explainer.record_count + _TERM_REVIEW_INTERVAL
        reporter.update_if_due(change, label_count, explainer)
        if change.is_major and len(observation.is_affected) >= MAX_WINDOW_LENGTH and observation.start_index:
            change.terms = explainer.list_terms(change) or change.terms
            tracker.remove_entries(0, change.onset_number)  # later changes are then measured against this one

    def _may_be_passing(self, change: Change, observation: Observation) -> bool:
        """On a stream that has had passing changes, a new one must outlast them, and still be present."""
        min_count = int(self._header["penalty"] * DELAY_PER_PENALTY)
        if len(observation.is_affected) < min_count:
            return True
        latest = observation.is_affected[-max(min_count // 3, 1) :]
        return min_count >= _MIN_REVIEW_INTERVAL and bool(
            change.direction * (compute_share(latest) - change.share_before) < change.excess_share / 3
        )

    def _end_if_over(self, change: Change, observation: Observation) -> bool:
        header, reporter = self._header, self.reporter
        record_count, duration = header["record_count"] - change.onset_number, header["max_time"] - change.onset_time
        end_index = self.tracker.find_end(change, observation)
        if end_index is not None and self.tracker.confirm_end(change, observation, end_index):
            final_share = compute_share(observation.is_affected[end_index:])
            self.tracker.end_change(change, observation, end_index)
            reporter.resolve_if_reported(change, summaries.describe_end(reporter.subject, final_share))
            if change.severity == "info" and not change.recurrence_count:
                header["penalty"] = min(header["penalty"] + _PENALTY_STEP, _MAX_PENALTY)
            return True
        is_absorbed = _is_absorbed(change, int(record_count), int(duration))
        if is_absorbed:
            self.tracker.active.remove(change)
            reporter.resolve_if_reported(change, summaries.describe_absorption(reporter.subject))
        return is_absorbed

    def _check_embedding_model(self, change: Change, observation: Observation, explainer: Explainer) -> bool:
        """Return True if the change proves to be a replaced embedding model, and start a new history."""
        channel, count = observation.channel, len(observation.is_affected)
        change.is_pending = False
        if not isinstance(channel, EmbeddingChannel) or change.share < _MIN_REPLACED_SHARE or count > MAX_WINDOW_LENGTH:
            return False
        relatedness = compute_relatedness(channel, observation.start_index)
        change.is_pending = count < _MIN_REPLACED_COUNT and relatedness < _MAX_DOUBTFUL_RELATEDNESS
        texts = self._channels.get("text")
        has_texts = texts is not None and not texts.needed_count
        text_count = len(texts.entries) - texts.find_index(change.onset_number) if texts and has_texts else 0
        if text_count >= _MIN_UNCHANGED_TEXT_COUNT:
            is_replaced = not explainer.list_terms(change)
        else:
            is_replaced = count >= _MIN_REPLACED_COUNT and relatedness < 1 and not explainer.list_terms(change)
        if is_replaced:
            self.replace_embedding_model(change.onset_number, int(channel.header["dimension_count"]))
        return is_replaced


def _is_absorbed(change: Change, record_count: int, duration: int) -> bool:
    """Return whether `change` joins the reference, `record_count` records and `duration` after its onset."""
    if change.severity != "info":
        return record_count >= _MIN_ABSORBED_COUNT and duration >= _MIN_ABSORBED_DURATION and not change.profile.format
    is_minor = record_count >= MAX_RECORD_COUNT and change.excess_share < MIN_PAGING_SHARE
    return is_minor or (record_count >= _MIN_ABSORBED_COUNT and duration >= DAY)


def _awaits_terms(change: Change, observation: Observation, explainer: Explainer) -> bool:
    """A few texts can prove a new topic before enough of them share a term for it to be shown."""
    if change.type != "new_topic" or change.reported_severity or change.severity != "info":
        return False
    affected_count = int(np.count_nonzero(observation.is_affected))
    is_young = affected_count < _MAX_UNNAMED_COUNT and len(observation.is_affected) < MAX_WINDOW_LENGTH // 2
    terms = explainer.list_terms(change) if is_young else ()
    return is_young and not any(each.after > each.before and summaries.can_name_topic(each.term) for each in terms)
