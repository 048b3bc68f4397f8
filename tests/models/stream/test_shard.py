from random import Random

import pytest

from driftwire.agents.registry import get_monitor_specs
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.stream import merger, partitioner
from driftwire.models.stream.messages import EndOffsetMarker, SourcePartition, Tick
from driftwire.models.times import HOUR, MINUTE, SECOND
from tests.models.stream.simulation import (
    apply_with_restarts,
    collect_results,
    create_shard,
    generate_shard_logs,
    partition_records,
    replay_in_one_batch,
)
from tests.streams import START, generate_mixed_stream, make_predictions

BUSY, IDLE = SourcePartition(0, 0, "predictions"), SourcePartition(0, 1, "predictions")


@pytest.mark.parametrize("spec", get_monitor_specs(), ids=lambda spec: spec.name)
@pytest.mark.parametrize("seed", range(5))
def test_results_do_not_depend_on_fetches_shards_or_checkpoints(spec, seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(partitioner, "MAX_SHARD_BATCH_BYTES", random.choice([8000, 900_000]))
    records = generate_mixed_stream(seed, 2500, models=4, corpora=3)
    commands = [
        {"id": "1", "timestamp": START + 50, "action": "mute", "model": "model-1", "duration": "22h"},
        {"id": "2", "timestamp": START + 60 * 1400 + 50, "action": "accept", "model": "model-0"},
        {"id": "3", "timestamp": START + 60 * 2400 + 50, "action": "ack", "concept": "jaguar"},
    ]
    records += [("commands", command) for command in commands]
    logs = generate_shard_logs(spec, records, random.randint(1, 5), random)
    expected = collect_results([replay_in_one_batch(spec, records)])
    assert expected[1]
    assert collect_results([output for log in logs for output in apply_with_restarts(spec, log, random)]) == expected


def make_shard_batch(source, records, start=0):
    ((message,),) = partition_records(MARGIN_MONITOR, 1, source, [None] * start + records, start, start + len(records))
    return message


def test_an_idle_partition_delays_nothing_but_a_backlog_does():
    shard, message = create_shard(MARGIN_MONITOR), make_shard_batch(BUSY, make_predictions([1.0] * 10))
    assert shard.apply_messages([message]).record_count == 0
    assert shard.apply_messages([EndOffsetMarker(1, [(BUSY, 10), (IDLE, 0)], 0)]).record_count == 10
    later = make_shard_batch(BUSY, make_predictions([1.0] * 10, first=20), start=10)
    assert shard.apply_messages([later, EndOffsetMarker(3, [(BUSY, 20), (IDLE, 5)], 0)]).record_count == 0
    output = shard.apply_messages([make_shard_batch(IDLE, make_predictions([1.0] * 5, first=10))])
    assert (output.record_count, output.irregular_counts["late"]) == (15, 0)


def test_records_flow_while_a_backlog_is_read_and_keep_their_lateness():
    shard = create_shard(MARGIN_MONITOR)
    shard.apply_messages(
        [
            EndOffsetMarker(0, [(BUSY, 10**6), (IDLE, 10**6)], 3 * SECOND),
            make_shard_batch(BUSY, make_predictions([1.0] * 100)),
        ]
    )
    assert (
        shard.apply_messages([make_shard_batch(IDLE, make_predictions([1.0], model="other", first=50))]).record_count
        == 47
    )


def test_buffered_records_are_bounded(monkeypatch):
    monkeypatch.setattr(merger, "MAX_BUFFER_BYTES", 20_000)
    shard = create_shard(MARGIN_MONITOR)
    log = [make_shard_batch(BUSY, make_predictions([1.0] * 100, first=start), start) for start in range(0, 3000, 100)]
    assert shard.apply_messages(log).record_count + shard.merger.buffer.record_count == 3000
    assert shard.merger.buffer.record_count < 500


@pytest.mark.parametrize(("lagging_model", "expected_counts"), [("m", [200]), ("other", [])])
def test_a_full_buffer_is_reported_if_it_makes_records_late(monkeypatch, lagging_model, expected_counts):
    monkeypatch.setattr(merger, "MAX_BUFFER_BYTES", 20_000)
    leading_records = make_predictions([1.0] * 3000, first=200)
    log = [
        EndOffsetMarker(0, [(BUSY, 3000), (IDLE, 200)], 0),
        *(make_shard_batch(BUSY, leading_records[start : start + 100], start) for start in range(0, 3000, 100)),
        make_shard_batch(IDLE, make_predictions([1.0] * 200, model=lagging_model)),
    ]
    alerts = create_shard(MARGIN_MONITOR).apply_messages(log).alerts
    assert [alert.data.explanation for alert in alerts] == [
        {"problem": "buffer_overflow", "count": count} for count in expected_counts
    ]


def test_silence_is_a_feed_incident_that_resolves_no_drift():
    shard, records = create_shard(MARGIN_MONITOR), make_predictions([4 + n % 7 / 7 for n in range(600)] + [0.1] * 200)
    (drift,) = shard.apply_messages([make_shard_batch(BUSY, records), EndOffsetMarker(1, [(BUSY, 800)], 0)]).alerts[:1]

    def apply_ticks(minutes):
        return shard.apply_messages([Tick(START * SECOND + HOUR + shard.next_offset * MINUTE, MINUTE)] * minutes).alerts

    assert apply_ticks(15) == []
    assert [(alert.type, alert.data.kind, alert.subject) for alert in apply_ticks(60)] == [
        ("driftwire.incident.opened", "feed", "m")
    ]
    shard.apply_messages(
        [
            make_shard_batch(BUSY, make_predictions([0.1], first=800), 800),
            EndOffsetMarker(shard.next_offset + 1, [(BUSY, 801)], 0),
        ]
    )
    assert [(alert.type, alert.data.kind) for alert in apply_ticks(1)] == [("driftwire.incident.resolved", "feed")]
    assert [incident.id for incident in shard.pipeline.tracker.open_incidents.values()] == [drift.data.incident]


def test_state_from_a_newer_release_is_refused():
    with pytest.raises(DriftwireError, match="newer driftwire"):
        create_shard(MARGIN_MONITOR).restore(create_shard(MARGIN_MONITOR).snapshot() | {"format": 99})
