"""The concept monitor's view. A concept's neighbours are the concepts that co-occur with it in documents."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import sqlalchemy as sa

from driftwire.agents.formatting import format_datetime, quote_names
from driftwire.agents.report.chart_builder import ChartBuilder, assign_colors, sum_counts
from driftwire.agents.report.charts import Chart, Series
from driftwire.agents.report.proposals.collection import build_proposals
from driftwire.agents.report.queries import (
    Condition,
    StoredRow,
    select_current_incidents,
    select_rows,
    select_subject_incidents,
)
from driftwire.agents.report.views.base import ReportView, SearchScope, Section, SubjectMatch, WarmupEntry, WarmupList
from driftwire.agents.report.views.statuses import MAX_STATUS_ROWS, StatusExplanation, select_totals, select_warming_up
from driftwire.agents.report.window_history import WindowHistory
from driftwire.agents.store.schema import get_table, incidents
from driftwire.agents.terminal import print_columns
from driftwire.models.concepts.rows import CONCEPT_WINDOWS, CONCEPTS

concepts = get_table(CONCEPTS)
concept_windows = get_table(CONCEPT_WINDOWS)

_TEMPLATE = "views/concepts.html"
_NEIGHBOUR_TITLE = "Neighbours, by their share of the documents"
_TOP_NEIGHBOUR_COUNT = 5  # for each bin, as in the concept-drift paper's streamgraphs
_SHADE_COUNT = 4  # `gain` and `loss` classes in style.css

# Chosen by hand.
_TABLE_NEIGHBOUR_COUNT = 3  # in each row of the section's table
_MAX_INCIDENT_LAYERS = 20  # in an incident's streamgraph, besides the gained and lost neighbours
_MAX_PROPOSALS = 20  # in the section
_MAX_PRINTED_PERIODS = 6  # into which the terminal divides a concept's history


class ConceptEntry(NamedTuple):
    """A row of the section's table."""

    status: StoredRow
    incident: StoredRow | None
    neighbours: list[str]


class ConceptView(ReportView):
    template = _TEMPLATE
    position = 2

    @property
    def subject_noun(self) -> str:
        return "concept"

    def build_section(self) -> Section:
        order_by = [concepts.c.change.desc().nulls_last()]
        statuses = select_rows(self.connection, concepts, concepts.c.needed <= 0, order_by, MAX_STATUS_ROWS)
        totals = select_totals(self.connection, concepts.c.documents)
        corpora = select_corpus_end_times(self.connection)
        show_corpus, proposals = len(corpora) > 1, build_proposals(self.connection, corpora)
        warming_up = select_warming_up(self.connection, concepts)
        warmup_entries = [
            WarmupEntry(status.concept, status.corpus if show_corpus else "", status.documents, status.needed)
            for status in warming_up.rows
        ]
        return Section(
            anchor="concepts",
            title="Concepts",
            row_count=statuses.total_count or len(proposals),
            content={
                "entries": self._build_entries(statuses.rows),
                "omitted_count": statuses.omitted_count,
                "show_corpus": show_corpus,
                "proposals": proposals[:_MAX_PROPOSALS],
                "omitted_proposal_count": max(0, len(proposals) - _MAX_PROPOSALS),
            },
            totals={"Concepts": totals.subject_count},
            event_times=totals.event_times,
            warmup=WarmupList(warmup_entries, warming_up.total_count, "document"),
        )

    def build_incident_chart(self, incident: StoredRow) -> Chart | None:
        if incident.kind != "concept":
            return None
        windows = find_history(self.connection, incident.corpus, incident.concept).select_around(incident.onset)
        if successor := incident.explanation.get("successor"):  # after a rename, continue under the new name
            successor_history = find_history(self.connection, incident.corpus, successor)
            successor_windows = successor_history.select_around(incident.onset)
            windows += [window for window in successor_windows if not windows or window.ended > windows[-1].ended]
        if not windows:
            return None
        css_classes = _assign_change_colors(incident.explanation)
        top_neighbours = _collect_top_neighbours(windows)[:_MAX_INCIDENT_LAYERS]
        return _build_neighbour_chart(
            ChartBuilder(windows, [incident.onset]),
            [*css_classes, *top_neighbours],
            css_classes or assign_colors(top_neighbours),
        )

    def get_examples(self, incident: StoredRow) -> Sequence[Mapping[str, str]]:
        return incident.explanation.get("examples") or ()

    def can_explain(self, incident: StoredRow) -> bool:
        return bool(incident.concept)

    def select_subject_names(self, scope: SearchScope) -> Iterable[str]:
        query = sa.select(concepts.c.concept).where(_build_scope_condition(scope))
        return self.connection.scalars(query.distinct().order_by(concepts.c.concept))

    def find_subjects(self, names: Sequence[str], scope: SearchScope) -> list[SubjectMatch]:
        query = concepts.select().where(concepts.c.concept.in_(names), _build_scope_condition(scope))
        return [
            SubjectMatch(self, status.concept, SearchScope(corpus=status.corpus, version=None), status)
            for status in self.connection.execute(query)
        ]

    def explain_subject(self, match: SubjectMatch) -> ConceptExplanation:
        status = match.status
        assert status is not None  # `find_subjects` sets it
        is_subject = (incidents.c.concept == status.concept) & (incidents.c.corpus == status.corpus)
        history = find_history(self.connection, status.corpus, status.concept)
        return ConceptExplanation(status, history, select_subject_incidents(self.connection, is_subject))

    def _build_entries(self, statuses: Sequence[StoredRow]) -> list[ConceptEntry]:
        is_listed = incidents.c.concept.in_([status.concept for status in statuses]) & (incidents.c.kind == "concept")
        current_incidents = select_current_incidents(self.connection, ("corpus", "concept"), is_listed)
        entries = []
        for status in statuses:
            windows = find_history(self.connection, status.corpus, status.concept).select_latest(1)
            neighbours = _rank_neighbours(windows[0])[:_TABLE_NEIGHBOUR_COUNT] if windows else []
            entries.append(ConceptEntry(status, current_incidents.get((status.corpus, status.concept)), neighbours))
        return entries


class ConceptExplanation(StatusExplanation):
    template = _TEMPLATE
    name_column = "concept"
    record_count_column = "documents"
    record_noun = "document"
    sparkline_labels: ClassVar[Mapping[str, str]] = {
        "cosine": "cosine",
        "kl": "KL",
        "context_margin": "context margin",
        "evidence": "evidence",
    }

    def describe_type(self) -> str:
        return "concept" if self.status.corpus == "default" else f"concept of the corpus {self.status.corpus},"

    def describe_details(self) -> list[str]:
        return [f"Also spelled {quote_names(self.status.spellings)}."] if self.status.spellings else []

    def build_charts(self, builder: ChartBuilder) -> list[Chart | None]:
        cosine_labels = {"cosine": "with tf-idf", "plain_cosine": "without"}
        return [
            _build_neighbour_chart(builder, self._top_neighbours, assign_colors(self._top_neighbours)),
            _build_evidence_chart(builder, self.incidents.rows),
            builder.build_score_chart(
                "Fit of the documents to the concept’s past", {"context_margin": "context margin"}
            ),
            builder.build_score_chart("Cosine similarity to the bin before", cosine_labels),
            builder.build_score_chart("Divergence from the bin before", {"kl": "KL, in nats"}),
            builder.build_volume_chart("documents", "documents a day"),
        ]

    def build_history(self) -> dict[str, object]:
        history = super().build_history()
        return history | {"top_neighbours": self._top_neighbours} if history else {}

    def print_history(self) -> None:
        if self.windows:
            periods = ChartBuilder(self.windows, max_step_count=_MAX_PRINTED_PERIODS).steps
            print(f"\n{_NEIGHBOUR_TITLE}")
            print_columns(map(_format_period, periods), "><")
        super().print_history()

    @cached_property
    def _top_neighbours(self) -> list[str]:
        return _collect_top_neighbours(self.windows)


def find_history(connection: sa.Connection, corpus: str, concept: str) -> WindowHistory:
    """Return the concept's flexible bins or, if none is stored, its fixed bins."""
    flexible_bins = WindowHistory(connection, concept_windows, corpus=corpus, concept=concept, bins="flexible")
    if flexible_bins.is_empty():
        return WindowHistory(connection, concept_windows, corpus=corpus, concept=concept, bins="fixed")
    return flexible_bins


def select_corpus_end_times(connection: sa.Connection) -> dict[str, datetime]:
    """Return the time of each corpus's newest document."""
    query = sa.select(concepts.c.corpus, sa.func.max(concepts.c.last_seen)).group_by(concepts.c.corpus)
    return dict(connection.execute(query).all())


def _build_scope_condition(scope: SearchScope) -> Condition:
    if scope.version is not None:
        return sa.false()
    return sa.true() if scope.corpus is None else concepts.c.corpus == scope.corpus


def _rank_neighbours(window: StoredRow) -> list[str]:
    counts = window.neighbours
    return sorted(counts, key=lambda name: (-counts[name], name))


def _collect_top_neighbours(windows: Sequence[StoredRow]) -> list[str]:
    """Return every concept that is a top neighbour in any of `windows`, the most frequent first."""
    counts = sum_counts(window.neighbours for window in windows)
    names = {name for window in windows for name in _rank_neighbours(window)[:_TOP_NEIGHBOUR_COUNT]}
    return sorted(names, key=lambda name: (-counts[name], name))


def _assign_change_colors(explanation: Mapping[str, Any]) -> dict[str, str]:
    """Return a CSS class for each of an incident's main gained and lost neighbours."""
    css_classes = {}
    for key, class_prefix in (("gained", "gain"), ("lost", "loss")):
        changes = explanation.get(key) or []
        for shade, change in enumerate(changes[:_SHADE_COUNT]):
            css_classes[change["concept"]] = f"{class_prefix}{shade}"
    return css_classes


def _build_neighbour_chart(builder: ChartBuilder, names: Sequence[str], css_classes: Mapping[str, str]) -> Chart | None:
    return builder.build_streamgraph(
        _NEIGHBOUR_TITLE, counts_column="neighbours", size_column="documents", names=names, css_classes=css_classes
    )


def _build_evidence_chart(builder: ChartBuilder, subject_incidents: Sequence[StoredRow]) -> Chart | None:
    """Windows hold only the size of a sudden change, so each incident adds the test that opened it."""
    step_ends = [step[-1].ended for step in builder.steps]
    decisions: list[float | None] = [None] * len(step_ends)
    for incident in subject_incidents:
        if "threshold" in incident.explanation and incident.opened >= builder.windows[0].started:
            step_index = min(bisect_left(step_ends, incident.opened), len(step_ends) - 1)
            decisions[step_index] = incident.explanation["evidence"] / incident.explanation["threshold"]
    effects = [
        evidence / threshold if evidence is not None and threshold else None
        for evidence, threshold in zip(
            builder.compute_maxima("evidence"), builder.compute_means("threshold"), strict=True
        )
    ]
    if all(value is None for value in (*effects, *decisions)):
        return None
    return builder.build_line_chart(
        "Evidence of change",
        Series("size of a sudden change", "color1", effects),
        Series("test that opened an incident", "color0 points", decisions),
        Series("threshold", "foreground dashed", [1] * len(step_ends)),
    )


def _format_period(windows: Sequence[StoredRow]) -> list[str]:
    document_count = sum(window.documents for window in windows) or 1
    top_counts = sum_counts(window.neighbours for window in windows).most_common(_TOP_NEIGHBOUR_COUNT)
    shares = ", ".join(f"{name} {count / document_count:.0%}" for name, count in top_counts)
    return [format_datetime(windows[0].started), shares]
