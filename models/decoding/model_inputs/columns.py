"""Loads the `text` and `embedding` columns of a table, and adds the converted ones to a batch's columns."""

import base64
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.decoding import casts
from driftwire.models.decoding.casts import Mask, to_mask
from driftwire.models.decoding.model_inputs.embeddings import convert_embedding_column
from driftwire.models.decoding.model_inputs.texts import convert_text_column
from driftwire.models.decoding.model_inputs.values import UNUSABLE, InputColumn
from driftwire.models.errors import DriftwireError

CONVERTER_BY_FIELD: dict[str, Callable[[pa.Array], InputColumn]] = {
    "text": convert_text_column,
    "embedding": convert_embedding_column,
}
_BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def load_input_column(table: pa.Table | pa.RecordBatch, name: str, field_name: str) -> pa.Array | None:
    """Like `casts.load_column`, but no column raises. Of several columns named `name`, the first is used."""
    table = table.select(table.schema.get_all_field_indices(name)[:1])
    if not table.num_columns:
        return None
    column = table.column(0)
    if column.type not in _BINARY_TYPES and not pa.types.is_fixed_size_binary(column.type):
        try:
            return casts.load_column(table, name)
        except DriftwireError:
            if not casts.is_text(column.type):
                return pa.repeat(UNUSABLE, len(table))
    values = column.cast(pa.large_binary()).to_pylist()
    if field_name == "embedding":
        values = [value and base64.b64encode(value) for value in values]
    return pa.array([value if value is None else value.decode(errors="replace") for value in values], pa.large_string())


def add_input_columns(arrays: dict[str, pa.Array], inputs: dict[str, InputColumn]) -> None:
    """Add `inputs`, by field, and `irregularity` to the `arrays` of decoded predictions.

    A prediction without a class loses its label, which cannot be scored, and would make the row a late label.
    """
    if not inputs:
        return
    row_count = len(next(iter(inputs.values())).array)
    is_irregular_by_reason: dict[str, Mask | None] = {}
    if (labels := arrays.get("label")) is not None and labels.null_count < row_count:
        is_unscorable = to_mask(labels.is_valid()) & ~find_rows_with_any(arrays, ("margin", "predicted"), row_count)
        arrays["label"] = pc.if_else(is_unscorable, None, labels)
        is_irregular_by_reason["label_unscorable"] = is_unscorable
    for name, (array, is_unusable) in inputs.items():
        arrays[name] = array
        is_irregular_by_reason[f"unusable_{name}"] = is_unusable
    for reason, is_irregular in is_irregular_by_reason.items():
        if is_irregular is not None and is_irregular.any():
            arrays["irregularity"] = pc.if_else(is_irregular, reason, arrays.get("irregularity"))


def find_rows_with_any(arrays: dict[str, pa.Array], names: tuple[str, ...], row_count: int) -> Mask:
    has_value = np.zeros(row_count, np.bool_)
    for name in names:
        if name in arrays:
            has_value |= casts.find_valid_rows(arrays[name])
    return has_value
