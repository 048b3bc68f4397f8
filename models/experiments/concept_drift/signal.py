"""An external signal, such as edits to Wikipedia pages, resampled to arbitrary time bins. Times are microseconds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.concept_drift.vectors import Floats, Integers
from driftwire.models.times import DAY, Duration

_MAX_SHUFFLE_BLOCKS = 1000  # chosen by hand
_COUNT_DECIMALS = 6  # rounding preserves ties between counts that differ only by interpolation error


class SignalRow(NamedTuple):
    """A single edit, or the number of edits in one period."""

    concept: str
    time: int
    edit_count: float = 1
    concept_type: str | None = None
    edit_type: str | None = None


class CumulativeEdits(NamedTuple):
    """A piecewise linear cumulative count, so each period's edits are distributed uniformly over it."""

    times: Integers
    totals: Floats

    def count_in_bins(self, edges: Integers, per_day: bool = False) -> Floats:
        """With `per_day`, return rates instead. The rate of a zero-length bin is NaN."""
        counts = np.diff(np.interp(edges, self.times, self.totals))
        if per_day:
            counts /= np.where(edges[1:] > edges[:-1], np.diff(edges) / DAY, np.nan)
        return counts.round(_COUNT_DECIMALS)

    def shuffle_blocks(self, block_edges: Integers, rng: np.random.Generator) -> CumulativeEdits:
        """Return a copy in which the counts of the blocks between `block_edges` are randomly permuted."""
        return CumulativeEdits(block_edges, np.append(0, rng.permutation(self.count_in_bins(block_edges)).cumsum()))


class Signal:
    """Every concept's edits. Names with the same `key` are one concept, which keeps its first spelling."""

    def __init__(self, rows: Sequence[SignalRow], key: Callable[[str], str] = str) -> None:
        times = np.array([row.time for row in rows], np.int64)
        if len(np.unique(times)) < 2:
            raise DriftwireError("the signal needs rows at two or more different times")
        self._period_starts, self._period_ends, self.period_description = _infer_periods(times)
        self.start = int(self._period_starts.min())
        self.end = int(self._period_ends.max())
        self._edit_counts = np.array([row.edit_count for row in rows], np.float64)
        self._row_edit_types = np.array([row.edit_type for row in rows], object)

        self._rows_by_concept: dict[str, list[int]] = defaultdict(list)
        self.concept_types: dict[str, str] = {}
        keys = {name: key(name) for name in {row.concept for row in rows}}
        spellings: dict[str, str] = {}
        for index, row in enumerate(rows):
            concept = spellings.setdefault(keys[row.concept], row.concept)
            self._rows_by_concept[concept].append(index)
            if row.concept_type:
                self.concept_types.setdefault(concept, row.concept_type)
        self.concepts = sorted(self._rows_by_concept)
        self.edit_types = sorted({row.edit_type for row in rows if row.edit_type})

    def accumulate_edits(self, concept: str, edit_type: str | None = None) -> CumulativeEdits:
        """Without `edit_type`, count the edits of every type."""
        rows = np.array(self._rows_by_concept[concept])
        if edit_type is not None:
            rows = rows[self._row_edit_types[rows] == edit_type]
        times = np.unique(np.concatenate([[self.start], self._period_starts[rows], self._period_ends[rows]]))
        increments = np.bincount(times.searchsorted(self._period_ends[rows]), self._edit_counts[rows], len(times))
        return CumulativeEdits(times, increments.cumsum())

    def compute_block_edges(self, start: int, end: int) -> Integers:
        """Divide the time from `start` to `end` into equal blocks of about one period, for shuffling."""
        block_count = round((end - start) / int(np.median(self._period_ends - self._period_starts)))
        block_count = min(max(block_count, 2), _MAX_SHUFFLE_BLOCKS)
        return np.linspace(start, end, block_count + 1).astype(np.int64)


def _infer_periods(times: Integers) -> tuple[Integers, Integers, str]:
    """Return the start and end of the period that each row covers, and a description of its length.

    Periods are calendar months if all times are first days of months, or all are last days. Otherwise their length
    is the smallest interval between times.
    """
    for is_last_day in (False, True):
        boundaries = (times + DAY if is_last_day else times).astype("datetime64[us]")
        months = boundaries.astype("datetime64[M]")
        if (months == boundaries).all():
            step = np.diff(np.unique(months)).min()
            first_months = months - step if is_last_day else months
            starts = first_months.astype("datetime64[us]").astype(np.int64)
            ends = (first_months + step).astype("datetime64[us]").astype(np.int64)
            return starts, ends, "a month" if step.item() == 1 else f"{step.item()} months"
    interval = int(np.diff(np.unique(times)).min())
    return times, times + interval, str(Duration(interval))
