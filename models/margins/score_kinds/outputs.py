"""Gives the class and the confidence of each prediction as the monitor reads them, outside a running monitor."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.batches import LABEL_SEPARATOR
from driftwire.models.decoding.label_sets import format_label_set
from driftwire.models.margins.columns import convert_batch
from driftwire.models.margins.labels.scoring import ClassContext
from driftwire.models.margins.labels.spellings import EMPTY_SET_KEY
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.score_kinds.decision import DECISION_COUNT, MULTI_LABEL
from driftwire.models.margins.score_kinds.hints import convert_scores
from driftwire.models.margins.score_kinds.reading import get_class_name, read_prediction
from driftwire.models.margins.settings import create_settings
from driftwire.models.margins.state import VersionArrays, create_version_arrays, get_version_in_kernel
from driftwire.models.runtime.jit import jit_kernel


class Outputs(NamedTuple):
    """Each array has an item for each prediction."""

    classes: pa.Array  # null without an output; for a multi-label version, sets in the form of the column `label`
    margins: NDArray[np.float64]  # absolute; NaN without a score
    labels: pa.Array  # that came with the predictions
    context: ClassContext


def read_outputs(batch: pa.RecordBatch, options: MarginOptions) -> Outputs:
    """`batch` holds predictions of one version. The first of them decide what its scores mean."""
    rows = convert_batch(batch).rows
    convert_scores(batch, rows)
    indices, sent_label_keys = np.flatnonzero(~rows["is_label"]), rows["label"].copy()
    arrays = create_version_arrays([options])
    arrays.settings[0] = create_settings(options, alarms_enabled=False)
    _read_rows(arrays, rows.copy(), indices[:DECISION_COUNT])
    _read_rows(arrays, rows, indices)

    state = arrays.header["score_kind"][0]
    sent_names, labels = batch["predicted"].to_pylist(), batch["label"].to_pylist()
    score_names, score_values = batch["score_names"].to_pylist(), batch["score_values"].to_pylist()
    names: list[str | None] = [None] * len(batch)
    for index in indices.tolist():
        row = rows[index]
        if state["kind"] == MULTI_LABEL and score_values[index]:
            scores = zip(score_names[index], score_values[index], strict=True)
            names[index] = format_label_set([name for name, score in scores if score > 1 / 2], ())
        elif row["predicted"] == EMPTY_SET_KEY:
            names[index] = LABEL_SEPARATOR
        else:
            names[index] = get_class_name(state, options, row, sent_names[index])
        if row["label"] != sent_label_keys[index]:  # the class that came beside its score is the true one
            labels[index] = sent_names[index]
    context = ClassContext(options.classes, list(filter(None, dict.fromkeys(names))), int(state["kind"]))
    return Outputs(pa.array(names, pa.string()), np.abs(rows["margin"]), pa.array(labels, pa.string()), context)


@jit_kernel
def _read_rows(arrays: VersionArrays, rows: NDArray[np.void], indices: NDArray[np.int64]) -> None:
    for index in indices:
        read_prediction(get_version_in_kernel(arrays, 0), 0, rows[index])
