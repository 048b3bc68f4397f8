"""`copy_keys` moves models and corpora between pipelines, and a `delete` command removes one."""

import json
from random import Random

import pyarrow as pa
import pytest

from driftwire.agents.bootstrap import create_pipeline_factory
from driftwire.agents.registry import get_monitor_specs
from driftwire.models.runtime.state import pack_state
from driftwire.models.stream.keys import ShardKeys, compute_shard_indices
from tests.agents.command_line import get_output
from tests.end_to_end.harness import read_stored_rows
from tests.models.stream.feeding import build_batch
from tests.models.stream.simulation import SETTINGS, collect_results
from tests.streams import START, generate_mixed_stream, write_input_files

STEP_COUNT = 2500


def generate_records(seed):
    """Add multi-label models, a worse second version, and repeated ids to the mixed stream."""
    random, records = Random(seed), generate_mixed_stream(seed, STEP_COUNT, models=4, corpora=4)
    for step in range(STEP_COUNT):
        record, is_shifted = {"id": f"x{step}", "timestamp": START + 60 * step + 10}, 0.4 < step / STEP_COUNT < 0.7
        for model in ("tagger-a", "tagger-b", "tagger-c"):
            rates = {"toxic": 0.6 if is_shifted else 0.1, "spam": 0.3, "nsfw": 0.2}
            scores = {name: random.uniform(0, 0.1) + 0.9 * (random.random() < rate) for name, rate in rates.items()}
            records.append(("predictions", record | {"model": model, "probabilities": scores}))
        version = random.choice(["v1", "v2"]) if is_shifted else "v1"
        margin = random.gauss(4 if version == "v1" else 2, 1)
        records.append(("predictions", record | {"model": "rollout", "version": version, "margin": margin}))
    repeats = [(stream, record | {"timestamp": record["timestamp"] + 60_000}) for stream, record in records[::50]]
    return records + repeats


@pytest.mark.parametrize("spec", get_monitor_specs(), ids=lambda spec: spec.name)
@pytest.mark.parametrize("seed", range(2))
def test_results_are_unchanged_by_moves_between_shard_counts(spec, seed):
    batch, create_pipeline = build_batch(spec, generate_records(seed)), create_pipeline_factory(spec, SETTINGS)
    expected = collect_results(list(create_pipeline().replay([batch])))
    shard_counts, pipelines, outputs = [3, 1, 5, 2, 4, 3, 2], [], []
    part_length = len(batch) // len(shard_counts) + 1
    for part_index, shard_count in enumerate(shard_counts):
        sources, pipelines = pipelines, [create_pipeline(ShardKeys(i, shard_count)) for i in range(shard_count)]
        part = batch.slice(part_index * part_length, part_length)
        shard_indices = compute_shard_indices(part[spec.key], shard_count)
        for pipeline in pipelines:
            for source in sources:
                pipeline.copy_keys(source, pipeline.keys)
            pipeline.process_batch(part.filter(pa.array(shard_indices == pipeline.keys.shard_index)))
            outputs.append(pipeline.drain_output())
    outputs += [output for pipeline in pipelines for output in pipeline.replay([])]
    assert len(expected[1]) >= 4
    assert collect_results(outputs) == expected


@pytest.mark.parametrize("spec", get_monitor_specs(), ids=lambda spec: spec.name)
def test_a_deleted_key_leaves_no_trace_in_state(spec):
    key = f"{spec.key}-1"
    command = {"id": "c", "timestamp": START + 60 * 1900, "action": "delete", spec.key: key}
    records = [pair for pair in generate_mixed_stream(0, STEP_COUNT) if pair[1]["timestamp"] < command["timestamp"]]
    pipeline = create_pipeline_factory(spec, SETTINGS)()
    list(pipeline.replay([build_batch(spec, records)]))
    assert key.encode() in pack_state(pipeline.snapshot())
    list(pipeline.replay([build_batch(spec, [("commands", command)])]))
    assert key.encode() not in pack_state(pipeline.snapshot())


def test_a_deleted_model_starts_afresh_and_the_others_are_unchanged(tmp_path):
    def run_replay(name, records):
        directory = tmp_path / name
        directory.mkdir()
        get_output("replay", *write_input_files(directory, records), "--out", directory / "out")
        alerts = [json.loads(line) for line in (directory / "out/alerts.jsonl").read_text().splitlines()]
        return read_stored_rows(f"sqlite:///{directory}/out/driftwire.db"), alerts

    records, deletion_time = generate_mixed_stream(0, STEP_COUNT), START + 60 * 1500 + 50
    command = {"id": "c", "timestamp": deletion_time, "action": "delete", "model": "model-1", "by": "ops"}
    tables, alerts = run_replay("deleted", [*records, ("commands", command)])
    remaining_records = [
        (stream, record)
        for stream, record in records
        if record.get("model") != "model-1" or record["timestamp"] > deletion_time
    ]
    expected_tables, _ = run_replay("never-sent", remaining_records)
    assert [row["action"] for row in tables.pop("operator_actions").values()] == ["delete"]
    assert tables == {name: rows for name, rows in expected_tables.items() if name != "operator_actions"}
    resolved = {alert["data"]["kind"] for alert in alerts if alert["data"]["resolution"] == "Deleted by ops."}
    assert resolved == {"margin", "accuracy"}
