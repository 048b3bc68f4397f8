"""Error of the estimated accuracy on a dated stream of texts in its real order, with few and late labels."""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import json
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import SGDClassifier

from benchmarks.margins.accuracy import compute_coverage, get_estimates
from benchmarks.tables import print_table
from driftwire.models.margins.predictions import WINDOW_LENGTH
from driftwire.models.times import DAY
from tests.models.margins.streams import create_batch, create_monitor, merge_by_time

TRAINING_COUNT, CLASS_COUNT = 12_000, 12
INITIAL_LABEL_COUNT, LABEL_DELAY = 2000, 7 * DAY
LABEL_RATES = (0.1, 0.02, 0.005, 0)
MOVING_AVERAGE_LENGTHS = (25, 50, 100, 200, 400, 800)


class Stream(NamedTuple):
    times: np.ndarray
    margins: np.ndarray
    predicted: np.ndarray
    labels: np.ndarray


def predict_stream(path: Path) -> Stream:
    """Train a logistic regression on the first texts' most frequent classes, and predict the other texts."""
    table = json.read_json(path)
    texts, labels = table["text"].to_numpy(), table["label"].to_numpy()
    names, counts = np.unique(labels[:TRAINING_COUNT], return_counts=True)
    indices = np.flatnonzero(np.isin(labels[:TRAINING_COUNT], names[np.argsort(-counts)[:CLASS_COUNT]]))
    vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=2)
    model = SGDClassifier(loss="log_loss", alpha=1e-5, random_state=0)
    model.fit(vectorizer.fit_transform(texts[indices]), labels[indices])
    scores = model.predict_log_proba(vectorizer.transform(texts[TRAINING_COUNT:]))
    runner_up, top = np.sort(scores)[:, -2:].T
    times = table["timestamp"].cast(pa.timestamp("us", "UTC")).cast(pa.int64()).to_numpy()
    return Stream(times[TRAINING_COUNT:], top - runner_up, model.classes_[scores.argmax(1)], labels[TRAINING_COUNT:])


def measure_tracking(stream: Stream, label_rate: float, seed: int) -> tuple[float, float, float, float]:
    """Return the mean error, that of the best moving average of labels, the coverage and the mean width."""
    is_initial = np.arange(len(stream.times)) < INITIAL_LABEL_COUNT
    indices = np.flatnonzero(is_initial | (np.random.default_rng(seed).random(len(is_initial)) < label_rate))
    label_times = stream.times[indices] + LABEL_DELAY * ~is_initial[indices]
    records = merge_by_time(
        create_batch(stream.margins, time=stream.times, predicted=stream.predicted),
        create_batch(label=stream.labels[indices], id=indices, time=label_times),
    )
    first_window = INITIAL_LABEL_COUNT // WINDOW_LENGTH
    windows = create_monitor().observe(records).rows[first_window:]
    estimates, low, high = get_estimates(windows)
    is_correct = stream.predicted == stream.labels
    true_accuracies = is_correct[INITIAL_LABEL_COUNT:][: len(windows) * WINDOW_LENGTH].reshape(len(windows), -1).mean(1)

    correct_sums = np.r_[0, np.cumsum(is_correct[indices])]
    known_counts = np.searchsorted(label_times, [window.ended for window in windows])
    moving_average_error = min(
        np.abs((correct_sums[known_counts] - correct_sums[known_counts - length]) / length - true_accuracies).mean()
        for length in MOVING_AVERAGE_LENGTHS
    )
    error, coverage = np.nanmean(np.abs(estimates - true_accuracies)), compute_coverage(true_accuracies, low, high)
    return error, moving_average_error, coverage, np.nanmean(high - low)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="JSON Lines with `timestamp`, `text` and `label`, oldest first")
    parser.add_argument("--seeds", type=int, default=20)
    args = parser.parse_args()
    stream = predict_stream(args.path)
    rows = [["Labelled", "Mean error, points", "Moving average", "Coverage of 90% intervals", "Width, points"]]
    for rate in LABEL_RATES:
        runs = [measure_tracking(stream, rate, seed) for seed in range(args.seeds)]
        error, baseline_error, coverage, width = 100 * np.mean(runs, axis=0)
        rows.append([f"{rate:.1%}", f"{error:.1f}", f"{baseline_error:.1f}", f"{coverage:.0f}%", f"{width:.0f}"])
    print_table(rows)


if __name__ == "__main__":
    main()
