"""Computes, for a whole batch, what each record's scores suggest and the values that their other readings need.

A set of labels has the sum of its names' aliases as its key; see `labels.spellings`.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.decoding import score_forms as forms
from driftwire.models.decoding.scores import MAX_PROBABILITY, PROBABILITY_FLOOR
from driftwire.models.margins.categories import compute_category_keys
from driftwire.models.margins.labels.spellings import compute_aliases, compute_set_keys
from driftwire.models.margins.score_kinds import decision

# These are chosen by hand.
_MAX_SOFTMAX_SUM, _MIN_SOFTMAX_SUM = 1.1, 0.9  # well beyond rounding
_MAX_OMITTED_CLASS_COUNT = 1000  # of a softmax whose top scores alone are sent
_FAR_NEGATIVE_LOGIT = -2.0
_FAR_BELOW_HALF = 0.25  # a top score this low takes five classes
_MAX_CLASS_ID = 2**31 - 1


class LabelScores(NamedTuple):
    """The scores of row `i` are at `offsets[i]:offsets[i + 1]`."""

    offsets: NDArray[np.int64]
    keys: NDArray[np.uint32]
    margins: NDArray[np.float64]  # log-odds, positive if the label is predicted


def convert_scores(batch: pa.RecordBatch, rows: NDArray[np.void]) -> LabelScores:
    """Also fill the fields of `rows` that summarise their scores."""
    if batch["score_form"].null_count < len(batch):
        _convert_forms(batch, rows)
    names, values = batch["score_names"], batch["score_values"]
    if values.null_count == len(batch):
        return LabelScores(np.zeros(len(batch) + 1, np.int64), np.zeros(0, np.uint32), np.zeros(0))
    lengths = pc.list_value_length(values).fill_null(0).to_numpy()
    offsets = np.r_[0, np.cumsum(lengths, dtype=np.int64)]
    keys, probabilities = compute_aliases(names.flatten()), values.flatten().to_numpy()
    margins = np.log(np.maximum(probabilities, PROBABILITY_FLOOR) / np.maximum(1 - probabilities, PROBABILITY_FLOOR))

    indices = np.flatnonzero(lengths)
    starts, row_forms = offsets[indices], rows["score_form"][indices]
    tops, top_margins = np.maximum.reduceat(probabilities, starts), np.maximum.reduceat(margins, starts)
    is_logit, is_named = (row_forms == forms.LOGITS) | (row_forms == forms.LIST), row_forms >= forms.NAMED_SCORE
    rows["score_hint"][indices] = np.select(
        [is_named & (tops < _FAR_BELOW_HALF), is_named & (tops < 0.5), is_named],
        [decision.FAR_BELOW_HALF, decision.BELOW_HALF, decision.NO_HINT],
        np.where(is_logit, _classify_logits(top_margins), _classify_sums(probabilities, starts)),
    )
    rows["names_key"][indices] = compute_set_keys(keys, starts)
    rows["label_set_key"][indices] = compute_set_keys(keys * (margins > 0), starts)
    rows["label_set_margin"][indices] = np.minimum.reduceat(np.abs(margins), starts)
    # The margin is the logarithm of the top score over the runner-up.
    rows["top_gap"][indices] = tops * -np.expm1(-np.abs(rows["margin"][indices]))
    return LabelScores(offsets, keys, margins)


def _convert_forms(batch: pa.RecordBatch, rows: NDArray[np.void]) -> None:
    for name, count in (("score_form", forms.FORM_COUNT), ("score_scale", forms.SCALE_COUNT)):
        values = batch[name].fill_null(0).to_numpy()
        rows[name] = np.where((values < count) & ~np.isnan(rows["margin"]), values, 0)
    # Exact for two scores that sum to one. The scores of a row that do not are in `score_values`.
    rows["top_gap"] = np.tanh(np.abs(rows["margin"]) / 2)
    if len(indices := np.flatnonzero(rows["score_form"] == forms.NUMBER)):
        numbers = rows["margin"][indices]
        class_ids = np.rint(numbers.clip(0, _MAX_CLASS_ID)).astype(np.int32)
        rows["score_hint"][indices] = np.select(
            [(numbers == 0) | (numbers == 1), (numbers > 0) & (numbers <= MAX_PROBABILITY), numbers == class_ids],
            [decision.ZERO_OR_ONE, decision.FRACTION, decision.LARGER_INTEGER],
            decision.OTHER_NUMBER,
        )
        rows["class_index"][indices] = class_ids
        rows["class_id_key"][indices] = compute_category_keys(pa.array(class_ids).cast(pa.string()))


def _classify_logits(top_logits: NDArray[np.float64]) -> NDArray[np.int_]:
    conditions = [top_logits < _FAR_NEGATIVE_LOGIT, top_logits <= 0]
    return np.select(conditions, [decision.ALL_FAR_NEGATIVE, decision.ALL_NEGATIVE], decision.SOME_POSITIVE)


def _classify_sums(probabilities: NDArray[np.float64], starts: NDArray[np.int64]) -> NDArray[np.int_]:
    sums = np.add.reduceat(probabilities, starts)
    is_rise = np.r_[False, np.diff(probabilities) > 0]
    is_rise[starts] = False
    # The top scores of a softmax are sorted, if they have no names, and no omitted class has a higher one.
    may_be_top_k = ~np.logical_or.reduceat(is_rise, starts)
    may_be_top_k &= np.minimum.reduceat(probabilities, starts) * _MAX_OMITTED_CLASS_COUNT >= 1 - sums
    return np.select(
        [sums > _MAX_SOFTMAX_SUM, (sums < _MIN_SOFTMAX_SUM) & ~may_be_top_k],
        [decision.SUM_ABOVE_ONE, decision.SUM_FAR_BELOW_ONE],
        decision.MAY_BE_TOP_K,
    )
