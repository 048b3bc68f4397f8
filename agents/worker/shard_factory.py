"""Creates a monitor's shards, empty or from a checkpoint."""

from itertools import takewhile
from typing import Any

from driftwire.agents.bootstrap import create_pipeline_factory
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import Settings
from driftwire.agents.worker.checkpoints import CompressedState, decompress_state
from driftwire.models.monitor import MonitorSpec
from driftwire.models.runtime.state import unpack_state
from driftwire.models.stream.keys import ShardKeys
from driftwire.models.stream.shard import Shard
from driftwire.models.stream.silence import SilenceTimeouts


class ShardFactory:
    def __init__(self, spec: MonitorSpec[Any], settings: Settings) -> None:
        self._silence_timeouts = (
            build_silence_timeouts(settings, spec) if _detects_silence(spec) else SilenceTimeouts(0)
        )
        self._create_pipeline = create_pipeline_factory(spec, settings)

    def create_shard(self, keys: ShardKeys, state: CompressedState | None = None) -> Shard:
        shard = Shard(self._create_pipeline(keys), self._silence_timeouts)
        if state is not None:
            shard.restore(unpack_state(decompress_state(state)))
        return shard


def build_silence_timeouts(settings: Settings, spec: MonitorSpec[Any]) -> SilenceTimeouts:
    """Only the topics of the monitor's first stream count, since labels and commands may pause at any time."""
    default = settings.service.silence
    by_topic = {
        topic: silence
        for topic in settings.kafka.input_topics[spec.streams[0]]
        if (silence := settings.get_topic_settings(topic).service.silence) != default
    }
    return SilenceTimeouts(default, settings.silence_by_model if spec.key == "model" else {}, by_topic)


def _detects_silence(spec: MonitorSpec[Any]) -> bool:
    """False if an earlier monitor sees the same keys and records, so that a silent producer opens one incident."""
    earlier_specs = takewhile(lambda other: other is not spec, get_monitor_specs())
    return not any(other.key == spec.key and set(spec.streams) <= set(other.streams) for other in earlier_specs)
