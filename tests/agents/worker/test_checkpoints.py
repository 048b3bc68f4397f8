from driftwire.agents.worker.checkpoints import CheckpointStore, compress_state, decompress_state


def test_only_the_chunks_that_a_shard_has_reached_are_released():
    entries = {}
    store = CheckpointStore(entries, "changelog", "")
    records = [
        *store.add_checkpoint(0, 10, 1, compress_state(b"reached")),
        *store.add_checkpoint(0, 11, 2, compress_state(b"of a later owner")),
        *store.add_checkpoint(1, 5, 1, compress_state(b"of another shard")),
    ]
    store.release_chunks(0, 10)

    assert [key.split("/")[:2] for key, value in entries.items() if not value] == [["0", "10"]]
    assert store.count_bytes() == sum(len(record.value) for record in records)
    for shard_index, expected in enumerate([b"of a later owner", b"of another shard"]):
        assert bytes(decompress_state(store.read_state(store.find_latest_manifest(shard_index)))) == expected
    assert [record.key for record in store.delete_older_checkpoints(0, 11)] == [record.key for record in records[:2]]
