"""Finds each record field's CSV column, and selects its parsers."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from driftwire.agents.files import cells
from driftwire.agents.files.csv import columns
from driftwire.agents.files.csv.columns import ParsedColumn
from driftwire.agents.files.csv.conventions import CsvConventions
from driftwire.agents.files.csv.header import normalize_column_name
from driftwire.agents.files.csv.table import CsvBlock, CsvTable
from driftwire.models.batches import Stream
from driftwire.models.decoding.adapters.classifiers import SINGLE_SCORE_FIELDS
from driftwire.models.decoding.decoder import Decoder
from driftwire.models.decoding.limits import MAX_TEXT_LENGTH
from driftwire.models.decoding.records import SCORE_FIELDS

type ColumnIndex = int | dict[str, int]  # a field's column, or the column of each class's score

_NUMBER_FIELDS = ("margin", "variance", "squared_norm", *SINGLE_SCORE_FIELDS)
_CATEGORY_FIELDS = ("predicted", "label", "segment", "genre")


class FieldColumn(NamedTuple):
    """One field's cells in a block, and two parsers that give equal values."""

    cells: pa.Array  # strings, or a struct of strings with a member for each class
    parse_cell: Callable[[Any], Any]
    parse_column: Callable[[pa.Array], ParsedColumn]


class FieldParser:
    def __init__(self, decoder: Decoder, stream: Stream, conventions: CsvConventions) -> None:
        self._stream = stream
        self._known_classes = decoder.known_classes
        self._conventions = conventions

    def select_column(self, block: CsvBlock, field: str, index: ColumnIndex) -> FieldColumn:
        """Raises if the cells make the file's conventions ambiguous."""
        conventions = self._conventions
        number_format: dict[str, Any] = {"allow_decimal_comma": conventions.allow_decimal_comma}
        if isinstance(index, dict):
            members = [pc.utf8_trim_whitespace(block.columns[class_index]) for class_index in index.values()]
            for member in members:
                conventions.check_decimal_marks(member, block.line_numbers)
            return FieldColumn(
                pa.StructArray.from_arrays(members, list(index)),
                partial(cells.parse_class_scores, **number_format),
                partial(columns.parse_class_scores, **number_format),
            )
        if field == "text":  # it is neither stripped, nor missing if it is empty
            column = block.columns[index]
            if self._stream == "predictions" and pc.max(pc.binary_length(column)).as_py() > MAX_TEXT_LENGTH:
                column = pc.utf8_slice_codeunits(column, 0, MAX_TEXT_LENGTH)
            return FieldColumn(column, str, ParsedColumn)
        column = pc.utf8_trim_whitespace(block.columns[index])
        if field in _NUMBER_FIELDS:
            conventions.check_decimal_marks(column, block.line_numbers)
            parse_column = partial(columns.parse_numbers, **number_format)
            return FieldColumn(column, partial(cells.parse_number, **number_format), parse_column)
        if field in SCORE_FIELDS:
            parse_cell = partial(cells.parse_scores, separator=conventions.list_separator, **number_format)
            parse_column = partial(columns.parse_scores, parse_cell=parse_cell, **parse_cell.keywords)
            return FieldColumn(column, parse_cell, parse_column)
        if field == "concepts":
            conventions.detect_list_separator(column, block.line_numbers)
            parse_cell = partial(cells.parse_names, separator=conventions.list_separator or ";")
            parse_column = partial(columns.parse_name_lists, parse_cell=parse_cell, **parse_cell.keywords)
            return FieldColumn(column, parse_cell, parse_column)
        if field == "labels":  # they name the scores, and any other value is ignored
            parse_cell = partial(cells.try_parse_label_set, separator=conventions.list_separator or ";")
            return FieldColumn(column, parse_cell, partial(columns.parse_categories, parse_cell=parse_cell))
        if field in _CATEGORY_FIELDS:
            parse_category = lru_cache(partial(self._parse_category, field))
            return FieldColumn(column, parse_category, partial(columns.parse_categories, parse_cell=parse_category))
        if field == "embedding":
            separator = conventions.list_separator
            parse_cell = partial(cells.parse_embedding, separator=separator, **number_format)
            return FieldColumn(column, parse_cell, partial(columns.parse_embeddings, separator=separator))
        if field == "id" and pc.match_substring(column, ".0").true_count:  # pandas writes 17.0 beside a missing id
            column = pc.replace_substring_regex(column, r"^(-?\d+)\.0+$", r"\1")
        return FieldColumn(column, lambda cell: cell or None, columns.parse_texts)

    def _parse_category(self, field: str, cell: str) -> str | list[Any] | None:
        if cell in self._known_classes:
            return cell
        if not cell or (field == "label" and cell in cells.MISSING_VALUES):
            return None
        separator = self._conventions.list_separator
        if field == "label" and (names := cells.try_parse_label_set(cell, separator)) is not None:
            return names
        return cells.normalize_category(cell)


def find_column_indices(table: CsvTable, producer_names: dict[str, str]) -> dict[str, ColumnIndex]:
    """Return each field's column. Scores may instead have one for each class, named like `probabilities.spam`."""
    index_by_field: dict[str, ColumnIndex] = {}
    assigned_names: set[str] = set()
    # Fields that the `fields` setting maps are assigned first.
    for field in sorted(producer_names, key=lambda field: producer_names[field] == field):
        candidates = (normalize_column_name(producer_names[field]), field)
        name = next((candidate for candidate in candidates if candidate in table.normalized_names), None)
        if name is not None and name not in assigned_names:
            index_by_field[field] = table.normalized_names.index(name)
            assigned_names.add(name)
        elif field in SCORE_FIELDS and (index_by_class := _find_class_columns(table, field)):
            index_by_field[field] = index_by_class
    return index_by_field


def _find_class_columns(table: CsvTable, field: str) -> dict[str, int]:
    index_by_class = {}
    for index, name in enumerate(table.column_names):
        prefix, _, class_name = name.partition(".")
        if class_name and normalize_column_name(prefix) == field:
            index_by_class[class_name] = index
    return index_by_class
