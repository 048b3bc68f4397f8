"""Released checkpoints and shard logs continue, without a broker, with their baselines and their open incidents."""

import lzma
import shutil

import msgspec
import pyarrow as pa
import pytest

from driftwire.agents.bootstrap import create_pipeline_factory
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.settings import load_settings
from driftwire.agents.store.database import open_database
from driftwire.agents.store.writer import write_rows
from driftwire.agents.worker.checkpoints import CompressedState, Manifest, decompress_state
from driftwire.models.batches import concat_batches, sort_by_time
from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.state import unpack_state
from driftwire.models.stream import messages
from driftwire.models.stream.partitioner import partition_batch
from driftwire.models.stream.shard import Shard
from driftwire.models.stream.silence import SilenceTimeouts
from tests.compatibility import worker_phases
from tests.compatibility.kafka_archive import read_archive
from tests.compatibility.results import (
    ADDED_WINDOW_COLUMNS,
    RELEASES,
    assert_same_values,
    read_recording,
    read_tables,
    select_stable_values,
)
from tests.compatibility.scenarios import build_mixed_scenario
from tests.models.stream.simulation import decode_records


def restore_shard(spec, settings, checkpoint):
    shard = Shard(create_pipeline_factory(spec, settings)(), SilenceTimeouts(settings.service.silence))
    shard.restore(unpack_state(decompress_state(checkpoint)))
    return shard


def read_checkpoint(changelog_records):
    table = {record.key.decode(): record.value for record in changelog_records}
    [encoded_manifest] = [value for key, value in table.items() if key.endswith("/manifest") and value]
    manifest = msgspec.json.decode(encoded_manifest, type=Manifest)
    return CompressedState(b"".join(table[key] for key in manifest.chunk_keys), manifest.uncompressed_size)


def build_remaining_batch(spec, shard_index):
    records, batches = worker_phases.select_records(worker_phases.REMAINING), []
    for stream in spec.streams:
        batch = decode_records(stream, [record for name, record in records if name == stream]).batch
        if stream != "commands":
            batch = batch.filter(hash_strings(batch[spec.key]) % worker_phases.SETTINGS["shards"] == shard_index)
        batches.append(spec.conform_batch(batch))
    return sort_by_time(concat_batches(batches))


def continue_released_worker(tmp_path):
    """Return the tables that the released worker left, and the same tables after the rest of the scenario."""
    release, database_path = RELEASES[-1], tmp_path / "driftwire.db"
    database_path.write_bytes(lzma.decompress((release / "worker_database.sqlite.xz").read_bytes()))
    stored_tables = read_tables(database_path)
    build_mixed_scenario().write_settings(tmp_path)
    settings = load_settings({"DRIFTWIRE_CONFIG": str(tmp_path / "driftwire.toml")})
    archive = {(log.topic, log.partition): log for log in read_archive(release / "worker_topics.msgpack.xz")}
    engine = open_database(f"sqlite:///{database_path}")
    for spec in get_monitor_specs():
        for shard_index in range(worker_phases.SETTINGS["shards"]):
            topic = f"{worker_phases.TOPIC_PREFIX}.{spec.name}"
            shard = restore_shard(spec, settings, read_checkpoint(archive[f"{topic}-state", shard_index].records))
            log = archive[f"{topic}-shards", shard_index]
            logged = shard.apply_messages(
                messages.decode_message(record.value) for record in log.records[shard.next_offset - log.start_offset :]
            )
            [remaining] = shard.pipeline.replay([build_remaining_batch(spec, shard_index)])
            write_rows(engine, logged.rows + remaining.rows)
    return stored_tables, read_tables(database_path)


def test_a_worker_s_checkpoints_and_logs_continue(tmp_path):
    stored, actual = continue_released_worker(tmp_path)
    expected = read_recording(RELEASES[-1] / "replay_mixed.json.xz")["tables"]
    assert_same_values(select_stable_values(actual), select_stable_values(expected))
    stored_windows = {key: row | dict.fromkeys(ADDED_WINDOW_COLUMNS) for key, row in stored["margin_windows"].items()}
    assert_same_values({key: actual["margin_windows"][key] for key in stored_windows}, stored_windows)
    concept_ids = [key for key, row in stored["incidents"].items() if row["corpus"] and not row["resolved"]]
    assert concept_ids
    for key in concept_ids:
        assert actual["incidents"][key]["opened"] == stored["incidents"][key]["opened"]
        assert bool(actual["incidents"][key]["resolved"]) >= bool(expected["incidents"][key]["resolved"])
    open_ids = [key for key, row in stored["incidents"].items() if row["model"] and not row["resolved"]]
    assert len(open_ids) >= 5
    for key in open_ids:
        incident, resolved = actual["incidents"][key], expected["incidents"][key]["resolved"]
        assert incident["onset"] == stored["incidents"][key]["onset"]
        assert incident["resolved"][:10] == resolved[:10] if resolved else "new incident" in incident["resolution"]


@pytest.mark.parametrize(
    "directory", [release / "small_shards" for release in RELEASES], ids=lambda path: path.parent.name
)
def test_checkpoints_with_buffered_records_continue(directory, tmp_path):
    """These were taken while a partition lagged, so the reorder buffer and the pending end offsets are in use."""
    database_path = shutil.copy(directory / "results.sqlite", tmp_path)
    engine = open_database(f"sqlite:///{database_path}")
    for spec in get_monitor_specs():
        stored = (directory / f"{spec.name}.msgpack").read_bytes()
        checkpoint, log = msgspec.msgpack.decode(stored, type=tuple[CompressedState, list[bytes]])
        shard = restore_shard(spec, load_settings({}), checkpoint)
        write_rows(
            engine,
            shard.apply_messages(map(messages.decode_message, log)).rows + shard.pipeline.monitor.drain_statuses(),
        )
    expected = read_recording(directory / "expected.json.xz")
    assert_same_values(select_stable_values(read_tables(database_path)), select_stable_values(expected))


def test_a_model_stays_in_the_shard_that_holds_its_state():
    names = ["sentiment", "spam", "default", "a name longer than eight bytes", "é"]
    batch = pa.record_batch({"time": [0] * 5, "model": names, "offset": range(5)})
    messages_by_shard = partition_batch("model", 64, messages.SourcePartition(0, 0, "topic"), batch, 5)
    shard_indices = {
        name: shard_index
        for shard_index, [message] in enumerate(messages_by_shard)
        for name in (messages.deserialize_batch(message.rows)["model"].to_pylist() if message.rows else ())
    }
    assert [shard_indices[name] for name in names] == [13, 46, 2, 33, 57]
