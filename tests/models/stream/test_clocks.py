"""Records and commands that are dated far ahead of their key's traffic, or far behind it."""

from random import Random

import pyarrow as pa
import pytest

from driftwire.models.concepts.spec import CONCEPT_MONITOR
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.runtime.state import pack_state
from driftwire.models.stream.messages import EndOffsetMarker, SourcePartition
from driftwire.models.times import SECOND, format_time
from tests.models.stream.feeding import ShardRunner, build_batch, make_command
from tests.models.stream.simulation import collect_results, create_shard, partition_records, replay_in_one_batch
from tests.streams import START, generate_margins, generate_mixed_stream, make_predictions

HOUR, DAY = 3600, 86_400  # seconds, as in records
SHIFTED = [("predictions", record) for record in make_predictions(generate_margins(0, (600, 4), (600, 1)))]
FIELDS = {
    "predictions": {"model": "m", "margin": 4},
    "labels": {"model": "m", "label": "positive"},
    "documents": {"corpus": "m", "concepts": ["a"]},
}


def make_records(stream, timestamps, **fields):
    return [(stream, {"id": f"t{time}", "timestamp": time} | FIELDS[stream] | fields) for time in timestamps]


@pytest.mark.parametrize("stream", [*FIELDS, "commands"])
@pytest.mark.parametrize("has_ticks", [False, True])
def test_a_record_dated_ahead_moves_no_clock(stream, has_ticks):
    spec = CONCEPT_MONITOR if stream == "documents" else MARGIN_MONITOR
    records = make_records(stream, range(START, START + 1200)) if stream == "documents" else SHIFTED
    runner, time = ShardRunner(spec), START + 8 * HOUR
    runner.send([*records[:800], make_command(START + 1, "mute", duration="2h", **{spec.key: "m"})])
    if has_ticks or stream == "commands":
        runner.send_tick(START + 800)
    runner.send([make_command(time, "ack", model="m")] if stream == "commands" else make_records(stream, [time]))
    runner.restart()
    if has_ticks:
        runner.send_tick(START + 800)
    runner.send(records[800:])
    rows, alerts = runner.collect_results()
    assert not alerts and "late" not in runner.count_irregular()
    assert runner.count_irregular()["future"] == (stream != "commands")
    times = [getattr(row, name, 0) for row in rows.values() for name in ("ended", "last_seen", "updated", "time")]
    assert max(times) == (START + 1199) * SECOND
    assert len(runner.shard.pipeline.tracker.open_incidents) == (stream != "documents")


def test_a_record_dated_ahead_does_not_advance_the_watermark_of_a_backlog():
    shard, (slow, fast) = create_shard(MARGIN_MONITOR), (SourcePartition(0, index, "predictions") for index in range(2))
    slow_records, fast_records = ([record for _, record in SHIFTED[index::2]] for index in range(2))
    slow_records[99] = slow_records[99] | {"timestamp": START + 8 * HOUR}
    log = [EndOffsetMarker(0, [(slow, 1000), (fast, 1000)], 0)]
    for fetch in [(slow, slow_records, 0, 100), (fast, fast_records, 0, 600), (slow, slow_records, 100, 600)]:
        log += partition_records(MARGIN_MONITOR, 1, *fetch)[0]
    output = shard.apply_messages(log)
    assert output.record_count > 1190 and not output.irregular_counts


def test_a_batched_response_dated_ahead_is_one_record():
    runner = ShardRunner(MARGIN_MONITOR)
    runner.send(SHIFTED[:300] + [make_records("predictions", [START + 8 * HOUR], id=f"r#{i}")[0] for i in range(500)])
    runner.send(SHIFTED[300:310])
    assert runner.count_irregular() == {"future": 500}


@pytest.mark.parametrize("spec", [MARGIN_MONITOR, CONCEPT_MONITOR], ids=lambda spec: spec.name)
def test_real_gaps_give_the_results_of_replay(spec):
    random, records, delay = Random(0), [], 0
    for stream, record in generate_mixed_stream(0, 2500):
        delay += random.choice([HOUR, DAY, 40 * DAY]) * (random.random() < 0.002)
        records.append((stream, record | {"timestamp": record["timestamp"] + delay}))
    end = records[-1][1]["timestamp"] + 3 * DAY
    records += make_records(spec.streams[0], [end], **{spec.key: f"{spec.key}-0"})
    runner, batch = ShardRunner(spec), build_batch(spec, records)
    for start in range(0, len(batch), 1500):
        runner.send_batch(batch.slice(start, 1500), 211)
        runner.restart()
    runner.send_tick(end)
    assert runner.collect_results() == collect_results([replay_in_one_batch(spec, records)])


def test_a_sparse_stream_is_processed_by_the_next_tick():
    runner = ShardRunner(MARGIN_MONITOR)
    for count, time in enumerate(range(START, START + 30 * DAY, DAY), 1):
        runner.send(make_records("predictions", [time]))
        runner.send_tick(time + 5)
        assert runner.shard.pipeline.monitor.get_record_counts() == {"m": count}
    assert not runner.count_irregular()


def test_a_buffered_record_moves_with_its_key_and_is_deleted_with_it():
    source, runner = ShardRunner(MARGIN_MONITOR), ShardRunner(MARGIN_MONITOR)
    for model in ("private-name", "m"):
        source.send(make_records("predictions", [*range(START, START + 50), START + DAY], model=model))
    runner.shard.pipeline.copy_keys(source.shard.pipeline, {"private-name", "m"})
    runner.send([make_command(START + 60, "delete", model="private-name")])
    assert b"private-name" not in pack_state(runner.shard.snapshot())
    runner.send_tick(START + DAY)
    assert runner.shard.pipeline.monitor.get_record_counts() == {"m": 51}


@pytest.mark.parametrize("stream", ["predictions", "documents"])
def test_month_old_records_are_dropped_and_reported(stream):
    spec = CONCEPT_MONITOR if stream == "documents" else MARGIN_MONITOR
    runner, old_time = ShardRunner(spec), START - 30 * DAY
    runner.send(make_records(stream, range(START, START + 500)))
    runner.send(make_records(stream, range(old_time, old_time + 300), margin=0.1))
    runner.send(make_records(stream, range(START + 500, START + 500 + 2 * HOUR, 60)))
    assert runner.shard.pipeline.monitor.get_record_counts() == {"m": 620}
    assert runner.count_irregular() == {"stale": 300}
    assert runner.list_feed_changes()[-2:] == [(change, "m", "stale", "warning") for change in ("updated", "resolved")]
    assert runner.list_alerts()[0].time == format_time((START + 499) * SECOND)
    assert runner.list_alerts() == runner.list_alerts("feed")


@pytest.mark.parametrize("action", ["accept", "delete"])
def test_a_month_old_command_does_not_act_on_the_present(action):
    runner = ShardRunner(MARGIN_MONITOR)
    runner.send(SHIFTED)
    runner.send([make_command(START - 30 * DAY, action, model="m")])
    assert {subject.kind for subject in runner.shard.pipeline.tracker.open_incidents} == {"margin", "feed"}


def test_old_labels_archives_and_resent_dead_letters_are_used():
    runner, old_times = ShardRunner(MARGIN_MONITOR), range(START - 60 * DAY, START - 60 * DAY + 100)

    def send_flagged(flag, records):
        batch = build_batch(MARGIN_MONITOR, records)
        runner.send_batch(batch.set_column(batch.schema.get_field_index(flag), flag, pa.array([True] * len(batch))))

    send_flagged("backfill", make_records("predictions", old_times[:50]))
    runner.send(SHIFTED[:100])
    send_flagged("resent", make_records("predictions", old_times[50:]))
    runner.send(make_records("labels", old_times))
    [status] = runner.shard.pipeline.monitor.drain_statuses()
    assert (status.records, status.labelled) == (200, 100) and not runner.list_alerts()


@pytest.mark.parametrize(("correction", "max_stale_count"), [(8 * HOUR, 0), (365 * DAY, 310)])
def test_a_producer_whose_clock_is_set_back_stays_monitored(correction, max_stale_count):
    runner, margins = ShardRunner(MARGIN_MONITOR), generate_margins(0, (1500, 4), (100, 1))
    for start in range(0, 1600, 10):
        runner.send_tick(START + start)
        offset = correction * (start >= 600) - 8 * HOUR
        records = make_predictions(margins[start : start + 10], first=start)
        runner.send([("predictions", record | {"timestamp": record["timestamp"] - offset}) for record in records])
    assert runner.count_irregular()["stale"] <= max_stale_count
    assert int(runner.list_alerts("margin")[0].data.trigger_id) >= 1500
