"""Margins and classes that the decoder derives from scores. Their types carry what the batch's other columns need."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
lazy from scipy.special import expit

from driftwire.models.decoding import score_forms
from driftwire.models.decoding.limits import MAX_TAG_COUNT

type Decision = tuple[float | None, str | None]  # the margin, and the class unless the margin's sign gives it


class DerivedMargin(float):
    __slots__ = ()
    form: ClassVar[int | None] = None
    is_log_odds: ClassVar[bool | None] = None  # if so, it has the same scale in every version


def _define_margin_type(form: int | None, *, is_log_odds: bool) -> type[DerivedMargin]:
    return type("DerivedMargin", (DerivedMargin,), {"__slots__": (), "form": form, "is_log_odds": is_log_odds or None})


LogOdds = _define_margin_type(None, is_log_odds=True)
NumberMargin = _define_margin_type(score_forms.NUMBER, is_log_odds=False)
UnitListMargin = _define_margin_type(score_forms.UNIT_LIST, is_log_odds=True)
ListMargin = _define_margin_type(score_forms.LIST, is_log_odds=False)
LogitMargin = _define_margin_type(score_forms.LOGITS, is_log_odds=True)
ProbabilityMargin = _define_margin_type(score_forms.PROBABILITY, is_log_odds=True)
NamedScoreMargin = _define_margin_type(score_forms.NAMED_SCORE, is_log_odds=True)
LabelScoreMargin = _define_margin_type(score_forms.SCORE_AND_LABEL, is_log_odds=True)
IndicatorScoreMargin = _define_margin_type(score_forms.SCORE_AND_INDICATOR, is_log_odds=True)


class ScoredClass(str):
    """A predicted class with all its sample's scores, which are kept only if they may be independent sigmoids."""

    __slots__ = ("are_logits", "names", "scores")
    names: Sequence[str]
    scores: Sequence[float]
    are_logits: bool


def attach_scores(
    predicted: str, names: Sequence[str], scores: Sequence[float], are_logits: bool = False
) -> ScoredClass:
    scored = ScoredClass(predicted)
    scored.names, scored.scores, scored.are_logits = names[:MAX_TAG_COUNT], scores[:MAX_TAG_COUNT], are_logits
    return scored


def convert_to_probabilities(scores: NDArray[np.float64], is_logit: NDArray[np.bool_]) -> NDArray[np.float64]:
    return np.where(is_logit, expit(scores), scores.clip(0, 1)) if is_logit.any() else scores.clip(0, 1)


def build_margin_arrays(margins: list[float | None]) -> dict[str, pa.Array]:
    """Return `is_log_odds` and `score_form`, unless all their values are null."""
    types = list(map(type, margins))
    distinct_types, arrays = set(types), {}
    for name, attribute, data_type in (("is_log_odds", "is_log_odds", pa.bool_()), ("score_form", "form", pa.uint8())):
        value_by_type = {margin_type: getattr(margin_type, attribute, None) for margin_type in distinct_types}
        if any(value_by_type.values()):
            arrays[name] = pa.array(list(map(value_by_type.__getitem__, types)), data_type)
    return arrays


def build_score_arrays(classes: list[Any]) -> dict[str, pa.Array]:
    """Return `score_names` and `score_values`, unless all are null. `classes` holds each row's class, or is empty."""
    if ScoredClass not in set(map(type, classes)):
        return {}
    scored = [item for item in classes if type(item) is ScoredClass]
    lengths = np.array([len(item.names) if type(item) is ScoredClass else 0 for item in classes])
    offsets, is_null = pa.array(np.r_[0, lengths.cumsum()], pa.int32()), pa.array(lengths == 0)
    names = pa.array(list(chain.from_iterable(item.names for item in scored)), pa.string())
    scores = np.fromiter(chain.from_iterable(item.scores for item in scored), np.float64)
    is_logit = np.repeat([item.are_logits for item in scored], lengths[lengths > 0])
    items_by_column = {"score_names": names, "score_values": convert_to_probabilities(scores, is_logit)}
    return {name: pa.ListArray.from_arrays(offsets, items, mask=is_null) for name, items in items_by_column.items()}
