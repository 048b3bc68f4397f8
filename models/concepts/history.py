"""A corpus's latest documents, with an inverted index from each concept to them.

A document of 30 tags has 870 pairs of concepts. Storing the document, and counting pairs on demand, needs a
thirtieth of the memory of stored counts, and costs nothing for a rare concept.

Throughout the package, a `document` is an index into the history, and a `mention` is an index into its mentions.
"""

from typing import NamedTuple

import numpy as np

from driftwire.models.concepts.array_types import NO_INDEX, Booleans, ConceptIds, Integers, Records
from driftwire.models.concepts.postings import Postings, append_posting, compute_postings_capacity, get_previous_posting
from driftwire.models.concepts.prefetching import prefetch_element
from driftwire.models.runtime.arrays import grow_array
from driftwire.models.runtime.jit import as_int64, jit_allocating, jit_internal, jit_kernel


class History(NamedTuple):
    """The arrays have spare capacity. Each list of postings ends at the `last_posting` of the concept's record."""

    concept_ids: ConceptIds  # by mention
    postings: Postings
    offsets: Integers  # by document, plus one: its first mention
    times: Integers  # by document
    in_bulk_load: Booleans  # by document


def create_history() -> History:
    return History(
        concept_ids=np.zeros(0, np.uint32),
        postings=np.zeros(1, np.int32),
        offsets=np.zeros(1, np.int64),
        times=np.zeros(0, np.int64),
        in_bulk_load=np.zeros(0, np.bool_),
    )


def grow_history(history: History, concept_count: int, document_capacity: int, mention_capacity: int) -> History:
    return History(
        concept_ids=grow_array(history.concept_ids, mention_capacity),
        postings=grow_array(history.postings, compute_postings_capacity(concept_count, mention_capacity)),
        offsets=grow_array(history.offsets, document_capacity + 1),
        times=grow_array(history.times, document_capacity),
        in_bulk_load=grow_array(history.in_bulk_load, document_capacity),
    )


def truncate_history(history: History, concepts: Records, document_count: int, max_entry_count: int) -> int:
    """Keep the newest documents that fit in `max_entry_count` documents plus mentions. Return how many remain."""
    concept_ids, _, offsets, times, in_bulk_load = history
    entry_offsets = offsets[: document_count + 1] + np.arange(document_count + 1)
    first_document = int(np.searchsorted(entry_offsets, entry_offsets[-1] - max_entry_count))
    kept_count = document_count - first_document
    first_mention, end_mention = offsets[first_document], offsets[document_count]

    concept_ids[: end_mention - first_mention] = concept_ids[first_mention:end_mention]
    offsets[: kept_count + 1] = offsets[first_document : document_count + 1] - first_mention
    times[:kept_count] = times[first_document:document_count]
    in_bulk_load[:kept_count] = in_bulk_load[first_document:document_count]
    rebuild_postings(history, concepts, kept_count)
    return kept_count


@jit_internal
def append_document(history: History, concepts: Records, document: int, time: int, concept_ids: Integers) -> None:
    """Store the document at index `document`, omitting NO_INDEX and repeated ids from `concept_ids`."""
    mention, postings = history.offsets[document], history.postings
    for concept_id in concept_ids:
        if concept_id != NO_INDEX:
            prefetch_element(postings, concepts[concept_id]["last_posting"])
    for concept_id in concept_ids:
        if concept_id == NO_INDEX:
            continue
        last_posting = as_int64(concepts[concept_id]["last_posting"])
        if last_posting == NO_INDEX or postings[last_posting] != document:
            concepts[concept_id]["last_posting"] = append_posting(postings, last_posting, document)
            history.concept_ids[mention] = concept_id
            mention += 1
    history.offsets[document + 1] = mention
    history.times[document] = time


@jit_allocating
def rebuild_postings(history: History, concepts: Records, document_count: int) -> None:
    """Recompute the inverted index, which snapshots omit and truncation invalidates."""
    history.postings[0] = 0
    last_postings = np.full(len(concepts), NO_INDEX)
    for document in range(document_count):
        for mention in range(history.offsets[document], history.offsets[document + 1]):
            concept_id = history.concept_ids[mention]
            last_postings[concept_id] = append_posting(history.postings, last_postings[concept_id], document)
    for concept_id in range(len(concepts)):
        concepts[concept_id]["last_posting"] = last_postings[concept_id]


@jit_kernel
def find_documents(history: History, posting: int, include_bulk_loads: bool, output: Integers) -> int:
    """Fill `output` with a concept's documents, from `posting` backwards. Return how many were found."""
    count = 0
    while posting != NO_INDEX and count < len(output):
        document = output[count] = np.uint32(history.postings[posting])
        prefetch_element(history.offsets, as_int64(document))  # callers read the documents next
        if include_bulk_loads or not history.in_bulk_load[document]:
            count += 1
        posting = get_previous_posting(history.postings, posting)
    return count


@jit_internal
def prefetch_document(history: History, document: int) -> None:
    """Prefetch up to three cache lines. The processor's own prefetcher follows a longer document."""
    start, end = history.offsets[document], history.offsets[document + 1]
    prefetch_element(history.concept_ids, start)
    prefetch_element(history.concept_ids, (start + end) >> 1)
    prefetch_element(history.concept_ids, end - 1)
