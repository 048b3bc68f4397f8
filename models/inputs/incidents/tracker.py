"""Follows each detected change until it ends, and discards detections that a known change accounts for."""

from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import MIN_REFERENCE_LENGTH, WARMUP_LENGTH, Candidate, Channel, Field, Profile
from driftwire.models.inputs.detectors.proportions import compute_evidence, compute_share, find_split
from driftwire.models.inputs.detectors.recency import MAX_WINDOW_LENGTH
from driftwire.models.inputs.incidents.change import MAJOR_SHARE, Change, Observation
from driftwire.models.inputs.incidents.fitting import MIN_MEMBER_COUNT, create_change
from driftwire.models.inputs.incidents.recurrence import expect_recurrence, is_on_schedule
from driftwire.models.inputs.records import MAX_RECORD_COUNT
from driftwire.models.runtime.state import State

# These are chosen by hand.
_MAX_ACTIVE_COUNT, _MAX_ENDED_COUNT = 6, 24
_MIN_OVERLAP = 0.5  # of a detection's records that a change affects, for them to be the same
_MAX_SIZE_RATIO = 3  # of two changes with distant onsets that are the same
_MIN_ORIGINAL_SHARE, _ENOUGH_ORIGINALS = 0.6, 12  # of a detection's records that are not near-duplicates of each other
_MIN_SHARE = 0.01  # a smaller change is not tracked, and one ends at half of this
_MIN_SHARE_RATIO = 4.0  # between the shares on the two sides of the onset
_MAX_UNSETTLED_COUNT = 128  # records in which a profile may still grow to cover a broad shift
_MIN_REFIT_EVIDENCE, _REFIT_EVIDENCE_RATIO = 12.0, 0.8  # a fit to more records is preferred to a slightly better one
_KNOWN_TERM_COUNT = 8  # of a profile: the most important ones, which define its change
_MIN_END_EVIDENCE = 7.0
_MIN_END_LENGTH = 32  # entries after the end
_MAX_END_RATIO = 0.25  # of the share after the end to the share before it; half of this unless under `_MIN_SHARE`
_MIN_RELIABLE_COUNT = 25  # affected entries, below which the share before the end may be overestimated


class ChangeTracker:
    """`channels` belongs to the version, which may add to it."""

    def __init__(self, channels: dict[Field, Channel]) -> None:
        self.channels = channels
        self.active: list[Change] = []
        self._ended: list[Change] = []  # oldest first

    def observe(self, change: Change, start_number: int | None = None) -> Observation:
        """By default, start at the onset."""
        start_number = change.onset_number if start_number is None else start_number
        return Observation.create(change, self.channels[change.field], start_number)

    def add_candidate(self, channel: Channel, candidate: Candidate) -> Change | None:
        """Start to track `candidate`, unless it is too small, consists of near-duplicates or is already known."""
        if _is_repetition(channel, candidate.members):
            return None
        for other in self.active:
            other.may_be_broad |= candidate.is_broad
        if self._is_known(channel, candidate):
            return None
        if not (created := create_change(channel, candidate)):
            return None
        change, members = created
        profile = change.profile if change.profile.format else None
        fitted = replace(candidate, members=members, profile=profile)
        if not _is_distinct(change) or _is_repetition(channel, members) or self._is_known(channel, fitted):
            return None
        if self._match_ended_changes(change, channel.entries["number"][members]):
            return None
        if len(self.active) >= _MAX_ACTIVE_COUNT:
            smallest = min(self.active, key=lambda other: (other.severity != "info", other.excess_share))
            if smallest.severity == "info" and smallest.excess_share >= change.excess_share:
                return None
            self.active.remove(smallest)
        self.active.append(change)
        return change

    def refit(self, change: Change, observation: Observation) -> bool:
        """Fit the profile again if the entries since the onset have doubled. Return whether it was replaced.

        A new profile needs about as much leave-one-out evidence as the present one has on entries that it never saw.
        """
        channel, count = observation.channel, len(observation.is_affected)
        is_due = 2 * change.fitted_count <= count < 2 * MAX_WINDOW_LENGTH and not change.profile.format
        if not is_due or change.direction < 0 or observation.start_index < MIN_REFERENCE_LENGTH:
            return False
        min_evidence = _REFIT_EVIDENCE_RATIO * _compute_held_out_evidence(change, observation)
        change.fitted_count = count
        members = observation.start_index + np.flatnonzero(observation.is_affected)
        hypotheses = [members] if len(members) >= MIN_MEMBER_COUNT else []
        if change.may_be_broad and len(members) < count:
            hypotheses.append(observation.start_index + np.arange(count))
        fits = (create_change(channel, Candidate(each, observation.start_index, 0)) for each in hypotheses)
        distinct_fits = (fit[0] for fit in fits if fit and _is_distinct(fit[0]))
        best = max(distinct_fits, key=lambda each: each.evidence, default=None)
        if best is None or best.evidence < max(min_evidence, _MIN_REFIT_EVIDENCE):
            return False
        _copy_fit(best, change)
        return True

    def merge_duplicates(self, change: Change, observation: Observation, reported: Change | None) -> bool:
        """Merge `change` with one that affects the same records. Return whether there was one.

        They must have begun together, or be of a similar size. The result is the `reported` or else the earlier of
        the two, with the wider profile.
        """
        for other in self.active:
            if other is change or other.direction < 0 or change.direction < 0 or other.type == "embedding_model":
                continue
            first, second = sorted([change, other], key=lambda each: each.onset_number)
            onset_gap = second.onset_number - first.onset_number
            is_simultaneous = onset_gap <= max(len(observation.is_affected), MIN_REFERENCE_LENGTH)
            smaller_share, larger_share = sorted([change.share, other.share])
            if not is_simultaneous and larger_share > _MAX_SIZE_RATIO * smaller_share:
                continue
            own, others = observation.skip_to(second.onset_number), self.observe(other, second.onset_number)
            smaller, larger = sorted([own, others], key=lambda each: np.count_nonzero(each.is_affected))
            formats = {each.profile.format for each in (change, other)} - {None}
            is_same = larger.compute_overlap(smaller.affected_numbers) >= _MIN_OVERLAP
            if not is_same or (len(formats) == 2 and "truncated" not in formats):
                continue
            wider = change if larger is own else other
            if len(formats) == 1:  # a format problem is the cause of the terms that come with it
                wider = change if change.profile.format else other
            kept, removed = sorted([change, other], key=lambda each: (each is not reported, self.active.index(each)))
            first_onset = first.onset_number, first.onset_time
            _copy_fit(wider, kept)
            if not is_simultaneous:
                kept.onset_number, kept.onset_time = first_onset
            self.active.remove(removed)
            kept.review_number = 0
            return True
        return False

    def find_end(self, change: Change, observation: Observation) -> int | None:
        """Return the index in `observation` from which the change's share is back to normal, if there is one."""
        is_affected, direction = observation.is_affected, change.direction

        def compute_excess(part: NDArray[np.bool_]) -> float:
            return direction * (compute_share(part) - change.share_before)

        index, evidence = find_split(is_affected, -direction)
        if evidence >= _MIN_END_EVIDENCE and len(is_affected) - index >= _MIN_END_LENGTH:
            earlier_excess = compute_excess(is_affected[:index])
            is_reliable = earlier_excess * index >= _MIN_RELIABLE_COUNT
            max_excess = max(_MIN_SHARE, is_reliable * earlier_excess * _MAX_END_RATIO / 2)
            if compute_excess(is_affected[index:]) < min(_MAX_END_RATIO * earlier_excess, max_excess):
                return index
        if len(is_affected) >= MAX_WINDOW_LENGTH and compute_excess(is_affected[-MAX_WINDOW_LENGTH:]) < _MIN_SHARE / 2:
            return len(is_affected) - MAX_WINDOW_LENGTH
        return None

    def confirm_end(self, change: Change, observation: Observation, end_index: int) -> bool:
        """Return False, and make a refit due, if a young broad change has only outgrown its profile."""
        start_index, count = observation.start_index, len(observation.is_affected)
        is_young = start_index >= MIN_REFERENCE_LENGTH and count < MAX_WINDOW_LENGTH
        if not (change.may_be_broad and change.is_major and is_young) or change.profile.format or change.direction < 0:
            return True
        is_affected = observation.channel.fit_members(start_index + np.arange(count), start_index, 1).is_affected
        before, during, after = (
            compute_share(part) for part in np.split(is_affected, [start_index, start_index + end_index])
        )
        if after - before < (during - before) / 2 or after - before < MAJOR_SHARE:
            return True
        change.fitted_count = min(change.fitted_count, count // 2)
        return False

    def end_change(self, change: Change, observation: Observation, end_index: int) -> None:
        """Remember the change, to recognise its recurrence. A major one's records are removed from the history."""
        end = observation.entries[end_index]
        change.end_number, change.end_time = int(end["number"]), int(end["time"])
        change.share = compute_share(observation.is_affected[:end_index]) if end_index else change.share
        change.terms, change.overfitted_numbers = [], []
        self.active.remove(change)
        self._ended = [*self._ended, change][-_MAX_ENDED_COUNT:]
        if change.is_major and end_index >= WARMUP_LENGTH:
            self.remove_entries(change.onset_number, change.end_number)

    def remove_entries(self, start_number: int, end_number: int) -> None:
        """Remove the entries of the records from `start_number` up to `end_number` from every history."""
        for channel in self.channels.values():
            is_kept = (channel.entries["number"] < start_number) | (channel.entries["number"] >= end_number)
            if not is_kept.all():
                channel.keep_entries(is_kept)

    def replace_embedding_model(self, onset_number: int, onset_time: int, details: dict[str, int | str]) -> Change:
        """Discard all that is known of the old embeddings. Return the change that says so, which may exist already."""
        self._ended = [change for change in self._ended if change.field != "embedding"]
        self.active = [each for each in self.active if each.field != "embedding" or each.type == "embedding_model"]
        if existing := next((change for change in self.active if change.type == "embedding_model"), None):
            return existing
        change = Change(
            field="embedding",
            type="embedding_model",
            direction=1,
            profile=Profile(),
            onset_number=onset_number,
            onset_time=onset_time,
            share_before=0,
            share=1,
            details=details,
            severity="warning",
        )
        self.active.append(change)
        return change

    def list_known_terms(self) -> set[int]:
        """Return the slots of the terms that define the tracked changes. A burst of one needs no search."""
        profiles = [change.profile for change in self.active if change.field == "text" and change.direction > 0]
        leading = (zip(each.keys[:_KNOWN_TERM_COUNT], each.weights, strict=False) for each in profiles)
        return {slot for pairs in leading for slot, weight in pairs if weight > 0}

    def snapshot(self) -> State:
        return {"active": self.active, "ended": self._ended}

    def restore(self, state: State) -> None:
        self.active, self._ended = (msgspec.convert(state[name], list[Change]) for name in ("active", "ended"))

    def _is_known(self, channel: Channel, candidate: Candidate) -> bool:
        numbers = channel.entries["number"][candidate.members]
        return any(self._accounts_for(change, channel, candidate, numbers) for change in self.active)

    def _accounts_for(self, change: Change, channel: Channel, candidate: Candidate, numbers: NDArray[np.int64]) -> bool:
        if change.type == "embedding_model":
            return False
        symptoms = ("lower_case", "truncated") if change.type == "language" else ("lower_case",)
        if candidate.profile and (change.profile.format or candidate.profile.format not in symptoms):
            return (change.profile.format, change.profile.length_limit) == (
                candidate.profile.format,
                candidate.profile.length_limit,
            )
        if change.may_be_broad and numbers[-1] - change.onset_number < _MAX_UNSETTLED_COUNT:
            return True
        observation = self.observe(change, int(numbers[0]))
        overlap = observation.compute_overlap(numbers)
        if not change.is_major or not len(observation.is_affected):
            is_partial = candidate.is_broad and overlap * len(numbers) >= 2 and overlap >= change.excess_share / 2
            return overlap >= _MIN_OVERLAP or is_partial

        # Until the history starts at its onset, a major change also makes other terms rise and vanish.
        is_in_transition = channel.entries["number"][0] < change.onset_number
        if candidate.direction < 0 or change.direction < 0:
            return bool(is_in_transition or overlap >= _MIN_OVERLAP)
        if (
            min(compute_share(observation.is_affected), compute_share(observation.is_affected[-MIN_MEMBER_COUNT:]))
            >= change.share / 2
        ):
            return bool(is_in_transition)
        # The change is ending. What follows it is new only if it is broad, and unlike what preceded it.
        change.review_number = 0
        if not candidate.is_broad:
            return True
        scores = observation.channel.compute_scores(change.profile, observation.start_index)
        member_scores = scores[np.isin(observation.entries["number"], numbers)]
        return bool(len(member_scores) and np.median(member_scores) <= change.typical_score)

    def _match_ended_changes(self, change: Change, numbers: NDArray[np.int64]) -> bool:
        """Return whether `change` only detects the records of one that has ended. Also recognise a recurrence."""
        for earlier in reversed(self._ended):
            is_recent = numbers[-1] - earlier.end_number < MAX_RECORD_COUNT
            is_same_direction = earlier.direction == change.direction
            is_redetection = is_recent and (not is_same_direction or np.median(numbers) < earlier.end_number)
            may_recur = is_same_direction and is_on_schedule(change, earlier)
            if not (is_redetection or may_recur):
                continue
            if self.observe(earlier, int(numbers[0])).compute_overlap(numbers) >= _MIN_OVERLAP:
                if not is_redetection:
                    expect_recurrence(change, earlier)
                    if earlier.field == change.field and earlier.fitted_count > change.fitted_count:
                        change.profile, change.fitted_count = earlier.profile, earlier.fitted_count
                        change.share_before = earlier.share_before
                    self._ended.remove(earlier)
                return bool(is_redetection)
        return False


def _is_repetition(channel: Channel, members: NDArray[np.int64]) -> bool:
    original_count = len(set(channel.entries["original"][members].tolist()))
    return original_count < max(MIN_MEMBER_COUNT, min(_MIN_ORIGINAL_SHARE * len(members), _ENOUGH_ORIGINALS))


def _is_distinct(change: Change) -> bool:
    """A profile that also selects many usual records would account for every later detection."""
    smaller_share, larger_share = sorted([change.share, change.share_before])
    is_specific = change.profile.format is not None or larger_share >= _MIN_SHARE_RATIO * smaller_share
    return change.excess_share >= _MIN_SHARE and is_specific


def _compute_held_out_evidence(change: Change, observation: Observation) -> float:
    """Return the evidence if all entries since the onset were affected as often as those since the last fit."""
    count, earlier_count = len(observation.is_affected), observation.start_index
    hit_count = round(count * compute_share(observation.is_affected[change.fitted_count :]))
    total_hit_count = hit_count + round(earlier_count * change.share_before)
    return float(compute_evidence(hit_count, count, total_hit_count, count + earlier_count))


def _copy_fit(source: Change, destination: Change) -> None:
    for name in ("field", "type", "profile", "onset_number", "onset_time", "details", "typical_score", "fitted_count"):
        setattr(destination, name, getattr(source, name))
    destination.share, destination.share_before = source.share, source.share_before
    destination.overfitted_numbers = source.overfitted_numbers
