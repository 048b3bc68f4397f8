"""A change that is being tracked, and what its classifier finds in the history."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from driftwire.models.incidents.findings import Severity
from driftwire.models.inputs.channel import Channel, Field, Profile
from driftwire.models.inputs.detectors.proportions import Mask
from driftwire.models.inputs.explanation import ChangeType, TermChange

MAJOR_SHARE = 0.25  # a change of at least this share also changes the frequency of everything else; chosen by hand


class Change(Struct, kw_only=True, eq=False):
    field: Field
    type: ChangeType
    direction: int  # 1 if the affected records have become more frequent, or else -1
    profile: Profile
    overfitted_numbers: list[int] = []  # of records that the profile selects only because it was fitted to them
    onset_number: int  # of the record
    onset_time: int
    share_before: float
    share: float  # since the onset
    typical_score: float = 0  # which few entries before the onset exceed
    evidence: float = 0  # of the first fit
    may_be_broad: bool = False  # the shift detector has raised an alarm since the onset
    fitted_count: int = 0  # entries since the onset, when the profile was last fitted
    review_number: int = 0  # the record count at which it is next reviewed
    details: dict[str, int | str] = {}
    terms: list[TermChange] = []
    severity: Severity = "info"
    is_pending: bool = False  # it is not reported until its type is known
    reported_severity: Severity | None = None
    reported_state: tuple[str, int, int] = ("", 0, 0)  # its type, records and labels at the latest report
    recurrence_count: int = 0  # earlier occurrences at the same time of day
    expected_duration: int = 0  # of a recurrence, which is not reported unless it exceeds these two
    expected_share: float = 0
    end_number: int = 0  # these two are set when it ends
    end_time: int = 0

    @property
    def excess_share(self) -> float:
        return self.direction * (self.share - self.share_before)

    @property
    def is_major(self) -> bool:
        return self.excess_share >= MAJOR_SHARE


@dataclass
class Observation:
    """Which of a channel's entries, from `start_index` on, a change's profile classifies as affected."""

    channel: Channel
    start_index: int
    is_affected: Mask

    @classmethod
    def create(cls, change: Change, channel: Channel, start_number: int) -> Observation:
        start_index = channel.find_index(start_number)
        if change.type == "embedding_model":
            return cls(channel, start_index, channel.entries["number"][start_index:] >= change.onset_number)
        is_affected = channel.find_affected(change.profile, start_index)
        if change.overfitted_numbers:
            numbers = channel.entries["number"][start_index:]
            is_affected[_find_indices(numbers, np.array(change.overfitted_numbers))] = False
        return cls(channel, start_index, is_affected)

    @property
    def entries(self) -> NDArray[np.void]:
        return self.channel.entries[self.start_index :]

    @property
    def affected_numbers(self) -> NDArray[np.int64]:
        return np.asarray(self.entries["number"][self.is_affected])

    def compute_overlap(self, numbers: NDArray[np.int64]) -> float:
        """Return the share of these records that are affected."""
        return np.count_nonzero(self.is_affected[_find_indices(self.entries["number"], numbers)]) / max(len(numbers), 1)

    def skip_to(self, number: int) -> Observation:
        """Return the part from record `number` on, which must not precede this observation's start."""
        start_index = self.channel.find_index(number)
        return Observation(self.channel, start_index, self.is_affected[start_index - self.start_index :])


def _find_indices(sorted_numbers: NDArray[np.int64], numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the index in `sorted_numbers` of each of `numbers` that it holds."""
    indices = sorted_numbers.searchsorted(numbers)
    indices, numbers = indices[indices < len(sorted_numbers)], numbers[indices < len(sorted_numbers)]
    return np.asarray(indices[sorted_numbers[indices] == numbers])
