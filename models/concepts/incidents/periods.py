"""Identifies the documents behind a share, so that a reader can recompute it from the raw stream."""

from typing import TypedDict

from driftwire.models.concepts.array_types import Integers
from driftwire.models.concepts.state import CorpusState
from driftwire.models.times import format_time


class Period(TypedDict):
    """An entry of an explanation: consecutive documents of one concept."""

    start: str
    end: str
    first: int  # the number of the first document, counting the concept's documents from 1
    documents: int  # the denominator of the shares
    skipped: int  # further documents within the period, which belong to bulk loads


def describe_period(state: CorpusState, concept_id: int, samples: Integers) -> Period:
    """`samples` are consecutive, newest first and not empty."""
    concept, documents = state.concepts[concept_id], state.find_documents(concept_id, samples[-1])
    return Period(
        start=format_time(int(state.history.times[samples[-1]])),
        end=format_time(int(state.history.times[samples[0]])),
        first=int(concept["retired_document_count"] + concept["document_count"]) - len(documents) + 1,
        documents=len(samples),
        skipped=int((documents <= samples[0]).sum()) - len(samples),
    )


def find_period_samples(state: CorpusState, concept_id: int, period: Period) -> Integers:
    """Return the period's samples, newest first; none unless the history still holds them all."""
    concept, documents = state.concepts[concept_id], state.find_documents(concept_id, 0)
    end = int(concept["retired_document_count"] + concept["document_count"]) - period["first"] + 1
    documents = (
        documents[end - period["documents"] - period["skipped"] : end] if end <= len(documents) else documents[:0]
    )
    return documents[~state.history.in_bulk_load[documents]]
