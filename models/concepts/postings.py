"""An inverted index: each concept's documents, as an unrolled linked list in one shared array.

A chunk has the size of a cache line, so following a list waits for memory once in 15 documents. A chunk's first element
is the index of the list's previous posting, or NO_INDEX. The first chunk holds only the index of the last chunk.
"""

import numpy as np
from numpy.typing import NDArray

from driftwire.models.concepts.array_types import NO_INDEX
from driftwire.models.runtime.jit import as_int64, jit_internal

type Postings = NDArray[np.int32]

CHUNK_LENGTH = 16


def compute_postings_capacity(concept_count: int, mention_count: int) -> int:
    return CHUNK_LENGTH * (1 + concept_count + mention_count // (CHUNK_LENGTH - 1))


@jit_internal
def append_posting(postings: Postings, last_posting: int, document: int) -> int:
    """Add `document` to the list that ends at `last_posting`, or to a new one if that is NO_INDEX. Return its index."""
    posting = last_posting + 1
    if last_posting == NO_INDEX or posting % CHUNK_LENGTH == 0:
        postings[0] += CHUNK_LENGTH
        postings[postings[0]] = last_posting
        posting = postings[0] + 1
    postings[posting] = document
    return posting


@jit_internal
def get_previous_posting(postings: Postings, posting: int) -> int:
    """Return NO_INDEX at the start of the list."""
    return as_int64(postings[posting - 1]) if posting % CHUNK_LENGTH == 1 else posting - 1
