"""The paper's protocol: for each pair of domains, repeated runs of 500 source examples and then 1,500 target ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from driftwire.models.classifiers.features import Floats
from driftwire.models.classifiers.validation import create_argument_error, validate_integer
from driftwire.models.experiments.genre_shift.domains import (
    CW_INDEX,
    LEARNERS,
    MARGIN_METHODS,
    Domain,
    ExampleScores,
    SourceModels,
)
from driftwire.models.experiments.genre_shift.risks import MAX_DISTANCE
from driftwire.models.margins.a_distance import ADistance
from driftwire.models.margins.options import MAX_TILES
from driftwire.models.margins.stepd import Stepd
from driftwire.models.options import Options

type Shift = Literal["abrupt", "gradual", "none"]

# In examples, from the paper.
PRE_SHIFT_LENGTH = 500
POST_SHIFT_LENGTH = 1500
RUN_LENGTH = PRE_SHIFT_LENGTH + POST_SHIFT_LENGTH

METHODS = (*MARGIN_METHODS, "STEPD", "STEPD strict")
_STRICT_FALSE_ALARM_RATE = 0.05  # the share of no-shift runs in which "STEPD strict" alarms; chosen by hand
# The probability that each example after the shift comes from the target domain.
_TARGET_PROBABILITIES = {
    "abrupt": np.ones(POST_SHIFT_LENGTH),
    "gradual": np.arange(1, POST_SHIFT_LENGTH + 1) / POST_SHIFT_LENGTH,
}


class ProtocolOptions(Options, frozen=True, kw_only=True):
    """The field names are keys of `results.json`. docs/methods/genre-shift.md describes the defaults."""

    trials: int = 10  # runs for each pair of domains and type of shift
    n: int = 200  # the A-distance's window size
    tiles: int = 3
    epsilon: float = 0.35
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_integer("trials", self.trials, 1)
        validate_integer("n", self.n, 2)
        validate_integer("tiles", self.tiles, 2, min(self.n, MAX_TILES))
        validate_integer("seed", self.seed, 0)
        if not 0 <= self.epsilon <= MAX_DISTANCE:
            raise create_argument_error("epsilon", f"from 0 to {MAX_DISTANCE}", self.epsilon)


DEFAULT_PROTOCOL = ProtocolOptions()


@dataclass(frozen=True)
class ShiftResult:
    """The runs of one type of shift, from one source domain to one target domain."""

    task: str
    source: str
    target: str
    shift: Shift
    accuracy: dict[str, tuple[float, float]]  # by learner: on the source, and on the target
    first_alarms: dict[str, NDArray[np.int64]]  # by method: an index for each run, or RUN_LENGTH for no alarm
    mean_cw_accuracy: Floats  # over the runs, at each index
    mean_margins: Floats  # likewise, with a row for each of MARGIN_METHODS

    def compute_mean_delay(self, method: str) -> float:
        """In examples. A miss counts as POST_SHIFT_LENGTH, and a run with an alarm before the shift is excluded."""
        alarms = self.first_alarms[method]
        delays = np.minimum(alarms[alarms >= PRE_SHIFT_LENGTH] + 1 - PRE_SHIFT_LENGTH, POST_SHIFT_LENGTH)
        return float(delays.mean()) if len(delays) else float(POST_SHIFT_LENGTH)

    def count_false_alarms(self, method: str) -> int:
        in_control_length = RUN_LENGTH if self.shift == "none" else PRE_SHIFT_LENGTH
        return int(np.sum(self.first_alarms[method] < in_control_length))

    def count_misses(self, method: str) -> int:
        return 0 if self.shift == "none" else int(np.sum(self.first_alarms[method] == RUN_LENGTH))


def run_protocol(
    tasks: Mapping[str, Sequence[Domain]], protocol: ProtocolOptions = DEFAULT_PROTOCOL
) -> list[ShiftResult]:
    """STEPD receives the true label of each CW prediction immediately. The other methods receive no labels."""
    if not isinstance(protocol, ProtocolOptions):
        raise create_argument_error("protocol", "a ProtocolOptions", protocol)
    if not isinstance(tasks, Mapping) or not tasks:
        raise create_argument_error("tasks", "a non-empty dictionary from task names to lists of Domains", tasks)
    for task, domains in tasks.items():
        if not (isinstance(domains, Sequence) and domains and all(isinstance(domain, Domain) for domain in domains)):
            raise create_argument_error(f"tasks[{task!r}]", "a non-empty list of Domains", domains)
    rng = np.random.default_rng(protocol.seed)
    return [result for task, domains in tasks.items() for result in _run_task(task, domains, protocol, rng)]


def _run_task(
    task: str, domains: Sequence[Domain], protocol: ProtocolOptions, rng: np.random.Generator
) -> list[ShiftResult]:
    results, stepd_statistics = [], []
    for source in domains:
        models = SourceModels(source, rng)
        source_scores = models.holdout_scores
        for target in domains:
            target_scores = source_scores if target is source else models.score_domain(target)
            shifts: tuple[Shift, ...] = ("none",) if target is source else ("abrupt", "gradual")
            for shift in shifts:
                runs = [_sample_run(source_scores, target_scores, shift, rng) for _ in range(protocol.trials)]
                result = ShiftResult(
                    task,
                    source.name,
                    target.name,
                    shift,
                    accuracy=_compute_accuracy(source_scores, target_scores),
                    first_alarms=_find_margin_alarms(runs, protocol),
                    mean_cw_accuracy=np.mean([run.is_correct[CW_INDEX] for run in runs], axis=0),
                    mean_margins=np.mean([run.margins for run in runs], axis=0),
                )
                results.append(result)
                stepd_statistics.append(np.array([Stepd().update_many(run.is_correct[CW_INDEX]) for run in runs]))
    _add_stepd_alarms(results, stepd_statistics)
    return results


def _add_stepd_alarms(results: Sequence[ShiftResult], statistics_by_result: Sequence[Floats]) -> None:
    """At its default threshold STEPD alarms in most no-shift runs, so "STEPD strict" is calibrated on those runs."""
    pairs = list(zip(results, statistics_by_result, strict=True))
    no_shift_maxima = np.concatenate([statistics.max(axis=1) for result, statistics in pairs if result.shift == "none"])
    default_threshold = Stepd().threshold
    strict_threshold = max(default_threshold, float(np.quantile(no_shift_maxima, 1 - _STRICT_FALSE_ALARM_RATE)))
    for result, statistics in pairs:
        result.first_alarms["STEPD"] = _find_first_alarms(statistics > default_threshold)
        result.first_alarms["STEPD strict"] = _find_first_alarms(statistics > strict_threshold)


def _sample_run(source: ExampleScores, target: ExampleScores, shift: Shift, rng: np.random.Generator) -> ExampleScores:
    """Sample without replacement, unless a domain has too few examples for the run."""
    is_target = np.zeros(RUN_LENGTH, np.bool_)
    if shift != "none":
        is_target[PRE_SHIFT_LENGTH:] = rng.random(POST_SHIFT_LENGTH) < _TARGET_PROBABILITIES[shift]
    run = ExampleScores(np.empty((len(MARGIN_METHODS), RUN_LENGTH)), np.empty((len(LEARNERS), RUN_LENGTH), np.bool_))
    for scores, mask in ((source, ~is_target), (target, is_target)):
        population_size, sample_size = scores.margins.shape[1], int(mask.sum())
        indices = rng.choice(population_size, sample_size, replace=population_size < sample_size)
        run.margins[:, mask] = scores.margins[:, indices]
        run.is_correct[:, mask] = scores.is_correct[:, indices]
    return run


def _find_margin_alarms(runs: Sequence[ExampleScores], protocol: ProtocolOptions) -> dict[str, NDArray[np.int64]]:
    first_alarms = {}
    for row, method in enumerate(MARGIN_METHODS):
        distances = np.array([ADistance(protocol.n, protocol.tiles).update_many(run.margins[row]) for run in runs])
        first_alarms[method] = _find_first_alarms(distances > protocol.epsilon)
    return first_alarms


def _find_first_alarms(is_alarm: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return the index of each row's first alarm, or the row's length if it has none."""
    return np.asarray(np.where(is_alarm.any(axis=1), is_alarm.argmax(axis=1), is_alarm.shape[1]))


def _compute_accuracy(source: ExampleScores, target: ExampleScores) -> dict[str, tuple[float, float]]:
    return {
        learner.upper(): (float(source.is_correct[row].mean()), float(target.is_correct[row].mean()))
        for row, learner in enumerate(LEARNERS)
    }
