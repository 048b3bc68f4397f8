"""The digest that `driftwire concepts` prints: changed, new and retired concepts, merged spellings, and proposals."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Any, Literal, NamedTuple, get_args

import sqlalchemy as sa

from driftwire.agents.formatting import format_count, format_datetime, quote_names
from driftwire.agents.report.proposals.collection import build_proposals
from driftwire.agents.report.proposals.proposal import Proposal
from driftwire.agents.report.queries import StoredRow
from driftwire.agents.report.views.concepts import concepts, find_history, select_corpus_end_times
from driftwire.agents.store.schema import incidents
from driftwire.agents.terminal import escape_controls, print_columns
from driftwire.models.errors import DriftwireError

Status = Literal["changed", "new", "retired", "merged"]
type ConceptQuery = sa.Select[*tuple[Any, ...]]

# Under Poisson arrivals, a gap exceeds this many mean gaps with probability exp(-20), or 1 in 500 million.
_MEAN_GAPS_TO_RETIRE = 20
_MIN_DOCUMENTS_TO_RETIRE = 10  # chosen by hand; fewer give no usable estimate of the mean gap
_MAX_PRINTED_ENTRIES = 15  # for each status; chosen by hand
_MAX_PRINTED_PROPOSALS = 20  # chosen by hand


class DigestEntry(NamedTuple):
    """The fields are the columns of the CSV and JSON output."""

    status: Status
    corpus: str
    concept: str
    documents: int
    first_seen: datetime
    last_seen: datetime
    detail: str


class Digest(NamedTuple):
    start: datetime
    end: datetime  # the time of the newest stored document
    entries: list[DigestEntry]  # by status, then by descending document count
    proposals: list[Proposal]  # of the whole vocabulary, whatever the period
    corpora: list[str]


def build_digest(connection: sa.Connection, duration: timedelta, corpus: str | None) -> Digest:
    """Cover the `duration` that ends at the newest document of `corpus` or, if that is None, of any corpus."""
    end_times = {name: time for name, time in select_corpus_end_times(connection).items() if corpus in (None, name)}
    if not end_times:
        raise DriftwireError(f"the database holds no concepts{' of that corpus' if corpus else ''}")
    end = max(end_times.values())
    start = end - min(duration, end - datetime.min.replace(tzinfo=UTC))

    columns = concepts.c["corpus", "concept", "documents", "first_seen", "last_seen"]
    query = sa.select(*columns).order_by(concepts.c.documents.desc(), *concepts.primary_key)
    if corpus is not None:
        query = query.where(concepts.c.corpus == corpus)
    entries = [
        *_find_changed(connection, query, start),
        *_find_new(connection, query, start),
        *_find_retired(connection, query, start, end_times),
        *_find_merged(connection, query, start),
    ]
    return Digest(start, end, entries, build_proposals(connection, end_times), sorted(end_times))


def print_digest(digest: Digest) -> None:
    print(f"From {format_datetime(digest.start)} to {format_datetime(digest.end)}, the time of the newest document")
    show_corpus = len({entry.corpus for entry in digest.entries}) > 1
    for status in get_args(Status):
        entries = [entry for entry in digest.entries if entry.status == status]
        print(f"\n{status.capitalize()}: {len(entries):,}")
        print_columns((_format_entry(entry, show_corpus) for entry in entries[:_MAX_PRINTED_ENTRIES]), "<><")
        if len(entries) > _MAX_PRINTED_ENTRIES:
            print(f"  and {len(entries) - _MAX_PRINTED_ENTRIES:,} more; --csv lists them all")
    _print_proposals(digest.proposals, show_corpus=len(digest.corpora) > 1)


def _print_proposals(proposals: Sequence[Proposal], *, show_corpus: bool) -> None:
    print(f"\nProposed: {len(proposals):,}")
    for proposal in proposals[:_MAX_PRINTED_PROPOSALS]:
        name = f"{proposal.concept} ({proposal.corpus})" if show_corpus else proposal.concept
        lines = [f"{name}, {format_count(proposal.documents, 'document')}: {proposal.describe_action()}"]
        lines.append(f"  {proposal.evidence}")
        lines += [f"  - {' '.join(filter(None, example.values()))}" for example in proposal.examples]
        print(*(f"  {escape_controls(line)}" for line in lines), sep="\n")
    if len(proposals) > _MAX_PRINTED_PROPOSALS:
        print(f"  and {len(proposals) - _MAX_PRINTED_PROPOSALS:,} more; --json lists them all")


def _format_entry(entry: DigestEntry, show_corpus: bool) -> list[str]:
    name = f"{entry.concept} ({entry.corpus})" if show_corpus else entry.concept
    return [name, format_count(entry.documents, "document"), entry.detail]


def _find_changed(connection: sa.Connection, query: ConceptQuery, start: datetime) -> Iterator[DigestEntry]:
    is_subject = (incidents.c.corpus == concepts.c.corpus) & (incidents.c.concept == concepts.c.concept)
    query = query.add_columns(incidents.c.summary).join(incidents, is_subject)
    query = query.where(incidents.c.kind == "concept", incidents.c.opened >= start).order_by(incidents.c.opened)
    for row in connection.execute(query):
        yield _create_entry("changed", row, row.summary)


def _find_new(connection: sa.Connection, query: ConceptQuery, start: datetime) -> Iterator[DigestEntry]:
    for row in connection.execute(query.where(concepts.c.first_seen >= start)):
        yield _create_entry("new", row, f"first seen {format_datetime(row.first_seen)}")


def _find_merged(connection: sa.Connection, query: ConceptQuery, start: datetime) -> Iterator[DigestEntry]:
    has_spellings = sa.cast(concepts.c.spellings, sa.Text) != "[]"
    query = query.add_columns(concepts.c.spellings).where(has_spellings, concepts.c.last_seen >= start)
    for row in connection.execute(query):
        yield _create_entry("merged", row, f"also {quote_names(row.spellings)}")


def _find_retired(
    connection: sa.Connection, query: ConceptQuery, start: datetime, corpus_end_times: Mapping[str, datetime]
) -> Iterator[DigestEntry]:
    """Yield the concepts whose idle time exceeds their threshold, unless that was already so for earlier digests.

    A concept is listed if it crossed its threshold after `start`, or was still in use in the preceding period.
    """
    period = max(corpus_end_times.values()) - start
    for row in connection.execute(query.where(concepts.c.documents >= _MIN_DOCUMENTS_TO_RETIRE)).all():
        idle_time = corpus_end_times[row.corpus] - row.last_seen  # so that an idle corpus retires nothing
        idle_time_at_start = start - row.last_seen
        lifetime = row.last_seen - row.first_seen
        poisson_threshold = lifetime / (row.documents - 1) * _MEAN_GAPS_TO_RETIRE
        # No earlier gap exceeds `lifetime`, so this test avoids reading most concepts' windows.
        if idle_time <= poisson_threshold or idle_time_at_start > max(poisson_threshold, lifetime, period):
            continue
        threshold = max(poisson_threshold, _estimate_longest_gap(connection, row))
        if idle_time > threshold and idle_time_at_start <= max(threshold, period):
            yield _create_entry("retired", row, f"last seen {format_datetime(row.last_seen)}")


def _estimate_longest_gap(connection: sa.Connection, row: StoredRow) -> timedelta:
    """Estimate a seasonal concept's longest earlier gap, as its longest bin's duration minus its shortest bin's."""
    bin_edges = [row.first_seen, *find_history(connection, row.corpus, row.concept).select_end_times(), row.last_seen]
    durations: list[timedelta] = [end - start for start, end in pairwise(bin_edges)]
    closed_durations = durations[:-1]
    shortest = min(closed_durations) if len(closed_durations) > 1 else timedelta(0)
    return max(durations) - shortest


def _create_entry(status: Status, row: StoredRow, detail: str) -> DigestEntry:
    return DigestEntry(status, row.corpus, row.concept, row.documents, row.first_seen, row.last_seen, detail)
