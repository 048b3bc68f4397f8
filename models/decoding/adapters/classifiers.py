"""Finds the output in the response of a model server or library, and converts it to fields of `Prediction`."""

from collections.abc import Callable
from typing import Any

import msgspec

from driftwire.models.decoding import derived_values as derived
from driftwire.models.decoding.adapters import open_inference, openai
from driftwire.models.decoding.adapters.score_values import (
    DECISIONS,
    convert_class_names,
    convert_score_value,
    is_entity,
    split_samples,
)
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.model_settings import ModelSettings
from driftwire.models.decoding.records import SCORE_FIELDS, Scored, to_text
from driftwire.models.decoding.scores import compute_decisions, is_probability

BARE_ARRAY = "(array)"  # the key under which a value that is an array becomes an object
CONFIDENCE_FIELDS = ("confidence", "probability")  # like `score`, but ignored unless they hold a probability
SINGLE_SCORE_FIELDS = ("score", *CONFIDENCE_FIELDS)
_FIELD_BY_SERVER_KEY = {"model_name": "model", "model_version": "version"}
OUTPUT_FIELDS = ("outputs", "predictions", "entities", *SINGLE_SCORE_FIELDS, *openai.RESPONSE_FIELDS)
SERVER_FIELDS = tuple(_FIELD_BY_SERVER_KEY)
INDICATORS = frozenset({"0", "1", "-1", "true", "false"})


def adapt_classifier_output(body: dict[Any, Any], get_settings: Callable[[Any], ModelSettings]) -> dict[str, Any]:
    """Return `body` with its output in a field of `Prediction`, or under DECISIONS. `get_settings` takes a model."""
    fields = {name: item for name, item in body.items() if name != DECISIONS}
    if "margin" in body and body.keys().isdisjoint(SCORE_FIELDS):
        return fields
    if name := next((name for name in SCORE_FIELDS if name in body), None):
        value = fields.pop(name)
        return fields | convert_score_value(value, name, get_settings(body.get("model")))
    if openai.is_response(body):
        return openai.convert_response(fields)
    if BARE_ARRAY in body or "outputs" in body or "predictions" in body:
        fields = {name: body[key] for key, name in _FIELD_BY_SERVER_KEY.items() if key in body} | fields
        return fields | _convert_array(body, get_settings(fields.get("model")))
    if type(body.get("entities")) is list and "predicted" not in body and all(map(is_entity, body["entities"])):
        return fields | convert_score_value(body["entities"], "scores", get_settings(body.get("model")))
    score = body.get("score", next((body[name] for name in CONFIDENCE_FIELDS if is_probability(body.get(name))), None))
    return fields if score is None else fields | _convert_single_score(body, score, get_settings(body.get("model")))


def _convert_array(body: dict[Any, Any], settings: ModelSettings) -> dict[str, Any]:
    output: Any
    field_name = "scores"
    if "outputs" in body:
        field_name, output = open_inference.extract_output(body, settings)
    else:
        output = body.get(BARE_ARRAY, body.get("predictions"))
    if output == []:
        raise InvalidRecordError("field", "the response holds no predictions")
    if BARE_ARRAY not in body and (fields := convert_class_names(output)):
        return fields
    output = split_samples(output, field_name, settings, is_batch_by_default=BARE_ARRAY not in body)
    return convert_score_value(output, field_name, settings)


def _convert_single_score(body: dict[str, Any], score: Any, settings: ModelSettings) -> dict[str, Any]:
    if "predicted" in body:
        return {"scores": [{"label": body["predicted"], "score": score}]}
    if "label" not in body or settings.options.score_scale not in ("auto", "probabilities"):
        return {"scores": score}
    # Hugging Face's `label` is the predicted class, but a table's is often the true one. The monitor decides which.
    item = msgspec.convert({"label": body["label"], "score": score}, Scored, strict=False)
    label = to_text(item.label)
    [(margin, predicted)] = compute_decisions({label: item.score}, "auto", (), settings.is_multi_label)
    margin_type = derived.IndicatorScoreMargin if label in INDICATORS else derived.LabelScoreMargin
    return {DECISIONS: [(margin_type(margin or 0), predicted)], "label": None}
