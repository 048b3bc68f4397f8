"""The input monitor, as it is registered."""

from driftwire.models.batches import PREDICTIONS
from driftwire.models.inputs.options import InputOptions
from driftwire.models.inputs.rows import INPUT_MODELS, INPUT_WINDOWS
from driftwire.models.monitor import MonitorSpec
lazy from driftwire.models.inputs.monitor import InputMonitor

INPUT_MONITOR = MonitorSpec(
    name="inputs",
    streams=("predictions", "labels", "commands"),
    key="model",
    schema=PREDICTIONS,
    options_type=InputOptions,
    create_monitor=lambda config: InputMonitor(config.options, config.overrides, config.reference),
    tables=(INPUT_WINDOWS, INPUT_MODELS),
    incident_kinds=("input",),
)
