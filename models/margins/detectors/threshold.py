"""Converts `false_alarm_every` to a threshold on evidence, at the rate at which records arrive."""

import math

import numpy as np

from driftwire.models.runtime.jit import jit_internal
from driftwire.models.times import DAY

# These are chosen by hand.
_RATE_MEMORY = 5000  # time constant of the arrival rate, in records
_MAX_GAP_SHARE = 0.01  # a gap between records counts as at most this share of the interval, or a day if that is longer
_MIN_RUN_LENGTH = 20  # records per false alarm, however short the interval

ARRIVAL_RATE = np.dtype(
    [
        ("last_time", np.int64),
        ("last_count", np.int64),  # zero before the first update
        ("decayed_count", np.float64),
        ("decayed_duration", np.float64),
    ],
    align=True,
)
INTERVAL = np.dtype([("duration", np.float64), ("record_count", np.float64)], align=True)  # one field is zero

type ArrivalRate = np.void
type Interval = np.void  # a `FalseAlarmInterval`


def reset_rate(rate: ArrivalRate, time: int = 0, record_count: int = 0) -> None:
    """Measure the rate from record number `record_count` at `time`, or by default from the next update."""
    rate["last_time"] = time
    rate["last_count"] = record_count
    rate["decayed_count"] = rate["decayed_duration"] = 0


@jit_internal
def update_threshold(rate: ArrivalRate, interval: Interval, time: int, record_count: int) -> float:
    """Update `rate`, and return the log of the in-control average run length, in records.

    The false-alarm probability per record is then proportional to the time per record, so the mean time between
    false alarms is `interval` however the rate varies. Equal timestamps count as one microsecond apart.
    """
    if rate["last_count"]:
        new_count = record_count - rate["last_count"]
        decay = math.exp(-new_count / _RATE_MEMORY)
        # An outage, or a stray date from 1970, would otherwise imply a slow stream and lower the threshold.
        elapsed = min(float(time - rate["last_time"]), max(_MAX_GAP_SHARE * interval["duration"], DAY))
        rate["decayed_count"] = decay * rate["decayed_count"] + record_count - rate["last_count"]
        rate["decayed_duration"] = decay * rate["decayed_duration"] + max(elapsed, new_count)
    rate["last_time"] = time
    rate["last_count"] = record_count
    records_per_microsecond = rate["decayed_count"] / rate["decayed_duration"] if rate["decayed_duration"] else 1.0
    run_length = interval["record_count"] + interval["duration"] * records_per_microsecond
    return math.log(max(run_length, _MIN_RUN_LENGTH))
