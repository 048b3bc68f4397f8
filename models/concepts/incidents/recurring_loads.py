"""Recognises a bulk load that repeats an earlier one, such as a nightly import, so that only the first is reported."""

import msgspec
from msgspec import Struct

from driftwire.models.runtime.state import State
from driftwire.models.times import DAY, HOUR

# These constants were chosen by hand.
_CONCEPT_HORIZON = 35 * DAY  # covers a monthly import
_SCHEDULE_HORIZON = 8 * DAY  # covers a weekly one
_SCHEDULE_TOLERANCE = 3 * HOUR // 2  # covers a change to or from daylight saving time
_MAX_LOAD_COUNT = 100


class _Load(Struct):
    time: int
    concepts: list[str]  # the most frequent


class RecentLoads:
    def __init__(self) -> None:
        self._loads: list[_Load] = []

    def add_load(self, time: int, concepts: list[str]) -> bool:
        """Return whether the load recurs: a recent one had at least half its `concepts`, or its time of day."""
        load = _Load(time, concepts)
        earlier_loads = [earlier for earlier in self._loads if time - earlier.time <= _CONCEPT_HORIZON]
        self._loads = [*earlier_loads, load][-_MAX_LOAD_COUNT:]
        return any(_has_same_concepts(load, other) or _has_same_schedule(load, other) for other in earlier_loads)

    def snapshot(self) -> State:
        return {"loads": self._loads}

    def restore(self, state: State) -> None:
        self._loads = msgspec.convert(state["loads"], list[_Load])


def _has_same_concepts(load: _Load, earlier: _Load) -> bool:
    return 2 * len(set(load.concepts) & set(earlier.concepts)) >= max(1, len(load.concepts))


def _has_same_schedule(load: _Load, earlier: _Load) -> bool:
    interval = load.time - earlier.time
    return interval <= _SCHEDULE_HORIZON and min(interval % DAY, -interval % DAY) <= _SCHEDULE_TOLERANCE
