import json
from random import Random

import pytest

from driftwire.agents.worker.checkpoint_schedule import UncheckpointedWork
from driftwire.agents.worker.checkpoints import compress_state
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.runtime.state import pack_state
from driftwire.models.stream.messages import Tick
from driftwire.models.stream.output import PipelineOutput
from driftwire.models.tables import Deletion
from driftwire.models.times import HOUR
from tests.models.stream.simulation import create_shard, decode_records
from tests.streams import START

LARGE_SIZE = 10**9


def test_checkpoints_write_fewer_bytes_than_the_input_has():
    """One of four shards, for 50 models at 50 predictions a second, with a chance of a checkpoint every 10 s."""
    random, shard, work = Random(0), create_shard(MARGIN_MONITOR), UncheckpointedWork()
    input_size, checkpoint_sizes = 0, [0]
    for start in range(0, 2 * 3600, 10):
        records = [
            {"id": f"{second}", "timestamp": START + second, "model": f"m{model}", "margin": round(margin, 2)}
            for second in range(start, start + 10)
            for model, margin in enumerate(random.gauss(4, 1) for _ in range(13))
        ]
        input_size += sum(len(json.dumps(record, separators=",:")) for record in records)
        shard.pipeline.process_batch(MARGIN_MONITOR.conform_batch(decode_records("predictions", records).batch))
        work.add([], shard.pipeline.drain_output(), cpu_seconds=0)
        if work.justifies_checkpoint(checkpoint_sizes[-1]):
            checkpoint_sizes.append(len(compress_state(pack_state(shard.snapshot())).data))
            work = UncheckpointedWork()
            if start > 600:
                assert sum(checkpoint_sizes) < input_size
    assert len(checkpoint_sizes) > 5


@pytest.mark.parametrize(
    ("messages", "output", "cpu_seconds", "expected"),
    [
        ([Tick(0, HOUR)] * 23, PipelineOutput(record_count=1000), 59, False),
        ([Tick(0, HOUR)] * 24, PipelineOutput(), 0, True),
        ([], PipelineOutput(), 60, True),
        ([], PipelineOutput(alerts=["an alert"]), 0, True),
        ([], PipelineOutput(rows=[Deletion("model", "m")]), 0, True),
    ],
)
def test_a_large_shard_is_checkpointed_after_a_long_log_an_alert_or_a_deletion(messages, output, cpu_seconds, expected):
    work = UncheckpointedWork()
    work.add(messages, output, cpu_seconds)
    assert work.justifies_checkpoint(LARGE_SIZE) == expected
