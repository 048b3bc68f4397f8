"""Evidently's domain classifier on consecutive windows. `domains.py` runs this in Evidently's own environment."""

import json
import sys

import numpy as np
import pandas as pd
from evidently.legacy.utils.data_drift_utils import calculate_text_drift_score


def iterate_scores(run, first_end, reference_length, window_length):
    """Yield the index of each window's last text, and the classifier's ROC AUC."""
    reference = pd.Series(run[:reference_length])
    for end in range(reference_length + window_length, len(run) + 1, window_length):
        if end >= first_end:
            window = pd.Series(run[end - window_length : end])
            yield end - 1, calculate_text_drift_score(reference, window, bootstrap=False)[0]


def main(null_runs, runs, change_index, false_alarm_rate, **lengths):
    maxima = [max(score for _, score in iterate_scores(run, 0, **lengths)) for run in null_runs]
    threshold = np.quantile(maxima, 1 - false_alarm_rate)
    alarms = [
        next(
            (index for index, score in iterate_scores(run, change_index + 1, **lengths) if score > threshold), len(run)
        )
        for run in runs
    ]
    json.dump(alarms, sys.stdout)


main(**json.load(sys.stdin))
