"""Computes a margin and a predicted class from one record's scores."""

from collections.abc import Sequence
from math import log
from typing import Any

from driftwire.models.decoding import derived_values as derived
from driftwire.models.decoding.derived_values import Decision, LogOdds, UnitListMargin, attach_scores
from driftwire.models.decoding.errors import InvalidRecordError, create_class_count_error
from driftwire.models.decoding.limits import MAX_TAG_COUNT
from driftwire.models.decoding.options import ScoreScale
from driftwire.models.decoding.records import Scored, to_text

PROBABILITY_FLOOR = 1e-15  # chosen by hand: replaces a probability of zero, so that log-odds are finite
_FLOAT32_TOLERANCE = 1e-6  # single precision can round a probability past 0 or 1
MIN_PROBABILITY = -_FLOAT32_TOLERANCE
MAX_PROBABILITY = 1 + 2**-10  # fastText adds 1e-5 at each level of a hierarchical softmax
MIN_MAJORITY_PROBABILITY = 0.5  # below it, a class that is sent alone may not be the top one, so its score is kept
# How far rounding may take a softmax's sum from one. Chosen by hand, and not round, so that no sum is at the limit.
SUM_TOLERANCE = 2**-8  # covers bfloat16, and three decimals
_TWO_DECIMAL_SUM_TOLERANCE = 0.025
_INDEX_NAMES = tuple(map(str, range(MAX_TAG_COUNT)))  # of the classes of a plain list

# Logits are kept one by one if they look like those of mostly absent labels, as a softmax's have a mean near zero.
# Those of a few classes are also kept unless exactly one is positive. These are chosen by hand.
_MAX_FEW_LOGIT_COUNT, _MAX_KEPT_LOGIT_COUNT = 8, 100
_MAX_KEPT_MEAN_LOGIT = -1.0


def compute_decisions(
    scores: Any, scale: ScoreScale, classes: Sequence[str], is_multi_label: bool = False
) -> list[Decision]:
    """Return one decision for each sample in `scores`, a value of the type `Scores`.

    With `is_multi_label`, the scores are always kept.

    >>> compute_decisions([0.5, 2.0, 1.0], "logits", ["a", "b", "c"])
    [(1.0, 'b')]
    """
    scores_type = type(scores)
    if scores_type is float:
        return [_decide_from_scalar(scores, scale, classes)]
    if not scores:
        raise InvalidRecordError("field", "there are no scores in the list or map")
    if scores_type is dict:
        return [_decide_from_map(scores, scale, is_multi_label)]
    item_type = type(scores[0])
    if item_type is float:
        if len(scores) == 1:
            return [_decide_from_scalar(scores[0], scale, classes)]
        try:
            return [_decide_from_list(scores, scale, classes, is_multi_label)]
        except TypeError:  # from sorting mixed forms, which spares this hot path a check of each item
            pass
    if len(set(map(type, scores))) > 1:
        raise InvalidRecordError("field", "the scores mix different forms")
    if item_type is not Scored:
        return [decision for row in scores for decision in compute_decisions(row, scale, classes, is_multi_label)]
    scores_by_class = {to_text(item.label): item.score for item in scores}
    if len(scores_by_class) == len(scores):
        return [_decide_from_map(scores_by_class, scale, is_multi_label)]
    # A class cannot occur twice for one sample, so these are the top classes of several samples.
    return [_decide_from_map({to_text(item.label): item.score}, scale) for item in scores]


def compute_top_margin(probability: float) -> float:
    """The runner-up has at most the remaining probability, and exactly that in a binary model."""
    return log(max(probability, PROBABILITY_FLOOR) / max(min(probability, 1 - probability), PROBABILITY_FLOOR))


def is_probability(score: Any) -> bool:
    return type(score) in (float, int) and MIN_PROBABILITY <= score <= MAX_PROBABILITY


def name_scores(scores: Any, names: Any) -> Any:
    """Return `scores` as a map if `names` has a distinct string for each of them, and otherwise unchanged."""
    if not (type(scores) is type(names) is list and set(map(type, names)) == {str} and float in map(type, scores)):
        return scores
    is_aligned = len(set(names)) == len(names) == len(scores) and len(set(map(type, scores))) == 1
    return dict(zip(names, scores, strict=True)) if is_aligned else scores


def _decide_from_map(scores_by_class: dict[str, float], scale: ScoreScale, is_multi_label: bool = False) -> Decision:
    if len(scores_by_class) > 1 and scale != "logits":
        decision = _decide_from_list([*scores_by_class.values()], scale, [*scores_by_class], is_multi_label)
        if decision[0] and type(decision[1]) is str:
            return decision
    classes = sorted(scores_by_class)  # so that a tie, or scores that are kept, do not depend on the key order
    scores = [scores_by_class[name] for name in classes]
    if len(scores) > 1:
        return _decide_from_list(scores, scale, classes, is_multi_label)
    [predicted], [score] = classes, scores
    if scale not in ("auto", "probabilities") or (scale == "auto" and not is_probability(score)):
        raise InvalidRecordError(
            "field",
            "one class's logit gives no margin: send the runner-up too, "
            "or map `margin` to it in DRIFTWIRE_FIELDS if it is a binary model's",
        )
    if not is_probability(score):
        raise _create_range_error()
    if is_multi_label or score < MIN_MAJORITY_PROBABILITY:
        predicted = attach_scores(predicted, classes, scores)
    return derived.NamedScoreMargin(compute_top_margin(score)), predicted


def _decide_from_scalar(score: float, scale: ScoreScale, classes: Sequence[str]) -> Decision:
    """A single probability or logit is that of the second of two classes."""
    if scale == "class-ids" and not (score.is_integer() and score >= 0):
        raise InvalidRecordError("field", f"`score_scale` is class-ids, but the score is {score:g}")
    if scale not in ("probabilities", "logits"):
        return derived.NumberMargin(score), None
    first_score = max(1 - score, 0.0) if scale == "probabilities" else 0.0
    margin, predicted = _decide_from_list([first_score, score], scale, classes)
    return (derived.LogitMargin if scale == "logits" else derived.ProbabilityMargin)(margin), str(predicted)


def _decide_from_list(
    scores: list[float], scale: ScoreScale, classes: Sequence[str], is_multi_label: bool = False
) -> tuple[float, str]:
    if classes and len(classes) != len(scores):
        raise create_class_count_error(len(scores), len(classes))
    sorted_scores = sorted(scores)
    top, runner_up = sorted_scores[-1], sorted_scores[-2]
    top_index = scores.index(top)
    if classes:
        predicted = classes[top_index]
    else:  # a lookup is much faster than str()
        predicted = _INDEX_NAMES[top_index] if top_index < MAX_TAG_COUNT else str(top_index)
    is_declared = scale == "probabilities"
    if (is_declared or scale == "auto") and sorted_scores[0] >= MIN_PROBABILITY and top <= MAX_PROBABILITY:
        sum_error = abs(sum(scores, -1.0))
        if is_multi_label or (sum_error > SUM_TOLERANCE and not is_rounding_error(sum_error, top, runner_up)):
            predicted = attach_scores(predicted, classes or _INDEX_NAMES[: len(scores)], scores)
        # Conditional expressions, because max() is measurably slower on this hot path.
        top = top if top > PROBABILITY_FLOOR else PROBABILITY_FLOOR
        runner_up = runner_up if runner_up > PROBABILITY_FLOOR else PROBABILITY_FLOOR
        return (LogOdds if is_declared else UnitListMargin)(log(top / runner_up)), predicted
    if is_declared:
        raise _create_range_error()
    if is_multi_label or (scale == "logits" and are_logits_kept(len(scores), sum(scores), top, runner_up)):
        predicted = attach_scores(predicted, classes or _INDEX_NAMES[: len(scores)], scores, are_logits=True)
    return (derived.LogitMargin if scale == "logits" else derived.ListMargin)(top - runner_up), predicted


def _create_range_error() -> InvalidRecordError:
    return InvalidRecordError("field", "probabilities must lie between 0 and 1")


def are_logits_kept(class_count: Any, logit_sum: Any, top: Any, runner_up: Any) -> Any:
    """The arguments are numbers, or arrays of them."""
    has_low_mean = (class_count <= _MAX_KEPT_LOGIT_COUNT) & (logit_sum < _MAX_KEPT_MEAN_LOGIT * class_count)
    return has_low_mean | ((class_count <= _MAX_FEW_LOGIT_COUNT) & ((top <= 0) | (runner_up > 0)))


def is_rounding_error(sum_error: Any, top: Any, runner_up: Any) -> Any:
    """Return whether rounding to two decimals explains `sum_error`. The arguments are floats, or arrays of them."""
    has_two_decimals = _has_two_decimals(top) & _has_two_decimals(runner_up)
    return (sum_error < _TWO_DECIMAL_SUM_TOLERANCE) & has_two_decimals


def _has_two_decimals(score: Any) -> Any:
    return abs((100 * score + 0.5) % 1 - 0.5) < 100 * _FLOAT32_TOLERANCE
