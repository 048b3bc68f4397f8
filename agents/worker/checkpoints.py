"""Stores shard checkpoints in a Faust table: the compressed state in chunks, then a manifest that lists them."""

import secrets
from collections.abc import Iterable, MutableMapping, Set
from typing import NamedTuple

import msgspec
import pyarrow as pa

from driftwire.agents.kafka.producer import ProducerRecord

MAX_CHUNK_BYTES = 900_000  # under Kafka's default record limit
_CODEC = pa.Codec("zstd", compression_level=-3)  # much of the state is hashes, so higher levels gain little
_MANIFEST_SUFFIX = "/manifest"
_WRITER_NONCE_BYTES = 4


class Manifest(msgspec.Struct):
    """Each `name=` is the stored spelling, and must not change."""

    next_offset: int = msgspec.field(name="next")  # the first offset of the shard's log that the state does not reflect
    chunk_keys: list[str] = msgspec.field(name="pieces")
    uncompressed_size: int = msgspec.field(name="size")
    stored_offset: int = 0  # which the shard's progress in the database had reached
    layout_id: str = ""  # see `Identity`


class CompressedState(NamedTuple):
    data: bytes
    uncompressed_size: int


def compress_state(packed_state: bytes) -> CompressedState:
    return CompressedState(_CODEC.compress(packed_state, asbytes=True), len(packed_state))


def decompress_state(state: CompressedState) -> memoryview:
    return memoryview(_CODEC.decompress(state.data, state.uncompressed_size))


class CheckpointStore:
    """Keys are `SHARD/NEXT_OFFSET/WRITER/CHUNK` and `.../manifest`, so no writer overwrites another's checkpoint.

    State is a function of the log, so every complete checkpoint is valid, and the one with the highest offset is used.
    A writer deletes only checkpoints below its own offset, so a worker that has lost the shard deletes no newer one.

    A change returns its changelog records, which the caller must send. Faust would not wait for their acknowledgement.
    """

    def __init__(self, entries: MutableMapping[str, bytes], changelog_topic: str, layout_id: str) -> None:
        """Only the checkpoints of `layout_id` are read. Those of another belong to an unfinished or earlier reshard."""
        self.changelog_topic = changelog_topic
        self._entries = entries
        self._layout_id = layout_id
        self._released_sizes: dict[str, int] = {}  # by chunk key

    def with_layout(self, layout_id: str) -> CheckpointStore:
        return CheckpointStore(self._entries, self.changelog_topic, layout_id)

    def find_latest_manifest(self, shard_index: int) -> Manifest | None:
        """Ignore any manifest with a missing chunk."""
        manifests = [manifest for key in self._list_keys(shard_index) if (manifest := self._read_manifest(key))]
        complete = [manifest for manifest in manifests if all(key in self._entries for key in manifest.chunk_keys)]
        return max(complete, key=lambda manifest: manifest.next_offset, default=None)

    def read_state(self, manifest: Manifest) -> CompressedState:
        return CompressedState(b"".join(self._entries[key] for key in manifest.chunk_keys), manifest.uncompressed_size)

    def add_checkpoint(
        self, shard_index: int, next_offset: int, generation_id: int, state: CompressedState
    ) -> list[ProducerRecord]:
        """The database must already have reached `next_offset`."""
        key_prefix = f"{shard_index}/{next_offset}/{generation_id}-{secrets.token_hex(_WRITER_NONCE_BYTES)}"
        changes = {
            f"{key_prefix}/{chunk_index}": state.data[start : start + MAX_CHUNK_BYTES]
            for chunk_index, start in enumerate(range(0, len(state.data), MAX_CHUNK_BYTES))
        }
        manifest = Manifest(next_offset, list(changes), state.uncompressed_size, next_offset, self._layout_id)
        changes[key_prefix + _MANIFEST_SUFFIX] = msgspec.json.encode(manifest)
        self._entries.update(changes)
        return [self._build_record(key, value) for key, value in changes.items()]

    def release_chunks(self, shard_index: int, next_offset: int) -> None:
        """Free the local data of checkpoints that a shard in memory has reached, and so will never be restored from.

        If that shard is dropped, `evict_unassigned_shards` must follow. Its next owner reads the changelog.
        """
        for key in self._list_keys(shard_index):
            if self._entries[key] and not key.endswith(_MANIFEST_SUFFIX) and _parse_next_offset(key) <= next_offset:
                self._released_sizes[key], self._entries[key] = len(self._entries[key]), b""

    def delete_older_checkpoints(self, shard_index: int, next_offset: int) -> list[ProducerRecord]:
        return self._delete_keys([key for key in self._list_keys(shard_index) if _parse_next_offset(key) < next_offset])

    def delete_other_layouts(self) -> list[ProducerRecord]:
        """Also delete chunks that have no manifest, so no worker may be running."""
        used_keys = set()
        for key in self._entries:
            if manifest := self._read_manifest(key):
                used_keys |= {key, *manifest.chunk_keys}
        return self._delete_keys([key for key in self._entries if key not in used_keys])

    def evict_unassigned_shards(self, assigned_indices: Set[int]) -> None:
        """Free the local copies of other shards' checkpoints, without writing tombstones."""
        self._delete_keys([key for key in self._entries if _parse_shard_index(key) not in assigned_indices])

    def count_bytes(self) -> int:
        return sum(len(value or b"") or self._released_sizes.get(key, 0) for key, value in self._entries.items())

    def _list_keys(self, shard_index: int) -> list[str]:
        return [key for key in self._entries if _parse_shard_index(key) == shard_index]

    def _read_manifest(self, key: str) -> Manifest | None:
        manifest = msgspec.json.decode(self._entries[key], type=Manifest) if key.endswith(_MANIFEST_SUFFIX) else None
        return manifest if manifest and manifest.layout_id == self._layout_id else None

    def _delete_keys(self, keys: Iterable[str]) -> list[ProducerRecord]:
        tombstones = []
        for key in keys:
            del self._entries[key]
            self._released_sizes.pop(key, None)
            tombstones.append(self._build_record(key, None))
        return tombstones

    def _build_record(self, key: str, value: bytes | None) -> ProducerRecord:
        return ProducerRecord(self.changelog_topic, value, key.encode(), _parse_shard_index(key))


def _parse_shard_index(key: str) -> int:
    return int(key.partition("/")[0])


def _parse_next_offset(key: str) -> int:
    return int(key.split("/")[1])
