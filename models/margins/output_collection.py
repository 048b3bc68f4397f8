"""Converts what the kernel has buffered to rows and names."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.faults import isolate_faults
from driftwire.models.margins.categories import CATEGORY_COLUMNS
from driftwire.models.margins.columns import InputRow
from driftwire.models.margins.components import Components
from driftwire.models.margins.score_kinds.reading import get_class_name
from driftwire.models.margins.windows import build_window_rows
from driftwire.models.monitor import MonitorResults
from driftwire.models.tables import Row


def drain_statuses(components: Components) -> list[Row]:
    registry = components.registry
    has_new_status = registry.versions.header["has_new_status"]
    slots = np.flatnonzero(has_new_status)
    has_new_status[slots] = False
    return _build_rows(
        lambda part: registry.build_status_rows(part.tolist()),
        slots,
        lambda slot: (registry.metadata[slot].model, None),
    )


def collect_windows(components: Components, results: MonitorResults) -> None:
    if window_count := components.output["window_count"]:
        windows = components.output["windows"][:window_count]
        metadata = components.registry.metadata
        results.rows += _build_rows(
            lambda part: build_window_rows(part, metadata),
            windows,
            lambda window: (metadata[window["slot"]].model, int(window["ended"])),
        )
        windows.view(np.uint8).fill(0)
        components.output["window_count"] = 0


def collect_category_names(components: Components, batch: pa.RecordBatch, rows: NDArray[np.void]) -> None:
    if not components.output["new_category_count"]:
        return
    for category in components.output["new_categories"][: components.output["new_category_count"]]:
        metadata = components.registry.metadata[category["slot"]]
        column, index = CATEGORY_COLUMNS[category["column_index"]], int(category["row_index"])
        name = batch[column][index].as_py()
        if column == "predicted":
            name = get_row_class_name(components, int(category["slot"]), name, rows[index])
        metadata.get_category_names(column).append(name)
    components.output["new_category_count"] = 0


def get_row_class_name(components: Components, slot: int, sent_name: str | None, row: InputRow) -> str:
    registry = components.registry
    options = registry.get_options(registry.metadata[slot].model)
    return get_class_name(registry.versions.header["score_kind"][slot], options, row, sent_name)


def _build_rows(
    build: Callable[[Any], Sequence[Row]], items: NDArray[Any], locate: Callable[[Any], tuple[str, int | None]]
) -> list[Row]:
    """Return `build(items)`. If it raises, build each item alone, under the model and time that `locate` gives."""
    try:
        return list(build(items))
    except Exception:
        rows: list[Row] = []
        for index, item in enumerate(items):
            with isolate_faults(*locate(item)):
                rows += build(items[index : index + 1])
        return rows
