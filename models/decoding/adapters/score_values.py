"""Converts the values in which producers put scores to the type `Scores`, or else directly to decisions."""

import re
from math import frexp
from typing import Any

import msgspec
from msgspec import Struct

from driftwire.models.decoding.codecs.json_text import parse_json_within_limits
from driftwire.models.decoding.derived_values import Decision, LogOdds
from driftwire.models.decoding.errors import InvalidRecordError, create_class_count_error
from driftwire.models.decoding.model_settings import ModelSettings
from driftwire.models.decoding.records import Name, Number, to_text
from driftwire.models.decoding.scores import compute_decisions, compute_top_margin, is_probability

DECISIONS = "decisions"  # the field for an output that `Scores` cannot express: one `Decision` for each sample
NO_ENTITY = "(none)"  # the class of a text in which a token classifier found nothing

_FASTTEXT_PREFIX = "__label__"
_ENTITY_PREFIX = re.compile(r"^[BILUES]-")  # the token's position in its entity
_NAME_KEYS = ("label", "labels", "token", "class", "name")
_SCORE_KEYS = ("score", "scores", "prob", "probability", "probabilities", "confidence", "logprob")
_FLOAT32_SUM_TOLERANCE = 1e-5  # chosen by hand
_FLOAT16_STEP_COUNT = 2**11  # of its significand, which also covers bfloat16's
_FLOAT16_SUM_TOLERANCE = 2**-8
_MAX_SUM_TOLERANCE = 0.02  # chosen by hand, for probabilities that are rounded to two decimals


class _Entity(Struct, gc=False):
    name: Name
    score: Number


def convert_score_value(value: Any, field_name: str, settings: ModelSettings) -> dict[str, Any]:
    """Return the record's fields for `value`. One that is not recognised is unchanged, and fails validation."""
    if type(value) is str:
        value = _parse_text(value)
    if type(value) is dict and isinstance(_get_member(value, _NAME_KEYS), str | list):
        value = [_convert_object(value) or value]
    if type(value) is not list or not value:
        return {field_name: value}
    if _is_fasttext_result(value):
        return {field_name: _zip_scores(*value)}
    item_types = set(map(type, value))
    if item_types == {dict}:
        return _convert_objects(value, field_name)
    if item_types == {list} and (first_item := next((row[0] for row in value if row), None)) is not None:
        if is_entity(first_item):
            return {DECISIONS: list(map(_decide_from_entities, value))}
        if type(first_item) is dict and "score" not in first_item:
            return {DECISIONS: [_decide_from_tokens(row, field_name, settings) for row in value]}
    return {field_name: value}


def convert_class_names(value: Any) -> dict[str, Any] | None:
    """Return the record's fields if `value` has one class name for each sample."""
    if type(value) is list and value and set(map(type, value)) <= {str, bool} and not all(map(_is_number_text, value)):
        return {DECISIONS: [(None, to_text(name)) for name in msgspec.convert(value, list[Name | bool])]}
    return None


def split_samples(value: Any, field_name: str, settings: ModelSettings, *, is_batch_by_default: bool) -> Any:
    """A server's flat array holds one sample's scores, or one item for each sample. Nest it in the second case."""
    if type(value) is not list or not value:
        return value
    layout, item_types = settings.options.score_layout, set(map(type, value))
    if layout == "auto" and item_types <= {float, int}:
        is_batch = _is_batch_of_numbers(value, field_name, settings, is_batch_by_default)
    elif layout == "auto" and item_types == {dict} and is_batch_by_default and not settings.is_multi_label:
        scores: list[Any] = [item.get("score") if "label" in item else None for item in value]
        is_batch = all(map(is_probability, scores)) and sum(scores) > 1 + _MAX_SUM_TOLERANCE
    else:
        is_batch = False  # the reader applies the setting, as it does to a record's own scores
    return nest_items(value) if is_batch else value


def nest_items(scores: Any) -> Any:
    """Make each item of a flat list one sample."""
    return list(map(_wrap_in_list, scores)) if type(scores) is list else scores


def _is_batch_of_numbers(scores: list[float], field_name: str, settings: ModelSettings, is_default: bool) -> bool:
    scale = settings.get_scale(field_name)
    class_count = len(settings.classes)
    are_integers = all(score >= 0 and float(score).is_integer() for score in scores if abs(score) < 2**53)
    if scale == "class-ids" or (scale == "auto" and are_integers and (is_default or float not in map(type, scores))):
        return True
    if len(scores) == class_count > 2 or (scale in ("auto", "probabilities") and _is_distribution(scores)):
        return False
    if class_count > 2:
        raise create_class_count_error(len(scores), class_count)
    return not (scale == "logits" and len(scores) == class_count)


def _is_distribution(scores: list[float]) -> bool:
    """The tolerance follows the numbers' precision, as a binary model's batch often sums to nearly one."""
    if not all(map(is_probability, scores)) or (sum_error := abs(sum(scores) - 1)) > _MAX_SUM_TOLERANCE:
        return False
    if sum_error <= _FLOAT32_SUM_TOLERANCE * len(scores):
        return True
    if all((frexp(score)[0] * _FLOAT16_STEP_COUNT).is_integer() for score in scores):
        return sum_error <= _FLOAT16_SUM_TOLERANCE
    decimal_count = next((count for count in (2, 3, 4) if all(round(score, count) == score for score in scores)), None)
    return decimal_count is not None and sum_error < 0.49 * len(scores) * 10**-decimal_count


def _parse_text(text: str) -> Any:
    """Parse JSON inside a string, or a line of fastText's `predict-prob`."""
    if text.lstrip().startswith(("[", "{")):
        return parse_json_within_limits(text.encode())
    if text.startswith(_FASTTEXT_PREFIX):
        words = text.split()
        is_scored = not any(word.startswith(_FASTTEXT_PREFIX) for word in words[1::2]) and len(words) % 2 == 0
        return _zip_scores(words[::2], words[1::2]) if is_scored else text
    return text


def _is_number_text(item: object) -> bool:
    return type(item) is str and re.fullmatch(r"(?i)[-+]?([\d.]+(e[-+]?\d+)?|nan|inf(inity)?)", item) is not None


def _is_fasttext_result(value: list[Any]) -> bool:
    """`predict` returns labels and probabilities: two lists for one text, or two lists of lists for several."""
    if len(value) != 2 or set(map(type, value)) != {list} or len(value[0]) != len(value[1]) or not value[0]:
        return False
    first_name = value[0][0][0] if type(value[0][0]) is list and value[0][0] else value[0][0]
    return type(first_name) is str and not _is_number_text(first_name)


def _zip_scores(names: Any, scores: Any) -> Any:
    if type(names) is not list or type(scores) is not list:
        return {"label": names, "score": scores}
    if len(names) != len(scores):
        raise InvalidRecordError("field", f"there are {len(scores)} scores for {len(names)} labels")
    return list(map(_zip_scores, names, scores, strict=True))


def _get_member(item: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((item[key] for key in keys if key in item), None)


def is_entity(item: Any) -> bool:
    return type(item) is dict and ("entity_group" in item or "entity" in item)


def _convert_object(item: dict[str, Any]) -> Any:
    """Return one `Scored` item or a list of them, or None if `item` lacks a member for names or for scores."""
    names, scores = _get_member(item, _NAME_KEYS), _get_member(item, _SCORE_KEYS)
    return None if names is None or scores is None else _zip_scores(names, scores)


def _convert_objects(items: list[dict[str, Any]], field_name: str) -> dict[str, Any]:
    if is_entity(items[0]):
        return {DECISIONS: [_decide_from_entities(items)]}
    if "logprob" in items[0]:  # log-probabilities are logits plus a constant
        return {"logits": list(map(_convert_object, items))}
    if "predicted_label" in items[0] and "score" in items[0]:  # SageMaker's built-in algorithms
        return {field_name: [_wrap_in_list(item.get("score")) for item in items]}
    converted = list(map(_convert_object, items))
    if None not in converted:
        return {field_name: converted}
    return {field_name: [_zip_scores([*item], [*item.values()]) for item in items]}  # one map for each sample


def _wrap_in_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _decide_from_entities(items: list[Any]) -> Decision:
    """A text is represented by its least certain entity."""
    if not items:
        return None, NO_ENTITY
    members = [
        {"name": _get_member(item, ("entity_group", "entity")), "score": item.get("score")} if is_entity(item) else item
        for item in items
    ]
    entity = min(msgspec.convert(members, list[_Entity], strict=False), key=lambda entity: (entity.score, entity.name))
    if not is_probability(entity.score):
        raise InvalidRecordError("field", "an entity's `score` must lie between 0 and 1")
    return LogOdds(compute_top_margin(entity.score)), _ENTITY_PREFIX.sub("", entity.name) or entity.name


def _decide_from_tokens(tokens: list[Any], field_name: str, settings: ModelSettings) -> Decision:
    """`tokens` has a map of scores for each token. A text is represented by its least certain one."""
    scale = settings.get_scale(field_name)
    maps = msgspec.convert(tokens, list[dict[Name, Number]], strict=False)
    if not maps:
        return None, NO_ENTITY
    margin, predicted = min(compute_decisions(maps, scale, ()), key=lambda decision: decision[0] or 0)
    return margin, str(predicted)
