"""The data of an incident's card, which `templates/incidents.html` renders."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from driftwire.agents.formatting import format_count
from driftwire.agents.report.charts import TIME_TICK_INTERVALS, Chart, Label, TimeAxis
from driftwire.agents.report.queries import StoredRow, select_rows
from driftwire.agents.report.views.base import ReportView
from driftwire.agents.report.views.generic import GENERIC_TEMPLATE
from driftwire.agents.report.views.loading import find_view
from driftwire.agents.store.schema import incidents
from driftwire.models.incidents.findings import FEED_KIND

# Both chosen by hand.
_MAX_DELAY_BARS = 12
_MAX_EXAMPLES = 5


class DelayBar(NamedTuple):
    """The interval from an incident's onset to its opening, in percent of the time axis."""

    subject: str
    start_x: float
    end_x: float


class DelayChart(NamedTuple):
    bars: Sequence[DelayBar]
    x_ticks: Sequence[Label]
    subtitle: str


class IncidentCard(NamedTuple):
    incident: StoredRow
    chart: Chart | DelayChart
    evidence_template: str | None  # defines the macro `render_evidence`
    examples: Sequence[Mapping[str, str]] = ()


def build_card(views: Sequence[ReportView], incident: StoredRow) -> IncidentCard:
    view = find_view(views, incident.kind)
    if view is None:
        # A `feed` incident's summary already states its evidence.
        template = None if incident.kind == FEED_KIND else GENERIC_TEMPLATE
        return IncidentCard(incident, _build_delay_chart([incident]), template)
    chart = view.build_incident_chart(incident) or _build_effect_chart(view, incident)
    examples = [each if isinstance(each, Mapping) else {"id": each} for each in view.get_examples(incident)]
    return IncidentCard(incident, chart, view.template, examples[:_MAX_EXAMPLES])


def _build_effect_chart(view: ReportView, incident: StoredRow) -> DelayChart:
    """Chart the detection delays of the incidents whose `cause` is `incident`; if there are none, its own."""
    is_effect = incidents.c.cause == incident.id
    effects = select_rows(view.connection, incidents, is_effect, [incidents.c.opened], _MAX_DELAY_BARS)
    subtitle = ""
    if effects.omitted_count:
        subtitle = f"The first {len(effects.rows)} of {format_count(effects.total_count, 'incident')}."
    return _build_delay_chart(effects.rows or [incident], subtitle)


def _build_delay_chart(charted_incidents: Sequence[StoredRow], subtitle: str = "") -> DelayChart:
    start = min(incident.onset for incident in charted_incidents)
    duration = max(incident.opened for incident in charted_incidents) - start
    step_ends = [start + duration * step / TIME_TICK_INTERVALS for step in range(1, TIME_TICK_INTERVALS + 1)]
    axis = TimeAxis(start, step_ends)
    bars = [
        DelayBar(incident.subject, axis.compute_x(incident.onset), axis.compute_x(incident.opened))
        for incident in charted_incidents
    ]
    return DelayChart(bars, axis.build_ticks(), subtitle)
