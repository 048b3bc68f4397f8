"""Generates traffic with recurring patterns and then a lasting drop, for tests and benchmarks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftwire.models.times import DAY, HOUR, MINUTE, SECOND
from tests.models.margins.streams import START, create_batch, create_monitor

MEAN_MARGIN, DROP_SIZE = 5, 0.5  # the standard deviation is 1
BATCH_LENGTH = 250_000


@dataclass
class Pattern:
    get_offset: Callable = np.zeros_like  # of the mean margin, by time
    get_positive_share: Callable = lambda times: 0.5
    get_relative_rate: Callable = np.ones_like
    burst_generators: tuple = ()  # each yields (times, absolute margins, signs)


class Traffic(NamedTuple):
    times: np.ndarray  # from START
    margins: np.ndarray
    drop_index: int


class Outcome(NamedTuple):
    false_incident_count: int  # that open, or begin to page, between the learning period and the drop
    page_delay: float  # in records from the drop; infinite without a page
    resolution_count: int  # after that page


def define_sine(amplitude, period, phase=0.0):
    return lambda times: amplitude * np.sin(2 * np.pi * times / period + phase)


def is_weekend(times):
    return times // DAY % 7 >= 5


def is_office_hour(times):
    return (np.abs(times % DAY - 13 * HOUR) < 4.5 * HOUR) & ~is_weekend(times)


def define_job(period, relative_size, mean, duration=10 * MINUTE, jitter=2 * HOUR, first_start=HOUR):
    """`relative_size` is the job's record count over a day's other records."""

    def generate_runs(rng, end_time, daily_count):
        count = round(relative_size * daily_count)
        for start in range(first_start, end_time, period):
            times = start + rng.uniform(0, jitter) + rng.uniform(0, duration, count)
            yield times, rng.normal(mean, 1, count), rng.choice([-1, 1], count)

    return generate_runs


def define_repeats(count, duration, noise=0.01):
    """Twice a week, at random, one request is sent `count` times."""

    def generate_repeats(rng, end_time, daily_count):
        for start in rng.uniform(DAY, end_time, 2 * end_time // (7 * DAY)):
            abs_margins = rng.normal(MEAN_MARGIN, 1) + rng.normal(0, noise, count)
            yield start + rng.uniform(0, duration, count), abs_margins, np.full(count, rng.choice([-1, 1]))

    return generate_repeats


PATTERNS = {
    "none": Pattern(),
    "daily cycle": Pattern(define_sine(0.7, DAY)),
    "daily cycle, quiet nights": Pattern(
        define_sine(0.5, DAY), get_relative_rate=lambda times: np.where(times % DAY < DAY / 2, 1, 0.1)
    ),
    "5-hour cycle": Pattern(define_sine(0.6, 5 * HOUR)),
    "36-hour cycle": Pattern(define_sine(0.6, 36 * HOUR)),
    "every third day": Pattern(lambda times: -0.6 * (times // DAY % 3 == 2)),
    "weekends": Pattern(lambda times: -0.3 * is_weekend(times)),
    "weekend classes": Pattern(get_positive_share=lambda times: 0.5 + 0.25 * is_weekend(times)),
    "office hours": Pattern(lambda times: -0.6 * is_office_hour(times)),
    "traffic in office hours only": Pattern(
        define_sine(0.5, DAY), get_relative_rate=lambda times: np.where(is_office_hour(times), 1, 0.01)
    ),
    "hourly job": Pattern(burst_generators=(define_job(HOUR, 0.05, 3.5, MINUTE, jitter=0),)),
    "nightly job": Pattern(burst_generators=(define_job(DAY, 0.5, 3.5),)),
    "nightly job in the warm-up": Pattern(burst_generators=(define_job(DAY, 0.5, 3.5, jitter=0, first_start=0),)),
    "slow nightly job": Pattern(burst_generators=(define_job(DAY, 0.3, 3.5, 2 * HOUR),)),
    "weekly job": Pattern(burst_generators=(define_job(7 * DAY, 0.5, 4.3),)),
    "daily cycle and job": Pattern(define_sine(0.5, DAY), burst_generators=(define_job(DAY, 0.5, 3.5),)),
    "heavy user": Pattern(burst_generators=(define_repeats(300, HOUR, noise=0.03),)),
    "retries": Pattern(burst_generators=(define_repeats(30, 10 * SECOND),)),
}


def generate_traffic(rng, pattern, daily_count, normal_days, drop_days):
    """The drop begins at a random time in the day after `normal_days`."""
    end_time = (normal_days + drop_days) * DAY
    times = rng.uniform(0, end_time, (normal_days + drop_days) * daily_count)
    times = times[rng.random(len(times)) < pattern.get_relative_rate(times)]
    signs = np.where(rng.random(len(times)) < pattern.get_positive_share(times), 1, -1)
    parts = [(times, rng.normal(MEAN_MARGIN, 1, len(times)) + pattern.get_offset(times), signs)]
    for generate_bursts in pattern.burst_generators:
        parts += generate_bursts(rng, end_time, daily_count)
    times, abs_margins, signs = map(np.concatenate, zip(*parts, strict=True))
    has_dropped = times >= (normal_days + rng.random()) * DAY
    margins, order = np.abs(abs_margins - DROP_SIZE * has_dropped) * signs, np.argsort(times)
    return Traffic(times[order].astype(np.int64), margins[order], int((~has_dropped).sum()))


def list_findings(monitor, traffic, start=0, stop=None):
    findings, stop = [], len(traffic.times) if stop is None else stop
    for first in range(start, stop, BATCH_LENGTH):
        rows = slice(first, min(first + BATCH_LENGTH, stop))
        batch = create_batch(traffic.margins[rows], first_id=first, time=START + traffic.times[rows])
        findings += monitor.observe(batch).findings
    return findings


def measure_incidents(traffic, learning_days):
    learning_index = np.searchsorted(traffic.times, learning_days * DAY)
    false_onsets, page_delay, resolution_count = set(), math.inf, 0
    for finding in list_findings(create_monitor(), traffic):
        index, is_page = int(finding.trigger_id), finding.change != "resolved" and finding.severity != "info"
        if learning_index <= index < traffic.drop_index and (is_page or finding.change == "opened"):
            false_onsets.add(finding.onset)
        if index >= traffic.drop_index and is_page:
            page_delay = min(page_delay, index - traffic.drop_index)
        resolution_count += finding.change == "resolved" and page_delay < math.inf
    return Outcome(len(false_onsets), page_delay, resolution_count)
