"""From format 2 to format 3. Baselines are kept, so no version warms up again."""

from typing import Any

import numpy as np

from driftwire.models.runtime.state import Columns, State, to_columns

_HISTORY_HOURS, _SEEDED_HOURS = 1008, 168
_SCORE_UNIT = 0.02
_OTHER_CLASS_SCORES = np.array([0, 0, 0, 0, -1, -1, 1, -1], np.float32)  # by signal, for the code 100


def migrate_to_version_3(state: State) -> State:
    versions = state["registry"]["versions"] = _to_nested_columns(state["registry"]["versions"])
    _add_patterns(versions)
    _add_second_change(versions)
    _add_late_labels(versions, state["join"])
    _add_rollouts(state, versions)
    _add_residuals(versions)
    _add_class_mix(versions)
    _add_score_kinds(state, versions)
    return state


def _to_nested_columns(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _to_nested_columns(item) for name, item in value.items()}
    return to_columns(value) if isinstance(value, np.ndarray) and value.dtype.names else value


def _add_late_labels(versions: Columns, join: State) -> None:
    """Retained predictions keep their lifetime of one horizon, and waiting labels get the first of three reasons."""
    models = join["models"] = _to_nested_columns(join["models"])
    models["unmatched_label_counts"] = np.pad(models["unmatched_label_counts"][..., None], [(0, 0), (0, 0), (0, 2)])
    models["delays"] = models["usage"] = join["horizon"] = join["timelines"] = None
    versions["header"] |= dict.fromkeys(["has_label_share", "used_label_share"])


def _add_patterns(versions: Columns) -> None:
    """Write the old daily profile into the new history as the past week, so that a known cycle stays known."""
    daily = versions.pop("seasonality")
    slots = np.repeat(np.flatnonzero(daily["current_hour"]), _SEEDED_HOURS)
    hours = daily["current_hour"][slots] - 1 - np.arange(len(slots)) % _SEEDED_HOURS
    counts = daily["hourly_counts"][slots, hours % 24] * np.float32(24 / _SEEDED_HOURS)
    means = np.rint(daily["hourly_means"][slots, hours % 24] / _SCORE_UNIT).clip(-127, 127).astype(np.int8)
    bins = {"count": counts, "baseline_weight": counts, "means": means, "extremes": None}
    versions["history"] = {"slots": slots, "indices": hours % _HISTORY_HOURS, "bins": bins}
    versions["patterns"] = None
    versions["recent"]["buffer"] |= dict.fromkeys(["is_burst", "is_near_duplicate", "offsets"])


def _add_second_change(versions: Columns) -> None:
    detectors = versions["detectors"]
    detectors["second_change"] = None
    detectors["second_change_sums"] = detectors["cusum"]
    detectors["selection"]["log_run_length"] = detectors["selection"]["threshold"]
    versions["incident"]["recovery_start_time"] = None


def _add_rollouts(state: State, versions: Columns) -> None:
    """Stored versions count as established, so only later ones are compared."""
    state["comparisons"] = {"comparisons": []}
    versions["header"]["comparison"] = None
    versions["recent"]["buffer"]["is_log_odds"] = None


def _add_residuals(versions: Columns) -> None:
    """Keep the calibration's counts, from which the first estimate fits the curve and starts the residuals.

    Labels were not counted by class, so they are divided as the baseline's predictions are.
    """
    del versions["header"]["estimated_accuracy"]
    calibration = versions["calibration"]
    for name in ("needs_fit", "labelled_accuracy", "intercept_variance", "slope_variance", "covariance"):
        del calibration[name]
    calibration |= dict.fromkeys(["new_label_count", "recent_mean", "baseline_accuracy"])
    calibration["recent_count"] = calibration["label_count"]
    class_counts = versions["baseline"]["committed"]["class_counts"]
    shares = class_counts / np.maximum(class_counts.sum(axis=1, keepdims=True), 1)
    calibration["class_label_counts"] = (shares * calibration["label_count"][:, None]).astype(np.float32)
    label_time = versions["accuracy"]["sampled_times"].max(axis=1).astype(np.float64)
    zeroed_names = ["noise_variance", "offset", "age", "labelled_span", "class_effects", "class_variances"]
    zeroed_names += ["batch_count", "batch_error_sum", "batch_time_sum"]
    calibration["residuals"] = dict.fromkeys(zeroed_names) | {"offset_time": label_time, "window_time": label_time}
    versions["incident"] |= dict.fromkeys(["recovery_label_count", "recovery_correct_count"])


def _add_score_kinds(state: State, versions: Columns) -> None:
    """Each version's kind is decided from its next predictions, and only a misread one then warms up again."""
    versions["header"] |= dict.fromkeys(["score_kind", "label_group", "misread_count"])
    versions["header"] |= dict.fromkeys(["unknown_label_count", "unscorable_label_count"])
    versions["category_keys"]["class_aliases"] = None
    state["label_groups"] = None


def _add_class_mix(versions: Columns) -> None:
    """Every released prediction had a margin. The classes' shares are estimated from the stored counts."""
    baseline = versions["baseline"]
    versions["recent"]["buffer"] |= dict.fromkeys(["class_key", "is_class_only"])
    baseline["class_mix"] = baseline["scorer"]["is_class_only"] = None
    for statistics in (baseline["pending"], baseline["committed"]):
        statistics["class_only_count"] = None
        # A class past the limit had the bits of one code, and now has those of its hash, whose mean is zero.
        other_counts = statistics["class_counts"][:, -1:]
        products = np.tril(np.outer(_OTHER_CLASS_SCORES, _OTHER_CLASS_SCORES), -1).ravel()
        statistics["score_sums"] = statistics["score_sums"] - other_counts * _OTHER_CLASS_SCORES
        statistics["score_product_sums"] = statistics["score_product_sums"] - other_counts * products
