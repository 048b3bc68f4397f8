"""Selects the rows of an Arrow batch that the input monitor uses, and converts them to the arrays that kernels read."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.batches import conform_batch, drop_null_columns
from driftwire.models.decoding.exported_rows import find_incident_labels
from driftwire.models.inputs.text.tokenizer import Tokenizer, create_tokenizer
from driftwire.models.margins.columns import INPUT_ROW, convert_batch
from driftwire.models.margins.score_kinds.hints import convert_scores
from driftwire.models.runtime.hashing import get_string_buffers

LABEL_CODE = -1  # the version code of a late label

ROW = np.dtype(
    [
        ("time", np.int64),
        ("id", np.uint64),
        ("source_key", np.uint32),
        ("has_text", np.bool_),  # a row without a text or an embedding is a late label
        ("has_embedding", np.bool_),
        ("is_input_only", np.bool_),  # it has no margin, class or label
    ],
    align=True,
)
# The fields of the margin monitor's row with which `score_kinds` reads a prediction and scores its label.
_OUTPUT_NAMES = (
    *("margin", "predicted", "predicted_alias", "label", "label_alias", "class_index", "class_id_key", "top_gap"),
    *("names_key", "label_set_key", "label_set_margin", "label_group"),
    *("is_log_odds", "score_form", "score_scale", "score_hint", "class_source"),
)
OUTPUT = np.dtype([(name, INPUT_ROW[name]) for name in _OUTPUT_NAMES], align=True)


class RowKeys(NamedTuple):
    models: pa.Array
    version_codes: NDArray[np.int32]  # an index of `version_names`, or `LABEL_CODE`
    version_names: list[str]
    times: NDArray[np.int64]


class Strings(NamedTuple):
    """Row `i` is `data[offsets[i] : offsets[i + 1]]`."""

    offsets: NDArray[np.int32]
    data: NDArray[np.uint8]


class Vectors(NamedTuple):
    offsets: NDArray[np.int32]
    values: NDArray[np.float32]


class KernelInput(NamedTuple):
    rows: NDArray[np.void]
    outputs: NDArray[np.void]
    ids: Strings
    classes: Strings
    texts: Strings


class InputBatch:
    """Holds the predictions that have a text or an embedding, and the late labels."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        has_input = _is_valid(batch["text"]) | _is_valid(batch["embedding"])
        is_used = has_input | (_is_valid(batch["label"]) & ~_is_valid(batch["margin"]) & ~_is_valid(batch["predicted"]))
        is_used &= ~find_incident_labels(batch)  # which are not a random sample
        self._batch = batch if is_used.all() else conform_batch(drop_null_columns(batch).filter(is_used), batch.schema)
        self._label_indices = np.flatnonzero(~has_input[is_used])

    @property
    def keys(self) -> RowKeys:
        versions = self._batch["version"].fill_null("").dictionary_encode()
        codes = versions.indices.to_numpy().copy()
        codes[self._label_indices] = LABEL_CODE
        return RowKeys(self._batch["model"], codes, versions.dictionary.to_pylist(), self._batch["time"].to_numpy())

    def get_time(self, index: int) -> int:
        return int(self.kernel_input.rows["time"][index])

    def get_id(self, index: int) -> str:
        return str(self._batch["id"][index].as_py())

    def has_field(self, field: str, indices: NDArray[np.int64]) -> bool:
        is_ever_set = self._batch[field].null_count < len(self._batch)
        return is_ever_set and bool(self.kernel_input.rows[f"has_{field}"][indices].any())

    def is_input_only(self, index: int) -> bool:
        return bool(self.kernel_input.rows["is_input_only"][index])

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return create_tokenizer()

    @cached_property
    def kernel_input(self) -> KernelInput:
        batch = self._batch
        rows, outputs = np.zeros(len(batch), ROW), np.zeros(len(batch), OUTPUT)
        predictions = convert_batch(batch).rows
        for name in ("time", "id", "source_key"):
            rows[name] = predictions[name]
        rows["has_text"], rows["has_embedding"] = _is_valid(batch["text"]), _is_valid(batch["embedding"])
        rows["is_input_only"] = predictions["is_label"] & (predictions["label"] == 0)
        if rows["is_input_only"].all():
            outputs["margin"] = np.nan
        else:
            convert_scores(batch, predictions)
            outputs[:] = predictions[list(_OUTPUT_NAMES)]
        strings = (Strings(*get_string_buffers(batch[name])) for name in ("id", "predicted", "text"))
        return KernelInput(rows, outputs, *strings)

    @cached_property
    def vectors(self) -> Vectors:
        column = self._batch["embedding"]
        return Vectors(column.offsets.to_numpy(), _to_read_only(column.values.to_numpy(zero_copy_only=False)))


def _is_valid(column: pa.Array) -> NDArray[np.bool_]:
    if column.null_count in (0, len(column)):
        return np.full(len(column), not column.null_count)
    return np.asarray(column.is_valid().to_numpy(zero_copy_only=False))


def _to_read_only(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Kernels would compile again for a writable array."""
    values.flags.writeable = False
    return values
