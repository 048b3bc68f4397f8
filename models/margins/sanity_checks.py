"""Finds signs that a version's records are misread, for the `warning` column of the `models` table."""

import numpy as np

from driftwire.models.decoding.score_forms import CLASS_ID_SCALE
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.score_kinds import decision
from driftwire.models.margins.score_kinds.descriptions import WARNING_BY_AMBIGUITY
from driftwire.models.margins.state import VersionArrays

# These are chosen by hand.
_MIN_PREDICTION_COUNT = 10  # before constant outputs are notable
_MIN_UNKNOWN_LABEL_COUNT, _MIN_UNKNOWN_LABEL_SHARE = 5, 0.1
_MIN_OUTLIER_COUNT, _MIN_OUTLIER_SHARE = 10, 0.01
_MIN_LABEL_SET_COUNT = 4
_MAX_PLAUSIBLE_CLASS_ID_COUNT = 20
_SAMPLED_MARGIN_COUNT = 4  # that are compared before all are


def build_warnings(arrays: VersionArrays, metadata: list[VersionMetadata], slots: list[int]) -> list[str | None]:
    """Return the warnings of each of `slots` as one text. `metadata` has one item for each of them."""
    headers, counts = arrays.header[slots], arrays.recent["count"][slots]
    states, warnings = headers["score_kind"], [list[str]() for _ in slots]

    def find_indices(condition: np.ndarray) -> list[int]:
        return list(np.flatnonzero(condition).tolist())

    has_outliers = states["outlier_count"] >= np.maximum(_MIN_OUTLIER_COUNT, _MIN_OUTLIER_SHARE * counts)
    has_label_sets = (states["label_set_count"] >= _MIN_LABEL_SET_COUNT) & (states["kind"] == decision.MULTI_CLASS)
    ambiguities = np.where(has_outliers, decision.MIXED_RANGE, states["ambiguity"])
    ambiguities = np.where(has_label_sets, decision.MAY_BE_MULTI_LABEL, ambiguities)
    is_unnamed = ~states["is_scale_configured"] & (arrays.settings["class_namespace"][slots] == 0)
    has_many_classes = arrays.category_keys["classes"][slots, _MAX_PLAUSIBLE_CLASS_ID_COUNT] != 0
    for index in find_indices((states["scale"] == CLASS_ID_SCALE) & is_unnamed & has_many_classes):
        warnings[index].append("Its whole numbers may be scores, not class ids: set `score_scale` to say which.")
    for index in find_indices(ambiguities):
        warnings[index].append(WARNING_BY_AMBIGUITY[ambiguities[index]])

    is_notable = counts >= _MIN_PREDICTION_COUNT
    for index in find_indices(is_notable & (arrays.category_keys["classes"][slots, 1] == 0)):
        warnings[index].append(
            f"It predicts only the class {metadata[index].class_names[0]!r}: if that is wrong, check `fields`, "
            "and that probabilities are not sent as `margin`."
        )
    margins = arrays.recent["buffer"]["abs_margin"]
    first_margins = margins[slots, :_SAMPLED_MARGIN_COUNT]
    for index in find_indices(is_notable & (first_margins == first_margins[:, :1]).all(axis=1)):
        predictions = arrays.recent["buffer"][slots[index], : counts[index]]
        if np.ptp(predictions["abs_margin"]) == 0 and not predictions["is_class_only"].any():
            warnings[index].append(
                f"All its latest margins have the size {predictions['abs_margin'][0]:.3g}, so no change of "
                "confidence can show: send its scores, and check `fields` and `score_scale`."
            )

    unknown_counts = headers["unknown_label_count"] + headers["unscorable_label_count"]
    label_counts = arrays.accuracy["label_count"][slots] + headers["unscorable_label_count"]
    min_counts = np.maximum(_MIN_UNKNOWN_LABEL_SHARE * label_counts, label_counts.clip(1, _MIN_UNKNOWN_LABEL_COUNT))
    for index in find_indices(unknown_counts >= min_counts):
        warnings[index].append(
            f"{unknown_counts[index]:,} of its {label_counts[index]:,} labels name no known class: "
            "spell them as its predictions do, or set `classes`."
        )
    return [" ".join(sentences) or None for sentences in warnings]
