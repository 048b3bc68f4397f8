"""Reads one corpus's concepts, with the neighbours in their latest flexible bins and their example documents."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from driftwire.agents.report.chart_builder import sum_counts
from driftwire.agents.report.proposals.names import find_related_names
from driftwire.agents.report.queries import StoredRow
from driftwire.agents.store.schema import get_table, incidents
from driftwire.models.concepts.rows import CONCEPT_EXAMPLES, CONCEPT_WINDOWS, CONCEPTS

_concepts, _windows, _examples = map(get_table, (CONCEPTS, CONCEPT_WINDOWS, CONCEPT_EXAMPLES))

# These limits bound time and memory, and were chosen by hand.
_MIN_DOCUMENT_COUNT = 50  # one flexible bin of the default size
_MAX_FREQUENT_COUNT = 1000  # concepts whose contexts are all compared with each other
_MAX_RELATED_PAIR_COUNT = 300  # further pairs, with related names
_MAX_DIMENSION_COUNT = 2000  # neighbours in the context vectors
_WINDOW_COUNT = 8  # the latest of each concept
_MAX_EXAMPLE_COUNT = 20  # the latest of each concept


class CorpusContexts:
    def __init__(self, connection: sa.Connection, corpus: str) -> None:
        self.corpus, self._connection = corpus, connection
        rows = connection.execute(sa.select(*_concepts.c["concept", "documents"]).filter_by(corpus=corpus)).all()
        sort_keys = sorted((-count, not name[0].isalnum(), name) for name, count in rows)
        self.document_counts: dict[str, int] = {name: -count for count, _, name in sort_keys}  # the most used first

        monitored = [name for name, count in self.document_counts.items() if count >= _MIN_DOCUMENT_COUNT]
        self.related_names = dict(list(find_related_names(monitored).items())[:_MAX_RELATED_PAIR_COUNT])
        selected = {*monitored[:_MAX_FREQUENT_COUNT], *(name for pair in self.related_names for name in pair)}
        self.windows = self._select_latest_windows(selected)  # oldest first
        self.names = [name for name in monitored if name in self.windows]
        self.indices = {name: index for index, name in enumerate(self.names)}
        self.shares = {name: compute_shares(self.windows[name]) for name in self.names}

    @cached_property
    def vectors(self) -> NDArray[np.float32]:
        """By index in `names`: the neighbours' shares times their idf. The first dimensions are `names`."""
        list_counts = Counter(neighbour for shares in self.shares.values() for neighbour in shares)
        neighbours = [name for name, _ in list_counts.most_common(_MAX_DIMENSION_COUNT)]
        dimensions = {name: index for index, name in enumerate(dict.fromkeys([*self.names, *neighbours]))}
        idfs = list(map(self.compute_idf, dimensions))
        vectors = np.zeros((len(self.names), len(dimensions)), np.float32)
        for row, name in enumerate(self.names):
            for neighbour, share in self.shares[name].items():
                if (column := dimensions.get(neighbour)) is not None:
                    vectors[row, column] = share * idfs[column]
        return vectors

    def compute_idf(self, name: str) -> float:
        """The corpus's size is not stored, so the most used concept's document count takes its place."""
        max_count = next(iter(self.document_counts.values()))
        return 1 + math.log(max_count / self.document_counts.get(name, 1))

    def select_end_time(self) -> datetime:
        """Return the time of the corpus's newest document."""
        query = sa.select(sa.func.max(_concepts.c.last_seen)).filter_by(corpus=self.corpus)
        end_time: datetime = self._connection.execute(query).scalar_one()
        return end_time

    def select_idle_statuses(self, min_document_count: int, max_last_seen: datetime) -> dict[str, StoredRow]:
        query = sa.select(*_concepts.c["concept", "documents", "first_seen", "last_seen"]).filter_by(corpus=self.corpus)
        query = query.where(_concepts.c.documents >= min_document_count, _concepts.c.last_seen <= max_last_seen)
        return {row.concept: row for row in self._connection.execute(query).all()}

    def select_examples(self, name: str, limit: int = _MAX_EXAMPLE_COUNT) -> Sequence[StoredRow]:
        """Return the newest first."""
        query = _examples.select().filter_by(corpus=self.corpus, concept=name)
        return self._connection.execute(query.order_by(_examples.c.number.desc()).limit(limit)).all()

    def select_renames(self) -> Sequence[StoredRow]:
        """Return the renames after which the old tag was not used again, oldest first."""
        is_subject = (incidents.c.corpus == _concepts.c.corpus) & (incidents.c.concept == _concepts.c.concept)
        query = incidents.select().filter_by(corpus=self.corpus, kind="concept", severity="warning")
        query = query.join(_concepts, is_subject).where(_concepts.c.last_seen <= incidents.c.opened)
        rows = self._connection.execute(query.order_by(incidents.c.opened, incidents.c.id))
        return [row for row in rows if row.explanation.get("successor")]

    def _select_latest_windows(self, names: Collection[str]) -> dict[str, list[StoredRow]]:
        def match_concept(table: sa.FromClause) -> sa.ColumnElement[bool]:
            is_concept = (table.c.corpus == _concepts.c.corpus) & (table.c.concept == _concepts.c.concept)
            return is_concept & (table.c.bins == "flexible")

        other = _windows.alias()
        last_number = sa.select(sa.func.max(other.c.number)).where(match_concept(other)).correlate(_concepts)
        is_latest = match_concept(_windows) & (_windows.c.number > last_number.scalar_subquery() - _WINDOW_COUNT)
        query = sa.select(*_windows.c["concept", "documents", "neighbours"]).order_by(_windows.c.number)
        query = query.join_from(_concepts, _windows, is_latest)
        query = query.where(_concepts.c.corpus == self.corpus, _concepts.c.concept.in_(names))
        windows = defaultdict(list)
        for row in self._connection.execute(query).all():
            windows[row.concept].append(row)
        return dict(windows)


def compute_shares(windows: Sequence[StoredRow]) -> dict[str, float]:
    """Return a lower bound on each neighbour's share of the documents, largest first. A bin lists only ten."""
    document_count, counts = (
        sum(window.documents for window in windows),
        sum_counts(each.neighbours for each in windows),
    )
    return {name: counts[name] / document_count for name in sorted(counts, key=lambda name: (-counts[name], name))}
