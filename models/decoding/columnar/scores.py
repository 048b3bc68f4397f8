"""Computes the margins and predicted classes of a column of scores: the vectorized `compute_decisions`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.batches import PREDICTIONS, concat_batches, conform_batch
from driftwire.models.decoding import score_forms
from driftwire.models.decoding import scores as rules
from driftwire.models.decoding.casts import Mask
from driftwire.models.decoding.columnar.score_lists import ScoreLists, load_score_lists
from driftwire.models.decoding.derived_values import convert_to_probabilities
from driftwire.models.decoding.limits import MAX_MAGNITUDE, MAX_TAG_COUNT
from driftwire.models.decoding.model_settings import ModelSettings, SettingsByModel
lazy from driftwire.models.decoding.columnar import score_kernel

_MIN_GROUP_LENGTH = 100  # rows with equal settings; chosen by hand, about where the general path becomes slower
_SCHEMA = pa.schema(
    field for field in PREDICTIONS if field.name.startswith(("margin", "predicted", "is_log_odds", "score_"))
)


def compute_score_columns(
    column: pa.Array, field_name: str, models: pa.Array, settings: SettingsByModel
) -> dict[str, pa.Array]:
    """Return columns of PREDICTIONS by name, except some that are all null. A row that is not converted is null."""
    groups = _group_by_settings(models, settings)
    if len(groups) == 1:
        return _convert_scores(column, field_name, groups[0][0])
    parts = []
    for model_settings, rows in groups:
        is_large = len(rows) >= _MIN_GROUP_LENGTH
        arrays = _convert_scores(column.take(rows), field_name, model_settings) if is_large else {}
        parts.append(conform_batch(pa.record_batch(arrays or {"margin": pa.nulls(len(rows), pa.float64())}), _SCHEMA))
    batch = concat_batches(parts).take(np.argsort(np.concatenate([rows for _, rows in groups])))
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def _group_by_settings(models: pa.Array, settings: SettingsByModel) -> list[tuple[ModelSettings, NDArray[np.intp]]]:
    """Return the indices of the rows that have each distinct settings."""
    if not settings.overrides:
        return [(settings.default, np.arange(len(models)))]
    encoded = models.dictionary_encode("encode")
    groups: dict[object, tuple[int, ModelSettings]] = {}
    group_by_model = []
    for each in map(settings.get, encoded.dictionary.to_pylist()):
        key = each.options.score_scale, each.options.score_layout, tuple(each.classes), each.is_multi_label
        group_by_model.append(groups.setdefault(key, (len(groups), each))[0])
    group_by_row = np.array(group_by_model)[encoded.indices.to_numpy()]
    rows = np.split(np.argsort(group_by_row, kind="stable"), np.bincount(group_by_row).cumsum()[:-1])
    return [(each, rows[index]) for index, each in groups.values()]


def _convert_scores(column: pa.Array, field_name: str, settings: ModelSettings) -> dict[str, pa.Array]:
    scale = settings.get_scale(field_name)
    if scale == "class-ids" or settings.options.score_layout == "batch" or (lists := load_score_lists(column)) is None:
        return {"margin": pa.nulls(len(column), pa.float64())}
    may_be_probabilities = scale in ("auto", "probabilities")
    top_classes, top, runner_up, lowest, sums, log_odds = _summarize_scores(lists, may_be_probabilities)
    counts = np.diff(lists.offsets)
    is_single = counts == 1
    is_valid = (counts > 0) & ~np.isnan(sums) & (lowest >= -MAX_MAGNITUDE) & (top <= MAX_MAGNITUDE)
    top, runner_up, sums = (np.where(is_valid, each, 0.0) for each in (top, runner_up, sums))  # so that none overflows
    is_probability = may_be_probabilities & (lowest >= rules.MIN_PROBABILITY) & (top <= rules.MAX_PROBABILITY)
    margins = np.where(is_probability, log_odds, top - runner_up)
    is_log_odds = is_probability | (scale == "logits")

    forms = np.full(len(column), score_forms.LOGITS if scale == "logits" else score_forms.LIST, np.uint8)
    is_kept = np.full(len(column), settings.is_multi_label)
    if scale == "logits":
        is_kept |= rules.are_logits_kept(counts, sums, top, runner_up)
    elif may_be_probabilities:
        forms[is_probability] = score_forms.UNIT_LIST if scale == "auto" else score_forms.NO_FORM
        rows = np.flatnonzero(is_probability & (np.abs(sums) > rules.SUM_TOLERANCE))
        is_kept[rows] |= ~rules.is_rounding_error(np.abs(sums[rows]), top[rows], runner_up[rows])
        is_valid &= is_probability | (scale == "auto")

    is_number = np.zeros(len(column), np.bool_)  # the row's only score is its margin, and it names no class
    if (names := lists.names) is not None:
        forms[is_single] = score_forms.NAMED_SCORE
        is_kept[is_single] = settings.is_multi_label | (top[is_single] < rules.MIN_MAJORITY_PROBABILITY)
        is_valid &= is_probability | ~is_single
    else:
        is_kept &= ~is_single
        if scale == "probabilities":
            forms[is_single] = score_forms.PROBABILITY
        elif scale != "logits":
            is_number = is_single
            forms[is_number], margins[is_number], is_log_odds[is_number] = score_forms.NUMBER, lowest[is_number], False
        if settings.classes:
            is_valid &= is_number | (np.maximum(counts, 2) == len(settings.classes))
        names = _list_classes(settings.classes, int(counts.max(initial=2)))
    is_valid &= ~is_kept | (counts <= MAX_TAG_COUNT)

    arrays = {
        "margin": _build_array(margins, is_valid),
        "predicted": names.take(_build_array(top_classes.astype(np.int64), is_valid & ~is_number)),
        "is_log_odds": _build_array(is_log_odds, is_valid & is_log_odds),
    }
    if (has_form := is_valid & (forms != score_forms.NO_FORM)).any():
        arrays["score_form"] = _build_array(forms, has_form)
    if field_name == "scores" and (configured_scale := score_forms.SCALES_BY_NAME[scale]):
        arrays["score_scale"] = _build_array(np.full(len(column), configured_scale, np.uint8), is_valid)
    if (is_kept := is_kept & is_valid).any():
        arrays |= _build_kept_scores(lists, names, is_kept, is_logit=~is_probability)
    return arrays


def _summarize_scores(lists: ScoreLists, are_probabilities: bool) -> NDArray[np.float64]:
    statistics = np.empty((score_kernel.STATISTIC_COUNT, len(lists.offsets) - 1))
    last_rows = np.full(len(lists.names or ()), -1)
    score_kernel.summarize_scores(
        lists.offsets, lists.scores, lists.name_ranks, last_rows, are_probabilities, rules.PROBABILITY_FLOOR, statistics
    )
    return statistics


def _list_classes(classes: Sequence[str], class_count: int) -> pa.Array:
    """Without `classes`, a class's name is its index."""
    return pa.array(classes, pa.string()) if classes else pa.array(np.arange(class_count)).cast(pa.string())


def _build_array(values: NDArray[np.generic], is_valid: Mask) -> pa.Array:
    return pa.array(values, mask=None if is_valid.all() else ~is_valid)


def _build_kept_scores(lists: ScoreLists, names: pa.Array, is_kept: Mask, is_logit: Mask) -> dict[str, pa.Array]:
    """Named scores are sorted by name within each row."""
    counts = np.diff(lists.offsets)
    indices = np.flatnonzero(is_kept.repeat(counts))
    rows = np.arange(len(counts)).repeat(counts * is_kept)
    if lists.names is None:
        classes = indices - lists.offsets[rows]
    else:
        indices = indices[np.argsort(rows * len(names) + lists.name_ranks[indices], kind="stable")]
        classes = lists.name_ranks[indices]
    offsets, is_null = pa.array(np.r_[0, np.cumsum(counts * is_kept)], pa.int32()), pa.array(~is_kept)
    probabilities = convert_to_probabilities(lists.scores[indices], is_logit[rows])
    items_by_column = {"score_names": names.take(classes), "score_values": probabilities}
    return {name: pa.ListArray.from_arrays(offsets, items, mask=is_null) for name, items in items_by_column.items()}
