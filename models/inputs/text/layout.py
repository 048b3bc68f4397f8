"""The arrays of a text history, which holds each text's hashed terms.

An index counts the texts that hold each term within nested windows of the latest ones. It has no keys, so terms that
share a slot share their counts.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftwire.models.inputs.channel import ENTRY_FIELDS, HEADER_FIELDS
from driftwire.models.inputs.detectors.recency import MAX_WINDOW_LENGTH
from driftwire.models.inputs.text import tokenizer as tok
from driftwire.models.inputs.text.tokenizer import Tokenizer

# These are chosen by hand.
WINDOW_LENGTHS = np.array([8, 32, 128, 256, 512, MAX_WINDOW_LENGTH])
MAX_POOL_LENGTH = (MAX_WINDOW_LENGTH + 8) * tok.MAX_TERM_COUNT  # terms of all entries; enough for the longest window
INITIAL_SLOT_COUNT, SLOT_COUNT = 1 << 11, 1 << 16  # the index grows once there are `MIN_REFERENCE_LENGTH` entries
MAX_SPELLING_BYTES = 44
SEARCH_CACHE_SIZE = 512

# The columns of the index: one for each window, and then these.
TOTAL = len(WINDOW_LENGTHS)
SPELLING = TOTAL + 1  # one more than an index of `spellings`, or zero

ENTRY = np.dtype(
    [
        *ENTRY_FIELDS,
        ("term_start", np.int32),
        ("length", np.int32),
        ("word_count", np.uint16),
        ("keys", np.uint16, 3),  # of its pairs of least hash, by which a near-duplicate finds it; zero if absent
        ("term_count", np.uint8),
        ("distinct_word_count", np.uint8),
        ("formats", np.uint8),
        ("script", np.uint8),
    ],
    align=True,
)
SPELLED_TERM = np.dtype([("term", np.uint32), ("spelling", np.uint8, MAX_SPELLING_BYTES)], align=True)
SEARCH = np.dtype([("term", np.int64), ("evidence", np.float64), ("entry_count", np.int64)], align=True)
HEADER = np.dtype(
    [
        *HEADER_FIELDS,
        ("spelling_count", np.int64),
        ("word_counts", np.int64, TOTAL + 1),  # distinct words of each text, summed over each window
        ("format_counts", np.uint16, (tok.FORMAT_COUNT, SPELLING + 1)),
        ("seed_term", np.int64),  # belongs to `SEARCH_CLUSTER`
        ("burst_formats", np.int64),  # belongs to `REPORT_FORMAT`
    ],
    align=True,
)
WINDOW = np.dtype(
    [
        *((name, np.int64) for name in ("count", "length_sum", "word_count", "unfamiliar_count")),
        ("format_counts", np.int64, tok.FORMAT_COUNT),
    ],
    align=True,
)


class TextArrays(NamedTuple):
    headers: NDArray[np.void]
    entries: NDArray[np.void]
    pool: NDArray[np.uint32]  # each entry's words, and then its pairs
    index: NDArray[np.uint16]  # type: ignore[assignment]
    latest_entries: NDArray[np.int32]  # by key: the position in `entries` of the latest that has it, or a negative one
    spellings: NDArray[np.void]
    searches: NDArray[np.void]  # the latest of each term, then of each format; empty until the index grows
    tokenizer: Tokenizer
