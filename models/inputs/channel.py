"""A channel is one version's texts, or its embeddings: a history of recent records, and the detectors over it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from driftwire.models.inputs.detectors.proportions import Mask, find_cutoff, find_split
from driftwire.models.inputs.detectors.shift import SHIFT, reset_sums
from driftwire.models.inputs.explanation import FormatType
from driftwire.models.runtime.arrays import copy_with_capacity
from driftwire.models.runtime.state import State, clear_record, load_records

# These are chosen by hand.
WARMUP_LENGTH = 200  # entries of a history before it raises alarms
MIN_REFERENCE_LENGTH = 64  # entries before an onset
DUPLICATE_HORIZON = 32  # records: a near-duplicate of an entry that is this recent gets no entry
MIN_ODDS_RATIO = 4.0  # of a change that is worth tracking
MAX_SEARCH_CREDIT = 16.0  # a search for a cluster costs one credit, which bounds the CPU time on any stream
SEARCH_CREDIT_RATE = 1 / 16  # per entry
DELAY_PER_PENALTY = 25  # entries for which a change must last, for each unit that passing changes add to the threshold
SHIFT_PENALTY_FACTOR = 4  # the CUSUM gains about three for each record, so a short burst would pass a lower threshold

# What a kernel asks Python to do after a record.
SEARCH_CLUSTER, REPORT_SHIFT, REPORT_FORMAT, GROW_INDEX, REPLACE_MODEL = (1 << bit for bit in range(5))

ENTRY_FIELDS: list[Any] = [
    ("number", np.int64),  # of the record, within its version
    ("time", np.int64),
    ("original", np.int64),  # the number of the first record of which this is a near-duplicate, or else its own
]
HEADER_FIELDS: list[Any] = [
    ("start", np.int64),  # the history is `entries[start:end]`
    ("end", np.int64),
    ("entry_count", np.int64),  # so far
    ("actions", np.int64),
    ("used_credit", np.float64),
    ("shift", SHIFT),
]

type Field = Literal["text", "embedding"]
type Scores = NDArray[np.float32]


class Profile(Struct):
    """A linear classifier of a channel's entries: those that score above `cutoff` are affected."""

    keys: list[int] = []  # slots of terms
    weights: list[float] = []  # of those terms, or of a sketch's bits
    cutoff: float = 0.5
    format: FormatType | None = None  # if set, an entry scores one if it has this problem, and otherwise zero
    length_limit: tuple[Literal["length", "word_count"], int] | None = None  # of truncated texts


@dataclass
class Candidate:
    """A detection. `members` are indices of the history: recent ones, unless `direction` is -1 (they vanished)."""

    members: NDArray[np.int64]
    onset_index: int
    evidence: float
    direction: int = 1
    is_broad: bool = False  # `members` are all the entries since the onset, of which only some may be affected
    profile: Profile | None = None  # of a format problem; other profiles are fitted to `members`


@dataclass
class Fit:
    profile: Profile
    scores: Scores
    onset_index: int
    evidence: float

    @property
    def is_affected(self) -> Mask:
        return self.scores > self.profile.cutoff


class Channel(ABC):
    field: ClassVar[Field]

    def __init__(self, header_type: np.dtype[np.void], entry_type: np.dtype[np.void]) -> None:
        self._headers, self._entries = np.zeros(1, header_type), np.zeros(0, entry_type)
        self.header: np.void = self._headers[0]

    @property
    def entries(self) -> NDArray[np.void]:
        """The history, oldest first."""
        return self._entries[self.header["start"] : self.header["end"]]

    @property
    def needed_count(self) -> int:
        """Entries until the warm-up ends."""
        return max(WARMUP_LENGTH - len(self.entries), 0)

    def find_index(self, number: int) -> int:
        """Return the index in `entries` of the first whose record is not before record `number`."""
        return int(self.entries["number"].searchsorted(number))

    def find_candidates(self, threshold: float) -> Iterator[Candidate]:
        """Run the actions that the kernel has requested."""
        if not (actions := int(self.header["actions"])):
            return
        self.header["actions"] = 0
        yield from self._run_actions(actions, threshold)
        if actions & REPORT_SHIFT:
            shift, count = self.header["shift"], len(self.entries)
            onset_index, evidence = max(count - int(shift["length"]), MIN_REFERENCE_LENGTH), float(shift["evidence"])
            reset_sums(shift)
            yield Candidate(np.arange(onset_index, count), onset_index, evidence, is_broad=True)

    def fit_members(self, members: NDArray[np.int64], onset_index: int, direction: int) -> Fit:
        """Fit a profile that separates `members` from the other entries, and estimate the onset from its scores."""
        profile, scores = self._fit_weights(members)
        is_inside = (np.arange(len(scores)) >= onset_index) == (direction > 0)
        profile.cutoff = find_cutoff(scores, is_inside, MIN_ODDS_RATIO)
        return Fit(profile, scores, *find_split(scores > profile.cutoff, direction, MIN_REFERENCE_LENGTH))

    def find_affected(self, profile: Profile, start_index: int = 0) -> Mask:
        return self.compute_scores(profile, start_index) > profile.cutoff

    def keep_entries(self, is_kept: Mask) -> None:
        """Make these entries the whole history, and learn the scores of the shift detector again."""
        self._load_history(self._export_history(is_kept))
        clear_record(self.header["shift"])

    def discard_evidence(self) -> None:
        reset_sums(self.header["shift"])

    def snapshot(self) -> State:
        header = self._headers.copy()
        header["start"], header["end"] = 0, len(self.entries)  # positions in the buffer depend on batch boundaries
        return {"header": header, **self._export_history(np.ones(len(self.entries), bool))}

    def restore(self, state: State) -> None:
        self._headers[:] = load_records(state["header"], self._headers.dtype)
        self._load_history(state)

    @abstractmethod
    def compute_scores(self, profile: Profile, start_index: int = 0) -> Scores:
        """Return the score of each of `entries[start_index:]`."""

    @abstractmethod
    def _run_actions(self, actions: int, threshold: float) -> Iterator[Candidate]: ...

    @abstractmethod
    def _fit_weights(self, members: NDArray[np.int64]) -> tuple[Profile, Scores]:
        """Return a profile without a cutoff, and all entries' scores. A score omits its entry's own contribution."""

    @abstractmethod
    def _export_history(self, is_kept: Mask) -> State: ...

    @abstractmethod
    def _load_history(self, state: State) -> None: ...

    def _set_entries(self, entries: NDArray[np.void], added_count: int = 0) -> None:
        """Move `entries` to the start of a new buffer, with capacity for `added_count` more."""
        self._entries = copy_with_capacity(entries, len(entries) + added_count)
        self.header["start"], self.header["end"] = 0, len(entries)
