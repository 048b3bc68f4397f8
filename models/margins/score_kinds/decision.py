"""The evidence of a version's first predictions, and the decision that follows from it.

The decision has two parts. The scale is that of scores whose field names none; see `decoding.score_forms`. The kind
says how a record's scores relate to its classes. Both are provisional until DECISION_COUNT predictions.
"""

import numpy as np

from driftwire.models.decoding import score_forms as forms
from driftwire.models.runtime.jit import as_int64, jit_internal

# Stored state holds all these values.
UNDECIDED, MULTI_CLASS, MULTI_LABEL, BINARY, SINGLE_SIGMOID = range(5)  # the last two are of one named score
KINDS_BY_NAME = {"auto": UNDECIDED, "multi-class": MULTI_CLASS, "multi-label": MULTI_LABEL, "binary": BINARY}

# Forms that the decoder does not mark, since the batch's other columns show them.
PROBABILITIES, CLASS_ONLY = range(forms.FORM_COUNT, FORM_COUNT := forms.FORM_COUNT + 2)

# What one record's values suggest.
(
    NO_HINT,
    MAY_BE_TOP_K,  # these three are of probabilities that do not sum to one
    SUM_ABOVE_ONE,
    SUM_FAR_BELOW_ONE,
    ALL_FAR_NEGATIVE,  # these three are of logits
    ALL_NEGATIVE,
    SOME_POSITIVE,
    FRACTION,  # these four are of one number
    ZERO_OR_ONE,
    LARGER_INTEGER,
    OTHER_NUMBER,
    BELOW_HALF,  # these two are of one named score
    FAR_BELOW_HALF,
) = range(HINT_COUNT := 13)

# Why the decision may be wrong.
NO_AMBIGUITY, MIXED_RANGE, MIXED_LAYOUT, LOW_TOP_SCORES, MAY_BE_MULTI_LABEL = range(5)

# These are chosen by hand. Counts are of predictions.
EARLY_COUNT, DECISION_COUNT = 50, 200  # the second is the warm-up's length
_MIN_AMBIGUOUS_COUNT = 20
_MIN_ABOVE_ONE_COUNT, _MIN_BELOW_ONE_COUNT, _MIN_LABEL_SET_COUNT = 4, 20, 4
_MIN_SIGMOID_SHARE = 1 / 3  # a few logits lie between 0 and 1 by chance
_MAX_OUTLIER_SHARE = 0.05  # of probabilities that lie outside 0 to 1
_MIN_CLEAR_SHARE = 0.2  # of other numbers that do
_MIN_LOW_SCORE_SHARE = 0.02
_MIN_NOTABLE_SHARE = 0.1

SCORE_KIND_STATE = np.dtype(
    [
        ("kind", np.uint8),
        ("scale", np.uint8),
        ("form", np.uint8),  # the most frequent
        ("ambiguity", np.uint8),
        ("configured_kind", np.uint8),
        ("is_scale_configured", np.bool_),
        ("has_early_rows", np.bool_),  # Python retains them, so that they can be read again
        ("is_rereading", np.bool_),
        ("count", np.uint8),  # of predictions in the evidence, which is this and the remaining fields
        ("form_counts", np.uint8, FORM_COUNT),
        ("hint_counts", np.uint8, HINT_COUNT),
        ("has_varying_names", np.bool_),  # as the top classes of a softmax have
        ("top_name_count", np.uint8),  # of distinct classes among the named scores, up to three
        ("top_keys", np.uint32, 2),
        ("names_key", np.uint32),  # of the latest scores' set of names
        ("label_set_count", np.uint32),  # of labels that are lists
        ("outlier_count", np.uint32),  # of scores that contradict the scale
    ],
    align=True,
)

type ScoreKindState = np.void


@jit_internal
def update_decision(state: ScoreKindState, configured_kind: int, row: np.void) -> None:
    """Take one prediction, an `InputRow`. Before EARLY_COUNT, only a version with early rows is decided."""
    is_unscaled = forms.NUMBER <= row["score_form"] <= forms.LIST
    is_due = configured_kind != state["configured_kind"]
    if row["score_scale"]:
        state["scale"], state["is_scale_configured"] = row["score_scale"], True
    elif is_unscaled and (state["is_scale_configured"] or (state["count"] == DECISION_COUNT and not state["scale"])):
        state["is_scale_configured"] = False
        _clear_evidence(state)
    if is_due and configured_kind == UNDECIDED:
        is_due = False
        _clear_evidence(state)
    elif is_due and configured_kind == BINARY and 2 * _count_named_scores(state) < state["count"]:
        _clear_evidence(state)  # it needs the names of the classes
    state["configured_kind"] = configured_kind

    if state["count"] < DECISION_COUNT:
        _add_evidence(state, row)
        count = state["count"]
        if count in (EARLY_COUNT, DECISION_COUNT) or (count < EARLY_COUNT and state["has_early_rows"]):
            is_due = True
            if not state["is_scale_configured"]:
                state["scale"] = _infer_scale(state)
    if is_due:
        state["kind"] = _infer_kind(state)
    state["ambiguity"] = _find_ambiguity(state)


@jit_internal
def _clear_evidence(state: ScoreKindState) -> None:
    """The current decision applies until there is enough new evidence."""
    for form in range(FORM_COUNT):
        state["form_counts"][form] = 0
    for hint in range(HINT_COUNT):
        state["hint_counts"][hint] = 0
    state["count"] = state["top_name_count"] = state["names_key"] = state["label_set_count"] = 0
    state["has_early_rows"] = state["has_varying_names"] = False


@jit_internal
def _add_evidence(state: ScoreKindState, row: np.void) -> None:
    form, form_counts = np.int64(row["score_form"]), state["form_counts"]
    if form == forms.NO_FORM and row["is_log_odds"]:
        form = np.int64(PROBABILITIES)
    elif form == forms.NO_FORM and np.isnan(row["margin"]):
        form = np.int64(CLASS_ONLY)
    state["count"] += 1
    form_counts[form] += 1
    state["hint_counts"][row["score_hint"]] += 1
    if (
        state["form"] == CLASS_ONLY
        or (form != CLASS_ONLY and form_counts[form] > form_counts[state["form"]])
        or state["count"] == 1
    ):
        state["form"] = form

    if forms.NAMED_SCORE <= form <= forms.SCORE_AND_INDICATOR:
        name_count, keys, key = np.int64(state["top_name_count"]), state["top_keys"], row["predicted"]
        if name_count < 3 and not ((name_count > 0 and keys[0] == key) or (name_count > 1 and keys[1] == key)):
            if name_count < 2:
                keys[name_count] = key
            state["top_name_count"] += 1
    elif row["names_key"]:
        state["has_varying_names"] |= state["names_key"] != 0 and state["names_key"] != row["names_key"]
        state["names_key"] = row["names_key"]


@jit_internal
def _sum_counts(counts: np.ndarray, first_index: int, last_index: int) -> int:
    total = np.int64(0)
    for index in range(first_index, last_index + 1):
        total += np.int64(counts[index])
    return int(total)


@jit_internal
def _count_named_scores(state: ScoreKindState) -> int:
    return _sum_counts(state["form_counts"], as_int64(forms.NAMED_SCORE), as_int64(forms.SCORE_AND_INDICATOR))


@jit_internal
def _compute_outside_share(state: ScoreKindState) -> float:
    """Return the share of unscaled records, of the more frequent layout, that cannot hold probabilities."""
    form_counts, hint_counts = state["form_counts"], state["hint_counts"]
    number_count, list_count = form_counts[forms.NUMBER], form_counts[forms.UNIT_LIST] + form_counts[forms.LIST]
    if number_count > list_count:
        return float((hint_counts[LARGER_INTEGER] + hint_counts[OTHER_NUMBER]) / number_count)
    return float(form_counts[forms.LIST] / list_count) if list_count else 0.0


@jit_internal
def _infer_scale(state: ScoreKindState) -> int:
    form_counts, hint_counts = state["form_counts"], state["hint_counts"]
    number_count, list_count = form_counts[forms.NUMBER], form_counts[forms.UNIT_LIST] + form_counts[forms.LIST]
    if not (number_count or list_count):
        return forms.NO_SCALE
    if number_count > list_count and not (hint_counts[FRACTION] or hint_counts[OTHER_NUMBER]):
        return forms.CLASS_ID_SCALE
    if _compute_outside_share(state) < _MAX_OUTLIER_SHARE:
        return forms.PROBABILITY_SCALE
    return forms.MARGIN_SCALE if number_count > list_count else forms.LOGIT_SCALE


@jit_internal
def _infer_kind(state: ScoreKindState) -> int:
    configured_kind = state["configured_kind"]
    if configured_kind in (MULTI_CLASS, MULTI_LABEL):
        return int(configured_kind)
    named_count, hint_counts = _count_named_scores(state), state["hint_counts"]
    if 2 * named_count <= state["count"]:
        return MULTI_LABEL if configured_kind == UNDECIDED and _is_multi_label(state) else MULTI_CLASS

    # The top score of two classes is never below one half, so a lower one is that of a fixed class.
    are_indicators = 2 * state["form_counts"][forms.SCORE_AND_INDICATOR] > named_count
    low_count = hint_counts[FAR_BELOW_HALF] + hint_counts[BELOW_HALF]
    if state["top_name_count"] == 1 and (low_count or configured_kind == BINARY):
        return BINARY if are_indicators else SINGLE_SIGMOID
    clear_count = low_count if are_indicators else np.uint64(hint_counts[FAR_BELOW_HALF])
    is_binary = state["top_name_count"] == 2 and clear_count >= _MIN_LOW_SCORE_SHARE * named_count
    return BINARY if is_binary or configured_kind == BINARY else MULTI_CLASS


@jit_internal
def _is_multi_label(state: ScoreKindState) -> bool:
    hint_counts, min_count = state["hint_counts"], _MIN_SIGMOID_SHARE * state["count"]
    sigmoid_count = _sum_counts(hint_counts, as_int64(MAY_BE_TOP_K), as_int64(SUM_FAR_BELOW_ONE))
    logit_count = _sum_counts(hint_counts, as_int64(ALL_FAR_NEGATIVE), as_int64(SOME_POSITIVE))
    has_label_sets = state["label_set_count"] >= min(_MIN_LABEL_SET_COUNT, min_count)
    if logit_count >= min_count:  # a softmax's logits are not all low in some records and high in others
        has_empty_sets = hint_counts[ALL_FAR_NEGATIVE] >= _MIN_NOTABLE_SHARE * state["count"]
        return bool(has_label_sets or (has_empty_sets and hint_counts[SOME_POSITIVE] > 0))
    if sigmoid_count < min_count or state["scale"] == forms.LOGIT_SCALE:
        return False
    exceeds_one = hint_counts[SUM_ABOVE_ONE] >= min(_MIN_ABOVE_ONE_COUNT, min_count)
    lacks_mass = hint_counts[SUM_FAR_BELOW_ONE] >= min(_MIN_BELOW_ONE_COUNT, min_count)
    return bool(has_label_sets or exceeds_one or (lacks_mass and not state["has_varying_names"]))


@jit_internal
def _find_ambiguity(state: ScoreKindState) -> int:
    form_counts, hint_counts, count = state["form_counts"], state["hint_counts"], state["count"]
    if count < _MIN_AMBIGUOUS_COUNT:
        return NO_AMBIGUITY
    named_count, min_count = _count_named_scores(state), _MIN_NOTABLE_SHARE * count
    list_count = form_counts[forms.UNIT_LIST] + form_counts[forms.LIST]
    if list_count >= min_count and form_counts[forms.NUMBER] >= min_count:
        return MIXED_LAYOUT
    is_inferred = state["configured_kind"] == UNDECIDED
    if is_inferred and named_count >= min_count and hint_counts[SUM_ABOVE_ONE] >= min_count:
        return MIXED_LAYOUT
    is_continuous = not state["is_scale_configured"] and state["scale"] != forms.CLASS_ID_SCALE
    if is_continuous and 0 < _compute_outside_share(state) < _MIN_CLEAR_SHARE:
        return MIXED_RANGE
    if is_inferred and state["kind"] == MULTI_CLASS:
        if 2 * hint_counts[FAR_BELOW_HALF] > count:
            return LOW_TOP_SCORES
        if hint_counts[ALL_FAR_NEGATIVE] >= min_count:
            return MAY_BE_MULTI_LABEL
    return NO_AMBIGUITY
