"""Detects a rename: one concept stops, and a new one takes over its context at a similar rate.

The clock here is the corpus's document count, so a silence of the whole corpus stops no concept. A *gap* is the
number of the corpus's documents from one sample of a concept to the next.
"""

import numpy as np

from driftwire.models.concepts.accumulator import (
    NEWER,
    REFERENCE,
    SparseAccumulator,
    clear_accumulator,
    count_neighbours,
)
from driftwire.models.concepts.array_types import NO_INDEX, Integers, create_record_dtype
from driftwire.models.concepts.history import History, find_documents
from driftwire.models.concepts.profiles import RECENT_SIZE, ProfileTable, compute_cosine_distance, load_baselines
from driftwire.models.runtime.jit import as_int64, jit_internal, jit_kernel

NO_DEADLINE = np.iinfo(np.int64).max

# These constants were chosen on the streams in docs/methods/concepts.md.
MAX_SUCCESSOR_SAMPLES = 320  # a concept with more samples is established, and is no successor
FIRST_SEARCH_SAMPLES = 10  # the sample count at which a new concept first searches for a predecessor
_MIN_MISSED_SAMPLES = 10  # a concept has stopped after a silence of this many mean gaps,
_MIN_SILENCE_RATIO = 1.25  # and of this multiple of its longest gap
_BURSTY_GAP_RATIO = 30  # the longest gap over the mean gap, above which a concept never counts as stopped
_MAX_SILENT_SHARE = 0.5  # of the span since the old concept's first sample
_MIN_TAKEOVER_SHARE = 0.25  # of the successor's samples, which must follow the old concept's last
_MAX_RATE_RATIO = 2.5  # between the two concepts, in either direction
_MAX_DISTANCE = 0.15  # the cosine distance between their contexts

STATE = create_record_dtype(
    mean_gap="f8",  # over the latest samples
    max_gap="i8",
    first_clock="i8",  # the corpus's document count at the concept's first sample
    last_clock="i8",  # and at its last
)
type RenameState = np.void


@jit_internal
def initialize_state(state: RenameState, samples: Integers, clock: int) -> None:
    """Start from the concept's `samples` so far, newest first. The newest is the current document."""
    state["first_clock"] = clock - (samples[0] - samples[-1])
    state["last_clock"] = clock
    for index in range(1, len(samples)):
        state["max_gap"] = max(state["max_gap"], samples[index - 1] - samples[index])


@jit_internal
def update_mean_gap(state: RenameState, samples: Integers) -> None:
    state["mean_gap"] = (samples[0] - samples[-1] + 1) / len(samples)


@jit_internal
def update_state(state: RenameState, clock: int) -> int:
    """Take a sample at `clock`. Return the deadline: the clock after which, with no more samples, the concept has
    stopped. A bursty concept, such as a festival or a disaster, has NO_DEADLINE.
    """
    state["max_gap"] = max(state["max_gap"], clock - state["last_clock"])
    state["last_clock"] = clock
    if state["max_gap"] > _BURSTY_GAP_RATIO * state["mean_gap"]:
        return NO_DEADLINE
    return clock + int(max(_MIN_MISSED_SAMPLES * state["mean_gap"], _MIN_SILENCE_RATIO * state["max_gap"]))


@jit_internal
def is_search_due(sample_count: int) -> bool:
    """Return whether a new concept should search for a predecessor now: at 10 samples, 20, 40 and so on."""
    if sample_count > MAX_SUCCESSOR_SAMPLES or sample_count % FIRST_SEARCH_SAMPLES:
        return False
    multiple = sample_count // FIRST_SEARCH_SAMPLES
    return multiple & (multiple - 1) == 0


@jit_internal
def count_takeover_samples(
    state: RenameState, samples: Integers, sample_count: int, clock: int, history_start: int
) -> int:
    """Return how many of a new concept's `samples` follow the last sample of the stopped concept that owns `state`.

    Return 0 unless their timing fits a rename. `samples` are the newest of its `sample_count`, newest first, and
    `history_start` is the number of documents before the history's first.
    """
    silence = clock - state["last_clock"]
    missed_count = silence / state["mean_gap"]
    if missed_count > _MAX_RATE_RATIO * len(samples) or silence > (clock - state["first_clock"]) * _MAX_SILENT_SHARE:
        return 0
    takeover_count = 0
    while takeover_count < len(samples) and history_start + samples[takeover_count] >= state["last_clock"]:
        takeover_count += 1
    min_count = max(_MIN_MISSED_SAMPLES, sample_count * _MIN_TAKEOVER_SHARE, missed_count / _MAX_RATE_RATIO)
    if takeover_count < min_count or takeover_count > missed_count * _MAX_RATE_RATIO:
        return 0
    takeover_delay = history_start + samples[takeover_count - 1] - state["last_clock"]
    return takeover_count if takeover_delay <= state["max_gap"] else 0


@jit_kernel
def find_predecessor(
    corpus: np.void,
    history: History,
    profiles: ProfileTable,
    accumulator: SparseAccumulator,
    concept_id: int,
    concept: np.void,
) -> int:
    """Return the id of the stopped concept that this one has replaced, or NO_INDEX.

    `corpus` and `concept` are records of `layout.CORPUS` and `layout.CONCEPT`.
    """
    clock, deadlines = corpus["document_count"], profiles.deadlines
    stopped_count = 0
    for index in range(corpus["profile_count"]):  # vectorised, and usually the only work
        stopped_count += deadlines[index] < clock
    if not stopped_count:
        return NO_INDEX

    samples = accumulator.documents[:MAX_SUCCESSOR_SAMPLES]
    samples = samples[: find_documents(history, as_int64(concept["last_posting"]), False, samples)]
    history_start = clock - corpus["history_length"]
    predecessor_id, min_distance = NO_INDEX, _MAX_DISTANCE
    for index in range(corpus["profile_count"]):
        if deadlines[index] >= clock:
            continue
        profile = profiles.records[index]
        count = count_takeover_samples(profile["renames"], samples, concept["sample_count"], clock, history_start)
        if not count:
            continue
        baselines, recent = profile["baselines"], samples[: min(count, RECENT_SIZE)]
        neighbour_ids = profiles.neighbour_ids[index, : baselines["neighbour_count"]]
        row_count = count_neighbours(accumulator, 0, history, concept_id, recent, as_int64(NEWER))
        row_count = load_baselines(accumulator, row_count, neighbour_ids, profiles.counts[index])
        distance = compute_cosine_distance(
            accumulator, row_count, len(recent), as_int64(REFERENCE), baselines["reference_size"]
        )
        clear_accumulator(accumulator, row_count)
        if distance < min_distance:
            predecessor_id, min_distance = profile["concept_id"], distance
    return predecessor_id
