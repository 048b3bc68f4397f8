"""Writes a subject's `Explanation` as a page, or prints it in the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from driftwire.agents.formatting import format_count, format_datetime, format_value
from driftwire.agents.report.cards import IncidentCard, build_card
from driftwire.agents.report.incident_labels import LabelTotals
from driftwire.agents.report.queries import StoredRow
from driftwire.agents.report.rendering import write_page
from driftwire.agents.report.views.base import Explanation, ReportView
from driftwire.agents.terminal import escape_controls, print_columns

# Chosen by hand.
_MAX_CARDS = 10
_MAX_PRINTED_INCIDENTS = 5
_MAX_PRINTED_TERMS = 8


def build_cards(explanation: Explanation, views: Sequence[ReportView]) -> list[IncidentCard]:
    """`views` are those of all monitors, since several monitors may have incidents about one subject."""
    return [build_card(views, incident) for incident in explanation.incidents.rows[:_MAX_CARDS]]


def write_explanation(explanation: Explanation, cards: Sequence[IncidentCard], path: Path) -> None:
    write_page("subject.html", path, explanation=explanation, history=explanation.build_history(), cards=cards)


def print_explanation(
    explanation: Explanation, cards: Sequence[IncidentCard], label_totals: Mapping[str, LabelTotals]
) -> None:
    for line in (explanation.name, *explanation.describe_subject()):
        print(escape_controls(line))
    incidents = explanation.incidents
    if incidents.total_count:
        print(f"\n{format_count(incidents.total_count, 'incident')}")
        print_columns(map(_format_incident, incidents.rows[:_MAX_PRINTED_INCIDENTS]), "<<<<")
    for incident_id, totals in label_totals.items():
        print(f"\nLabels of {incident_id}: {totals.describe()}.")
    for card in cards[:_MAX_PRINTED_INCIDENTS]:
        _print_terms(card.incident)
        _print_examples(card)
    explanation.print_history()


def _print_terms(incident: StoredRow) -> None:
    if incident.kind == "input" and (terms := incident.explanation.get("terms")):
        print(f"\nTerms of {incident.id}, by their share of the texts before and after its onset")
        rows = ([term["term"], f"{term['before']:.1%}", f"{term['after']:.1%}"] for term in terms[:_MAX_PRINTED_TERMS])
        print_columns(rows, "<>>")


def _print_examples(card: IncidentCard) -> None:
    if card.examples:
        print(f"\nExamples of {card.incident.id}")
        print_columns(([example["id"], _describe_example(example)] for example in card.examples), "<<")


def _describe_example(example: Mapping[str, str]) -> str:
    return "  ".join(format_value(value) for key in ("excerpt", "title", "url") if (value := example.get(key)))


def _format_incident(incident: StoredRow) -> list[str]:
    state = "resolved" if incident.resolved else incident.severity
    return [format_datetime(incident.opened), state, incident.id, incident.summary]
