"""With thousands of models, each record's state is out of the CPU cache, so the kernel prefetches it.

This changes no result. A field that is missing here only costs a cache miss.
"""

from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from driftwire.models.margins.state import VersionArrays
from driftwire.models.runtime.intrinsics import prefetch
from driftwire.models.runtime.jit import jit_internal

_CACHE_LINE_BYTES = 64

# What nearly every prediction accesses: an array, and the first and last of some adjacent fields.
_HOT_FIELDS = (
    ("header", "key", "score_kind.count"),
    ("recent", "count", "latest_scores"),
    ("category_keys", "classes[0]", "classes[0]"),
    ("baseline", "mean", "long_run_variance.block_sums[0]"),
    ("baseline", "pending.count", "pending.class_counts[0]"),
    ("patterns", "offsets", "batch_jobs.background_sums"),
    ("patterns", "seasonality.offsets", "seasonality.offsets"),
    ("calibration", "bin_offset", "bin_offset"),
    ("incident", "is_open", "is_open"),
    ("detectors.selection", "detector", "peak_evidence"),
    ("detectors.cusum", "optional_field_count", "projections"),
    ("detectors.a_distance", "window_length", "count_differences[0]"),
    ("detectors.a_distance", "edges[0]", "edges[0]"),
)

_PREFETCH_TARGET = np.dtype([("first_address", np.int64), ("stride", np.int64)], align=True)
type PrefetchPlan = NDArray[np.void]


def create_prefetch_plan(arrays: VersionArrays) -> PrefetchPlan:
    """Return an address in each hot cache line of slot 0, and its stride. It is valid until the arrays grow."""
    addresses, strides = [], []
    for array_path, first_field, last_field in _HOT_FIELDS:
        array = attrgetter(array_path)(arrays)
        start, _ = _get_byte_range(array.dtype, first_field)
        _, end = _get_byte_range(array.dtype, last_field)
        last_word = end - np.dtype(np.int64).itemsize  # slots are aligned to words, not to cache lines
        for offset in (*range(start, last_word, _CACHE_LINE_BYTES), max(start, last_word)):
            addresses.append(array.ctypes.data + offset)
            strides.append(array.itemsize)
    plan = np.zeros(len(addresses), _PREFETCH_TARGET)
    plan["first_address"] = addresses
    plan["stride"] = strides
    return plan


def _get_byte_range(dtype: np.dtype[np.void], path: str) -> tuple[int, int]:
    """A `path` that ends in "[0]" selects the first element or row of an array field."""
    start = 0
    for name in path.removesuffix("[0]").split("."):
        assert dtype.fields is not None
        dtype, offset = dtype.fields[name][:2]
        start += offset
    return start, start + (dtype.itemsize // dtype.shape[0] if path.endswith("[0]") else dtype.itemsize)


@jit_internal
def prefetch_version(plan: PrefetchPlan, slot: int) -> None:
    for index in range(len(plan)):
        prefetch(plan[index]["first_address"] + plan[index]["stride"] * slot)
