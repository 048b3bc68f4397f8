"""Formats times, numbers and names for pages and the terminal."""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime

_MISSING_VALUE = "—"
_MAX_VALUE_LENGTH = 300  # characters; chosen by hand, to exceed the longest valid name


def format_datetime(time: datetime) -> str:
    """
    >>> format_datetime(datetime(2026, 3, 1, 9, 30)), format_datetime(datetime(2026, 3, 1))
    ('1 Mar 2026, 09:30', '1 Mar 2026')
    """
    return f"{time.day} {time:%b %Y, %H:%M}".removesuffix(", 00:00")


def format_minute(timestamp: str) -> str:
    """
    >>> format_minute("2026-03-01T09:30:59Z")
    '2026-03-01 09:30 UTC'
    """
    return f"{timestamp[:10]} {timestamp[11:16]} UTC"


def format_count(count: int, noun: str) -> str:
    """
    >>> format_count(1, "row"), format_count(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_number(value: object, format_spec: str = ".3g") -> str:
    """Return a dash if `value` is not a number."""
    return format(value, format_spec) if isinstance(value, int | float) else _MISSING_VALUE


def format_value(value: object) -> str:
    """Format a SQL or JSON value of any type. Long text is truncated.

    >>> [format_value(value) for value in (None, True, 12000, 1 / 3, "a", {"b": [1]})]
    ['—', 'true', '12,000', '0.333333', 'a', '{"b": [1]}']
    """
    match value:
        case None:
            return _MISSING_VALUE
        case datetime():
            return format_datetime(value)
        case int() if not isinstance(value, bool):
            return f"{value:,}"
        case float():
            return f"{value:g}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}…"


def format_list(items: Sequence[str], max_count: int) -> str:
    """
    >>> format_list(["a", "b"], 2), format_list(["a", "b", "c"], 2)
    ('a, b', 'a, b, ...')
    """
    return ", ".join(items[:max_count]) + (", ..." if len(items) > max_count else "")


def format_model_version(model: str, version: str) -> str:
    """
    >>> format_model_version("spam", "2"), format_model_version("spam", "")
    ('spam (version 2)', 'spam')
    """
    return f"{model} (version {version})" if version else model


def quote_names(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
