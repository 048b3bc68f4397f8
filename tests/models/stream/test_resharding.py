"""Shards are redistributed while a partition lags, so that records and commands are in their reorder buffers."""

from random import Random

import pytest

from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.worker.checkpoints import compress_state
from driftwire.agents.worker.shard_factory import ShardFactory
from driftwire.models.runtime.state import pack_state
from driftwire.models.stream import resharding
from driftwire.models.stream.keys import ShardKeys
from driftwire.models.stream.messages import EndOffsetMarker, SourcePartition, Watermark
from driftwire.models.stream.output import PipelineOutput
from tests.models.stream.simulation import SETTINGS, collect_results, partition_records, replay_in_one_batch
from tests.streams import START, generate_mixed_stream

STEP_COUNT = 2500


class SimulatedGroup:
    def __init__(self, spec, shard_count):
        self.spec, self.factory, self.outputs = spec, ShardFactory(spec, SETTINGS), []
        self.shards = [self.factory.create_shard(ShardKeys(index, shard_count)) for index in range(shard_count)]

    def ingest(self, source, records, start, end, shard_limit=None):
        messages_by_shard = partition_records(self.spec, len(self.shards), source, records, start, end)
        for shard, messages in list(zip(self.shards, messages_by_shard, strict=True))[:shard_limit]:
            self.outputs.append(shard.apply_messages(messages))

    def add_marker(self, shard, end_offsets):
        self.outputs.append(shard.apply_messages([EndOffsetMarker(shard.next_offset, list(end_offsets.items()), 0)]))

    def reshard(self, shard_count):
        assert resharding.have_equal_progress(self.shards)
        if (time := resharding.find_partly_applied_time(self.shards)) is not None:
            self.outputs += [shard.apply_messages([Watermark(time)]) for shard in self.shards]
        sources, self.shards = self.shards, []
        for keys in (ShardKeys(index, shard_count) for index in range(shard_count)):
            resharding.move_state(sources, shard := self.factory.create_shard(keys))
            self.shards.append(self.factory.create_shard(keys, compress_state(pack_state(shard.snapshot()))))

    def collect_results(self):
        statuses = [PipelineOutput(shard.pipeline.monitor.drain_statuses()) for shard in self.shards]
        return collect_results([*self.outputs, *statuses])


def generate_records():
    commands = [
        {"id": "1", "timestamp": START + 60 * 900 + 50, "action": "mute", "model": "model-1", "duration": "9h"},
        {"id": "2", "timestamp": START + 60 * 1400 + 50, "action": "accept", "model": "model-0"},
        {"id": "3", "timestamp": START + 60 * 2400 + 50, "action": "ack", "concept": "jaguar"},
    ]
    records = generate_mixed_stream(0, STEP_COUNT, models=5, corpora=3) + [("commands", each) for each in commands]
    return sorted(records, key=lambda pair: pair[1]["timestamp"])


@pytest.mark.parametrize("spec", get_monitor_specs(), ids=lambda spec: spec.name)
@pytest.mark.parametrize("seed", range(2))
def test_reshards_during_a_backlog_change_no_result(spec, seed):
    random, records = Random(seed), generate_records()
    partitions = {SourcePartition(index, 0, stream): [] for index, stream in enumerate(spec.streams)}
    partitions[SourcePartition(0, 1, spec.streams[0])] = []
    for stream, record in records:
        if sources := [source for source in partitions if source.topic == stream]:
            partitions[random.choice(sources)].append(record)
    end_offsets, positions = {source: len(each) for source, each in partitions.items()}, dict.fromkeys(partitions, 0)
    group, moved_record_count = SimulatedGroup(spec, 3), 0
    while lagging := [source for source in partitions if positions[source] < end_offsets[source]]:
        source = random.choice(lagging)
        start, positions[source] = (
            positions[source],
            min(positions[source] + random.randint(1, 1500), end_offsets[source]),
        )
        group.ingest(source, partitions[source], start, positions[source])
        for shard in group.shards:
            group.add_marker(shard, end_offsets)
        if random.random() < 0.4:
            moved_record_count += sum(shard.merger.buffer.record_count for shard in group.shards)
            group.reshard(random.randint(1, 5))
    for shard in group.shards:
        group.add_marker(shard, end_offsets)
    assert moved_record_count
    assert group.collect_results() == collect_results([replay_in_one_batch(spec, records)])


@pytest.mark.parametrize("applying_index", range(3))
def test_a_command_that_only_one_shard_has_applied_takes_effect_once(applying_index):
    spec, command_time = get_monitor_specs()[1], START + 60 * 1400 + 50
    records = [pair for pair in generate_records() if pair[0] == "predictions" and pair[1]["timestamp"] < command_time]
    mutes = [
        {"id": str(index), "timestamp": command_time, "action": "mute", "model": f"model-{index}", "duration": "1h"}
        for index in range(5)
    ]
    partitions = {SourcePartition(0, 0, "p"): [record for _, record in records], SourcePartition(2, 0, "c"): mutes}
    end_offsets, group = {source: len(each) for source, each in partitions.items()}, SimulatedGroup(spec, 3)
    for source, source_records in partitions.items():
        group.ingest(source, source_records, 0, end_offsets[source], shard_limit=2)
        assert not resharding.have_equal_progress(group.shards)
        group.ingest(source, source_records, 0, end_offsets[source])
    group.add_marker(group.shards[applying_index], end_offsets)
    group.reshard(1)
    group.add_marker(group.shards[0], end_offsets)
    expected = collect_results([replay_in_one_batch(spec, records + [("commands", mute) for mute in mutes])])
    assert sum(alert.data.muted_until is not None for alert in expected[1].values()) >= 5
    assert group.collect_results() == expected
