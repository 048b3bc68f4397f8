"""The margin monitor, as it is registered."""

from driftwire.models.batches import PREDICTIONS
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.rows import INCIDENT_LABELS, LABEL_WINDOWS, MARGIN_WINDOWS, MODELS
from driftwire.models.monitor import MonitorSpec
lazy from driftwire.models.margins.monitor import MarginMonitor

MARGIN_MONITOR = MonitorSpec(
    name="margins",
    streams=("predictions", "labels", "commands"),
    key="model",
    schema=PREDICTIONS,
    options_type=MarginOptions,
    create_monitor=lambda config: MarginMonitor(config.options, config.overrides, config.reference),
    tables=(MARGIN_WINDOWS, LABEL_WINDOWS, MODELS, INCIDENT_LABELS),
    incident_kinds=("margin", "accuracy"),
)
