"""How far a shard has received one source partition, also when Kafka reuses that partition's offsets.

A recreated topic has another topic id. A truncated partition continues in a higher leader epoch.
"""

from typing import NamedTuple

from msgspec import Struct

from driftwire.models.stream.messages import UNKNOWN_EPOCH, ShardBatch, TopicProblem
from driftwire.models.times import SECOND

# An end offset that stays lower for this long was truncated. Chosen by hand, to outlast a leader change.
MAX_REGRESSION_TIME = 30 * SECOND
_SUFFIX_ID_LENGTH = 8  # characters of the topic id, which is 48 random bits


class TopicLoss(NamedTuple):
    topic: str
    problem: TopicProblem
    record_count: int  # known to be unread, which may be zero


class PendingMarker(Struct):
    end_offset: int  # once the source reaches this offset,
    log_offset: int  # it is caught up to this offset of the shard's log
    topic_id: str = ""


class FormerLog(Struct):
    """The progress under another topic id. It is kept because a paused worker can still deliver that log's batches."""

    next_offset: int = 0
    leader_epoch: int = UNKNOWN_EPOCH
    id_suffix: str = ""


class SourceProgress(Struct):
    next_offset: int = 0  # the first source offset not yet received
    max_event_time: int | None = None  # of its latest batch; None while it is idle
    caught_up_log_offset: int = 0  # records logged below this offset no longer wait for this source
    pending_markers: list[PendingMarker] = []
    topic_id: str | None = None  # None until a batch has named it; empty if the broker has no topic ids
    leader_epoch: int = UNKNOWN_EPOCH  # at `next_offset`
    high_watermark: int = 0  # in the latest batch
    id_suffix: str = ""  # distinguishes default ids from those of earlier records at the same offsets
    former_logs: dict[str, FormerLog] = {}  # by topic id
    regression_time: int = 0  # for how long a pending marker has been beyond the source's end offset
    is_reported: bool = False  # this shard reports the source's losses

    def follow_log(self, message: ShardBatch) -> list[TopicLoss]:
        """Move back to the message's offsets if the partition was recreated or truncated."""
        self.is_reported = message.lost_ranges is not None
        topic = message.source.topic
        if self.topic_id and message.topic_id:
            if message.topic_id != self.topic_id:
                is_recreated = message.topic_id not in self.former_logs
                losses = self._create_losses(topic, "recreated", self._count_unread_offsets()) if is_recreated else []
                self._switch_topic_id(message.topic_id)
                return losses
            is_new_epoch = UNKNOWN_EPOCH < self.leader_epoch < message.leader_epoch
            if is_new_epoch and message.start_offset is not None and message.start_offset < self.next_offset:
                return self._reset_offset(message, "truncated", message.start_offset)
        elif message.start_offset == 0 and 0 < (message.high_watermark or 0) < self.next_offset:
            return self._reset_offset(message, "recreated", 0)  # without topic ids, this is the only evidence
        if message.end_offset == self.next_offset and message.start_offset is not None:
            self.topic_id = message.topic_id or self.topic_id or ""
        return []

    def is_new(self, message: ShardBatch) -> bool:
        """False for a retry's duplicate, and for records that a truncation has since replaced."""
        return message.end_offset > self.next_offset and not UNKNOWN_EPOCH < message.leader_epoch < self.leader_epoch

    def advance(self, message: ShardBatch) -> list[TopicLoss]:
        """Take a new message. Records that expired before the source's first message are not lost."""
        is_first_message = self.topic_id is None and not self.next_offset
        losses = []
        for lost in message.lost_ranges or ():
            count = min(lost.end_offset, message.end_offset) - max(lost.start_offset, self.next_offset)
            if count > 0 and not (is_first_message and lost.problem == "expired"):
                losses.append(TopicLoss(message.source.topic, lost.problem, count))
        self.next_offset, self.leader_epoch = message.end_offset, message.leader_epoch
        self.topic_id = message.topic_id or self.topic_id or ""
        self.high_watermark = message.high_watermark or 0
        if message.max_event_time is not None:
            self.max_event_time = message.max_event_time
        self._apply_reached_markers()
        return losses

    def add_marker(self, topic: str, marker: PendingMarker) -> list[TopicLoss]:
        last = self.pending_markers[-1] if self.pending_markers else None
        if last and (last.topic_id, last.end_offset) == (marker.topic_id, marker.end_offset):
            self.pending_markers.pop()
        self.pending_markers.append(marker)
        if marker.end_offset in (0, self.next_offset):
            self.max_event_time = None  # its next records may have any event time, as in a backfill
        lost_count = 0
        if self.regression_time >= MAX_REGRESSION_TIME:  # stop waiting for offsets that were removed unread
            lost_count = self._count_unread_offsets()
            self.pending_markers, self.regression_time, self.high_watermark = self._list_reachable_markers(), 0, 0
            lost_count -= self._count_unread_offsets()
        self._apply_reached_markers()
        return self._create_losses(topic, "truncated", lost_count) if lost_count else []

    def add_tick(self, elapsed: int) -> None:
        has_regressed = len(self._list_reachable_markers()) < len(self.pending_markers)
        self.regression_time = self.regression_time + elapsed if has_regressed else 0

    def _list_reachable_markers(self) -> list[PendingMarker]:
        """Return the pending markers that are within the log as the latest one describes it."""
        markers = self.pending_markers
        return [
            marker
            for marker in markers
            if marker.topic_id == markers[-1].topic_id and marker.end_offset <= markers[-1].end_offset
        ]

    def _create_losses(self, topic: str, problem: TopicProblem, record_count: int) -> list[TopicLoss]:
        return [TopicLoss(topic, problem, record_count)] if self.is_reported else []

    def _is_current_log(self, marker: PendingMarker) -> bool:
        return not marker.topic_id or not self.topic_id or marker.topic_id == self.topic_id

    def _count_unread_offsets(self) -> int:
        end_offsets = [marker.end_offset for marker in self.pending_markers if self._is_current_log(marker)]
        return max(self.next_offset, self.high_watermark, *end_offsets) - self.next_offset

    def _switch_topic_id(self, topic_id: str) -> None:
        assert self.topic_id
        self.former_logs[self.topic_id] = FormerLog(self.next_offset, self.leader_epoch, self.id_suffix)
        log = self.former_logs.pop(topic_id, FormerLog(id_suffix=f"@{topic_id[:_SUFFIX_ID_LENGTH]}"))
        self.next_offset, self.leader_epoch, self.id_suffix = log.next_offset, log.leader_epoch, log.id_suffix
        self.topic_id, self.high_watermark, self.max_event_time = topic_id, 0, None
        self._apply_reached_markers()

    def _reset_offset(self, message: ShardBatch, problem: TopicProblem, offset: int) -> list[TopicLoss]:
        unread_count = max(self.high_watermark - self.next_offset, 0)  # a pending marker may be of the new records
        losses = self._create_losses(message.source.topic, problem, unread_count)
        for marker in filter(self._is_current_log, self.pending_markers):
            marker.end_offset = min(marker.end_offset, message.high_watermark or message.end_offset)
        self.id_suffix += f"@{self.next_offset}"
        self.next_offset, self.leader_epoch, self.high_watermark = offset, message.leader_epoch, 0
        return losses

    def _apply_reached_markers(self) -> None:
        while self.pending_markers and self._has_reached(self.pending_markers[0]):
            self.caught_up_log_offset = max(self.caught_up_log_offset, self.pending_markers.pop(0).log_offset)

    def _has_reached(self, marker: PendingMarker) -> bool:
        if self._is_current_log(marker):
            return marker.end_offset <= self.next_offset
        return marker.topic_id in self.former_logs or not marker.end_offset
