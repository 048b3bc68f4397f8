"""Chooses the models, corpora or versions that make room for a new one at a limit."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

POOL_NAME = "(other)"  # of the version, outside the limit, that takes the predictions of rarely used ones

# These are chosen by hand.
_EVICTION_DIVISOR = 16  # this fraction of the keys is evicted at once, which amortises the search
_MIN_IDLE_COUNT = 1000  # predictions of its model, before a version can be evicted in favour of a new one
_MAX_RARE_COUNT = 4  # predictions
_MIN_FREQUENT_COUNT = 10  # among the pool's latest; above twice the rare count, so that two versions do not alternate
_POOLED_KEY_COUNT = 500


def select_evictions(record_counts: NDArray[np.int64], last_times: NDArray[np.int64], min_count: int) -> list[int]:
    """Return the indices of the keys to evict. One with `min_count` records is never selected, nor is an only key.

    Keys go in order of idle time for each record, so a slow producer outlasts a flood of names that are used once.

    >>> select_evictions(np.array([500, 30, 1, 1]), np.array([0, 10, 80, 90]), min_count=200)
    [2]
    """
    candidates = np.flatnonzero((record_counts < min_count) & (len(record_counts) > 1))
    scores = (last_times.max() - last_times[candidates] + 1) / np.maximum(record_counts[candidates], 1)
    eviction_count = max(len(record_counts) // _EVICTION_DIVISOR, 1)
    return list(candidates[np.argsort(-scores, kind="stable")[:eviction_count]].tolist())


def select_version_eviction(
    key: int, record_counts: NDArray[np.int64], idle_counts: NDArray[np.int64], pooled_keys: list[int] | None
) -> int | Literal["pool", "refuse"]:
    """Return the index of the version to evict for a new one at `max_versions`, or what to do with its prediction.

    `key` is the new version's hash, and `idle_counts` are the model's predictions since each version's latest. If the
    model has a pool, `pooled_keys` holds the keys that it took last, and is updated. Pooling keeps a model with a
    version for each record monitored. A pooled version that proves frequent replaces a rare or idle one.

    >>> select_version_eviction(7, np.array([900, 300]), np.array([1, 2000]), None)
    1
    >>> select_version_eviction(7, np.array([900, 1]), np.array([1, 2]), None)
    'pool'
    """
    is_rare = record_counts <= _MAX_RARE_COUNT
    is_evictable = is_rare if is_rare.any() else idle_counts > _MIN_IDLE_COUNT
    index = int(np.where(is_evictable, idle_counts, -1).argmax())
    if pooled_keys is None:
        return "pool" if is_rare.any() else index if is_evictable.any() else "refuse"
    pooled_keys.append(key)
    del pooled_keys[:-_POOLED_KEY_COUNT]
    return index if is_evictable.any() and pooled_keys.count(key) >= _MIN_FREQUENT_COUNT else "pool"
