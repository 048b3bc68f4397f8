"""Raises a `feed` incident when a model or corpus falls silent."""

from collections.abc import Container, Mapping
from typing import NamedTuple

import msgspec
from msgspec import Struct

from driftwire.models.incidents.findings import FEED_KIND, Finding, Severity, Subject, is_more_severe
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.runtime.state import State
from driftwire.models.stream.messages import ShardBatch, Tick, deserialize_batch
from driftwire.models.times import DAY, HOUR, MINUTE, SECOND, format_time

# These are chosen by hand.
MIN_RECORD_COUNT = 10  # before a key has a rate, from which it can fall silent
_GAP_FACTOR, _PAUSE_FACTOR = 3, 2  # a silence must be this many times the key's longest gap, or its longest pause
_MIN_PAUSE = 4 * HOUR  # a gap this long suggests a daily schedule
_MAX_WORKING_DAY = 12 * HOUR  # a younger key may not have reached its first pause
_WEEKLY_PERIOD = 8 * DAY  # within which a schedule repeats, with a margin
_MAX_WEEKEND = 84 * HOUR
_MIN_SCHEDULED_SILENCE = 5 * MINUTE  # a lower `silence` setting is for producers that never pause
_GAP_LIFETIME = 65 * DAY  # unmatched, after which the longest gap is halved; it spans two runs of a monthly job
_MAX_PENDING_KEY_COUNT = 10_000  # whose topic is known before the monitor has any record of them


class SilenceTimeouts(NamedTuple):
    """The shortest silence that is an incident, or zero for none. A key's own precedes that of its latest topic."""

    default: int
    by_key: Mapping[str, int] = {}
    by_topic: Mapping[str, int] = {}

    @property
    def shortest(self) -> int:
        """Zero if no silence is an incident."""
        return min(filter(None, [self.default, *self.by_key.values(), *self.by_topic.values()]), default=0)

    def get_timeout(self, key: str, topic: str) -> int:
        return self.by_key.get(key, self.by_topic.get(topic, self.default))


class KeyActivity(Struct):
    """Durations are measured in ticks, so only while a worker was running."""

    record_count: int
    is_live: bool = False  # it has had records outside a backfill
    idle_time: int = 0
    age: int = 0  # from its first live record to its latest
    longest_gap: int = 0
    longest_gap_age: int = 0  # the `age` at which a gap of at least half that length last ended
    last_outage: int = 0  # the length of the last gap that paged
    last_outage_age: int = 0


class SilenceMonitor:
    def __init__(self, key_column: str, timeouts: SilenceTimeouts) -> None:
        self._key_column, self._timeouts = key_column, timeouts
        self._topics_by_key: dict[str, str] = {}  # maintained only while some topic has its own timeout
        self._activities: dict[str, KeyActivity] = {}
        self._findings = OpenFindings()

    def record_source(self, message: ShardBatch) -> None:
        if self._timeouts.by_topic and message.rows and message.source.stream_index == 0:
            keys = deserialize_batch(message.rows)[self._key_column].unique().to_pylist()
            self._topics_by_key |= dict.fromkeys(keys, message.source.topic)

    def process_tick(self, tick: Tick, record_counts: dict[str, int], *, is_backfilling: bool) -> list[Finding]:
        self._findings.set_trigger(tick.time, "")
        self._activities = {
            key: activity
            for key, activity in self._activities.items()
            if key in record_counts or self._findings.get(self._get_subject(key))
        }
        if len(self._topics_by_key) > len(record_counts) + _MAX_PENDING_KEY_COUNT:
            self._topics_by_key = {key: topic for key, topic in self._topics_by_key.items() if key in record_counts}
        for key, record_count in record_counts.items():
            self._check_silence(key, record_count, tick, is_backfilling)
        return self._findings.drain()

    def accept(self, subject: Subject) -> None:
        """An accepted silence is a retired producer, which is watched again if it returns."""
        if subject == self._get_subject(subject.key) and subject.key in self._activities:
            self._activities[subject.key] = KeyActivity(self._activities[subject.key].record_count)
            self._findings.discard(subject)

    def delete_key(self, key: str) -> None:
        self._activities.pop(key, None)
        self._topics_by_key.pop(key, None)
        self._findings.discard(self._get_subject(key))

    def copy_keys(self, source: SilenceMonitor, keys: Container[str]) -> None:
        self._activities |= {key: activity for key, activity in source._activities.items() if key in keys}
        self._topics_by_key |= {key: topic for key, topic in source._topics_by_key.items() if key in keys}
        self._findings.copy_keys(source._findings, keys)

    def snapshot(self) -> State:
        return {"activities": self._activities, "topics": self._topics_by_key, "findings": self._findings.snapshot()}

    def restore(self, state: State) -> None:
        self._activities = msgspec.convert(state["activities"], dict[str, KeyActivity])
        self._topics_by_key = state["topics"]
        self._findings.restore(state["findings"])

    def _get_subject(self, key: str) -> Subject:
        return Subject.for_key(FEED_KIND, self._key_column, key)

    def _check_silence(self, key: str, record_count: int, tick: Tick, is_backfilling: bool) -> None:
        activity, subject = self._activities.setdefault(key, KeyActivity(0)), self._get_subject(key)
        finding = self._findings.get(subject)
        if record_count != activity.record_count:
            if finding:
                self._findings.resolve(subject, "Records are arriving again.")
            activity.age += activity.idle_time + tick.elapsed if activity.is_live else 0
            _learn_gap(activity, is_outage=finding is not None and finding.severity != "info")
            activity.record_count, activity.is_live, activity.idle_time = record_count, not is_backfilling, 0
        elif activity.is_live:
            activity.idle_time += tick.elapsed
            severity = self._rate_silence(activity, self._timeouts.get_timeout(key, self._topics_by_key.get(key, "")))
            if severity and finding is None:
                onset = tick.time - activity.idle_time
                summary = f"The {self._key_column} {key} has sent nothing since {format_time(onset - onset % SECOND)}."
                self._findings.open(self._findings.create(subject, onset, severity, summary, {"problem": "silence"}))
            elif severity and finding and is_more_severe(severity, finding.severity):
                self._findings.update(subject, severity=severity)

    def _rate_silence(self, activity: KeyActivity, min_silence: int) -> Severity | None:
        """A silence that may be a new producer's first night or first weekend does not page."""
        has_pauses = activity.longest_gap >= _MIN_PAUSE
        timeout = max(min_silence, (_PAUSE_FACTOR if has_pauses else _GAP_FACTOR) * activity.longest_gap)
        if not min_silence or activity.record_count < MIN_RECORD_COUNT or activity.idle_time < timeout:
            return None
        is_schedule_unknown = activity.age < (_WEEKLY_PERIOD if has_pauses else _MAX_WORKING_DAY)
        may_be_scheduled = min_silence >= _MIN_SCHEDULED_SILENCE and activity.idle_time < _MAX_WEEKEND
        return "info" if is_schedule_unknown and may_be_scheduled else "warning"


def _learn_gap(activity: KeyActivity, *, is_outage: bool) -> None:
    """Take the gap that has just ended. An outage counts only as far as another one within a week has matched it."""
    gap = activity.idle_time
    if is_outage:
        is_recurrent = activity.age - gap - activity.last_outage_age <= _WEEKLY_PERIOD
        gap = min(gap, activity.last_outage) if is_recurrent else 0
        activity.last_outage, activity.last_outage_age = activity.idle_time, activity.age
    if activity.age - activity.longest_gap_age > _GAP_LIFETIME:
        activity.longest_gap //= 2
        activity.longest_gap_age = activity.age
    if 2 * gap >= activity.longest_gap:
        activity.longest_gap, activity.longest_gap_age = max(activity.longest_gap, gap), activity.age
