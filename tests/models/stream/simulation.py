"""The worker's two stages without Kafka: random fetches, retries and restarts over lists."""

import json
from itertools import pairwise

import pyarrow as pa

from driftwire.agents.bootstrap import build_decoder, create_pipeline_factory
from driftwire.agents.settings import load_settings
from driftwire.agents.store.schema import get_tables
from driftwire.models.batches import concat_batches, sort_by_time
from driftwire.models.decoding.raw import Envelope
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.stream import messages
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.stream.partitioner import partition_batch
from driftwire.models.stream.shard import Shard
from driftwire.models.stream.silence import SilenceTimeouts
from driftwire.models.times import MINUTE, YEAR

SETTINGS = load_settings({})
DECODER = build_decoder(SETTINGS)


def decode_records(stream, records):
    values = [json.dumps(record).encode() for record in records]
    decoded = DECODER.decode(stream, values, lambda position: Envelope(str(position), None, ()), 100 * YEAR)
    assert not decoded.rejections
    return decoded


def collect_results(outputs):
    """What SQL and the alerts topic would hold."""
    rows = {}
    for row in (row for output in outputs for row in output.rows):
        rows[type(row), *(getattr(row, key.name) for key in get_tables()[type(row)].primary_key)] = row
    return rows, {alert.id: alert for output in outputs for alert in output.alerts}


def create_shard(spec):
    return Shard(create_pipeline_factory(spec, SETTINGS)(), SilenceTimeouts(15 * MINUTE))


def partition_records(spec, shards, source, records, start, end):
    decoded = decode_records(spec.streams[source.stream_index], records[start:end])
    rows = decoded.batch.append_column("offset", pa.array(decoded.positions + start))
    return partition_batch(spec.key, shards, source, rows, end)


def generate_shard_logs(spec, records, shards, random):
    """Spread the records over partitions that are read at very different rates, and sometimes read again."""
    partitions = {
        messages.SourcePartition(stream_index, number, stream): []
        for stream_index, stream in enumerate(spec.streams)
        for number in range(random.randint(1, 3))
    }
    for stream, record in records:
        if stream in spec.streams:
            partitions[random.choice([source for source in partitions if source.topic == stream])].append(record)
    end_offsets = [(source, len(items)) for source, items in partitions.items()]
    positions, fetch_sizes = (
        dict.fromkeys(partitions, 0),
        {source: random.choice([40, 300, 3000]) for source in partitions},
    )
    logs = [[] for _ in range(shards)]
    while lagging := [source for source, end in end_offsets if positions[source] < end]:
        source = random.choice(lagging)
        start = max(positions[source] - (random.randrange(50) if random.random() < 0.2 else 0), 0)
        positions[source] = min(start + random.randint(1, fetch_sizes[source]), len(partitions[source]))
        for log, items in zip(
            logs, partition_records(spec, shards, source, partitions[source], start, positions[source]), strict=True
        ):
            log += items
            if random.random() < 0.2:
                log.append(messages.EndOffsetMarker(len(log), end_offsets, 0))
    return [[*log, messages.EndOffsetMarker(len(log), end_offsets, 0)] for log in logs]


def apply_with_restarts(spec, log, random):
    shard, outputs = create_shard(spec), []
    boundaries = sorted({0, len(log), *random.choices(range(len(log)), k=4)})
    for start, end in pairwise(boundaries):
        outputs.append(
            shard.apply_messages(
                messages.decode_message(messages.encode_message(message)) for message in log[start:end]
            )
        )
        outputs.append(PipelineOutput(shard.pipeline.monitor.drain_statuses()))
        stored, shard = pack_state(shard.snapshot()), create_shard(spec)
        shard.restore(unpack_state(stored))
    return outputs


def replay_in_one_batch(spec, records):
    """Return the output of one pipeline that receives all of `records` as one batch."""
    batches = [
        spec.conform_batch(decode_records(s, [r for name, r in records if name == s]).batch) for s in spec.streams
    ]
    [output] = create_pipeline_factory(spec, SETTINGS)().replay([sort_by_time(concat_batches(batches))])
    return output
