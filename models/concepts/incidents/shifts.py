"""Measures how a concept's latest samples differ from one of its baselines."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypedDict

import numpy as np

from driftwire.models.concepts.accumulator import (
    ANCHOR,
    NEWER,
    OLDER,
    REFERENCE,
    SparseAccumulator,
    clear_accumulator,
    count_neighbours,
)
from driftwire.models.concepts.array_types import Floats, Integers
from driftwire.models.concepts.profiles import load_baselines
from driftwire.models.concepts.state import CorpusState

SHARE_DECIMALS = 3  # in explanations

# These constants were chosen on the streams in docs/methods/concepts.md.
MAX_LISTED_NEIGHBOURS = 8  # in each of `gained` and `lost`
TOP_CHANGE_COUNT = 3  # the leading entries of `gained` or `lost`, on which decisions are based
_MIN_RELATIVE_SCORE = 0.04  # of a listed neighbour, over the largest
MIN_SHARE_CHANGE = 0.02  # of a listed neighbour
_TURNOVER_RATIO = 4  # a neighbour is new, or has disappeared, if its share changed by more than this factor
_MIN_NEW_FRACTION = 0.1  # of mentions after the change, for a new sense
_MIN_DISAPPEARED_FRACTION = 0.2  # of mentions before the change, for a lost sense
_MIN_RETAINED_FRACTION = 0.25  # of the earlier context, for the old sense to count as still present

_MIN_DENOMINATOR = 1e-9


class ShareChange(TypedDict):
    """An entry of an explanation: a neighbour's share of the concept's documents."""

    concept: str
    before: float
    after: float


@dataclass
class ContextShift:
    """Each neighbour's share of a concept's samples, in a baseline (`before`) and in `samples` (`after`)."""

    concept_id: int
    samples: Integers  # newest first
    baseline_column: int  # REFERENCE or ANCHOR
    baseline_size: float  # samples
    neighbour_ids: Integers
    before: Floats
    after: Floats

    @property
    def is_gradual(self) -> bool:
        return self.baseline_column == ANCHOR

    @cached_property
    def gained(self) -> Integers:
        """The indices of the neighbours whose shares rose most, largest rise first."""
        return _rank_increases(self.before, self.after)

    @cached_property
    def lost(self) -> Integers:
        """The indices of the neighbours whose shares fell most, largest fall first."""
        return _rank_increases(self.after, self.before)

    def get_shares(self, neighbour_id: int) -> tuple[float, float]:
        """Return the neighbour's share before and after; zeros if it is not a neighbour."""
        is_match = self.neighbour_ids == neighbour_id
        return float(self.before[is_match].sum()), float(self.after[is_match].sum())

    def list_changes(self, indices: Integers, get_name: Callable[[int], str]) -> list[ShareChange]:
        return [
            ShareChange(
                concept=get_name(self.neighbour_ids[index]),
                before=round(float(self.before[index]), SHARE_DECIMALS),
                after=round(float(self.after[index]), SHARE_DECIMALS),
            )
            for index in indices
        ]

    def classify_change(self) -> Literal["context", "broadened", "narrowed"]:
        """A context has broadened if new neighbours join the old, and narrowed if some disappear and few are new."""
        before, after = self.before, self.after
        new_fraction = after[after > _TURNOVER_RATIO * before].sum() / max(after.sum(), _MIN_DENOMINATOR)
        disappeared_fraction = before[before > _TURNOVER_RATIO * after].sum() / max(before.sum(), _MIN_DENOMINATOR)
        if new_fraction < _MIN_NEW_FRACTION:
            return "narrowed" if disappeared_fraction > _MIN_DISAPPEARED_FRACTION else "context"
        retained_fraction = before @ np.minimum(before, after) / max(float(before @ before), _MIN_DENOMINATOR)
        return "broadened" if retained_fraction >= _MIN_RETAINED_FRACTION else "context"

    def compute_contribution(self, neighbour_ids: Collection[int], *, gains_only: bool = False) -> float:
        """Return these neighbours' fraction of the sum of squared changes in share."""
        changes = self.after - self.before
        squares = (changes.clip(0) if gains_only else changes) ** 2
        is_selected = np.isin(self.neighbour_ids, list(neighbour_ids))
        return float(squares[is_selected].sum() / max(squares.sum(), _MIN_DENOMINATOR))


def measure_shift(state: CorpusState, concept_id: int, sample_count: int, baseline_column: int) -> ContextShift:
    """Compare the concept's last `sample_count` samples with a baseline in its profile."""
    samples, accumulator = state.find_samples(concept_id, sample_count), state.accumulator
    row_count = fill_accumulator(state, concept_id, samples)
    neighbour_ids, counts = _drain_accumulator(accumulator, row_count)

    baselines = state.get_profile(concept_id)["baselines"]
    baseline_size = max(1.0, float(baselines["anchor_size" if baseline_column == ANCHOR else "reference_size"]))
    before = (counts[baseline_column] / baseline_size).clip(max=1)
    after = counts[OLDER] / max(1, len(samples))
    return ContextShift(concept_id, samples, baseline_column, baseline_size, neighbour_ids, before, after)


def compare_samples(state: CorpusState, concept_id: int, samples: Integers, baseline_samples: Integers) -> ContextShift:
    """Compare two sets of samples in the history. Unlike a profile's decayed and bounded counts, these are exact."""
    accumulator = state.accumulator
    row_count = count_neighbours(accumulator, 0, state.history, concept_id, samples, NEWER)
    row_count = count_neighbours(accumulator, row_count, state.history, concept_id, baseline_samples, OLDER)
    neighbour_ids, counts = _drain_accumulator(accumulator, row_count)
    before, after = counts[OLDER] / max(1, len(baseline_samples)), counts[NEWER] / max(1, len(samples))
    return ContextShift(concept_id, samples, REFERENCE, len(baseline_samples), neighbour_ids, before, after)


def fill_accumulator(state: CorpusState, concept_id: int, samples: Integers) -> int:
    """Count `samples` into the OLDER column, and load the concept's baselines. Return the row count."""
    profiles, index = state.profiles, state.concepts[concept_id]["profile_index"]
    neighbour_ids = profiles.neighbour_ids[index, : profiles.records[index]["baselines"]["neighbour_count"]]
    row_count = count_neighbours(state.accumulator, 0, state.history, concept_id, samples, OLDER)
    return load_baselines(state.accumulator, row_count, neighbour_ids, profiles.counts[index])


def _drain_accumulator(accumulator: SparseAccumulator, row_count: int) -> tuple[Integers, Floats]:
    """Return copies of the neighbour ids and of their counts, by column, and clear `accumulator`."""
    neighbour_ids = accumulator.concept_ids[:row_count].astype(np.int64)
    counts = accumulator.counts[:, :row_count].astype(np.float64)
    clear_accumulator(accumulator, row_count)
    return neighbour_ids, counts


def _rank_increases(old_shares: Floats, new_shares: Floats) -> Integers:
    """Weight each increase by that of the square root: from 1% to 20% is more informative than from 50% to 70%."""
    increases = new_shares - old_shares
    scores = np.maximum(increases, 0) * (np.sqrt(new_shares) - np.sqrt(old_shares))
    indices = np.flatnonzero(scores > _MIN_RELATIVE_SCORE * scores.max(initial=0))
    indices = indices[np.argsort(-scores[indices], kind="stable")[:MAX_LISTED_NEIGHBOURS]]
    return np.asarray(indices[increases[indices] >= MIN_SHARE_CHANGE])
