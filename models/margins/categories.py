"""Dictionary encoding of one version's classes, segments and genres, in order of first appearance."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.jit import jit_internal

# Each limit is also the code of a value that is missing or past the limit.
MAX_CLASSES = 100
MAX_SEGMENTS = 32
MAX_GENRES = 16
OTHER_CLASS_NAME = "(other)"

CATEGORY_COLUMNS = ("predicted", "segment", "genre")
CLASS_COLUMN, SEGMENT_COLUMN, GENRE_COLUMN = range(len(CATEGORY_COLUMNS))

# The key of each code, or zero if the code is unassigned. `VersionMetadata` has the names.
CATEGORY_KEYS = np.dtype(
    [
        ("genres", np.uint32, MAX_GENRES),
        ("segments", np.uint32, MAX_SEGMENTS),
        ("classes", np.uint32, MAX_CLASSES),
        ("class_aliases", np.uint32, MAX_CLASSES),  # see `labels.spellings`; zero if the alias is the key, or unknown
    ],
    align=True,
)


def compute_category_keys(names: pa.Array) -> NDArray[np.uint32]:
    """Return a 32-bit hash of each name, which suffices for so few names. Only a null has the key zero."""
    hashes = hash_strings(names)
    return np.asarray(hashes.astype(np.uint32) | (hashes != 0))


@jit_internal
def find_code(keys: NDArray[np.uint32], key: np.uint32) -> int:
    """Return the code of `key`, or else the first unassigned code, or else `len(keys)`."""
    for code in range(len(keys)):
        if keys[code] == key or keys[code] == 0:
            return code
    return len(keys)
