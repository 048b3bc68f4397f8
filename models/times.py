"""Event time, which is whole microseconds since 1970 in UTC, and durations."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

from driftwire.models.errors import DriftwireError

EventTime = Annotated[int, "event time"]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 365 * DAY
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECONDS_BY_UNIT = {"ms": SECOND // 1000, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "y": YEAR}
_MAX_DURATION = 1000 * YEAR  # so that a time plus a duration is still a date


def to_datetime(time: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(time))


def from_datetime(value: datetime) -> int:
    """A `value` without a time zone is in UTC."""
    return (value.replace(tzinfo=value.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1)


def format_time(time: int) -> str:
    return to_datetime(time).isoformat().replace("+00:00", "Z")


class Duration(int):
    """A length of time in microseconds. Settings of this type are written like `30d`."""

    @classmethod
    def parse(cls, text: str) -> Duration:
        match = re.fullmatch(r"(\d+\.?\d*) ?(ms|[smhdwy])", text.strip())
        if not match and text.strip() != "0":
            raise DriftwireError(f"{text!r} is not a span of time: write a number and a unit, like 90s, 15m, 7d or 1y")
        microseconds = float(match[1]) * _MICROSECONDS_BY_UNIT[match[2]] if match else 0
        if microseconds > _MAX_DURATION:
            raise DriftwireError(f"{text!r} is longer than the limit of {_MAX_DURATION // YEAR}y")
        return cls(round(microseconds))

    @property
    def seconds(self) -> float:
        return self / SECOND

    def __str__(self) -> str:
        """
        >>> str(Duration.parse("1234567s"))
        '1234567s'
        """
        unit = next((unit for unit in "ydhms" if self and self % _MICROSECONDS_BY_UNIT[unit] == 0), "ms")
        return f"{self / _MICROSECONDS_BY_UNIT[unit]:.15g}{unit}"
