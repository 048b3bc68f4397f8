"""Parses timestamps, which are ISO 8601 text or epoch numbers, into microseconds since 1970."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftwire.models.decoding.errors import InvalidRecordError, quote_value
from driftwire.models.times import DAY, SECOND, format_time, from_datetime

type Times = NDArray[np.int64]

INVALID_TIME = np.iinfo(np.int64).min
MIN_TIME = from_datetime(datetime(1000, 1, 1))  # earlier dates are placeholders, like Go's year 1
MAX_TIME = from_datetime(datetime(8000, 1, 1))  # adding the longest duration, 1,000 years, must give a valid date
MAX_FUTURE_SKEW = DAY  # exceeds any error from a wrong time zone
SATURATED_TIME = 10**18  # larger magnitudes are clipped to this, which is invalid but fits in int64

# Seconds, milliseconds, microseconds, nanoseconds: each unit starts where the previous one would mean the year 5138.
_EPOCH_UNIT_THRESHOLDS = np.array([1e11, 1e14, 1e17])
_EPOCH_UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)
_MICROSECONDS_PER_EPOCH_UNIT = SECOND / np.array(_EPOCH_UNITS_PER_SECOND)
_EPOCH_UNIT_THRESHOLD_LIST = [int(threshold) for threshold in _EPOCH_UNIT_THRESHOLDS]  # for exact scalar arithmetic
_EPOCH_TEXT = re.compile(r"-?\d{9,19}(\.\d*)?", re.ASCII)  # shorter ones may be dates, or a spreadsheet's day counts
_ARROW_ISO_FORMAT = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:]+(\.(?P<fraction>\d+))?(?P<zone>Z|[+-][\d:]+)?)?")
_MICROSECOND_DIGITS = 6
NANOSECONDS_PER_MICROSECOND = 1000
_MAX_SCALAR_PARSE_COUNT = 24  # chosen by hand: up to this many values, Python is faster than starting an Arrow cast
_SPLIT_COUNT = 16  # chosen by hand: the parts into which a sequence is split after Arrow fails on it


class Microseconds(int):
    """A time from the transport, whose unit is known and must not be inferred from its magnitude."""


def parse_timestamps(values: Sequence[object]) -> Times:
    """Return microseconds since 1970, or INVALID_TIME for a value that cannot be parsed.

    >>> parse_timestamps(["2026-03-01T09:00:00Z", "2026-03-01 09:00", 1772355600.0, 1772355600000.0]).tolist()
    [1772355600000000, 1772355600000000, 1772355600000000, 1772355600000000]
    """
    distinct_types = set(map(type, values))
    if distinct_types == {float}:
        return convert_epoch_numbers(np.fromiter(values, np.float64, len(values)))
    if distinct_types == {str}:
        return _parse_texts(values)  # type: ignore[arg-type]
    if distinct_types <= {Microseconds}:
        return np.fromiter(values, np.int64, len(values))
    times = np.empty(len(values), np.int64)
    objects = np.fromiter(values, object, len(values))
    types = np.fromiter(map(type, values), object, len(values))
    for value_type in distinct_types:
        has_type = types == np.array(value_type)
        times[has_type] = parse_timestamps(objects[has_type].tolist())
    return times


def parse_text_column(column: pa.Array) -> Times:
    """Like `parse_timestamps`, for an Arrow string array without nulls."""
    if len(column) and _EPOCH_TEXT.fullmatch(column[0].as_py()) and _are_epoch_texts(column):
        return convert_epoch_numbers(column.cast(pa.float64()).to_numpy())
    times = _cast_iso_texts(column, column[0].as_py()) if len(column) else None
    return parse_timestamps(column.to_pylist()) if times is None else times


def convert_epoch_numbers(numbers: NDArray[np.float64]) -> Times:
    """The magnitude of each finite number determines its unit."""
    scales = _MICROSECONDS_PER_EPOCH_UNIT[_EPOCH_UNIT_THRESHOLDS.searchsorted(np.abs(numbers), "right")]
    return np.asarray(np.rint((numbers * scales).clip(-SATURATED_TIME, SATURATED_TIME)), np.int64)


def convert_record_timestamp(timestamp: int | None) -> int | None:
    """Kafka specifies milliseconds, but producers also set other units. Zero or less means that none was set.

    >>> [convert_record_timestamp(timestamp) for timestamp in (1772355600, 1772355600000, 0)]
    [1772355600000000, 1772355600000000, None]
    """
    if timestamp is None or timestamp <= 0:
        return None
    return timestamp * SECOND // _EPOCH_UNITS_PER_SECOND[bisect_right(_EPOCH_UNIT_THRESHOLD_LIST, timestamp)]


def convert_record_timestamps(timestamps: NDArray[np.int64], default_time: int) -> Times:
    """The vectorized `convert_record_timestamp`. `default_time` replaces None."""
    units = np.array(_EPOCH_UNITS_PER_SECOND)[np.searchsorted(_EPOCH_UNIT_THRESHOLD_LIST, timestamps, "right")]
    seconds, fractions = np.divmod(timestamps, units)
    return np.where(timestamps > 0, seconds * SECOND + fractions * SECOND // units, default_time)


def find_invalid_times(times: Times, now: int) -> list[int]:
    return list(np.flatnonzero((times < MIN_TIME) | (times > now + MAX_FUTURE_SKEW)).tolist())


def create_timestamp_error(value: object, time: int) -> InvalidRecordError:
    """Explain why `find_invalid_times` listed `time`, which was parsed from `value`."""
    if time == INVALID_TIME:
        advice = "write ISO 8601, like 2026-03-01T09:00:00Z, or epoch seconds or milliseconds"
        return InvalidRecordError("timestamp", f"cannot read the timestamp {quote_value(value)}: {advice}")
    if time < MIN_TIME:
        min_date = format_time(MIN_TIME).partition("T")[0]
        return InvalidRecordError("timestamp", f"the timestamp {quote_value(value)} is before the limit of {min_date}")
    return InvalidRecordError(
        "future", f"the timestamp {quote_value(value)} is in the future, by more than the limit of one day"
    )


def _are_epoch_texts(column: pa.Array) -> bool:
    """`column[0]` is one. Comparing lengths with it is several times faster than the regular expression."""
    lengths = pc.binary_length(column)
    if pc.ascii_is_decimal(column).false_count or pc.not_equal(lengths, lengths[0]).true_count:
        return not pc.match_substring_regex(column, f"^{_EPOCH_TEXT.pattern}$").false_count
    return True


def _parse_texts(texts: Sequence[str]) -> Times:
    """Arrow parses texts of one format at once. On failure they are split, so an outlier slows only its part."""
    if len(texts) <= _MAX_SCALAR_PARSE_COUNT:
        return np.array([_parse_text(text) for text in texts], np.int64)
    if all(map(_EPOCH_TEXT.fullmatch, texts)):
        return convert_epoch_numbers(np.fromiter(map(float, texts), np.float64, len(texts)))
    if (times := _cast_iso_texts(texts, texts[0])) is not None:
        return times
    part_size = max(_MAX_SCALAR_PARSE_COUNT, len(texts) // _SPLIT_COUNT + 1)
    return np.concatenate([_parse_texts(texts[start : start + part_size]) for start in range(0, len(texts), part_size)])


def _cast_iso_texts(texts: Sequence[str] | pa.Array, first_text: str) -> Times | None:
    """Return None unless Arrow can parse all `texts` in the format of the first."""
    match = _ARROW_ISO_FORMAT.fullmatch(first_text)
    if not match:
        return None
    has_nanoseconds = len(match["fraction"] or "") > _MICROSECOND_DIGITS
    timestamp_type = pa.timestamp("ns" if has_nanoseconds else "us", "UTC" if match["zone"] else None)
    column = texts if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    try:
        times: Times = column.cast(timestamp_type).view(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if has_nanoseconds:
        times = times // NANOSECONDS_PER_MICROSECOND
    return times if times.min() >= MIN_TIME else None  # Arrow accepts the year zero, but Python does not


def _parse_text(text: str) -> int:
    text = text.strip().upper().removesuffix(" UTC").replace("/", "-", 2)
    if _EPOCH_TEXT.fullmatch(text):
        return int(convert_epoch_numbers(np.array([float(text)]))[0])
    try:
        return from_datetime(datetime.fromisoformat(text))
    except ValueError:
        return INVALID_TIME
