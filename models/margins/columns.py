"""Converts an Arrow batch of predictions and labels to the NumPy arrays that the kernel reads."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.margins.categories import CATEGORY_COLUMNS, compute_category_keys
from driftwire.models.margins.labels.spellings import compute_aliases
from driftwire.models.runtime.hashing import get_string_buffers, hash_strings

CLASS_AS_SENT, CLASS_FROM_INDEX, CLASS_NEGATED = range(3)  # how to name the class of a row that has been rewritten

# Strings are hashed, with zero for null. A missing number is NaN.
INPUT_ROW = np.dtype(
    [
        ("time", np.int64),
        *((name, np.uint64) for name in ("id", "model", "version")),
        *((name, np.float64) for name in ("margin", "variance", "squared_norm")),
        *((name, np.uint32) for name in (*CATEGORY_COLUMNS, "label", "predicted_alias", "label_alias", "source_key")),
        ("is_log_odds", np.bool_),
        ("is_label", np.bool_),  # it has neither a margin nor a predicted class
        # `score_kinds` fills the remaining fields.
        *((name, np.uint8) for name in ("score_form", "score_scale", "score_hint", "class_source")),
        ("class_index", np.int32),
        ("class_id_key", np.uint32),  # of a single number, as a class id
        ("top_gap", np.float32),  # between the top two scores
        ("retaining_slot", np.int32),  # the version's slot plus one, if it retains the row
        ("names_key", np.uint32),
        ("label_set_key", np.uint32),  # of the labels whose scores are above one half
        ("label_set_margin", np.float32),
        ("label_group", np.int32),
    ],
    align=True,
)

type InputRow = np.void


class KernelInput(NamedTuple):
    rows: NDArray[np.void]
    id_offsets: NDArray[np.int32]  # the buffers of the `id` column, from which examples are copied
    id_bytes: NDArray[np.uint8]


def convert_batch(batch: pa.RecordBatch) -> KernelInput:
    row_count = len(batch)
    rows = np.zeros(row_count, INPUT_ROW)
    ids = batch["id"]
    rows["id"] = hash_strings(ids)
    rows["model"] = hash_strings(batch["model"])
    for name in ("time", "margin", "variance", "squared_norm"):
        column = batch[name]
        rows[name] = column.to_numpy(zero_copy_only=False) if column.null_count < row_count else np.nan
    for name in (*CATEGORY_COLUMNS, "label"):
        column = batch[name]
        if column.null_count < row_count:
            rows[name] = compute_category_keys(column)
            if name in ("predicted", "label"):
                rows[f"{name}_alias"] = compute_aliases(column)
    if batch["source_key"].null_count < row_count:
        rows["source_key"] = batch["source_key"].fill_null(0).to_numpy()
    if batch["margin"].null_count:
        rows["is_label"] = np.isnan(rows["margin"]) & (rows["predicted"] == 0)
    if batch["is_log_odds"].null_count < row_count:
        rows["is_log_odds"] = batch["is_log_odds"].fill_null(False).to_numpy(zero_copy_only=False)
    versions = batch["version"]
    if versions.null_count < row_count:
        offsets, _ = get_string_buffers(versions)
        rows["version"] = hash_strings(versions) * (np.diff(offsets) > 0)  # an empty version equals a null one
    return KernelInput(rows, *get_string_buffers(ids))
