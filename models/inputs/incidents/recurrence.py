"""Recognises a change that has occurred before at the same time of day, such as a nightly job or a weekend topic."""

from driftwire.models.inputs.incidents.change import Change
from driftwire.models.times import DAY, HOUR

# These are chosen by hand.
_MIN_TOLERANCE = 2 * HOUR  # of the onset's time of day
_MAX_TOLERANCE = 8 * HOUR
_MAX_GROWTH = 2  # of a recurrence's duration or share, beyond which it is reported
_MAX_PERIOD = 7  # days


def is_on_schedule(change: Change, earlier: Change) -> bool:
    """The second occurrence must follow after a day or a week. A later one may skip days, or resume."""
    duration, elapsed = earlier.end_time - earlier.onset_time, change.onset_time - earlier.onset_time
    day_count = round(elapsed / DAY)
    tolerance = min(max(_MIN_TOLERANCE, duration // 3), _MAX_TOLERANCE)
    periods = range(_MAX_PERIOD + 1) if earlier.recurrence_count else (1, _MAX_PERIOD)
    return day_count in periods and abs(elapsed - day_count * DAY) <= tolerance


def expect_recurrence(change: Change, earlier: Change) -> None:
    """Set the limits within which `change` is not reported."""
    duration = earlier.end_time - earlier.onset_time
    change.recurrence_count = earlier.recurrence_count + 1
    change.expected_duration = max(_MAX_GROWTH * duration + _MIN_TOLERANCE, earlier.expected_duration)
    change.expected_share = max(_MAX_GROWTH * earlier.excess_share, earlier.expected_share)


def is_expected(change: Change, time: int) -> bool:
    """A share counts only once it is measured on enough records to page."""
    is_larger = change.severity != "info" and change.excess_share > change.expected_share
    return change.expected_duration > 0 and time - change.onset_time <= change.expected_duration and not is_larger
