"""The ids of the latest predictions that raised a version's evidence, which an incident lists as examples."""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.runtime.jit import jit_internal

_EXAMPLE_COUNT = 4
_MAX_ID_BYTES = 80  # a longer id is skipped

_EXAMPLE = np.dtype(
    [("prediction_number", np.int64), ("id_length", np.int64), ("id_bytes", np.uint8, _MAX_ID_BYTES)], align=True
)
EXAMPLES = np.dtype([("count", np.int64), ("buffer", _EXAMPLE, _EXAMPLE_COUNT)], align=True)

type Examples = np.void


@jit_internal
def add_example(examples: Examples, prediction_number: int, data: NDArray[np.uint8], start: int, end: int) -> None:
    """Store the id `data[start:end]` over the oldest example. Predictions are numbered from one."""
    if end - start <= _MAX_ID_BYTES:
        example = examples["buffer"][examples["count"] % _EXAMPLE_COUNT]
        example["prediction_number"] = prediction_number
        example["id_length"] = end - start
        for index in range(end - start):
            example["id_bytes"][index] = data[start + index]
        examples["count"] += 1


def get_example_ids(examples: Examples, after_number: int) -> list[str]:
    """Return the ids of the examples that follow prediction `after_number`, newest first."""
    newest_first = sorted(examples["buffer"], key=lambda example: -example["prediction_number"])
    return [
        example["id_bytes"][: example["id_length"]].tobytes().decode()
        for example in newest_first
        if example["prediction_number"] > after_number
    ]


def clear_examples(examples: Examples) -> None:
    examples["buffer"]["prediction_number"] = 0
