"""Selects the rows of an export from a pool of records.

An incident's most affected records would bias an estimate of accuracy, so its export has two parts. The first is
ranked, and is marked with the incident's id. The second is a random sample, in random order, which any number of
labels from its start leaves random.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.agents.export import ranking
from driftwire.agents.export.pool import Pool
from driftwire.agents.report.queries import StoredRow
from driftwire.models.decoding.exported_rows import RANDOM_PREFIX, SAMPLE_FIELD, format_model_output
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.score_kinds.decision import MULTI_LABEL
from driftwire.models.margins.score_kinds.outputs import read_outputs
from driftwire.models.times import format_time

_MARGIN_DECIMALS = 4


class Selection(NamedTuple):
    columns: dict[str, list[Any]]
    affected_count: int  # the leading rows; the others are a random sample


def select_random_predictions(pool: Pool, sample_name: str, limit: int, options: MarginOptions) -> Selection:
    indices = np.arange(min(limit, len(pool.records)))
    samples = [f"{RANDOM_PREFIX}-{sample_name}"] * len(indices)
    return Selection(_build_prediction_columns(pool, indices, samples, options), 0)


def select_predictions(pool: Pool, incident: StoredRow, limit: int, options: MarginOptions) -> Selection:
    """Only an incident whose period reaches the present gets a random sample, since the estimate is of the present."""
    records, explanation = pool.records, incident.explanation
    is_current = not incident.resolved and explanation.get("change") != "vanished_topic"
    random_count = min(limit, len(records)) // 2 if is_current else 0
    affected_count = limit - random_count
    if incident.kind == "input":
        scores = ranking.score_inputs(records, explanation)
        share = max(explanation["share"], explanation["share_before"])
        affected_count = min(affected_count, math.ceil(share * (len(records) - random_count)) or 1)
    else:
        scores = ranking.score_outputs(records, read_outputs(records, options), explanation)
    affected = random_count + np.argsort(-scores[random_count:], kind="stable")[:affected_count]
    samples = [incident.id] * len(affected) + [f"{RANDOM_PREFIX}-{incident.id}"] * random_count
    indices = np.r_[affected, np.arange(random_count)]
    return Selection(_build_prediction_columns(pool, indices, samples, options), len(affected))


def select_documents(pool: Pool, incident: StoredRow, limit: int) -> Selection:
    scores = ranking.score_documents(pool.records, incident.explanation)
    records = pool.records.take(np.argsort(-scores, kind="stable")[:limit])
    columns = {name: records[name].to_pylist() for name in ("title", "concepts", "url", "id", "corpus")}
    return Selection(_complete_columns(columns, records, pool), len(records))


def _build_prediction_columns(
    pool: Pool, indices: Any, samples: list[str], options: MarginOptions
) -> dict[str, list[Any]]:
    classes: list[str | None] = [None] * len(pool.records)
    margins: list[float | None] = [None] * len(pool.records)
    versions = pool.records["version"].fill_null("")
    for version in pc.unique(versions):  # each has its own meaning of scores
        version_indices = pc.indices_nonzero(pc.equal(versions, version))
        outputs = read_outputs(pool.records.take(version_indices), options)
        is_multi_label = outputs.context.score_kind == MULTI_LABEL
        rows = zip(version_indices.to_pylist(), outputs.classes.to_pylist(), outputs.margins.tolist(), strict=True)
        for index, name, margin in rows:
            classes[index] = name and format_model_output(name, is_multi_label=is_multi_label)
            margins[index] = None if math.isnan(margin) else round(margin, _MARGIN_DECIMALS)
    records = pool.records.take(indices)
    columns = {
        "text": records["text"].to_pylist(),
        "model_output": [classes[index] for index in indices],
        "margin": [margins[index] for index in indices],
        SAMPLE_FIELD: samples,
        **{name: records[name].to_pylist() for name in ("id", "model", "version", "segment", "genre")},
    }
    return _complete_columns(columns, records, pool)


def _complete_columns(columns: dict[str, list[Any]], records: pa.RecordBatch, pool: Pool) -> dict[str, list[Any]]:
    """Add the columns that all exports have, and drop those without a value.

    A label keeps its prediction's timestamp, so that it is never too late for it, and moves no clock.
    """
    if pool.is_dated:
        columns["timestamp"] = list(map(format_time, records["time"].to_pylist()))
    used_columns = {name: values for name, values in columns.items() if values.count(None) < len(values)}
    return {"rank": list(range(1, len(records) + 1)), "label": [None] * len(records), **used_columns}
