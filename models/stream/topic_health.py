"""Raises a `feed` incident for each cause that keeps records of an input topic from the monitors."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from driftwire.models.incidents.findings import FEED_KIND, Finding, Severity, Subject
from driftwire.models.incidents.lifecycle import OpenFindings
from driftwire.models.runtime.state import State
from driftwire.models.stream.messages import Tick, TopicProblem
from driftwire.models.stream.source_progress import TopicLoss
from driftwire.models.times import HOUR, MINUTE

# All chosen by hand. A surge starts at both minimums and ends at a much lower rate, so that it does not flap.
SURGE_MIN_COUNT, SURGE_MIN_RATE, SURGE_END_RATE = 20, 0.1, 0.02
REJECTION_HALF_LIFE = MINUTE
# An incident is resolved after this long without a further loss. A trickle of rejections stays one incident.
LOSS_TIMEOUT, REJECTION_TIMEOUT = 10 * MINUTE, HOUR
# An incident's count is updated during its first minute, and then whenever it has doubled, which bounds its alerts.
UPDATE_PERIOD, UPDATE_FACTOR = MINUTE, 2

_SURGE_SUMMARY = "{share:.0%} of recent records on {topic} were rejected; `driftwire dead-letters` says why."
_SUMMARIES: dict[TopicProblem, str] = {
    "rejections": "{records} on {topic} could not be used; `driftwire dead-letters` says why.",
    "unreadable": "{records} on {topic} came in unreadable batches; `driftwire dead-letters` says why.",
    "expired": "Up to {records} on {topic} expired unread; lengthen its retention, or add workers.",
    "recreated": "{topic} was recreated and is read from its start; of the old topic, {unread} unread.",
    "truncated": "{topic} lost its latest records, as after an unclean leader election; of those, {unread} unread.",
}


class RejectionRate(Struct):
    read_count: float = 0  # both counts decay exponentially
    rejected_count: float = 0


class LossEpisode(Struct):
    """The losses of one topic and cause, from the first until the incident is resolved."""

    topic: str
    problem: TopicProblem
    lost_count: int = 0
    read_count: int = 0  # of the topic, during the episode
    idle_time: int = 0  # since the latest loss, measured in ticks

    @property
    def subject(self) -> Subject:
        """Stored incidents about rejections have no `problem` in their subject."""
        return Subject(FEED_KIND, topic=self.topic, problem=None if self.problem == "rejections" else self.problem)


class TopicHealthMonitor:
    """An accepted incident stays open here, so that it raises no new one until it has ended."""

    def __init__(self) -> None:
        self._rejection_rates: dict[str, RejectionRate] = {}  # by topic
        self._episodes: dict[tuple[str, TopicProblem], LossEpisode] = {}
        self._findings = OpenFindings()

    def count_losses(self, losses: Iterable[TopicLoss]) -> None:
        for topic, problem, record_count in losses:
            episode = self._episodes.setdefault((topic, problem), LossEpisode(topic, problem))
            episode.lost_count += record_count
            episode.idle_time = 0

    def count_records(self, topic: str, read_count: int, rejected_count: int) -> None:
        """Call after `count_losses` for the same batch."""
        rate = self._rejection_rates.setdefault(topic, RejectionRate())
        rate.read_count += read_count
        rate.rejected_count += rejected_count
        if episode := self._episodes.get((topic, "rejections")):
            episode.read_count += read_count

    def process_tick(self, tick: Tick) -> list[Finding]:
        self._findings.set_trigger(tick.time, "")
        for episode in list(self._episodes.values()):
            self._check_episode(episode, tick)
        decay = 0.5 ** (tick.elapsed / REJECTION_HALF_LIFE)
        for rate in self._rejection_rates.values():
            rate.read_count *= decay
            rate.rejected_count *= decay
        return self._findings.drain()

    def snapshot(self) -> State:
        return {
            "rejection_rates": self._rejection_rates,
            "episodes": list(self._episodes.values()),
            "findings": self._findings.snapshot(),
        }

    def restore(self, state: State) -> None:
        self._rejection_rates = msgspec.convert(state["rejection_rates"], dict[str, RejectionRate])
        episodes = msgspec.convert(state["episodes"], list[LossEpisode])
        self._episodes = {(episode.topic, episode.problem): episode for episode in episodes}
        self._findings.restore(state["findings"])

    def _check_episode(self, episode: LossEpisode, tick: Tick) -> None:
        subject, count = episode.subject, episode.lost_count
        finding = self._findings.get(subject)
        if finding and (resolution := self._get_resolution(episode, finding)):
            self._findings.resolve(subject, resolution)
            del self._episodes[episode.topic, episode.problem]
            return
        episode.idle_time += tick.elapsed

        severity: Severity = "warning"
        unread = f"at least {_format_record_count(count)} remained" if count else "no record is known to have been"
        summary = _SUMMARIES[episode.problem].format(
            topic=episode.topic, records=_format_record_count(count), unread=unread
        )
        explanation: dict[str, object] = {"problem": episode.problem, "count": count}
        if episode.problem == "rejections":
            if (share := self._get_surge_share(episode)) is not None:
                summary = _SURGE_SUMMARY.format(share=share, topic=episode.topic)
                explanation["share"] = round(share, 4)
            elif not finding or finding.severity == "info":
                severity = "info"

        if not finding or finding.severity != severity:  # a new incident, so that accepting a trickle hides no surge
            onset = finding.onset if finding else tick.time - tick.elapsed
            self._findings.open(self._findings.create(subject, onset, severity, summary, explanation))
        elif count > (reported_count := finding.explanation.get("count", 0)) and (
            count >= UPDATE_FACTOR * reported_count or tick.time - finding.onset <= UPDATE_PERIOD
        ):
            self._findings.update(subject, summary=summary, explanation=explanation)

    def _get_surge_share(self, episode: LossEpisode) -> float | None:
        """Return the share of rejected records if it pages: in the last minute or so, or over the whole episode."""
        rate = self._rejection_rates.get(episode.topic, RejectionRate())
        counts = (rate.rejected_count, rate.read_count), (episode.lost_count, episode.read_count)
        for rejected_count, read_count in counts:
            if read_count and rejected_count >= max(SURGE_MIN_COUNT, SURGE_MIN_RATE * read_count):
                return min(rejected_count / read_count, 1)
        return None

    def _get_resolution(self, episode: LossEpisode, finding: Finding) -> str | None:
        """Return None while the cause lasts."""
        total = f"The count is {_format_record_count(episode.lost_count)}."
        if episode.problem != "rejections":
            return f"No further record was lost. {total}" if episode.idle_time >= LOSS_TIMEOUT else None
        rate = self._rejection_rates.get(episode.topic, RejectionRate())
        is_low_rate = rate.read_count >= 1 and rate.rejected_count < SURGE_END_RATE * rate.read_count
        if finding.severity == "warning" and is_low_rate:
            return f"Records are being accepted again. {total}"
        return f"No further record was rejected. {total}" if episode.idle_time >= REJECTION_TIMEOUT else None


def _format_record_count(count: int) -> str:
    return "1 record" if count == 1 else f"{count:,} records"
