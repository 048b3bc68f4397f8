"""The buffers in which the batch kernel leaves its results for Python."""

import numpy as np

from driftwire.models.margins.categories import CATEGORY_COLUMNS
from driftwire.models.margins.windows import CLOSED_WINDOW

BUFFER_LENGTH = 128  # the kernel returns before the next record once either buffer has this many entries

_OVERFLOW_REASONS = ("too_many_classes", "too_many_segments", "too_many_genres")  # in the order of CATEGORY_COLUMNS
_OTHER_REASONS: tuple[str, ...] = ("late", "duplicate", "label_unscorable", "label_waiting", "label_past_horizon")
_OTHER_REASONS += ("label_not_sampled", "label_past_delay", "label_no_prediction")  # parts of `label_past_horizon`

# A class, segment or genre that has just been assigned a code. Python reads its name from the batch.
_NEW_CATEGORY = np.dtype([("slot", np.int64), ("column_index", np.int64), ("row_index", np.int64)], align=True)

KERNEL_OUTPUT = np.dtype(
    [
        ("overflow_counts", np.int64, len(_OVERFLOW_REASONS)),
        ("irregular_counts", [(reason, np.int64) for reason in _OTHER_REASONS]),
        ("window_count", np.int64),
        ("new_category_count", np.int64),
        ("new_categories", _NEW_CATEGORY, BUFFER_LENGTH + len(CATEGORY_COLUMNS)),
        ("windows", CLOSED_WINDOW, BUFFER_LENGTH),
    ],
    align=True,
)

type KernelOutput = np.void


def drain_counts(output: KernelOutput) -> dict[str, int]:
    """Return the nonzero counts of irregular records by reason, and reset them."""
    counts = (*output["overflow_counts"].tolist(), *output["irregular_counts"].item())
    if not any(counts):
        return {}
    output["overflow_counts"] = output["irregular_counts"] = 0
    return {reason: count for reason, count in zip(_OVERFLOW_REASONS + _OTHER_REASONS, counts, strict=True) if count}
