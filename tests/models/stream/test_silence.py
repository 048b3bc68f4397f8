from random import Random

import pytest

from driftwire.models.stream.messages import Tick
from driftwire.models.stream.silence import SilenceMonitor, SilenceTimeouts
from driftwire.models.times import DAY, HOUR, MINUTE

TICK_INTERVAL = 5 * MINUTE


def list_warning_times(count_records, duration):
    """`count_records` gives the number that arrive in the tick interval that ends at a time."""
    monitor, total, times = SilenceMonitor("model", SilenceTimeouts(15 * MINUTE)), 0, []
    for time in range(0, duration, TICK_INTERVAL):
        total += count_records(time)
        findings = monitor.process_tick(Tick(time, TICK_INTERVAL), {"m": total} if total else {}, is_backfilling=False)
        times += [each.time for each in findings if each.severity == "warning" and each.change != "resolved"]
    return times


def test_names_with_one_record_never_fall_silent():
    monitor, counts = SilenceMonitor("model", SilenceTimeouts(15 * MINUTE)), {str(index): 1 for index in range(2000)}
    assert not any(monitor.process_tick(Tick(day * DAY, DAY), counts, is_backfilling=False) for day in range(10))


@pytest.mark.parametrize("first_weekday", range(7))
@pytest.mark.parametrize(("start_hour", "length", "day_count"), [(9, 8 * HOUR, 5), (2, 10 * MINUTE, 7), (2, HOUR, 5)])
def test_a_scheduled_producer_pages_only_for_an_outage(first_weekday, start_hour, length, day_count):
    random = Random(first_weekday)
    starts = [start_hour * HOUR + random.randrange(30 * MINUTE) for _ in range(60)]

    def count_records(time):
        day = time // DAY
        is_working_day = day < 60 and (day + first_weekday) % 7 < day_count
        return 100 * (is_working_day and 0 <= time % DAY - starts[day] < length)

    [time] = list_warning_times(count_records, 67 * DAY)
    assert 60 * DAY < time < (66 if day_count == 5 else 62) * DAY


def test_a_steady_producer_pages_after_the_setting_at_every_outage():
    outages = [(DAY, 10 * HOUR), (20 * DAY, 10 * HOUR), (22 * DAY, HOUR)]
    times = list_warning_times(lambda time: all(not 0 < time - start <= span for start, span in outages), 23 * DAY)
    assert times == [start + 15 * MINUTE for start, _ in outages]


def test_a_producer_that_changes_to_a_schedule_pages_twice():
    assert len(list_warning_times(lambda time: time < 20 * DAY or time % DAY < 8 * HOUR, 60 * DAY)) == 2
