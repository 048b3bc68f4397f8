"""Predictions needed to find a change of domain, beside River's detectors and the A-distance.

A run is 2,000 predictions, and changes at 500: at once, or over the next 500. driftwire is set to 5%
false alarms per run. Each baseline's threshold is set, with hindsight, to 5% on the runs that do not change,
and it runs at the best of its other settings. A miss counts as the rest of the run.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from river.drift import ADWIN, PageHinkley
from scipy.stats import gmean

from benchmarks.margins.domain_pairs import DomainPair, generate_domain_pairs
from benchmarks.margins.harness import collect_openings
from benchmarks.tables import print_table
from driftwire.models.margins.a_distance import ADistance
from driftwire.models.margins.warmup import WARMUP_LENGTH
from tests.models.margins.streams import create_monitor

CHANGE_INDEX = 500
RUN_LENGTH = 2000
FALSE_ALARM_RATE = 0.05  # per run
BISECTION_STEPS = 9
RAMP_LENGTHS = {"none": None, "abrupt": 1, "gradual": 500}


def generate_run(pair: DomainPair, ramp_length: int | None, rng: np.random.Generator) -> np.ndarray:
    target_share = (np.arange(RUN_LENGTH) + 1 - CHANGE_INDEX) / ramp_length if ramp_length else 0
    is_target = rng.random(RUN_LENGTH) < target_share
    return np.where(is_target[:, None], rng.choice(pair.target, RUN_LENGTH), rng.choice(pair.source, RUN_LENGTH))


def create_driftwire_detector(detector: str, field_count: int):
    def find_alarms(runs):
        false_alarm_every = round((RUN_LENGTH - WARMUP_LENGTH) / -np.log1p(-FALSE_ALARM_RATE))
        monitor = create_monitor(str(false_alarm_every), margin_detector=detector)
        openings = collect_openings(monitor, (run[:, :field_count] for run in runs))
        return np.array([int(findings[0].trigger_id) if findings else RUN_LENGTH for findings in openings])

    return find_alarms


def find_river_alarm(detector, values: np.ndarray) -> int:
    standardised = (values - values[:WARMUP_LENGTH].mean()) / values[:WARMUP_LENGTH].std()
    for index, value in enumerate(standardised.tolist()):
        detector.update(value)
        if index >= WARMUP_LENGTH and detector.drift_detected:
            return index
    return RUN_LENGTH


# These three return the index of the first alarm, at a `strictness` from 0 to 1.
def run_adwin(values: np.ndarray, strictness: float) -> int:
    return find_river_alarm(ADWIN(delta=10 ** (1 - 8 * strictness), clock=8), values)


def run_page_hinkley(values: np.ndarray, strictness: float, delta: float, mode: str) -> int:
    return find_river_alarm(PageHinkley(delta=delta, threshold=80 * strictness, mode=mode), values)


def run_a_distance(values: np.ndarray, strictness: float, tiles: int) -> int:
    return ADistance(tiles=tiles, epsilon=strictness).first_alarm(values) or RUN_LENGTH


BASELINES = {
    "ADWIN": [run_adwin],
    "Page-Hinkley": [partial(run_page_hinkley, delta=delta, mode="both") for delta in (0.1, 0.2)],
    "Page-Hinkley, falls only": [partial(run_page_hinkley, delta=0.15, mode="down")],
    "A-distance": [partial(run_a_distance, tiles=tiles) for tiles in (2, 3, 10)],
}


def calibrate_baseline(baseline, field_count: int, in_control_runs: list[np.ndarray]):
    def find_alarms(runs, strictness):
        streams = (np.abs(run[:, 0]) / (np.sqrt(run[:, 1]) if field_count > 1 else 1) for run in runs)
        return np.array([baseline(values, strictness) for values in streams])

    low, high, undecided_runs, certain_alarm_count = 0.0, 1.0, in_control_runs, 0
    for _ in range(BISECTION_STEPS):  # alarms are monotone in strictness, so a step tries only undecided runs
        middle = (low + high) / 2
        has_alarm = find_alarms(undecided_runs, middle) < RUN_LENGTH
        is_too_lenient = certain_alarm_count + has_alarm.sum() > FALSE_ALARM_RATE * len(in_control_runs)
        if is_too_lenient:
            low = middle
        else:
            high = middle
            certain_alarm_count += has_alarm.sum()
        undecided_runs = [
            run for run, alarmed in zip(undecided_runs, has_alarm, strict=True) if alarmed == is_too_lenient
        ]
    return lambda runs: find_alarms(runs, high)


def measure_delays(find_alarms, runs: dict[str, list[np.ndarray]], pair_count: int) -> tuple[float, ...]:
    """Return the abrupt and gradual delays, as geometric means over the pairs, and the share of false alarms."""
    delays = [find_alarms(runs[name]).reshape(pair_count, -1) + 1 - CHANGE_INDEX for name in ("abrupt", "gradual")]
    abrupt, gradual = (gmean([row[row > 0].mean() for row in by_pair]) for by_pair in delays)
    return abrupt, gradual, np.mean(find_alarms(runs["none"]) < RUN_LENGTH)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path, help="one directory of domains per task")
    parser.add_argument("--runs", type=int, default=20, help="for each pair of domains and kind of change")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    pairs = list(generate_domain_pairs(args.directories, rng))
    runs = {
        name: [generate_run(pair, ramp_length, rng) for pair in pairs for _ in range(args.runs)]
        for name, ramp_length in RAMP_LENGTHS.items()
    }
    rows = [["Fields", "Detector", "Abrupt", "Gradual", "False alarms"]]
    for field_count, field_names in enumerate(("`margin`", "and `variance`", "and `squared_norm`"), 1):
        detectors = {"**driftwire**": [create_driftwire_detector("cusum", field_count)]}
        if field_count < 3:  # the others monitor one stream, which the squared norm does not change
            detectors["Rank scan"] = [create_driftwire_detector("rank-scan", field_count)]
            detectors |= {
                name: [calibrate_baseline(variant, field_count, runs["none"]) for variant in BASELINES[name]]
                for name in BASELINES
            }
        for name, settings in detectors.items():
            abrupt, gradual, false_alarms = min(
                measure_delays(find_alarms, runs, len(pairs)) for find_alarms in settings
            )
            rows.append([field_names, name, f"{abrupt:.0f}", f"{gradual:.0f}", f"{false_alarms:.1%}"])
    print_table(rows)


if __name__ == "__main__":
    main()
