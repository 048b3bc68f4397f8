import numpy as np

from driftwire.models.margins.rollouts.schedule import COMPARISON_SCHEDULE, has_stopped, is_check_due, reset_schedule


def test_a_check_stays_due_until_it_is_rescheduled():
    assert [is_check_due(20, count) for count in (19, 20, 21)] == [False, True, True]
    assert not is_check_due(0, 21)


def test_a_version_has_stopped_beyond_both_idle_limits():
    schedule = np.zeros(1, COMPARISON_SCHEDULE)[0]
    schedule["max_idle_count"], schedule["max_idle_time"] = 50, 1000
    assert [has_stopped(schedule, *idle) for idle in ((49, 1000), (50, 999), (50, 1000))] == [False, False, True]
    reset_schedule(schedule)
    assert not has_stopped(schedule, 50, 1000)
