"""The totals that a comparison accumulates. They include the reference's side, so they outlast its eviction."""

from collections import Counter

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from driftwire.models.margins.categories import MAX_CLASSES, OTHER_CLASS_NAME
from driftwire.models.margins.detectors.accuracy import estimate_current_accuracy, estimate_error_inflation
from driftwire.models.margins.incidents.shift_analysis import compute_class_shares
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.predictions import get_latest_predictions
from driftwire.models.margins.rollouts.expectations import compute_expectations
from driftwire.models.margins.signals import CLASS, CONFIDENCE
from driftwire.models.margins.state import Version

_SCALE_CHECK_COUNT = 20  # of the reference's latest margins, which must all be log-odds; chosen by hand


class ClassTotals(Struct):
    count: float = 0.0
    min_expected_count: float = 0.0
    max_expected_count: float = 0.0


class OutputSample(Struct):
    """The new version's distinct predictions. Counts are floats, because a sample can be down-weighted."""

    count: float = 0.0
    margin_sum: float = 0.0
    score_shift_sum: float = 0.0
    classes: dict[str, ClassTotals] = {}
    is_log_odds: bool = True  # of both versions' margins
    reference_count: float = 0.0
    reference_margin: float = 0.0
    reference_shares: dict[str, float] = {}
    confidence_inflation: float = 1.0
    class_inflation: float = 1.0


class LabelSample(Struct):
    count: int = 0
    accuracy: float = 0.0
    reference_count: float = 0.0
    reference_accuracy: float = 0.0
    inflation: float = 1.0


def add_predictions(
    sample: OutputSample,
    predictions: NDArray[np.void],
    metadata: VersionMetadata,
    reference: Version,
    reference_metadata: VersionMetadata,
    duplicate_filter: NDArray[np.void],
) -> None:
    """Add the new version's `predictions`, which this modifies. `reference` must have a baseline."""
    reference_codes = {name: code for code, name in enumerate(reference_metadata.class_names)}
    names = [metadata.get_class_name(code) for code in predictions["class_code"].tolist()]
    predictions["class_code"] = [reference_codes.get(name, MAX_CLASSES) for name in names]
    expected = compute_expectations(reference, predictions, duplicate_filter)
    if expected is None:
        return
    counts = Counter(name for name, is_distinct in zip(names, expected.is_distinct, strict=True) if is_distinct)
    count = counts.total()
    sample.count += count
    sample.margin_sum += float(predictions["abs_margin"][expected.is_distinct].sum(dtype=np.float64))
    sample.score_shift_sum += count * expected.score_shift
    latest = get_latest_predictions(reference.recent, min(int(reference.recent["count"]), _SCALE_CHECK_COUNT))
    sample.is_log_odds &= bool(predictions["is_log_odds"].all() and latest["is_log_odds"].all())

    share_ranges = dict(zip(reference_codes, expected.share_ranges.T.tolist(), strict=False))
    for name in dict.fromkeys([*reference_codes, *sample.classes, *counts]):
        is_counted = _is_class_counted(name, metadata) and _is_class_counted(name, reference_metadata)
        min_share, max_share = share_ranges.get(name, (0.0, 0.0)) if is_counted else (0.0, 1.0)
        totals = sample.classes.setdefault(name, ClassTotals())
        totals.count += counts[name]
        totals.min_expected_count += count * min_share
        totals.max_expected_count += count * max_share

    inflation = reference.baseline["inflation"]
    sample.reference_count = expected.reference_count
    sample.reference_margin = float(expected.statistics["margin_sum"] / expected.statistics["count"])
    sample.reference_shares = compute_class_shares(expected.statistics, reference_metadata)
    sample.confidence_inflation, sample.class_inflation = float(inflation[CONFIDENCE]), float(inflation[CLASS:].max())


def limit_sample(sample: OutputSample, max_count: int) -> None:
    """Down-weight `sample` to at most `max_count` predictions."""
    weight = max_count / max(sample.count, max_count)
    sample.count *= weight
    sample.margin_sum *= weight
    sample.score_shift_sum *= weight
    for totals in sample.classes.values():
        totals.count *= weight
        totals.min_expected_count *= weight
        totals.max_expected_count *= weight


def update_labels(sample: LabelSample, version: Version, reference: Version | None) -> None:
    """Without `reference`, which may have been evicted, its side of `sample` stays as it was."""
    sample.count = int(version.accuracy["label_count"])
    sample.accuracy = int(version.accuracy["correct_count"]) / max(sample.count, 1)
    if reference is not None:
        sample.reference_count, sample.reference_accuracy = estimate_current_accuracy(reference.accuracy)
        error_inflation = max(estimate_error_inflation(each.accuracy) for each in (version, reference))
        sample.inflation = max(float(reference.baseline["inflation"][CONFIDENCE]), error_inflation)


def _is_class_counted(name: str, metadata: VersionMetadata) -> bool:
    """A version that has run out of class codes may count `name` under OTHER_CLASS_NAME."""
    names = metadata.class_names
    return name != OTHER_CLASS_NAME and (len(names) < MAX_CLASSES or name in names)
