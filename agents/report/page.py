"""Writes report.html: the incidents, each monitor's section, and the subjects that are still warming up."""

from pathlib import Path

import sqlalchemy as sa

from driftwire.agents.report.cards import build_card
from driftwire.agents.report.queries import count_rows, select_incidents_by_priority
from driftwire.agents.report.rendering import write_page
from driftwire.agents.report.views.loading import load_views
from driftwire.agents.store.schema import IS_OPEN, incidents

# Limits, chosen by hand, that bound the page's size and the time to write it. The page states what they omit.
MAX_INCIDENTS = 400
MAX_CARDS = 40  # the remaining incidents show only their summaries


def write_report(engine: sa.Engine, path: Path) -> None:
    with engine.connect() as connection:
        views = load_views(connection)
        listed_incidents = select_incidents_by_priority(connection, MAX_INCIDENTS)
        open_count = count_rows(connection, incidents, IS_OPEN)
        cards = [build_card(views, incident) for incident in listed_incidents.rows[:MAX_CARDS]]
        sections = {view: view.build_section() for view in views}

    warmup_count = sum(section.warmup.total_count for section in sections.values())
    totals = [
        ("Resolved", listed_incidents.total_count - open_count),
        *(total for section in sections.values() for total in section.totals.items()),
        ("Warming up", warmup_count),
    ]
    write_page(
        "report.html",
        path,
        incidents=listed_incidents,
        open_count=open_count,
        cards=cards,
        sections=sections,
        has_results=any(section.row_count for section in sections.values()),
        warmup_count=warmup_count,
        totals=totals,
        event_times=[time for section in sections.values() for time in section.event_times],
    )
