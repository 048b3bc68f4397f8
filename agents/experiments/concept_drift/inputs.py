"""Reads the documents and the signal for `evaluate concepts`."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from driftwire.agents.batch.inputs import RejectionSummary, create_progress_bar, read_inputs
from driftwire.agents.files.csv.header import format_column_names
from driftwire.agents.files.rows import read_rows
from driftwire.agents.settings import Settings
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.batches import concat_batches, sort_by_time
from driftwire.models.decoding import timestamps
from driftwire.models.decoding.errors import quote_value
from driftwire.models.errors import DriftwireError
from driftwire.models.experiments.concept_drift.signal import SignalRow

type _NumberedRow = tuple[int, dict[str, object]]  # a line number and its row

_COUNT_COLUMNS = ("count", "edits", "edit_count")  # in order of preference
_NUMBER_PATTERN = re.compile(r"-?\d+(\.\d*)?([eE][-+]?\d+)?")
_MONTH_PATTERN = re.compile(r"\d{4}-\d\d")
_MAX_EDIT_COUNT = 1e15  # float64 represents every integer below this exactly
_MIN_AGGREGATED_DENSITY = 0.75  # rows per (concept, time) combination that imply aggregated data; chosen by hand
_MAX_LISTED_CORPORA = 10


def read_documents(path: Path, settings: Settings, corpus: str | None) -> tuple[pa.RecordBatch, list[str]]:
    """Return one corpus, sorted by time and deduplicated by id, and warnings about the documents that were dropped."""
    batches, rejected = [], RejectionSummary()
    with create_progress_bar() as progress:
        for chunk in read_inputs({"documents": path}, settings, progress):
            batches.append(chunk.decoded.batch)
            rejected.add(chunk.rejected)
    warnings = [f"Rejected documents: {rejected.count:,}. The first, at {rejected.first}"] if rejected.count else []
    if not any(len(batch) for batch in batches):
        raise DriftwireError(". ".join([f"{path} holds no documents", *warnings]))

    documents = _select_corpus(path, sort_by_time(concat_batches(batches)), corpus)
    _, first_rows = np.unique(documents["id"].dictionary_encode().indices, return_index=True)
    if duplicate_count := len(documents) - len(first_rows):
        warnings.append(f"Documents with a repeated id, counted once: {duplicate_count:,}")
        documents = documents.take(first_rows)
    return documents, warnings


def read_signal(path: Path) -> list[SignalRow]:
    table = read_rows(path, ("concept", "timestamp"))
    rows = [(line, {name.replace("-", "_"): cell for name, cell in row.items()}) for line, row in table]
    if not rows:
        raise DriftwireError(f"{path} holds no rows of a signal")
    first_line, first_row = rows[0]
    if not {"concept", "timestamp"} <= first_row.keys():
        columns = format_column_names(first_row)
        raise DriftwireError(
            f"{path}, line {first_line}: a signal needs the columns concept and timestamp, but has {columns}"
        )
    count_column = next((name for name in _COUNT_COLUMNS if any(name in row for _, row in rows)), None)

    signal_rows = []
    for (line, row), time in zip(rows, _parse_times(path, rows), strict=True):
        concept = _get_text(row, "concept")
        if not concept:
            raise DriftwireError(f"{path}, line {line}: the concept is missing")
        count = _get_text(row, count_column) if count_column else "1"
        if not (_NUMBER_PATTERN.fullmatch(count) and abs(float(count)) < _MAX_EDIT_COUNT):
            raise DriftwireError(
                f"{path}, line {line}: the {count_column} {quote_value(count)} is not a plain number, like 1200"
            )
        concept_type = _get_text(row, "concept_type") or None
        edit_type = _get_text(row, "edit_type") or None
        signal_rows.append(SignalRow(concept, time, float(count), concept_type, edit_type))
    if count_column is None:
        _check_not_aggregated(path, signal_rows)
    return signal_rows


def _select_corpus(path: Path, documents: pa.RecordBatch, corpus: str | None) -> pa.RecordBatch:
    corpora = documents["corpus"].dictionary_encode()
    names = corpora.dictionary.to_pylist()
    if corpus not in names and (corpus is not None or len(names) > 1):
        choices = ", ".join(map(quote_value, names[:_MAX_LISTED_CORPORA]))
        raise DriftwireError(f"give --corpus one of the corpora in {path}: {choices}")
    return documents.filter(corpora.indices.to_numpy() == names.index(corpus)) if len(names) > 1 else documents


def _parse_times(path: Path, rows: list[_NumberedRow]) -> list[int]:
    """A month such as `2018-07` is parsed as its first day."""
    texts = [_get_text(row, "timestamp") for _, row in rows]
    texts = [f"{text}-01" if _MONTH_PATTERN.fullmatch(text) else text for text in texts]
    times = timestamps.parse_timestamps(texts)
    for index in timestamps.find_invalid_times(times, get_current_time()):
        line, _ = rows[index]
        raise DriftwireError(
            f"{path}, line {line}: {timestamps.create_timestamp_error(texts[index], times[index]).reason}"
        )
    return list(times.tolist())


def _check_not_aggregated(path: Path, rows: list[SignalRow]) -> None:
    """One row for each concept and period implies aggregated counts, in a column whose name was not recognised."""
    time_count = len({row.time for row in rows})
    concept_count = len({row.concept for row in rows})
    is_dense = concept_count > 1 and len(rows) > _MIN_AGGREGATED_DENSITY * time_count * concept_count
    if is_dense and len(set(rows)) == len(rows):
        raise DriftwireError(f"{path} has one row for each concept and period, but no column named count")


def _get_text(row: dict[str, object], column: str) -> str:
    cell = row.get(column)
    return "" if cell is None else str(cell).strip()
