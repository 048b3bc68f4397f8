"""Divides a batch by model or corpus."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def group_rows(keys: pa.Array) -> dict[str, NDArray[np.int64]]:
    """Return the ascending row indices of each distinct key, in order of first appearance."""
    encoded = keys.dictionary_encode()
    codes = encoded.indices.to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(encoded.dictionary.to_pylist(), groups, strict=False))  # an empty array gives one empty group


def exclude_keys(batch: pa.RecordBatch, key_column: str, keys: list[str]) -> pa.RecordBatch:
    return batch.filter(pc.invert(pc.is_in(batch[key_column], pa.array(keys, pa.string()))))
