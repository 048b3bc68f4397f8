"""Retains a version's first predictions while their reading is provisional, so that they can be read again."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.batches import PREDICTIONS, drop_null_columns
from driftwire.models.margins.metadata import VersionMetadata
from driftwire.models.margins.score_kinds.decision import EARLY_COUNT

_UNUSED_COLUMNS = ["model", "version", "text", "embedding", "irregularity", "source_key"]


def retain_rows(
    batch: pa.RecordBatch, rows: NDArray[np.void], indices: range, metadata_by_slot: Sequence[VersionMetadata]
) -> None:
    """Store those of the rows at `indices` that the kernel has marked."""
    slot_numbers = rows["retaining_slot"][indices.start : indices.stop]
    if not len(offsets := np.flatnonzero(slot_numbers)):
        return
    records = drop_null_columns(batch.drop_columns(_UNUSED_COLUMNS)).take(offsets + indices.start).to_pylist()
    for slot_number, record in zip(slot_numbers[offsets].tolist(), records, strict=True):
        early_rows = metadata_by_slot[slot_number - 1].early_rows
        early_rows.append({name: value for name, value in record.items() if value is not None})
        if len(early_rows) > EARLY_COUNT:
            early_rows.clear()


def build_batch(metadata: VersionMetadata) -> pa.RecordBatch:
    names = {"model": metadata.model, "version": metadata.version}
    return pa.RecordBatch.from_pylist([row | names for row in metadata.early_rows], PREDICTIONS)
