"""Finds the rows of a CSV file that cannot be records, whatever their cells parse to."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftwire.agents.files.csv.table import CsvBlock, CsvTable
from driftwire.models.decoding.casts import Mask, to_mask
from driftwire.models.decoding.errors import InvalidRecordError, quote_value

# How spreadsheets label a summary row, in a few languages.
_SUMMARY_LABEL = (
    r"(?i)^\s*((grand |sub-?)?total[se]?|total général|sum(me|a)?|gesamt(summe|ergebnis)?|totaal|average|mean"
    r"|итого|合計|合计|总计)\s*:?\s*$"
)
_NAME_FIELDS = ("concepts", "text", "label", "predicted")  # in these, `Total` is an ordinary value
_SUBJECT_FIELDS = ("model", "corpus")  # in these too, unless the row's timestamp is empty
_ROUNDED_ID = r"^\d(\.\d+)?E\+\d+$"


def find_invalid_rows(
    table: CsvTable, block: CsvBlock, index_by_field: dict[str, Any]
) -> dict[int, InvalidRecordError]:
    """Return an error for each such row, by position."""
    errors = {}
    for position in _find_summary_rows(block, index_by_field):
        label = quote_value(next(filter(None, map(str.strip, block.get_cells(position))), ""))
        errors[position] = InvalidRecordError("shape", f"the row {label} is a total or a note, not a record")
    if "id" in index_by_field and pc.match_substring(ids := block.columns[index_by_field["id"]], "E+").true_count:
        for position in _find_matches(ids, _ROUNDED_ID):
            problem = f"the id {quote_value(ids[position].as_py())} has lost digits, so it may equal other ids"
            errors[position] = InvalidRecordError("field", f"{problem}: format the spreadsheet's column as text")
    for line_number, cells in block.long_rows.items():
        position = int(block.line_numbers.searchsorted(line_number))
        errors[position] = InvalidRecordError("shape", table.describe_extra_cells(cells))
    return errors


def _find_summary_rows(block: CsvBlock, index_by_field: dict[str, Any]) -> list[int]:
    """A summary row has a label in its first cell, and no timestamp."""
    first_field = next((field for field, index in index_by_field.items() if index == 0), None)
    if first_field in _NAME_FIELDS:
        return []
    if "timestamp" not in index_by_field:
        return [] if first_field in _SUBJECT_FIELDS else _find_matches(block.columns[0], _SUMMARY_LABEL)
    is_undated = _is_blank(block.columns[index_by_field["timestamp"]])
    if not is_undated.any():
        return []
    is_summary = to_mask(pc.match_substring_regex(block.columns[0], _SUMMARY_LABEL))
    if first_field in (None, "id", "title", *_SUBJECT_FIELDS):  # a single cell is a note, such as `(3 rows)`
        is_summary = is_summary | np.logical_and.reduce([_is_blank(column) for column in block.columns[1:]])
    return list(np.flatnonzero(is_undated & is_summary).tolist())


def _is_blank(cells: pa.Array) -> Mask:
    return to_mask(pc.equal(pc.ascii_trim_whitespace(cells), ""))


def _find_matches(cells: pa.Array, pattern: str) -> list[int]:
    return list(np.flatnonzero(to_mask(pc.match_substring_regex(cells, pattern))).tolist())
