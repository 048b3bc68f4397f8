"""Rewrites a prediction's margin and class, which the decoder derived from it alone, as its version's decision says.

A multi-label version predicts a set of labels, which is correct if it equals the true set. Its margin is that of its
least certain label, and its class is its top label. They give its windows, its estimated accuracy and its comparison
with other versions, while only the single labels raise `margin` incidents.
"""

import math

import numpy as np

from driftwire.models.decoding import score_forms as forms
from driftwire.models.decoding.scores import PROBABILITY_FLOOR
from driftwire.models.margins import actions
from driftwire.models.margins.columns import CLASS_AS_SENT, CLASS_FROM_INDEX, CLASS_NEGATED, InputRow
from driftwire.models.margins.labels import matching
from driftwire.models.margins.labels.spellings import EMPTY_SET_KEY, NEGATION_PREFIX, NO_LABEL_NAME, SpellingTable
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.score_kinds import decision
from driftwire.models.margins.score_kinds.decision import ScoreKindState
from driftwire.models.margins.settings import get_index_class, get_sign_classes
from driftwire.models.margins.state import Version
from driftwire.models.runtime.jit import as_int64, jit_internal

_NEGATION_MASK = 0x5BD1E994  # turns a class's key into that of its absence; arbitrary, and even so that keys stay odd


def get_class_name(state: ScoreKindState, options: MarginOptions, row: InputRow, sent_name: str | None) -> str:
    """Return the name of the class that a rewritten row predicts."""
    if row["predicted"] == EMPTY_SET_KEY:
        return NO_LABEL_NAME
    if row["class_source"] == CLASS_FROM_INDEX:
        return get_index_class(options, int(row["class_index"]), is_class_id=state["scale"] == forms.CLASS_ID_SCALE)
    if sent_name is None:  # the margin's sign gave the class
        return get_sign_classes(options.classes)[int(row["margin"] > 0)]
    return sent_name if row["class_source"] == CLASS_AS_SENT else NEGATION_PREFIX + sent_name


@jit_internal
def read_prediction(version: Version, slot: int, row: InputRow) -> None:
    """Update the version's decision, and rewrite `row` by it."""
    header, settings = version.header, version.settings
    state = header["score_kind"]
    is_settled = state["count"] == decision.DECISION_COUNT and state["configured_kind"] == settings["score_kind"]
    if is_settled and not (row["score_form"] or row["score_scale"] or state["kind"] == decision.MULTI_LABEL):
        return
    if not state["is_rereading"]:
        has_sign_classes = version.category_keys["classes"][0] in (settings["sign_keys"][0], settings["sign_keys"][1])
        is_first = version.recent["count"] == 0 and state["count"] == 0
        if _update_state(state, settings, row, is_first, has_sign_classes):
            header["pending_actions"] |= actions.APPLY_SCORE_KIND
        if state["has_early_rows"]:
            row["retaining_slot"] = slot + 1
            state["has_early_rows"] = state["count"] <= decision.EARLY_COUNT
    rewrite_row(state, settings, row, header["label_group"])


@jit_internal
def _update_state(
    state: ScoreKindState, settings: np.void, row: InputRow, is_first: bool, has_sign_classes: bool
) -> bool:
    """Return whether the version's earlier predictions were misread, or it needs a group of labels."""
    form, old_scale, old_kind = row["score_form"], state["scale"], max(state["kind"], decision.MULTI_CLASS)
    if is_first:
        state["has_early_rows"] = (form != forms.NO_FORM and form != forms.PROBABILITY) or row["names_key"] != 0
    decision.update_decision(state, as_int64(settings["score_kind"]), row)
    scale, kind = state["scale"], max(state["kind"], decision.MULTI_CLASS)
    if is_first:
        return bool(kind == decision.MULTI_LABEL)
    if kind != old_kind or scale == old_scale or scale == forms.NO_SCALE:
        return bool(kind != old_kind)
    if old_scale != forms.NO_SCALE:
        return True
    # Until now each record had the decoder's reading, in which a single number is a signed margin.
    if form == forms.PROBABILITY:
        return bool(has_sign_classes and settings["index_keys"][0] != settings["sign_keys"][0])
    return bool(state["form_counts"][forms.NUMBER] > 0 and scale in (forms.PROBABILITY_SCALE, forms.CLASS_ID_SCALE))


@jit_internal
def rewrite_row(state: ScoreKindState, settings: np.void, row: InputRow, label_group: int) -> None:
    form, scale, kind = row["score_form"], state["scale"], state["kind"]
    if form == forms.NUMBER and scale not in (forms.NO_SCALE, forms.MARGIN_SCALE):
        _read_number(state, settings, row)
    elif form == forms.UNIT_LIST and scale in (forms.LOGIT_SCALE, forms.MARGIN_SCALE):
        row["margin"], row["is_log_odds"] = row["top_gap"], False
    elif form == forms.LIST:
        state["outlier_count"] += scale == forms.PROBABILITY_SCALE
    elif form >= forms.NAMED_SCORE and kind in (decision.BINARY, decision.SINGLE_SIGMOID):
        _read_named_score(state, settings, row)
    if kind == decision.MULTI_LABEL:
        row["label_group"] = label_group
        _read_label_set(row)


@jit_internal
def match_label_by_kind(
    state: ScoreKindState,
    packed_prediction: int,
    label_key: int,
    label_alias: int,
    settings: np.void,
    category_keys: np.void,
    spellings: SpellingTable,
) -> int:
    """Compare a label with a rewritten prediction, as `matching` does. A label set that cannot be scored is counted."""
    if state["kind"] == decision.MULTI_LABEL:
        return matching.match_label_set(packed_prediction, label_alias)
    if state["kind"] == decision.SINGLE_SIGMOID:
        is_predicted = matching.unpack_class_key(packed_prediction) == state["top_keys"][0]
        return matching.match_single_class(is_predicted, as_int64(state["names_key"]), label_alias, spellings)
    if label_alias % 2 == 0:  # a set of labels
        state["label_set_count"] += 1
        return matching.UNSCORABLE
    return matching.match_label(packed_prediction, label_key, label_alias, settings, category_keys, spellings)


@jit_internal
def _read_number(state: ScoreKindState, settings: np.void, row: InputRow) -> None:
    number, hint = row["margin"], row["score_hint"]
    if state["scale"] == forms.CLASS_ID_SCALE:
        state["outlier_count"] += hint in (decision.FRACTION, decision.OTHER_NUMBER)
        row["margin"] = np.nan
        if not row["predicted"]:
            row["predicted"] = row["predicted_alias"] = row["class_id_key"]
            row["class_source"] = CLASS_FROM_INDEX
        return
    if state["scale"] == forms.PROBABILITY_SCALE and hint in (decision.FRACTION, decision.ZERO_OR_ONE):
        is_positive = number > 1 - number
        row["margin"] = math.log(max(number, 1 - number) / max(min(number, 1 - number), PROBABILITY_FLOOR))
    else:  # it can only be a logit
        state["outlier_count"] += state["scale"] == forms.PROBABILITY_SCALE
        is_positive, row["margin"] = number > 0, abs(number)
    row["is_log_odds"] = True
    if not row["predicted"]:
        _set_binary_class(settings, row, is_positive)


@jit_internal
def _read_named_score(state: ScoreKindState, settings: np.void, row: InputRow) -> None:
    is_low = row["score_hint"] in (decision.BELOW_HALF, decision.FAR_BELOW_HALF)
    if state["kind"] == decision.SINGLE_SIGMOID and row["predicted"] != state["top_keys"][0]:
        return
    is_positive = row["margin"] > 0
    if is_low:
        row["margin"] = row["label_set_margin"]
    if state["kind"] == decision.BINARY and row["score_form"] != forms.NAMED_SCORE:
        row["label"], row["label_alias"] = row["predicted"], row["predicted_alias"]
        _set_binary_class(settings, row, is_positive)
    elif state["kind"] == decision.SINGLE_SIGMOID:
        state["names_key"] = row["predicted_alias"]  # labels are compared with it
        if is_low:
            row["predicted"] = row["predicted_alias"] = row["predicted"] ^ _NEGATION_MASK
            row["class_source"] = CLASS_NEGATED


@jit_internal
def _set_binary_class(settings: np.void, row: InputRow, is_positive: bool) -> None:
    row["predicted"] = row["predicted_alias"] = settings["index_keys"][int(is_positive)]
    row["class_source"], row["class_index"] = CLASS_FROM_INDEX, is_positive


@jit_internal
def _read_label_set(row: InputRow) -> None:
    row["is_log_odds"] = False  # that of the least certain label is not comparable with a softmax's
    if row["label_set_key"]:
        row["margin"] = row["label_set_margin"]
    else:  # the scores summed to one, so only the top label can be predicted
        is_predicted = row["predicted"] != 0 and row["margin"] != 0
        row["label_set_key"] = row["predicted_alias"] if is_predicted else EMPTY_SET_KEY
    if row["label_set_key"] == EMPTY_SET_KEY:
        row["predicted"] = row["predicted_alias"] = EMPTY_SET_KEY
