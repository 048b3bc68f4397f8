"""Aggregates the protocol's results over pairs of domains, as the paper's tables do."""

from collections.abc import Sequence
from statistics import fmean

from msgspec import Struct, field

from driftwire.models.experiments.genre_shift.protocol import METHODS, Shift, ShiftResult

# The paper's number of domain pairs, and the number on which VARIANCE was faster than each method.
PAPER_PAIR_COUNT = 38
PAPER_VARIANCE_FASTER_COUNTS = {"SVM": 34, "MIRA": 26, "CW": 27}


class MethodSummary(Struct, frozen=True):
    """One method's results on one type of shift. The encoded field names are keys of `results.json`."""

    pair_count: int = field(name="pairs")
    mean_delay: float = field(name="delay")  # the mean of the pairs' mean delays
    mean_delay_by_task: dict[str, float] = field(name="delay_by_task")
    miss_rate: float = field(name="missed")  # the share of runs without an alarm
    early_alarm_rate: float = field(name="early")  # the share of runs with an alarm before the shift
    variance_faster_count: int = field(name="variance_ahead")  # pairs on which VARIANCE had a smaller mean delay
    variance_slower_count: int = field(name="variance_behind")


def summarise_methods(results: Sequence[ShiftResult], shift: Shift) -> dict[str, MethodSummary]:
    return {method: _summarise_method(select_shift(results, shift), method) for method in METHODS}


def compute_false_alarm_rates(results: Sequence[ShiftResult]) -> dict[str, float]:
    """Return the share of no-shift runs in which each method alarmed."""
    no_shift = select_shift(results, "none")
    run_count = _count_runs(no_shift)
    return {method: sum(result.count_false_alarms(method) for result in no_shift) / run_count for method in METHODS}


def select_shift(results: Sequence[ShiftResult], shift: Shift) -> list[ShiftResult]:
    return [result for result in results if result.shift == shift]


def group_by_task(results: Sequence[ShiftResult]) -> dict[str, list[ShiftResult]]:
    groups: dict[str, list[ShiftResult]] = {}
    for result in results:
        groups.setdefault(result.task, []).append(result)
    return groups


def count_faster_pairs(results: Sequence[ShiftResult], method: str, other_method: str) -> int:
    """Count the pairs of domains on which `method` has a strictly smaller mean delay than `other_method`."""
    return sum(result.compute_mean_delay(method) < result.compute_mean_delay(other_method) for result in results)


def _summarise_method(results: Sequence[ShiftResult], method: str) -> MethodSummary:
    run_count = _count_runs(results)
    return MethodSummary(
        pair_count=len(results),
        mean_delay=_average_delays(results, method),
        mean_delay_by_task={task: _average_delays(group, method) for task, group in group_by_task(results).items()},
        miss_rate=sum(result.count_misses(method) for result in results) / run_count,
        early_alarm_rate=sum(result.count_false_alarms(method) for result in results) / run_count,
        variance_faster_count=count_faster_pairs(results, "VARIANCE", method),
        variance_slower_count=count_faster_pairs(results, method, "VARIANCE"),
    )


def _average_delays(results: Sequence[ShiftResult], method: str) -> float:
    return fmean(result.compute_mean_delay(method) for result in results)


def _count_runs(results: Sequence[ShiftResult]) -> int:
    return sum(len(result.first_alarms["VARIANCE"]) for result in results)
