"""What a pipeline hands to the sinks."""

from collections import Counter
from dataclasses import dataclass, field

from driftwire.models.incidents.alerts import Alert
from driftwire.models.tables import Row


@dataclass
class PipelineOutput:
    rows: list[Row] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    record_count: int = 0  # that reached the monitor
    irregular_counts: Counter[str] = field(default_factory=Counter)  # by reason
