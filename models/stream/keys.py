"""Sets of keys (models or corpora) that are defined by a rule, and the rule that assigns a key to a shard."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.runtime.hashing import hash_strings


def compute_shard_indices(keys: pa.Array, shard_count: int) -> NDArray[np.uint64]:
    return hash_strings(keys) % np.uint64(shard_count)


@dataclass(frozen=True)
class ShardKeys:
    """The keys of one shard; by default, all keys. The first shard has the empty key, which is that of a topic."""

    shard_index: int = 0
    shard_count: int = 1

    def __contains__(self, key: object) -> bool:
        index = compute_shard_indices(pa.array([key], pa.string()), self.shard_count)[0] if key else 0
        return bool(index == self.shard_index)


ALL_KEYS = ShardKeys()


@dataclass(frozen=True)
class OtherKeys:
    excluded_key: str

    def __contains__(self, key: object) -> bool:
        return key != self.excluded_key
