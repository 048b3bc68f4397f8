"""Builds a change's explanation from the histories and the record log."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import MIN_REFERENCE_LENGTH
from driftwire.models.inputs.explanation import Example, GroupOutcomes, InputExplanation, TermChange
from driftwire.models.inputs.incidents.change import Change
from driftwire.models.inputs.incidents.outcomes import Outcomes
from driftwire.models.inputs.incidents.tracker import ChangeTracker
from driftwire.models.inputs.options import InputOptions
from driftwire.models.inputs.records import MAX_RECORD_COUNT, RecordLog, decode_string
from driftwire.models.inputs.text.channel import TextChannel
from driftwire.models.inputs.text.terms import compare_terms
from driftwire.models.times import format_time

# These are chosen by hand.
_EXAMPLE_COUNT = 5
_MAX_AFFECTED_SHARE = 0.8  # above this, the affected records are compared with those before the onset


@dataclass
class Explainer:
    tracker: ChangeTracker
    log: RecordLog
    record_count: int
    options: InputOptions

    def explain_change(self, change: Change) -> InputExplanation:
        """Once the history starts after the onset, the terms are those that were found last."""
        change.terms = self.list_terms(change) or change.terms
        affected, rest = self.compare_outcomes(change)
        return InputExplanation(
            change=change.type,
            field=change.field,
            share=round(change.share, 4),
            share_before=round(change.share_before, 4),
            records=self.record_count - change.onset_number,
            terms=change.terms,
            examples=self._list_examples(change),
            affected=affected,
            rest=rest,
            details=change.details,
        )

    def compare_outcomes(self, change: Change) -> tuple[GroupOutcomes, GroupOutcomes]:
        """Return the outcomes of the affected records and of the rest; for a vanished topic, before the onset."""
        first_number = max(self.record_count - MAX_RECORD_COUNT, 0)
        observation = self.tracker.observe(change, first_number)
        numbers, is_affected = observation.entries["number"], observation.is_affected
        is_compared = (numbers >= change.onset_number) == (change.direction > 0)
        affected, rest = numbers[is_compared & is_affected], numbers[is_compared & ~is_affected]
        if change.share > _MAX_AFFECTED_SHARE:
            rest = np.arange(first_number, change.onset_number)
        if change.type == "embedding_model":  # its first records have no entries
            affected = np.arange(max(change.onset_number, first_number), self.record_count)
        outcomes = Outcomes(self.log, self.record_count, self.options)
        return outcomes.summarise_group(affected), outcomes.summarise_group(rest)

    def list_terms(self, change: Change) -> list[TermChange]:
        channel = self.tracker.channels.get("text")
        if not isinstance(channel, TextChannel) or change.type == "embedding_model":
            return []
        onset_index = channel.find_index(change.onset_number)
        if onset_index < MIN_REFERENCE_LENGTH:
            return []
        observation = self.tracker.observe(change, 0)
        is_affected = observation.is_affected
        if observation.channel is not channel:
            is_affected = np.isin(channel.entries["number"], observation.affected_numbers)
        return compare_terms(channel.texts, channel.spellings, is_affected, onset_index, change.direction)

    def _list_examples(self, change: Change) -> list[Example]:
        examples = []
        for index in self._rank_members(change)[: 4 * _EXAMPLE_COUNT] % MAX_RECORD_COUNT:
            record, excerpt = self.log.records[index], decode_string(self.log.excerpts[index])
            if record_id := decode_string(record["id"]):
                examples.append(Example(record_id, format_time(record["time"]), excerpt or None))
        return examples[:_EXAMPLE_COUNT]

    def _rank_members(self, change: Change) -> NDArray[np.int64]:
        """Return the numbers of affected records that the log holds, by score and then latest first."""
        if change.type == "embedding_model":
            return np.arange(max(change.onset_number, self.record_count - MAX_RECORD_COUNT), self.record_count)[::-1]
        channel = self.tracker.channels[change.field]
        start_index = channel.find_index(self.record_count - MAX_RECORD_COUNT)
        entries, scores = channel.entries[start_index:], channel.compute_scores(change.profile, start_index)
        is_member = (scores > change.profile.cutoff) & (
            (entries["number"] >= change.onset_number) == (change.direction > 0)
        )
        members = entries[is_member][np.lexsort((-entries["number"][is_member], -scores[is_member]))]
        _, first_indices = np.unique(members["original"], return_index=True)
        return np.asarray(members["number"][np.sort(first_indices)])
