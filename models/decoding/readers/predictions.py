"""Reads predictions, and derives each one's margin and class from its scores."""

from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Raw

from driftwire.models.batches import PREDICTIONS, create_nulls
from driftwire.models.decoding import limits
from driftwire.models.decoding.adapters.classifiers import (
    BARE_ARRAY,
    OUTPUT_FIELDS,
    SERVER_FIELDS,
    adapt_classifier_output,
)
from driftwire.models.decoding.adapters.sagemaker import CAPTURE_FIELDS
from driftwire.models.decoding.adapters.score_values import NO_ENTITY, nest_items
from driftwire.models.decoding.context import RecordContext
from driftwire.models.decoding.derived_values import (
    Decision,
    DerivedMargin,
    ScoredClass,
    attach_scores,
    build_margin_arrays,
    build_score_arrays,
)
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.decoding.label_sets import build_label_array
from driftwire.models.decoding.model_inputs.columns import add_input_columns, find_rows_with_any
from driftwire.models.decoding.model_inputs.embeddings import build_embedding_column
from driftwire.models.decoding.model_inputs.texts import build_text_column
from driftwire.models.decoding.model_inputs.values import InputColumn, split_batched_value
from driftwire.models.decoding.model_settings import ModelSettings, SettingsByModel
from driftwire.models.decoding.readers.arrays import build_float_array, build_text_array, is_all_null
from driftwire.models.decoding.readers.reader import RecordReader
from driftwire.models.decoding.records import INPUT_FIELDS, Prediction, to_text
from driftwire.models.decoding.score_forms import SCALES_BY_NAME
from driftwire.models.decoding.scores import compute_decisions, name_scores
from driftwire.models.decoding.timestamps import Times

_SCORE_LENGTH = 12  # what a kept score counts towards MAX_ROWS_TEXT_LENGTH besides its name: a float and an offset
_CONTENT_COLUMNS = ("margin", "predicted", *INPUT_FIELDS)
_RECORD_KEYS = ("id", "timestamp", "model", "margin", "predicted")
_COLUMNS = [(field.name, field.type) for field in PREDICTIONS if field.name != "time"]
_MISSING: Any = None  # msgspec allows no union with `Raw`
_UNUSABLE_REASON_BY_IRREGULARITY = {
    "unusable_text": "`text` must be a string",
    "unusable_embedding": (
        f"`embedding` must hold {limits.MIN_DIMENSION_COUNT} to {limits.MAX_DIMENSION_COUNT:,} finite numbers, "
        "as a list or as little-endian float32 in base64"
    ),
}


class _OutputPrediction(Prediction, kw_only=True, gc=False):
    """A record with an input fails to parse. It has fewer fields than `_JsonPrediction`, so it parses faster."""

    text: None = None
    embedding: None = None


class _JsonPrediction(Prediction, kw_only=True, gc=False):
    """The inputs stay unparsed, so that no value of theirs fails the record.

    The other fields are the keys in which an adapter could find a score or an error. A record that has none of them
    is not parsed a second time.
    """

    text: Raw = _MISSING
    embedding: Raw = _MISSING
    error: Raw = _MISSING
    outputs: Raw = _MISSING
    predictions: Raw = _MISSING
    choices: Raw = _MISSING
    entities: Raw = _MISSING
    score: Raw = _MISSING
    confidence: Raw = _MISSING
    probability: Raw = _MISSING
    data: Raw = _MISSING
    specversion: Raw = _MISSING


class _AdaptedPrediction(Prediction, kw_only=True, gc=False):
    decisions: Any = None  # see `score_values.DECISIONS`


class PredictionReader(RecordReader[Prediction]):
    record_type = Prediction
    json_record_type = _JsonPrediction
    narrow_record_type = _OutputPrediction
    adapted_record_type = _AdaptedPrediction
    schema = PREDICTIONS
    requirement = "a value for `margin`, `probabilities`, `scores`, `logits`, `predicted`, `text` or `embedding`"
    adapter_fields = ("error", *OUTPUT_FIELDS, *SERVER_FIELDS, *CAPTURE_FIELDS, "created")
    vectorized_field = "margin"

    def __init__(self, settings: SettingsByModel) -> None:
        super().__init__(settings.default.options)
        self.settings = settings
        self._has_derived_margins = False  # ever; until then, `build_columns` does not search for `DerivedMargin`
        all_settings = [settings.default, *settings.overrides.values()]
        self._has_configured_scale = any(each.options.score_scale != "auto" for each in all_settings)

    def find_incomplete_records(self, records: list[Prediction]) -> list[int]:
        return [
            index
            for index, record in enumerate(records)
            if (record.margin is None and (record.text is record.embedding or not _is_final_without_scores(record)))
            or record.model is None
            or record.id is None
            or record.timestamp is None
            or (record.predicted is None and (record.probabilities or record.scores or record.logits))
        ]

    def has_required_field(self, record: Prediction) -> bool:
        if record.margin is record.probabilities is record.scores is record.logits is None:
            if type(record) is _AdaptedPrediction:
                return record.decisions is not None
            return record.text is not record.embedding and _is_final_without_scores(record)
        return True

    def has_fallback_field(self, record: Prediction) -> bool:
        """A class or an input alone is accepted last, since the adapters may find a score beside it."""
        return not (record.predicted is record.text is record.embedding is None)

    def adapt_body(self, body: Any, wrapper_fields: dict[str, Any], context: RecordContext) -> dict[str, Any]:
        if isinstance(body, list) and body:
            if isinstance(body[0], dict) and not body[0].keys().isdisjoint(_RECORD_KEYS) and "score" not in body[0]:
                raise InvalidRecordError(
                    "shape", "the value is a list of records: send each as a value or a line of its own"
                )
            body = {BARE_ARRAY: body}

        def get_settings(model: object) -> ModelSettings:
            if not self.settings.overrides:
                return self.settings.default
            model = model or wrapper_fields.get("model") or context.get_default_model(self.options.model)
            return self.settings.get(model)

        fields = super().adapt_body(body, {}, context)
        adapted = adapt_classifier_output(fields, get_settings)
        return wrapper_fields | {name: item for name, item in adapted.items() if item is not None}

    def complete_record(self, record: Prediction, context: RecordContext) -> list[Prediction]:
        if record.id is None or record.timestamp is None:
            context.fill_id_and_timestamp(record)
        if record.model is None:
            record.model = context.get_default_model(self.options.model)
        if record.margin is not None and (
            record.predicted is not None or not (record.probabilities or record.scores or record.logits)
        ):
            return [record]

        settings = self.settings.get(record.model) if self.settings.overrides else self.settings.default
        self._has_derived_margins = True
        if record.probabilities is not None and record.labels is None:  # the most frequent case, kept short
            decisions = compute_decisions(
                record.probabilities, "probabilities", settings.classes, settings.is_multi_label
            )
        elif not (decisions := _compute_record_decisions(record, settings)):  # only a class or an input
            return [record]
        if len(decisions) != 1:
            return _split_batched_response(record, decisions)
        margin, predicted = decisions[0]
        if record.margin is None:
            record.margin = margin
        if record.predicted is None:
            record.predicted = predicted
        elif type(predicted) is ScoredClass:
            record.predicted = attach_scores(
                to_text(record.predicted), predicted.names, predicted.scores, predicted.are_logits
            )
        return [record]

    def build_columns(self, rows: list[Prediction], times: Times) -> list[pa.Array]:
        margins = [row.margin for row in rows]
        classes = [row.predicted for row in rows]
        predicted = build_text_array(classes)
        arrays = {
            "id": build_text_array([row.id for row in rows]),
            "model": build_text_array([row.model for row in rows]),
            "margin": build_float_array(margins),
            "predicted": predicted,
            **(build_margin_arrays(margins) if self._has_derived_margins else {}),
            **build_score_arrays(classes if predicted.null_count < len(rows) else []),
        }
        if self._has_configured_scale:
            arrays["score_scale"] = pa.array(map(self._get_configured_scale, rows), pa.uint8())
        if _has_optional_fields(rows):
            arrays["variance"] = build_float_array([row.variance for row in rows])
            arrays["squared_norm"] = build_float_array([row.squared_norm for row in rows])
            arrays["label"] = build_label_array(rows, self.settings.get_classes)
            arrays["version"] = build_text_array([row.version for row in rows])
            arrays["segment"] = build_text_array([row.segment for row in rows])
            arrays["genre"] = build_text_array([row.genre for row in rows])
        add_input_columns(arrays, _build_input_columns(rows))
        return [arrays[name] if name in arrays else create_nulls(len(rows), data_type) for name, data_type in _COLUMNS]

    def find_invalid_rows(self, batch: pa.RecordBatch) -> dict[int, InvalidRecordError]:
        """A record without a score or a class needs a usable input."""
        if not all(batch[name].null_count for name in _CONTENT_COLUMNS):
            return {}
        has_content = find_rows_with_any({name: batch[name] for name in _CONTENT_COLUMNS}, _CONTENT_COLUMNS, len(batch))
        errors = {}
        for index in np.flatnonzero(~has_content).tolist():
            if reason := _UNUSABLE_REASON_BY_IRREGULARITY.get(batch["irregularity"][index].as_py()):
                errors[index] = InvalidRecordError("field", reason)
            else:
                errors[index] = InvalidRecordError("shape", f"the record needs {self.requirement}")
        return errors

    def _get_configured_scale(self, row: Prediction) -> int | None:
        if row.scores is None or not (
            row.probabilities is row.logits is None and isinstance(row.margin, DerivedMargin)
        ):
            return None
        return SCALES_BY_NAME[self.settings.get(row.model).options.score_scale] or None


def _compute_record_decisions(record: Prediction, settings: ModelSettings) -> list[Decision]:
    scores: Any
    scale = settings.options.score_scale
    if record.probabilities is not None:
        scores, scale = record.probabilities, "probabilities"
    elif record.logits is not None:
        scores, scale = record.logits, "logits"
    elif (scores := record.scores) is None:
        return getattr(record, "decisions", None) or []
    elif scores == []:
        return [(None, NO_ENTITY)]
    if record.labels is not None:
        scores = name_scores(scores, record.labels)
    if settings.options.score_layout == "batch" or scale == "class-ids":
        scores = nest_items(scores)
    return compute_decisions(scores, scale, settings.classes, settings.is_multi_label)


def _is_final_without_scores(record: Prediction) -> bool:
    return (
        isinstance(record, _JsonPrediction)
        and record.probabilities is record.scores is record.logits is None
        and record.error is record.outputs is record.predictions is record.score is record.specversion is _MISSING
        and record.choices is record.data is record.entities is record.confidence is record.probability is _MISSING
    )


def _has_optional_fields(rows: list[Prediction]) -> bool:
    """One pass over `rows` is much faster than one for each column that turns out to be null."""
    return any(
        True
        for row in rows
        if row.version is not None
        or row.label is not None
        or row.segment is not None
        or row.genre is not None
        or row.variance is not None
        or row.squared_norm is not None
    )


def _build_input_columns(rows: list[Prediction]) -> dict[str, InputColumn]:
    columns = {}
    if any(True for row in rows if row.text is not None or row.embedding is not None):
        texts, embeddings = [row.text for row in rows], [row.embedding for row in rows]
        if not is_all_null(texts):
            columns["text"] = build_text_column(texts)
        if not is_all_null(embeddings):
            columns["embedding"] = build_embedding_column(embeddings)
    return columns


def _measure_class(predicted: str | None) -> int:
    names = predicted.names if isinstance(predicted, ScoredClass) else ()
    return len(predicted or "") + sum(map(len, names)) + _SCORE_LENGTH * len(names)


def _split_batched_response(record: Prediction, decisions: list[Decision]) -> list[Prediction]:
    """Return one row for each decision, with the ids `id#0`, `id#1` and so on."""
    if len(decisions) > limits.MAX_ROW_COUNT:
        raise InvalidRecordError("limit", f"the response is over the limit of {limits.MAX_ROW_COUNT:,} rows")
    repeated_fields = (record.id, record.model, record.version, record.segment, record.genre)
    repeated_length = sum(len(str(value or "")) for value in repeated_fields)
    if sum(repeated_length + _measure_class(predicted) for _, predicted in decisions) > limits.MAX_ROWS_TEXT_LENGTH:
        raise InvalidRecordError(
            "limit", f"the rows' ids and names are over the limit of {limits.MAX_ROWS_TEXT_LENGTH:,} characters"
        )
    if not (record.margin is record.predicted is record.label is record.variance is record.squared_norm is None):
        raise InvalidRecordError(
            "field", f"the scores cover {len(decisions)} texts, but other fields describe only one"
        )
    texts, embeddings = (split_batched_value(value, len(decisions)) for value in (record.text, record.embedding))
    rows = []
    for index, decision in enumerate(decisions):
        row = copy(record)
        row.id = f"{record.id}#{index}"
        row.margin, row.predicted = decision
        row.text, row.embedding = texts[index], embeddings[index]
        rows.append(row)
    return rows
