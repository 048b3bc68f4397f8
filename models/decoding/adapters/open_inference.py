"""Reads a response in the Open Inference Protocol, as KServe, Triton and MLServer send it."""

import re
from functools import lru_cache
from math import prod
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from driftwire.models.decoding.errors import InvalidRecordError, quote_value
from driftwire.models.decoding.model_settings import ModelSettings

# The first substring that an output's name contains gives its field. Log-probabilities are logits plus a constant.
_FIELD_BY_SUBSTRING = {"log_prob": "logits", "logprob": "logits", "prob": "probabilities", "logit": "logits"}
_CLASSIFICATION = re.compile(r"(?s)([-+]?[\d.]+(?:[eE][-+]?\d+)?):(\d{1,9})(?::(.*))?")  # Triton's value:index:label


class _OutputTensor(Struct, gc=False):
    data: list[Any]
    name: str = ""
    shape: Annotated[list[Annotated[int, Meta(ge=-1, le=2**31)]], Meta(max_length=8)] = []
    datatype: str = "FP32"


class _InferenceResponse(Struct, gc=False):
    outputs: list[_OutputTensor]


def extract_output(body: dict[str, Any], settings: ModelSettings) -> tuple[str, list[Any]]:
    """Return the score field that the output's name suggests, and its data."""
    tensor = _select_tensor(msgspec.convert(body, _InferenceResponse).outputs, settings.options.inference_output)
    field_name, data = _infer_score_field(tensor.name) or "scores", _reshape_tensor(tensor)
    if _has_classifications(tensor):
        rows = data if type(data[0]) is list else [data]
        return field_name, [_parse_classifications(row, settings) for row in rows]
    if not _is_floating(tensor) and all(type(row) is list and len(row) == 1 for row in data):
        return field_name, [row[0] for row in data]  # one class for each sample
    return field_name, data


def _is_floating(tensor: _OutputTensor) -> bool:
    return tensor.datatype.startswith(("FP", "BF"))


def _has_classifications(tensor: _OutputTensor) -> bool:
    first_item = tensor.data
    while type(first_item) is list and first_item:
        first_item = first_item[0]
    return isinstance(first_item, str) and _CLASSIFICATION.fullmatch(first_item) is not None


def _parse_classifications(items: Any, settings: ModelSettings) -> list[dict[str, Any]]:
    scores = []
    for item in msgspec.convert(items, list[str]):
        if not (match := _CLASSIFICATION.fullmatch(item)):
            raise InvalidRecordError("field", f"the output holds {quote_value(item)}, not value:index:label")
        score, index, name = match.groups()
        default_name = settings.classes[int(index)] if int(index) < len(settings.classes) else index
        scores.append({"label": name or default_name, "score": score})
    return scores


def _select_tensor(tensors: list[_OutputTensor], requested_name: str | None) -> _OutputTensor:
    candidates = [tensor for tensor in tensors if tensor.name == requested_name]
    if not candidates:
        scored = [tensor for tensor in tensors if _is_floating(tensor) or _has_classifications(tensor)]
        # Probabilities and logits give the same margin, so the first of either is used.
        candidates = [tensor for tensor in scored if _infer_score_field(tensor.name)][:1] or scored or tensors
    if len(candidates) != 1:
        names = quote_value(", ".join(tensor.name for tensor in tensors))
        raise InvalidRecordError(
            "shape", f"cannot tell which of the outputs {names} holds scores: set DRIFTWIRE_INFERENCE_OUTPUT"
        )
    return candidates[0]


@lru_cache
def _infer_score_field(tensor_name: str) -> str | None:
    return next((name for substring, name in _FIELD_BY_SUBSTRING.items() if substring in tensor_name.lower()), None)


def _reshape_tensor(tensor: _OutputTensor) -> list[Any]:
    """Split row-major data into one list for each sample."""
    data, shape = tensor.data, tensor.shape
    if len(shape) < 2 or not data or isinstance(data[0], list):
        return data
    width = shape[-1]
    if width < 1 or len(data) % width or (-1 not in shape and prod(shape) != len(data)):
        raise InvalidRecordError(
            "field", f"the output has {len(data)} numbers, which do not fill the shape {quote_value(shape)}"
        )
    return [data[start : start + width] for start in range(0, len(data), width)]
