"""Error of the accuracy estimated without labels after a change of domain, beside NannyML's CBPE."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.margins.domain_pairs import DomainPair, generate_domain_pairs
from benchmarks.margins.harness import FIELDS
from benchmarks.tables import print_table
from driftwire.models.margins.predictions import WINDOW_LENGTH
from driftwire.models.margins.rows import MarginWindow
from tests.models.margins.streams import create_batch, create_monitor

LABEL_COUNT = 1000


def compute_accuracy(rows: np.ndarray) -> np.ndarray:
    return ((rows[..., 0] > 0) == (rows[..., 3] > 0)).mean(axis=-1)


def get_estimates(windows: list[MarginWindow]) -> np.ndarray:
    """Return the rows of estimates, lower bounds and upper bounds, with NaN where they are withheld."""
    return np.array([(row.estimated_accuracy, row.accuracy_low, row.accuracy_high) for row in windows], float).T


def compute_coverage(true_accuracies: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """Return the share of the intervals, of those not withheld, that contain the true accuracy."""
    return ((low <= true_accuracies) & (true_accuracies <= high))[~np.isnan(low)].mean()


def estimate_with_driftwire(pair: DomainPair, field_count: int) -> tuple[float, float]:
    """Return the mean estimate on the target domain, and the coverage of the windows' intervals."""
    monitor = create_monitor()
    source, target = (dict(zip(FIELDS[:field_count], rows.T, strict=False)) for rows in pair)
    monitor.observe(create_batch(**source, label=pair.source[:, 3].astype(int)))
    windows = monitor.observe(create_batch(**target, first_id=LABEL_COUNT)).rows
    true_accuracies = compute_accuracy(pair.target.reshape(-1, WINDOW_LENGTH, 4))
    estimates, low, high = get_estimates(windows)
    return np.nanmean(estimates), compute_coverage(true_accuracies, low, high)


def estimate_with_cbpe(python: Path, pairs: list[DomainPair]) -> dict[str, list[float]]:
    with tempfile.TemporaryDirectory() as directory:
        np.savez(Path(directory, "cases.npz"), *(rows for pair in pairs for rows in pair))
        command = [python, "-P", Path(__file__).with_name("cbpe.py"), Path(directory, "cases.npz")]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path, help="one directory of domains per task")
    parser.add_argument("--nannyml", type=Path, help="a Python that has NannyML, which pins older libraries")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    pairs = [
        DomainPair(source[:LABEL_COUNT], target[: len(target) // WINDOW_LENGTH * WINDOW_LENGTH])
        for seed in range(args.seeds)
        for source, target in generate_domain_pairs(args.directories, np.random.default_rng(seed))
    ]
    true_accuracies = np.array([compute_accuracy(pair.target) for pair in pairs])
    estimates, coverage = {"Assume no change": [compute_accuracy(pair.source) for pair in pairs]}, {}
    estimates |= estimate_with_cbpe(args.nannyml, pairs) if args.nannyml else {}
    for name, field_count in (("driftwire, `margin` alone", 1), ("driftwire, with `variance`", 2)):
        estimates[name], shares = zip(*(estimate_with_driftwire(pair, field_count) for pair in pairs), strict=True)
        coverage[name] = f"{np.mean(shares):.0%}"
    errors = {name: 100 * np.abs(true_accuracies - values) for name, values in estimates.items()}
    rows = [
        [name, f"{error.mean():.2f}", f"{error.max():.1f}", coverage.get(name, "")] for name, error in errors.items()
    ]
    print_table([["Estimate", "Mean error, points", "Worst", "Coverage of 90% intervals"], *rows])


if __name__ == "__main__":
    main()
