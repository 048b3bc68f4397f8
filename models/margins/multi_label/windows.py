"""Summaries of one label's consecutive predictions."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.predictions import WINDOW_LENGTH, RecentPredictions
from driftwire.models.margins.rows import LabelWindow


def build_label_window(version: VersionMetadata, label: str, recent: RecentPredictions) -> LabelWindow:
    """`recent` is of the label's channel of all predictions, and has just filled its buffer."""
    predictions = recent["buffer"]
    margins, is_predicted = predictions["abs_margin"], predictions["class_code"] == 1
    return LabelWindow(
        model=version.model,
        version=version.version,
        label=label,
        number=version.prior_totals.window_count + int(recent["count"]) // WINDOW_LENGTH - 1,
        started=int(predictions["time"].min()),
        ended=int(predictions["time"].max()),
        share=int(np.count_nonzero(is_predicted)) / WINDOW_LENGTH,
        mean=_compute_mean(margins[~predictions["is_class_only"]]),
        predicted_mean=_compute_mean(margins[is_predicted]),
    )


def _compute_mean(margins: NDArray[np.float32]) -> float | None:
    return float(margins.sum(dtype=np.float64)) / len(margins) if len(margins) else None
