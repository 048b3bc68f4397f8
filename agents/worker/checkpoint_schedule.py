"""Decides when a shard is checkpointed. The log holds every record since, so this trades bytes for recovery time."""

from collections.abc import Iterable
from dataclasses import dataclass

from driftwire.models.stream.messages import Message, Tick
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.tables import Deletion
from driftwire.models.times import DAY

# All chosen by hand.
CHECKPOINT_BYTES_PER_RECORD = 32  # the shortest JSON record with an id, a timestamp, a model and a margin has 54
MAX_REPROCESSING_SECONDS = 60  # of CPU time
MAX_LOG_AGE = DAY
_MAX_DUTY_CYCLE = 0.02  # the fraction of time that a shard's checkpoints, or its status writes, may take
_MAX_INTERVAL_FACTOR = 30  # bounds how far that lengthens an interval, since an outage also makes a write slow


@dataclass
class UncheckpointedWork:
    """What the shard's next owner would have to reprocess."""

    record_count: int = 0
    cpu_seconds: float = 0
    log_age: int = 0  # the sum of the ticks, which a restart does not reset
    has_visible_effects: bool = False  # an alert or a deletion, which should not be repeated hours later
    has_changes: bool = False

    def add(self, messages: Iterable[Message], output: PipelineOutput, cpu_seconds: float) -> None:
        self.record_count += output.record_count
        self.cpu_seconds += cpu_seconds
        self.log_age += sum(message.elapsed for message in messages if isinstance(message, Tick))
        self.has_visible_effects |= bool(output.alerts) or Deletion in map(type, output.rows)
        self.has_changes |= bool(output.record_count or output.rows)

    def justifies_checkpoint(self, checkpoint_size: int) -> bool:
        """`checkpoint_size` is the size in bytes of the previous checkpoint."""
        has_enough_records = self.has_changes and self.record_count * CHECKPOINT_BYTES_PER_RECORD >= checkpoint_size
        is_log_long = self.cpu_seconds >= MAX_REPROCESSING_SECONDS or self.log_age >= MAX_LOG_AGE
        return has_enough_records or is_log_long or self.has_visible_effects


def compute_next_run_time(start_time: float, end_time: float, min_interval_seconds: float) -> float:
    """Schedule a periodic write that has just ended. A slow one runs less often."""
    interval = max(min_interval_seconds, (end_time - start_time) / _MAX_DUTY_CYCLE)
    return end_time + min(interval, _MAX_INTERVAL_FACTOR * min_interval_seconds)
