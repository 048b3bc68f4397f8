"""The loop over one version's rows. It returns whenever Python has work to do."""

import math

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.columns import KernelInput
from driftwire.models.inputs.embeddings import history as embedding_history
from driftwire.models.inputs.records import RecordArrays, add_record
from driftwire.models.inputs.text import history as text_history
from driftwire.models.inputs.text import layout as text_layout
from driftwire.models.margins.detectors.threshold import ARRIVAL_RATE, INTERVAL, update_threshold
from driftwire.models.runtime.jit import jit_kernel

# These are chosen by hand.
WINDOW_LENGTH = 250
_THRESHOLD_PERIOD = 50  # records between updates of the threshold

WINDOW = np.dtype(
    [
        ("start_time", np.int64),
        ("count", np.int64),
        ("duplicate_count", np.int64),
        ("evidence", np.float64),
        ("text", text_layout.WINDOW),
        ("embedding", embedding_history.WINDOW),
    ],
    align=True,
)
VERSION_HEADER = np.dtype(
    [
        ("record_count", np.int64),  # while a record is added, its number
        ("reference_count", np.int64),  # the first records, which came from the reference
        ("window_count", np.int64),
        ("first_time", np.int64),
        ("max_time", np.int64),
        ("text_count", np.int64),
        ("embedding_count", np.int64),
        ("review_number", np.int64),  # the `record_count` at which the tracked changes are next reviewed
        ("interval", INTERVAL),
        ("rate", ARRIVAL_RATE),
        ("log_run_length", np.float64),
        ("penalty", np.float64),  # added to the threshold on a stream that has many passing changes
        ("threshold", np.float64),
        ("window", WINDOW),
    ],
    align=True,
)


@jit_kernel
def process_rows(
    batch: KernelInput,
    indices: NDArray[np.int64],
    headers: NDArray[np.void],
    records: RecordArrays,
    text: text_layout.TextArrays | None,
    embedding: embedding_history.EmbeddingArrays | None,
) -> tuple[int, int, bool]:
    """Return the number of `indices` processed, the input-only ones that repeat an id, and whether Python has work.

    The code for an argument that is None is not compiled. Arrays must have capacity for `len(indices)` entries.
    """
    header, repeat_count = headers[0], 0
    window = header["window"]
    for position in range(len(indices)):
        if text is not None:  # noqa: SIM102 (Numba prunes only a plain test)
            if not text_history.has_capacity(text):
                return position, repeat_count, False
        index = indices[position]
        row = batch.rows[index]
        if not add_record(records, batch, index, header["record_count"]):
            repeat_count += row["is_input_only"]
            continue

        is_first = header["text_count"] + header["embedding_count"] == 0
        header["first_time"] = row["time"] if is_first else header["first_time"]
        header["max_time"] = row["time"] if is_first else max(header["max_time"], row["time"])
        header["text_count"] += row["has_text"]
        header["embedding_count"] += row["has_embedding"]
        window["start_time"] = window["start_time"] if window["count"] else header["max_time"]
        if is_first or header["record_count"] % _THRESHOLD_PERIOD == 0:
            header["log_run_length"] = update_threshold(
                header["rate"], header["interval"], header["max_time"], header["record_count"] + 1
            )
        shared_budget = math.log(2) * (header["text_count"] > 0 and header["embedding_count"] > 0)
        header["threshold"] = header["log_run_length"] + header["penalty"] + shared_budget

        is_duplicate, actions = False, 0
        if text is not None:  # noqa: SIM102
            if row["has_text"]:
                offsets, data = batch.texts
                start, end = np.int64(offsets[index]), np.int64(offsets[index + 1])
                is_duplicate = text_history.add_text(text, data, start, end, header, window["text"])  # type: ignore[arg-type]
                actions |= text.headers[0]["actions"]
                window["evidence"] = max(window["evidence"], text.headers[0]["shift"]["evidence"])
        if embedding is not None:  # noqa: SIM102
            if row["has_embedding"]:
                is_duplicate |= embedding_history.add_embedding(
                    embedding, index, header, window["embedding"], is_duplicate
                )
                actions |= embedding.headers[0]["actions"]
                window["evidence"] = max(window["evidence"], embedding.headers[0]["shift"]["evidence"])

        header["record_count"] += 1
        window["count"] += 1
        window["duplicate_count"] += is_duplicate
        if actions or window["count"] == WINDOW_LENGTH or header["record_count"] == header["review_number"]:
            return position + 1, repeat_count, True
    return len(indices), repeat_count, False
