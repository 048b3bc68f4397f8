"""Predictions needed to find a change of domain from `margin` and `text`, beside Evidently's domain classifier.

A run is 2,000 reviews of one domain, or 500 of one and then another's. The margins are those of a classifier trained on
other reviews of the first. `false_alarm_every` is set to 5% per run, and an alarm of either monitor counts.
Evidently compares each window with the first 200 texts; its threshold is set, with hindsight, to 5% on runs that do
not change, and it runs at the best of its window lengths. A miss counts as the rest of the run.
"""

import argparse
import subprocess
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.stats import gmean

from benchmarks.tables import print_table
from driftwire.agents.files.rows import read_rows
from driftwire.models.classifiers.features import extract_text_features
from driftwire.models.classifiers.learners import train
from driftwire.models.inputs.channel import WARMUP_LENGTH
from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.margins.options import MarginOptions
from driftwire.models.stream.linked_monitor import LinkedMonitor
from tests.models.inputs.streams import create_batch, create_monitor

TRAINING_COUNT = 1500
CHANGE_INDEX = 500
RUN_LENGTH = 2000
FALSE_ALARM_RATE = 0.05  # per run
SLICE_LENGTH = 275  # texts passed at once, so that a run stops soon after its alarm


class Run(NamedTuple):
    texts: list[str]
    margins: np.ndarray


def load_domains(directory: Path, rng: np.random.Generator) -> tuple[list[np.ndarray], list[list[np.ndarray]]]:
    """Return each domain's held-out texts, and their margins by the classifier's domain and then their own."""
    texts, features, models = [], [], []
    for path in sorted(directory.glob("*.jsonl*")):
        rows = rng.permutation([row for _, row in read_rows(path)])
        training_features = extract_text_features([row["text"] for row in rows[:TRAINING_COUNT]])
        models.append(train(training_features, [str(row["label"]) for row in rows[:TRAINING_COUNT]]))
        texts.append(np.array([row["text"] for row in rows[TRAINING_COUNT:]], object))
        features.append(extract_text_features(texts[-1].tolist()))
    return texts, [[model.predict(each).margin for each in features] for model in models]


def find_alarm(run: Run) -> int:
    interval = str(round((RUN_LENGTH - WARMUP_LENGTH) / -np.log1p(-FALSE_ALARM_RATE)))
    margin_monitor = MarginMonitor(MarginOptions(false_alarm_every=interval))
    monitor = LinkedMonitor(margin_monitor, create_monitor(false_alarm_every=interval))
    batch = create_batch(run.texts, margin=run.margins)
    for start in range(0, RUN_LENGTH, SLICE_LENGTH):
        if findings := monitor.observe(batch.slice(start, SLICE_LENGTH)).findings:
            return int(findings[0].trigger_id)
    return RUN_LENGTH


def find_evidently_alarms(python: str, null_runs: list[Run], runs: list[Run], length: int) -> list[int]:
    """Evidently has its own environment, whose interpreter is `python`."""
    request = {"null_runs": [run.texts for run in null_runs], "runs": [run.texts for run in runs]}
    request |= {"window_length": length, "reference_length": WARMUP_LENGTH}
    request |= {"change_index": CHANGE_INDEX, "false_alarm_rate": FALSE_ALARM_RATE}
    command = [python, Path(__file__).with_name("evidently_baseline.py")]
    process = subprocess.run(command, input=msgspec.json.encode(request), stdout=subprocess.PIPE, check=True)
    return msgspec.json.decode(process.stdout)


def compute_delay(alarms: list[int], pair_count: int) -> float:
    """Return the geometric mean of the pairs' mean delays, without alarms before the change."""
    delays = np.reshape(alarms, (pair_count, -1)) + 1 - CHANGE_INDEX
    return gmean([row[row > 0].mean() for row in delays])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path, help="a JSON Lines file of `text` and `label` for each domain")
    parser.add_argument("--runs", type=int, default=20, help="for each pair of domains, with a change and without")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--evidently", metavar="PYTHON", help="the interpreter of an environment that has Evidently")
    parser.add_argument("--evidently-runs", type=int, default=2, help="for each pair; a run takes seconds")
    parser.add_argument("--windows", type=int, nargs="+", default=[25, 50, 100], help="Evidently's window lengths")
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    texts, margins = load_domains(args.directory, rng)
    pairs = list(permutations(range(len(texts)), 2))

    def draw_run(source, target):
        parts = [(source, CHANGE_INDEX), (target, RUN_LENGTH - CHANGE_INDEX)]
        parts = [(source, RUN_LENGTH)] if source == target else parts
        draws = [(domain, rng.choice(len(texts[domain]), count, replace=False)) for domain, count in parts]
        run_texts = [text for domain, indices in draws for text in texts[domain][indices]]
        return Run(run_texts, np.concatenate([margins[source][domain][indices] for domain, indices in draws]))

    def draw_runs(run_count):
        repeated = [pair for pair in pairs for _ in range(run_count)]
        return [draw_run(source, source) for source, _ in repeated], [draw_run(*pair) for pair in repeated]

    null_alarms, alarms = ([find_alarm(run) for run in runs] for runs in draw_runs(args.runs))
    false_alarm_rate = np.mean(np.array(null_alarms) < RUN_LENGTH)
    rows = [["Detector", "Delay", "False alarms"]]
    rows.append(["**driftwire**", f"{compute_delay(alarms, len(pairs)):.1f}", f"{false_alarm_rate:.1%}"])
    if args.evidently:
        runs = draw_runs(args.evidently_runs)
        for length in args.windows:
            delay = compute_delay(find_evidently_alarms(args.evidently, *runs, length), len(pairs))
            rows.append([f"Evidently, windows of {length}", f"{delay:.1f}", f"{FALSE_ALARM_RATE:.0%}"])
    print_table(rows)


if __name__ == "__main__":
    main()
