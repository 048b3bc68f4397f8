"""Builds the rows of the `models` table."""

from collections.abc import Sequence

from driftwire.models.margins.detectors.accuracy import compute_recent_accuracy
from driftwire.models.margins.labels.current_estimate import estimate_current_accuracies
from driftwire.models.margins.labels.usage import round_share
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.rows import ModelStatus
from driftwire.models.margins.sanity_checks import build_warnings
from driftwire.models.margins.score_kinds.descriptions import describe_scores
from driftwire.models.margins.state import VersionArrays
from driftwire.models.margins.windows import replace_nan_with_none

_MIN_FOREIGN_LABEL_COUNT = 3  # if all name unknown classes, they use other names and are not errors; chosen by hand


def build_status_rows(
    arrays: VersionArrays, metadata_by_slot: Sequence[VersionMetadata], slots: list[int]
) -> list[ModelStatus]:
    if not slots:
        return []
    score_states = arrays.header["score_kind"][slots][["count", "kind", "scale", "form"]].tolist()
    warnings = build_warnings(arrays, [metadata_by_slot[slot] for slot in slots], slots)
    values_by_slot = zip(
        slots,
        arrays.recent["count"][slots].tolist(),
        *(arrays.header[name][slots].tolist() for name in ("warmup_end", "first_time", "last_time")),
        *(arrays.accuracy[name][slots].tolist() for name in ("label_count", "correct_count")),
        zip(*map(replace_nan_with_none, estimate_current_accuracies(arrays, slots)), strict=True),
        strict=True,
    )
    rows: list[ModelStatus] = []
    for slot, count, warmup_end, first_time, last_time, label_count, correct_count, estimate in values_by_slot:
        metadata = metadata_by_slot[slot]
        prior = metadata.prior_totals
        header = arrays.header[slot]
        evidence_count, *decision = score_states[len(rows)]
        is_unscored = not correct_count and header["unknown_label_count"] >= label_count >= _MIN_FOREIGN_LABEL_COUNT
        row = ModelStatus(
            model=metadata.model,
            version=metadata.version,
            records=prior.prediction_count + count,
            needed=max(warmup_end - count, 0),
            first_seen=first_time if prior.first_time is None else prior.first_time,
            last_seen=last_time,
            labelled=prior.label_count + (0 if is_unscored else label_count),
            correct=prior.correct_count + correct_count,
            estimated_accuracy=estimate[0],
            accuracy_low=estimate[1],
            accuracy_high=estimate[2],
            used_label_share=round_share(header["used_label_share"]) if header["has_label_share"] else None,
            score_kind=describe_scores(*decision) if evidence_count else None,
            warning=warnings[len(rows)],
            recent_accuracy=compute_recent_accuracy(arrays.accuracy[slot]) if label_count and not is_unscored else None,
        )
        rows.append(row)
    return rows
