"""The wall clock, in the unit of event times: microseconds since the Unix epoch."""

import time


def get_current_time() -> int:
    return time.time_ns() // 1000
