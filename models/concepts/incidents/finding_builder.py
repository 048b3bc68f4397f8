"""Builds a change's finding, with its summary and explanation. The caller decides whether to open it."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from driftwire.models.concepts.array_types import NO_INDEX, Integers
from driftwire.models.concepts.detectors import bulk_loads
from driftwire.models.concepts.incidents import summaries
from driftwire.models.concepts.incidents.examples import MAX_EXAMPLES, Example, ExampleBuffer
from driftwire.models.concepts.incidents.periods import describe_period, find_period_samples
from driftwire.models.concepts.incidents.shifts import (
    MIN_SHARE_CHANGE,
    SHARE_DECIMALS,
    TOP_CHANGE_COUNT,
    ContextShift,
    ShareChange,
    compare_samples,
)
from driftwire.models.concepts.incidents.stories import find_story_ids
from driftwire.models.concepts.profiles import BLOCK_SIZE, RECENT_SIZE
from driftwire.models.concepts.state import CorpusState
from driftwire.models.incidents.findings import Finding, Subject
from driftwire.models.incidents.lifecycle import OpenFindings

# These constants only affect explanations, and were chosen by hand.
MIN_BASELINE_SIZE = 20  # samples; if the history holds fewer, earlier shares are the profile's estimates
_EXAMPLE_CANDIDATE_COUNT = 4 * MAX_EXAMPLES  # the newest samples, from which the examples of a change are selected
_MAX_LISTED_CONCEPTS = 5  # for a rename or a bulk load
_LOAD_SHARE_DIVISOR = 3  # a listed concept is in at least a third of a bulk load's documents


class Decision(NamedTuple):
    """The significance test that a change passed. The fields are keys of its explanation."""

    detector: str
    evidence: float  # these two are in nats
    threshold: float


class Change(NamedTuple):
    """A detected change, before it is measured for its explanation."""

    shift: ContextShift
    baseline_samples: Integers  # newest first; as many of the earlier samples as the history holds
    onset: int
    decision: Decision


class FindingBuilder:
    def __init__(self, state: CorpusState, findings: OpenFindings, examples: ExampleBuffer, corpus_name: str) -> None:
        self._state, self._findings, self._examples, self._corpus_name = state, findings, examples, corpus_name
        self._get_name = state.vocabulary.get_name

    def build_change_finding(self, change: Change) -> Finding | None:
        """Return None if exact counts show no neighbour to name."""
        state, concept_id, is_gradual = self._state, change.shift.concept_id, change.shift.is_gradual
        is_exact = len(change.baseline_samples) >= MIN_BASELINE_SIZE
        shift, onset = change.shift, int(change.onset)
        if is_exact:
            shift = compare_samples(state, concept_id, shift.samples, change.baseline_samples)
        if len(shift.gained) and shift.classify_change() != "narrowed":
            # A change cannot precede the first use of its leading neighbour.
            onset = max(onset, int(state.concepts[shift.neighbour_ids[shift.gained[0]]]["first_time"]))
            if is_exact and not is_gradual:
                shift = compare_samples(state, concept_id, self._trim_run(shift, onset), change.baseline_samples)
                onset = int(state.history.times[shift.samples[-1]])

        gained = shift.list_changes(shift.gained, self._get_name)
        gained.sort(key=lambda gain: not self._is_in_use(gain["concept"], onset))
        explanation: dict[str, Any] = {
            "change": shift.classify_change() if gained else "narrowed",
            "gradual": is_gradual,
            "status": "new",
            "gained": gained,
            "lost": shift.list_changes(shift.lost, self._get_name),
            "documents": len(shift.samples),
            "periods": {
                "before": describe_period(state, concept_id, change.baseline_samples) if is_exact else None,
                "after": describe_period(state, concept_id, shift.samples),
            },
            "examples": self._select_change_examples(shift.samples, gained),
            "detector": change.decision.detector,
            "evidence": round(float(change.decision.evidence), 2),
            "threshold": round(float(change.decision.threshold), 2),
        }
        name = self._get_name(concept_id)
        if find_story_ids(state, concept_id, gained):
            explanation["status"] = "story"
        summary = self.describe_change(name, explanation, onset)
        return self._findings.create(self._get_subject(name), onset, "info", summary, explanation) if summary else None

    def measure_shares(self, concept_id: int, changes: Sequence[ShareChange], samples: Integers) -> list[ShareChange]:
        """Return `changes`, each with its share of `samples` as `after`."""
        shift, find_id = compare_samples(self._state, concept_id, samples, samples[:0]), self._state.vocabulary.find_id
        return [
            change | {"after": round(shift.get_shares(find_id(change["concept"]))[1], SHARE_DECIMALS)}
            for change in changes
        ]

    def refresh_explanation(self, concept_id: int, finding: Finding, samples: Integers) -> dict[str, Any]:
        """Return the explanation as measured on `samples`. It can list other neighbours if the baseline is retained."""
        explanation, onset = finding.explanation, finding.onset
        # A gradual change keeps its neighbours, or selecting the largest gains would bias its later progress.
        state, baseline = self._state, None if explanation["gradual"] else explanation["periods"]["before"]
        if baseline and len(baseline_samples := find_period_samples(state, concept_id, baseline)):
            shift = compare_samples(state, concept_id, samples, baseline_samples)
            gained, lost = (shift.list_changes(indices, self._get_name) for indices in (shift.gained, shift.lost))
        else:
            gained, lost = (self.measure_shares(concept_id, explanation[key], samples) for key in ("gained", "lost"))
        gained = [gain for gain in gained if gain["after"] - gain["before"] >= MIN_SHARE_CHANGE]
        gained.sort(key=lambda gain: not self._is_in_use(gain["concept"], onset))
        return explanation | {
            "gained": gained,
            "lost": [loss for loss in lost if loss["before"] - loss["after"] >= MIN_SHARE_CHANGE],
            "documents": len(samples),
            "periods": explanation["periods"] | {"after": describe_period(self._state, concept_id, samples)},
            "examples": self._select_change_examples(samples, gained),
        }

    def describe_change(self, concept: str, explanation: dict[str, Any], onset: int) -> str | None:
        """Return None if there is no neighbour to name. A tag that was first used after `onset` is never named."""
        gains = [gain for gain in explanation["gained"] if self._is_in_use(gain["concept"], onset)]
        has_evidence = explanation["lost"] if explanation["change"] == "narrowed" else gains
        return summaries.describe_change(concept, explanation, gains, onset) if has_evidence else None

    def build_rename_finding(self, old_id: int, successor_id: int) -> Finding:
        state = self._state
        old_samples, samples = state.find_samples(old_id, RECENT_SIZE), state.find_samples(successor_id, BLOCK_SIZE)
        shift = compare_samples(state, successor_id, samples, old_samples)
        common_shares = np.minimum(shift.before, shift.after) * (shift.neighbour_ids != old_id)
        kept_count = min(_MAX_LISTED_CONCEPTS, int(np.count_nonzero(common_shares)))
        kept_indices = np.argsort(-common_shares, kind="stable")[:kept_count]
        name, successor = self._get_name(old_id), self._get_name(successor_id)
        explanation = {
            "change": "renamed",
            "successor": successor,
            "gained": [],
            "lost": [],
            "kept": shift.list_changes(kept_indices, self._get_name),
            "periods": {
                "before": describe_period(state, old_id, old_samples) if len(old_samples) else None,
                "after": describe_period(state, successor_id, samples),
            },
            "examples": self._select_examples(samples.tolist()),
        }
        onset = state.concepts[old_id]["last_time"]
        summary = summaries.describe_rename(name, successor, onset)
        return self._findings.create(self._get_subject(name), onset, "warning", summary, explanation)

    def build_bulk_load_finding(self) -> Finding:
        state = self._state
        load_size = bulk_loads.get_evidence(state.corpus["bulk_loads"])
        documents = np.flatnonzero(state.history.in_bulk_load[: state.corpus["history_length"]])[-load_size:].tolist()
        mentioned_ids = np.concatenate([state.get_concept_ids(document) for document in documents])
        concept_ids, counts = np.unique(mentioned_ids, return_counts=True)
        names = [
            self._get_name(concept_ids[index])
            for index in np.argsort(-counts, kind="stable")[:_MAX_LISTED_CONCEPTS]
            if _LOAD_SHARE_DIVISOR * counts[index] >= load_size
        ]
        examples = self._select_examples(documents)
        explanation = {"change": "bulk load", "concepts": names, "gained": [], "examples": examples}
        subject, onset = Subject("corpus", corpus=self._corpus_name), state.history.times[documents[0]]
        return self._findings.create(
            subject, onset, "info", summaries.describe_bulk_load(names, load_size), explanation
        )

    def _trim_run(self, shift: ContextShift, min_time: int) -> Integers:
        """Return the samples from the first one, at or after `min_time`, that has a top gained neighbour."""
        top_ids = shift.neighbour_ids[shift.gained[:TOP_CHANGE_COUNT]].tolist()
        run_length = next(
            index + 1
            for index, sample in reversed(list(enumerate(shift.samples)))
            if self._state.history.times[sample] >= min_time and self._count_mentions(sample, top_ids)
        )
        return shift.samples[:run_length]

    def _is_in_use(self, concept: str, time: int) -> bool:
        concept_id = self._state.vocabulary.find_id(concept)
        if concept_id == NO_INDEX:
            return False
        record = self._state.concepts[concept_id]  # it can exist ahead of its first document, within a batch
        return bool(record["document_count"] and record["first_time"] <= time)

    def _count_mentions(self, document: int, concept_ids: list[int]) -> int:
        return len(set(concept_ids).intersection(self._state.get_concept_ids(document).tolist()))

    def _select_change_examples(self, samples: Integers, gained: Sequence[ShareChange]) -> list[Example]:
        top_ids = [self._state.vocabulary.find_id(gain["concept"]) for gain in gained[:TOP_CHANGE_COUNT]]
        documents = samples[:_EXAMPLE_CANDIDATE_COUNT].tolist()
        return self._select_examples(sorted(documents, key=lambda each: -self._count_mentions(each, top_ids)))

    def _get_subject(self, concept: str) -> Subject:
        return Subject("concept", corpus=self._corpus_name, concept=concept)

    def _select_examples(self, documents: list[int]) -> list[Example]:
        """Return the first of `documents` that are still in the example buffer."""
        history_start = int(self._state.corpus["document_count"] - self._state.corpus["history_length"])
        examples = (self._examples.get_example(history_start + document) for document in documents)
        return list(islice(filter(None, examples), MAX_EXAMPLES))
