"""Runs one shard on lists of records, with control over batch boundaries, ticks and restarts."""

from collections import Counter

from driftwire.agents.bootstrap import create_pipeline_factory
from driftwire.agents.settings import load_settings
from driftwire.models.batches import concat_batches, sort_by_time
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.stream.messages import Tick
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.stream.shard import Shard
from driftwire.models.stream.silence import SilenceTimeouts
from driftwire.models.times import MINUTE, SECOND
from tests.models.stream.simulation import collect_results, decode_records


def build_batch(spec, records):
    """Return (stream, record) pairs in order of time."""
    by_stream = [decode_records(stream, [r for name, r in records if name == stream]) for stream in spec.streams]
    return sort_by_time(concat_batches([spec.conform_batch(decoded.batch) for decoded in by_stream]))


class ShardRunner:
    def __init__(self, spec, **settings):
        self.spec, self.outputs = spec, []
        self.shard = self._create_shard(settings)

    def send(self, records, batch_length=10**9):
        self.send_batch(build_batch(self.spec, records), batch_length)

    def send_batch(self, batch, batch_length=10**9):
        for start in range(0, len(batch), batch_length):
            self.shard._process_batches([batch.slice(start, batch_length)])
        self.outputs.append(self.shard.pipeline.drain_output())

    def send_tick(self, timestamp, elapsed=5 * SECOND):
        self.outputs.append(self.shard.apply_messages([Tick(timestamp * SECOND, elapsed)]))

    def restart(self, **settings):
        state, self.shard = pack_state(self.shard.snapshot()), self._create_shard(settings)
        self.shard.restore(unpack_state(state))

    def list_alerts(self, *kinds):
        return [alert for output in self.outputs for alert in output.alerts if not kinds or alert.data.kind in kinds]

    def list_feed_changes(self):
        return [
            (alert.type.rpartition(".")[2], alert.subject, alert.data.explanation["problem"], alert.data.severity)
            for alert in self.list_alerts("feed")
        ]

    def count_irregular(self):
        return sum((output.irregular_counts for output in self.outputs), Counter())

    def collect_results(self):
        self.outputs.append(PipelineOutput(self.shard.pipeline.monitor.drain_statuses()))
        return collect_results(self.outputs)

    def _create_shard(self, settings):
        return Shard(create_pipeline_factory(self.spec, load_settings({}, settings))(), SilenceTimeouts(15 * MINUTE))


def make_command(timestamp, action, **fields):
    return "commands", {"id": f"{action}-{timestamp}", "timestamp": timestamp, "action": action} | fields
