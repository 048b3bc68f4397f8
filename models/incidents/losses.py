"""Raises one `feed` incident for each key and cause of lost input. It has a count, and resolves once the loss stops."""

from collections.abc import Callable, Container, Iterable
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from driftwire.models.incidents.findings import FEED_KIND, Finding, Severity, Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.runtime.state import State
from driftwire.models.times import DAY, HOUR

type Cause = Literal[
    "stale",
    "too_many_models",
    "too_many_versions",
    "too_many_labels",
    "over_corpus_limit",
    "over_concept_limit",
    "evicted",
    "buffer_overflow",
]

# These are chosen by hand.
WARNING_COUNT = 100  # a smaller loss is `info`, so that a stray record does not page
MIN_QUIET_PERIOD = HOUR  # without a loss, before its incident resolves
_QUIET_PERIOD_FACTOR = 2  # of the gap before a recurrence, so that a nightly loss stays one incident
_MAX_RECURRENCE_GAP = 8 * DAY

_SUMMARIES: dict[Cause, str] = {
    "stale": "Records of {name} are over a week older than its latest, and are not monitored ({count} so far).",
    "too_many_models": "Records of {name} and any other new model are dropped ({count} so far); raise `max_models`.",
    "too_many_versions": (
        "Predictions of {name} are not monitored under their own version ({count} so far); "
        "send fewer versions, or raise `max_versions`."
    ),
    "too_many_labels": "Predictions of {name} have labels past the limit, which are not monitored ({count} so far).",
    "over_corpus_limit": (
        "Documents of {name} and any other new corpus are dropped ({count} so far); raise `corpus_limit`."
    ),
    "over_concept_limit": "New tags of {name} are dropped ({count} mentions so far); raise `concept_limit`.",
    "evicted": "To make room for new names, {name} and other rarely used ones lost their records ({count} so far).",
    "buffer_overflow": (
        "One partition lags so far that records of {name} or others are monitored out of order ({count} so far); "
        "key the records by their model or corpus."
    ),
}
# These affect any number of keys, so a shard has one incident for each, whose subject is the first key affected.
_SHARD_CAUSES: set[Cause] = {"too_many_models", "over_corpus_limit", "evicted", "buffer_overflow"}


class Loss(NamedTuple):
    key: str
    cause: Cause
    time: int  # these two are of the record at which it occurred
    trigger_id: str
    lost_count: int = 1


class _Episode(Struct):
    """The losses of one incident. It outlives the incident, to recognise a recurrence."""

    key: str
    cause: Cause
    last_time: int
    quiet_period: int = MIN_QUIET_PERIOD
    lost_count: int = 0  # zero once the loss has stopped
    idle_time: int = 0  # since the last loss, measured in ticks


class LossMonitor:
    """An accepted incident stays open here, so that the same episode raises no other."""

    def __init__(self, key_column: str) -> None:
        self._key_column = key_column
        self._episodes: dict[tuple[Cause, str], _Episode] = {}  # by cause and key
        self._shard_episodes: dict[Cause, _Episode] = {}  # those that further keys join
        self._findings = OpenFindings()

    @property
    def has_episodes(self) -> bool:
        return bool(self._episodes)

    def add_losses(self, losses: Iterable[Loss]) -> list[Finding]:
        findings = []
        for loss in losses:
            episode = self._shard_episodes.get(loss.cause) or self._episodes.get((loss.cause, loss.key))
            if episode and loss.time >= episode.last_time + episode.quiet_period:
                findings += self._resolve(episode, episode.last_time + episode.quiet_period)
            if episode is None or not episode.lost_count:
                episode = self._start_episode(loss, episode)
            previous_count = episode.lost_count
            episode.lost_count += loss.lost_count
            episode.last_time, episode.idle_time = max(episode.last_time, loss.time), 0
            has_new_digit = len(str(episode.lost_count)) > len(str(previous_count))
            if has_new_digit or not previous_count:
                findings += self._report(episode, loss.trigger_id)
        return findings

    def advance_event_time(self, max_time: int, get_latest_time: Callable[[Subject], int | None]) -> list[Finding]:
        """`max_time` is the latest of a batch. A key's own incident resolves only by that key's time."""
        findings = []
        for episode in self._episodes.values():
            deadline = episode.last_time + episode.quiet_period
            if episode.lost_count and max_time >= deadline:
                time = max_time if episode.cause in _SHARD_CAUSES else get_latest_time(self._get_subject(episode))
                if time is not None and time >= deadline:
                    findings += self._resolve(episode, deadline)
        return findings

    def process_tick(self, elapsed: int) -> list[Finding]:
        """Resolve the incidents of keys that send nothing more, and forget old episodes."""
        findings = []
        for episode in self._episodes.values():
            episode.idle_time += elapsed
            if episode.idle_time >= episode.quiet_period:
                findings += self._resolve(episode, episode.last_time + episode.quiet_period)
        episodes = self._episodes.values()
        self._set_episodes([each for each in episodes if each.lost_count or each.idle_time <= _MAX_RECURRENCE_GAP])
        return findings

    def copy_keys(self, source: LossMonitor, keys: Container[str]) -> None:
        self._set_episodes([*self._episodes.values(), *(e for e in source._episodes.values() if e.key in keys)])
        self._findings.copy_keys(source._findings, keys)

    def snapshot(self) -> State:
        return {"episodes": list(self._episodes.values()), "findings": self._findings.snapshot()}

    def restore(self, state: State) -> None:
        self._set_episodes(msgspec.convert(state["episodes"], list[_Episode]))
        self._findings.restore(state["findings"])

    def _set_episodes(self, episodes: list[_Episode]) -> None:
        self._episodes = {(episode.cause, episode.key): episode for episode in episodes}
        self._shard_episodes = {episode.cause: episode for episode in episodes if episode.cause in _SHARD_CAUSES}

    def _get_subject(self, episode: _Episode) -> Subject:
        return Subject.for_key(FEED_KIND, self._key_column, episode.key, episode.cause)

    def _start_episode(self, loss: Loss, previous: _Episode | None) -> _Episode:
        episode = _Episode(loss.key, loss.cause, loss.time)
        if previous:
            del self._episodes[previous.cause, previous.key]
            if (gap := max(loss.time - previous.last_time, previous.idle_time)) <= _MAX_RECURRENCE_GAP:
                episode.quiet_period = max(previous.quiet_period, _QUIET_PERIOD_FACTOR * gap)
        episode = self._episodes.setdefault((loss.cause, loss.key), episode)  # a reshard can leave an earlier one
        if loss.cause in _SHARD_CAUSES:
            self._shard_episodes[loss.cause] = episode
        return episode

    def _report(self, episode: _Episode, trigger_id: str) -> list[Finding]:
        findings, subject, count = self._findings, self._get_subject(episode), episode.lost_count
        severity: Severity = "warning" if count >= WARNING_COUNT and episode.cause != "evicted" else "info"
        summary = _SUMMARIES[episode.cause].format(name=f"{self._key_column} {episode.key}", count=f"{count:,}")
        explanation = {"problem": episode.cause, "count": count}
        findings.set_trigger(episode.last_time, trigger_id)
        if findings.get(subject):
            findings.update(subject, severity=severity, summary=summary, explanation=explanation)
        else:
            findings.open(findings.create(subject, episode.last_time, severity, summary, explanation))
        return findings.drain()

    def _resolve(self, episode: _Episode, time: int) -> list[Finding]:
        if episode.lost_count:
            self._findings.set_trigger(time, "")
            reason = f"The loss has stopped, at {episode.lost_count:,} in all."
            self._findings.resolve(self._get_subject(episode), reason)
            episode.lost_count = 0
        return self._findings.drain()
