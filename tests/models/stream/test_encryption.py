from driftwire.models.batches import PREDICTIONS, conform_batch
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.runtime.state import pack_state
from driftwire.models.stream import encryption
from driftwire.models.stream.messages import SourcePartition, deserialize_batch, serialize_batch
from tests.models.stream.simulation import create_shard, decode_records, partition_records


def test_a_checkpoint_holds_no_text_of_its_buffered_records():
    records, shard = [{"id": "buffered", "model": "m", "text": "secret"}], create_shard(MARGIN_MONITOR)
    [messages] = partition_records(MARGIN_MONITOR, 1, SourcePartition(0, 0, "predictions"), records, 0, 1)
    shard.apply_messages(messages)
    state = pack_state(shard.snapshot())
    assert b"buffered" in state and b"secret" not in state


def test_inputs_are_encrypted_and_only_they_are_lost_with_the_key():
    batch = decode_records("predictions", [{"model": "m", "margin": 1, "text": "secret", "embedding": [1] * 8}]).batch
    serialized = serialize_batch(batch)
    assert b"secret" not in serialized
    assert conform_batch(deserialize_batch(serialized), PREDICTIONS) == batch

    encryption.set_key(encryption.generate_key())
    [row] = conform_batch(deserialize_batch(serialized), PREDICTIONS).to_pylist()
    assert (row["margin"], row["text"], row["embedding"], row["irregularity"]) == (1, None, None, "unreadable_input")
