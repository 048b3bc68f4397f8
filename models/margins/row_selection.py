"""Selects the rows of a batch that the kernel takes, and their order."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.models.batches import conform_batch, drop_null_columns
from driftwire.models.margins.registry import Registry
from driftwire.models.margins.state import NO_SLOT

# Grouping the rows by model keeps each one's state in the CPU cache. Measured: from these, that repays the copying.
MIN_GROUPED_MODEL_COUNT = 8
MIN_GROUPED_ROW_COUNT = 4000

_OUTPUT_COLUMNS = ("margin", "predicted", "label")


def select_rows(batch: pa.RecordBatch, registry: Registry) -> tuple[pa.RecordBatch, Sequence[int]]:
    """Return the rows to process, perhaps without their inputs, and the index of each in `batch`.

    Predictions that have only a text or an embedding are omitted. Each model's rows stay in their order.
    """
    indices = None
    if all(batch[name].null_count for name in _OUTPUT_COLUMNS):
        has_output = reduce(pc.or_, (batch[name].is_valid() for name in _OUTPUT_COLUMNS))
        if has_output.false_count:
            indices = np.flatnonzero(has_output.to_numpy(zero_copy_only=False))
    row_count = len(batch) if indices is None else len(indices)
    if registry.model_count >= MIN_GROUPED_MODEL_COUNT and row_count >= MIN_GROUPED_ROW_COUNT:
        slots = registry.find_model_slots(batch["model"] if indices is None else batch["model"].take(indices))
        # Models affect each other only by eviction, which needs more new ones than there are free slots.
        if np.count_nonzero(slots == NO_SLOT) <= registry.remaining_model_capacity:
            order = np.argsort(slots.astype(np.uint16), kind="stable")  # a radix sort; slots may share a group
            indices = order if indices is None else indices[order]
    if indices is None:
        return batch, range(len(batch))
    outputs = drop_null_columns(batch.drop_columns(["text", "embedding"]))
    return conform_batch(outputs.take(indices), batch.schema), indices.data
