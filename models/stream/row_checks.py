"""Finds the rows and findings that SQL would refuse, while they can still be attributed to one key."""

import math
import typing
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from types import NoneType
from typing import Any

import msgspec

from driftwire.models.incidents.findings import Finding
from driftwire.models.tables import Row
from driftwire.models.times import EventTime, to_datetime

_MAX_INTEGER = 2**63 - 1


def check_rows(rows: Iterable[Row]) -> None:
    """Raise if any value does not fit its column."""
    rows_by_type: dict[type, list[Row]] = defaultdict(list)
    for row in rows:
        rows_by_type[type(row)].append(row)
    for row_type, typed_rows in rows_by_type.items():
        for column_type, values in zip(_get_column_types(row_type), zip(*typed_rows, strict=True), strict=True):
            _check_column(*column_type, values)


def check_finding(finding: Finding) -> None:
    msgspec.json.encode(finding)
    to_datetime(finding.time)
    to_datetime(finding.onset)


def _check_column(value_type: object, is_nullable: bool, values: Sequence[Any]) -> None:
    """Each operation also raises `TypeError` for None, or for a value of another type."""
    if is_nullable and not (values := [value for value in values if value is not None]):
        return
    if value_type is float:
        if any(map(math.isnan, values)) and not is_nullable:  # SQLite stores NaN as null
            raise ValueError("a required column has a NaN")
    elif value_type is int or value_type is bool:
        if max(map(abs, values)) > _MAX_INTEGER:
            raise OverflowError("an integer exceeds 64 bits")
    elif value_type is str:
        "".join(values).encode()
    elif value_type is EventTime:
        to_datetime(min(values))
        to_datetime(max(values))
    else:
        msgspec.json.encode(values)


@cache
def _get_column_types(row_type: type) -> list[tuple[object, bool]]:
    """Return each column's value type, and whether it is nullable."""
    annotations = typing.get_type_hints(row_type, include_extras=True).values()
    unions = [typing.get_args(each) if typing.get_origin(each) is typing.Union else (each,) for each in annotations]
    return [(next(each for each in members if each is not NoneType), NoneType in members) for members in unions]
