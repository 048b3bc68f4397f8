"""How a row type is stored in SQL, described without any SQL."""

from dataclasses import dataclass
from typing import Any, NamedTuple

Row = tuple[Any, ...]  # an instance of some `TableSpec.row_type`


class Deletion(NamedTuple):
    """Among rows, it removes those of one model or corpus that precede it or are already stored."""

    key_column: str
    key: str


@dataclass(frozen=True)
class TableSpec:
    name: str
    row_type: type  # a NamedTuple whose fields are the columns
    primary_key: tuple[str, ...]
    revision_columns: tuple[str, ...] = ()  # a row is replaced only if these, in order, are no lower; if none, never
    indexed_column: str | None = None
    expiry_column: str | None = None  # the event time by which the `retention` setting deletes rows
    subject_columns: tuple[str, ...] = ()  # of "model", "concept" and "corpus": the names that commands may target
