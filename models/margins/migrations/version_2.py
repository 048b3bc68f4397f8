"""From format 1 to format 2."""

import numpy as np

from driftwire.models.runtime.migrations import rename_keys
from driftwire.models.runtime.state import Columns, State, to_columns

# What format 1 stored by position.
_V1_SHIFT_SIZES = (0.18, 0.3, 0.5, 0.85, 1.4)
_V1_SHIFT_DIRECTIONS = (
    "confidence=-1",
    "confidence=1",
    "confidence=-1,spread=0.5",
    "confidence=-1,class_bit_0=0.5",
    "confidence=-1,class_bit_0=-0.5",
    "spread=1",
    "spread=-1",
    "class_bit_0=1",
    "class_bit_0=-1",
    "class_bit_1=1",
    "class_bit_1=-1",
    "class_bit_2=1",
    "class_bit_2=-1",
    "class_bit_3=1",
    "class_bit_3=-1",
    "confidence=-1,length=0.5",
    "confidence=-1,length=-0.5",
    "confidence=-1,length=1.2",
    "confidence=-1,length=-1.2",
    "length=1",
    "length=-1",
    "novelty=1",
    "novelty=-1",
    "confidence=-0.5,novelty=1",
    "confidence=-1,novelty=0.7",
    "confidence=0.6,novelty=1",
    "confidence=-0.5,novelty=1,length=0.6",
    "confidence=-0.5,novelty=1,length=-0.6",
    "novelty=1,length=0.7",
    "novelty=1,length=-0.7",
    "confidence=-0.5,novelty=1,class_bit_0=0.6",
    "confidence=-0.5,novelty=1,class_bit_0=-0.6",
)
_V1_SCALAR_STATISTICS = (
    "count",
    "margin_sum",
    "squared_margin_sum",
    "variance_count",
    "confidence_sum",
    "variance_sum",
    "norm_count",
    "norm_sum",
    "ratio_count",
    "ratio_sum",
)
_V1_PRIOR_TOTALS = ("window_count", "prediction_count", "label_count", "correct_count", "first_time")
_V1_SEGMENT_COUNT, _V1_SEGMENT_SIGNAL_COUNT = 32, 4
_V1_RANK_HISTORY_LENGTH = 1024


def migrate_to_version_2(state: State) -> State:
    """Split the single record of each version by component, and name every positional field."""
    models = to_columns(state["models"])
    metadata = [_convert_metadata(names) for names in state["names"]]
    evicted_versions = {
        "models": [model for (model, _), _ in state["pasts"]],
        "versions": [version for (_, version), _ in state["pasts"]],
        "totals": {
            name: [totals[index] for _, totals in state["pasts"]] for index, name in enumerate(_V1_PRIOR_TOTALS)
        },
    }
    open_findings = [finding for said in state["said"].values() for finding in said["open"].values()]
    reported_slots = [slot for slot, said in state["said"].items() if said["compared"]]
    return {
        "registry": {
            "model_names": state["model_names"],
            "models": _select(models, newest="newest_slot", turns="prediction_count", latest="max_time"),
            "metadata": metadata,
            "versions": _convert_versions(state),
            "free_version_slots": state["free_versions"],
            "evicted_versions": evicted_versions,
        },
        "join": {
            "predictions": state["ids"],
            "labels": state["labels"],
            "models": _select(models, "has_labels", records="record_count", waiting="unmatched_label_counts"),
        },
        "findings": {"open": open_findings, "pending": []},
        "comparisons": {"reported": [_select(metadata[slot], "model", "version") for slot in reported_slots]},
    }


def _select(values: Columns, /, *unchanged_names: str, **new_names: str) -> Columns:
    """Return only the named keys of `values`, with each `old="new"` applied."""
    return rename_keys({name: values[name] for name in (*unchanged_names, *new_names)}, **new_names)


def _convert_metadata(names: State) -> State:
    metadata = _select(names, "model", "version", predicted="class_names", segment="segment_names", genre="genre_names")
    return metadata | {"prior_totals": dict(zip(_V1_PRIOR_TOTALS, names["past"], strict=True))}


def _convert_versions(state: State) -> State:
    versions = to_columns(state["versions"])
    header = _select(
        versions,
        "key",
        "estimated_accuracy",
        older="previous_slot",
        due="pending_actions",
        learn_at="warmup_end",
        last_seen="last_time",
        turn="last_prediction_number",
        changed="has_new_status",
        first_seen="first_time",
        reported_labelled="reported_label_count",
        reported_correct="reported_correct_count",
    )
    buffer = rename_keys(
        versions["ring"],
        size="abs_margin",
        predicted="class_code",
        segment="segment_code",
        genre="genre_code",
        level="confidence_bin",
    )
    seasonality = rename_keys(
        versions["reference"]["daily"],
        hour="current_hour",
        count="current_count",
        sums="current_sums",
        counts_by_hour="hourly_counts",
        means_by_hour="hourly_means",
    )
    incident = rename_keys(
        versions["incident"],
        open="is_open",
        onset="onset_time",
        before="onset_count",
        review_at="next_review_count",
        direction="shift_direction",
        size="shift_size",
        recovery="recovery_evidence",
        recovering="recovery_length",
    )
    examples = rename_keys(versions["examples"], seen="prediction_number", length="id_length", id="id_bytes")
    return {
        "header": header | {"classes_key": versions["settings"]["classes"]},
        "recent": _select(versions, seen="count", scores="latest_scores") | {"buffer": buffer},
        "category_keys": rename_keys(versions["names"], predicted="classes", segment="segments", genre="genres"),
        "baseline": _convert_baseline(versions["reference"]),
        "seasonality": seasonality,
        "calibration": _convert_calibration(versions["calibration"]) | {"bin_offset": versions["first_level"]},
        "accuracy": _convert_accuracy(versions["accuracy"]),
        "incident": incident | _select(versions, calm_time="in_control_time", calm_seen="in_control_count"),
        "examples": {"count": versions["examples_taken"], "buffer": examples},
        "detectors": _convert_detectors(state, versions),
    }


def _convert_baseline(reference: Columns) -> Columns:
    scorer = rename_keys(
        reference["scale"],
        power="slope",
        offset="intercept",
        confidence="confidence_quantiles",
        novelty="novelty_quantiles",
        length="length_quantiles",
        size="margin_quantiles",
    )
    long_run_variance = rename_keys(
        reference["dependence"],
        seen="count",
        previous="previous_deviations",
        square="variances",
        lagged="autocovariances",
        block="block_sums",
        previous_block="previous_block_sums",
        allan="allan_variances",
    )
    return _select(reference, "mean", "inflation", "covariance", below="lower_tolerance", above="upper_tolerance") | {
        "scorer": scorer,
        "long_run_variance": long_run_variance,
        "pending": _convert_statistics(reference["pending"]),
        "committed": _convert_statistics(reference["settled"]),
    }


def _convert_statistics(tally: Columns) -> Columns:
    version_count = len(tally["segment"])
    segments = tally["segment"].reshape(version_count, _V1_SEGMENT_COUNT, 1 + _V1_SEGMENT_SIGNAL_COUNT)
    segment_sums = segments[:, :, 1:].reshape(version_count, _V1_SEGMENT_COUNT * _V1_SEGMENT_SIGNAL_COUNT)
    arrays = _select(
        tally,
        scores="score_sums",
        products="score_product_sums",
        predicted="class_counts",
        levels="confidence_bin_counts",
        genre="genre_counts",
    )
    scalars = dict(zip(_V1_SCALAR_STATISTICS, tally["values"].T, strict=True))
    return scalars | arrays | {"segment_counts": segments[:, :, 0], "segment_score_sums": segment_sums}


def _convert_calibration(calibration: Columns) -> Columns:
    intercept_variance, covariance, slope_variance = calibration["covariance"].T
    renamed = rename_keys(
        calibration,
        labels="label_count",
        stale="needs_fit",
        unit="mean_confidence",
        accuracy="labelled_accuracy",
        labelled="label_counts",
        correct="correct_counts",
    )
    return renamed | {
        "intercept_variance": intercept_variance,
        "covariance": covariance,
        "slope_variance": slope_variance,
    }


def _convert_accuracy(accuracy: Columns) -> Columns:
    renamed = _select(
        accuracy,
        "threshold",
        labelled="label_count",
        correct="correct_count",
        count="baseline_count",
        right="baseline_correct_count",
        filled="buffered_count",
        latest_right="window_correct_counts",
        older="lagged_count",
        errors="lagged_error_count",
        error_pairs="lagged_error_pair_count",
        open="is_alarmed",
        since="incident_count",
        since_right="incident_correct_count",
        recovery="recovery_evidence",
        outcomes="outcome_bits",
        times="sampled_times",
    )
    return renamed | {"rate": _convert_rate(accuracy["pace"])}


def _convert_rate(pace: Columns) -> Columns:
    return rename_keys(pace, time="last_time", seen="last_count", records="decayed_count", elapsed="decayed_duration")


def _convert_detectors(state: State, versions: Columns) -> State:
    selection = {
        **_select(versions, "threshold", peak="peak_evidence"),
        **_select(versions["settings"], "detector", epsilon="fixed_distance_threshold"),
        "rate": _convert_rate(versions["pace"]),
    }
    cusum = rename_keys(
        versions["bank"],
        fields="optional_field_count",
        gain="signal_weights",
        variance="variances",
        slack="allowances",
        moves="projections",
    )
    a_distance = rename_keys(
        versions["tiles"],
        n="window_length",
        count="tile_count",
        uniform="is_uniform",
        seen="count",
        gaps="count_differences",
    )
    # A row was a count and then two ring buffers, or empty if no model used the rank scan.
    scans = state["scans"].reshape(-1, 1 + 2 * _V1_RANK_HISTORY_LENGTH)
    rank_scan = {
        "count": scans[:, 0].astype(np.int64),
        "evidence": np.zeros(len(scans)),  # each update recomputes it
        "cumulative_scores": scans[:, 1 : 1 + _V1_RANK_HISTORY_LENGTH],
        "values": scans[:, 1 + _V1_RANK_HISTORY_LENGTH :],
    }
    return {
        "selection": selection,
        "cusum": {"states": cusum, "direction_names": list(_V1_SHIFT_DIRECTIONS), "shift_sizes": _V1_SHIFT_SIZES},
        "a_distance": a_distance,
        "a_distance_window": state["latest"],
        "rank_scan": rank_scan,
    }
