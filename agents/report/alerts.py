"""Prints an alert in the terminal."""

import shutil
import textwrap

from driftwire.agents.formatting import format_minute
from driftwire.agents.terminal import escape_controls
from driftwire.models.incidents.alerts import Alert

_MAX_LINE_WIDTH = 110  # characters; chosen by hand
_MAX_EXCERPTS = 2  # chosen by hand
_INDENT = "    "


def print_alert(alert: Alert) -> None:
    incident = alert.data
    change = alert.type.rpartition(".")[2]
    subject = escape_controls(alert.subject)
    print(f"{format_minute(alert.time)}  {change.upper()}  {incident.severity}  {subject}  ({incident.incident})")

    sentences = [
        incident.summary,
        f"Began about {format_minute(incident.onset)}." if change == "opened" else None,
        incident.cause and f"Part of {incident.cause}.",
        incident.acknowledged_by and f"Acknowledged by {incident.acknowledged_by}.",
        incident.muted_until and f"Muted until {format_minute(incident.muted_until)}.",
    ]
    body = incident.resolution or " ".join(filter(None, sentences))
    width = min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH)
    for text in (body, *(_list_excerpts(alert) if change == "opened" else ())):
        lines = textwrap.fill(escape_controls(text), width, initial_indent=_INDENT, subsequent_indent=_INDENT)
        print(lines, flush=True)


def _list_excerpts(alert: Alert) -> list[str]:
    examples = alert.data.explanation.get("examples") or ()
    excerpts = [example.get("excerpt") for example in examples if isinstance(example, dict)]
    return [f"> {excerpt}" for excerpt in excerpts if excerpt][:_MAX_EXCERPTS]
