"""Finds documents whose id was already seen in their corpus."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from driftwire.models.concepts.array_types import Integers
from driftwire.models.runtime.hash_table import find_slot
from driftwire.models.runtime.hashing import hash_strings
from driftwire.models.runtime.jit import jit_allocating
from driftwire.models.runtime.recent_ids import IdTable, RecentIds, is_live, store_entry

HORIZON = 50_000  # documents of a corpus within which a duplicate is detected; chosen by hand
UNIQUE, DUPLICATE, DUPLICATE_WITH_OTHER_TAGS = range(3)
_FINGERPRINT_SHIFT = np.uint64(24)  # drops bits from each tag's hash, so that their sum fits in an int64


def classify_documents(recent_ids: RecentIds, corpus_index: int, batch: pa.RecordBatch) -> NDArray[np.int8]:
    """Return UNIQUE, DUPLICATE or DUPLICATE_WITH_OTHER_TAGS for each document, and store the unique ids."""
    tag_lists = batch["concepts"]
    offsets = tag_lists.offsets.to_numpy().astype(np.int64)
    id_hashes, tag_hashes = hash_strings(batch["id"]), hash_strings(tag_lists.flatten())
    if batch["source_key"].null_count < len(batch):
        id_hashes ^= batch["source_key"].fill_null(0).to_numpy()
    table = recent_ids.reserve(len(batch), corpus_index + 1)
    return _classify_hashes(table, corpus_index, id_hashes, offsets - offsets[0], tag_hashes)


@jit_allocating
def _classify_hashes(
    table: IdTable, corpus_index: int, id_hashes: NDArray[np.uint64], offsets: Integers, tag_hashes: NDArray[np.uint64]
) -> NDArray[np.int8]:
    entries, clocks, horizon = table
    classes = np.empty(len(id_hashes), np.int8)
    for row in range(len(id_hashes)):
        fingerprint = np.int64(0)  # a sum, so that the order of the tags does not matter
        for index in range(offsets[row], offsets[row + 1]):
            fingerprint += np.int64(tag_hashes[index] >> _FINGERPRINT_SHIFT)
        entry = entries[find_slot(entries, corpus_index, id_hashes[row])]
        if is_live(entry, clocks, horizon):
            classes[row] = DUPLICATE if entry["payload"] == fingerprint else DUPLICATE_WITH_OTHER_TAGS
        else:
            classes[row] = UNIQUE
            store_entry(entry, clocks, corpus_index, id_hashes[row], int(fingerprint))
    return classes
