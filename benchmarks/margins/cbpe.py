"""NannyML's side of the accuracy benchmark. It runs in NannyML's own environment."""

import json
import os
import sys

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"
import nannyml

PROBABILITIES = {
    "CBPE on the margin": lambda rows: expit(rows[:, 0]),
    "CBPE on the margin over its deviation": lambda rows: ndtr(rows[:, 0] / np.sqrt(rows[:, 1])),
}


def estimate_accuracy(source, target, to_probability):
    source, target = (
        pd.DataFrame({"p": to_probability(rows), "predicted": (rows[:, 0] > 0) * 1, "label": (rows[:, 3] > 0) * 1})
        for rows in (source, target)
    )
    estimator = nannyml.CBPE(
        metrics=["accuracy"],
        y_pred_proba="p",
        y_pred="predicted",
        y_true="label",
        problem_type="classification_binary",
        chunk_size=250,
    )
    result = estimator.fit(source).estimate(target.drop(columns="label"))
    return float(result.filter(period="analysis").to_df()["accuracy", "value"].mean())


if __name__ == "__main__":
    arrays = list(np.load(sys.argv[1]).values())
    pairs = list(zip(arrays[::2], arrays[1::2], strict=True))
    print(
        json.dumps(
            {
                name: [estimate_accuracy(*pair, to_probability) for pair in pairs]
                for name, to_probability in PROBABILITIES.items()
            }
        )
    )
