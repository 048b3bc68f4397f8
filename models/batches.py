"""Records travel as Arrow record batches, never one by one. These are their schemas, and operations on them.

A batch may carry further columns, which monitors ignore, and may be a slice of a larger one. Most
optional columns are all null, so the functions here do no work for those.
"""

from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Stream = Literal["documents", "predictions", "labels", "commands"]

DEFAULT_CORPUS = "default"
LABEL_SEPARATOR = "\x1f"  # joins the sorted names of a list-valued label; alone, it is the empty list
_SHARED_NULL_COUNT = 1 << 18
_MAX_COPIED_NULL_COUNT = 4096  # rows; measured: up to here, copying the null columns is faster than finding them
_null_batches: dict[tuple[str, ...], pa.RecordBatch] = {}  # by column names, since a schema is slow to hash

DOCUMENTS = pa.schema(
    [
        pa.field("time", pa.int64(), nullable=False),
        pa.field("id", pa.string(), nullable=False),
        pa.field("corpus", pa.string(), nullable=False),
        pa.field("concepts", pa.list_(pa.string()), nullable=False),  # as the producer spelled them
        pa.field("title", pa.string()),
        pa.field("url", pa.string()),
        pa.field("source_key", pa.uint32()),  # a hash of the CloudEvents source within which `id` is unique
    ]
)

# Predictions and late labels share these columns, so that they stay in one order.
# A late label has `label`, but neither `margin` nor `predicted`. A prediction of only its input has none of the three.
PREDICTIONS = pa.schema(
    [
        pa.field("time", pa.int64(), nullable=False),
        pa.field("id", pa.string(), nullable=False),
        pa.field("model", pa.string(), nullable=False),
        pa.field("margin", pa.float64()),  # finite; signed if the producer sent `margin`; null beside a class alone
        pa.field("variance", pa.float64()),  # finite and positive
        pa.field("squared_norm", pa.float64()),  # finite and positive
        pa.field("predicted", pa.string()),  # null when only the margin's sign gives the class
        pa.field("label", pa.string()),
        pa.field("version", pa.string()),
        pa.field("segment", pa.string()),
        pa.field("genre", pa.string()),
        pa.field("is_log_odds", pa.bool_()),  # true if the margin came from probabilities or logits, or else null
        pa.field("score_names", pa.list_(pa.string())),  # these two are null unless the scores may be multi-label
        pa.field("score_values", pa.list_(pa.float64())),  # from 0 to 1
        pa.field("score_form", pa.uint8()),  # these two are described in `decoding.score_forms`
        pa.field("score_scale", pa.uint8()),
        pa.field("source_key", pa.uint32()),  # as in DOCUMENTS
        pa.field("text", pa.string()),  # may be empty
        pa.field("embedding", pa.list_(pa.float32())),  # finite; the length may differ between rows
        pa.field("irregularity", pa.string()),  # the reason under which the decoder's loss of a field is counted
        pa.field("sample", pa.string()),  # of a label from `export`: see `decoding.exported_rows`
        pa.field("exported_class", pa.string()),  # of such a label: its prediction's class
    ]
)

COMMANDS = pa.schema(
    [
        pa.field("time", pa.int64(), nullable=False),
        pa.field("command", pa.string(), nullable=False),  # a `Command`, as JSON
    ]
)


def create_nulls(length: int, data_type: pa.DataType) -> pa.Array:
    return (
        _get_shared_nulls(data_type).slice(0, length) if length <= _SHARED_NULL_COUNT else pa.nulls(length, data_type)
    )


def drop_null_columns(batch: pa.RecordBatch) -> pa.RecordBatch:
    return batch.select([index for index, column in enumerate(batch.columns) if column.null_count < len(batch)])


def conform_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return `batch` with exactly the columns of `schema`. Those that it lacks are null."""
    conformed = _create_null_batch(len(batch), schema)
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        if (index := schema.get_field_index(name)) >= 0 and column.null_count < len(batch):
            field = schema.field(index)
            conformed = conformed.set_column(
                index, field, column if column.type == field.type else column.cast(field.type)
            )
    return conformed


def concat_batches(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    if sum(map(len, batches)) <= _MAX_COPIED_NULL_COUNT:
        return pa.concat_batches(batches)
    non_null_indices = sorted(
        {i for batch in batches for i, column in enumerate(batch.columns) if column.null_count < len(batch)}
    )
    return conform_batch(pa.concat_batches([batch.select(non_null_indices) for batch in batches]), batches[0].schema)


def replace_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    """The schema stays the same, so `values` must have the column's type."""
    return batch.set_column(batch.schema.get_field_index(name), batch.schema.field(name), values)


def take_rows(batch: pa.RecordBatch, indices: NDArray[np.intp]) -> pa.RecordBatch:
    """Like `batch.take`, but all-null columns are not copied."""
    return conform_batch(drop_null_columns(batch).take(indices), batch.schema)


def sort_by_time(batch: pa.RecordBatch) -> pa.RecordBatch:
    times: NDArray[np.int64] = batch["time"].to_numpy()
    if (times[1:] >= times[:-1]).all():
        return batch
    return take_rows(batch, np.argsort(times, kind="stable"))


def _create_null_batch(length: int, schema: pa.Schema) -> pa.RecordBatch:
    batch = _null_batches.get(names := tuple(schema.names))
    if batch is None or len(batch) < length or not batch.schema.equals(schema, check_metadata=True):
        columns = [create_nulls(max(length, _SHARED_NULL_COUNT), field.type) for field in schema]
        batch = pa.RecordBatch.from_arrays(columns, schema=schema)
        if length <= _SHARED_NULL_COUNT:
            _null_batches[names] = batch
    return batch.slice(0, length)


@cache
def _get_shared_nulls(data_type: pa.DataType) -> pa.Array:
    return pa.nulls(_SHARED_NULL_COUNT, data_type)
