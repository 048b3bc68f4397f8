"""Commands for operators: reading alerts, handling incidents and dead letters, and diagnosing a deployment."""

import re
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from typing import Annotated, Any
lazy import asyncio

import typer

from driftwire.agents.cli.closed_output import exit_on_closed_output
from driftwire.agents.cli.common import ByOption, JsonOption, NoteOption
from driftwire.agents.cli.database import DatabaseOption, open_results
from driftwire.agents.terminal import escape_controls, print_columns, print_json
from driftwire.models.errors import DriftwireError
from driftwire.models.times import Duration
lazy from driftwire.agents.doctor import run_checks
lazy from driftwire.agents.kafka.commands import send_command
lazy from driftwire.agents.kafka.resend import resend_dead_letters
lazy from driftwire.agents.kafka.subscriptions import read_alerts, read_dead_letters
lazy from driftwire.agents.registry import get_incident_kinds
lazy from driftwire.agents.report.alerts import print_alert
lazy from driftwire.agents.settings import load_settings
lazy from driftwire.agents.store.incidents import list_incidents, resolve_target
lazy from driftwire.models.incidents.commands import Action

app = typer.Typer()

TargetArgument = Annotated[
    str | None, typer.Argument(help="An incident's id, or the name of a model, concept or corpus.")
]
SubjectOption = Annotated[str | None, typer.Option(metavar="NAME", help="Name the subject by its kind instead.")]

type IncidentRow = Mapping[str, Any]  # of the `incidents` table

_INCIDENT_ID_PATTERN = re.compile(r"(?P<kind>.+)-[0-9a-f]{12}")
_DEAD_LETTER_PREVIEW_LENGTH = 200  # characters


@app.command("alerts")
def show_alerts(
    follow: Annotated[bool, typer.Option("--follow", help="Keep printing new ones.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Print the alerts topic."""
    asyncio.run(_print_alerts(follow=follow, as_json=as_json))


async def _print_alerts(*, follow: bool, as_json: bool) -> None:
    async for alert in read_alerts(load_settings().kafka, follow=follow):
        with exit_on_closed_output():
            if as_json:
                print_json(alert)
            else:
                print_alert(alert)


@app.command("incidents")
def show_incidents(
    include_resolved: Annotated[bool, typer.Option("--all", help="List resolved ones too.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="List at most this many.")] = 1000,
    database: DatabaseOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the open incidents, newest first."""
    with open_results(database) as engine:
        incidents = list_incidents(engine, include_resolved=include_resolved, limit=limit)
    if as_json:
        for incident in incidents:
            print_json(incident)
    elif incidents:
        header = ["INCIDENT", "OPENED (UTC)", "SEVERITY", "STATE", "SUMMARY"]
        print_columns([header, *map(_format_incident, incidents)], "<<<<<", indent="")
    else:
        print("No incidents." if include_resolved else "No open incidents.")
    if len(incidents) == limit:
        print(f"There may be more than these {limit:,}; raise --limit.", file=sys.stderr)


def _format_incident(incident: IncidentRow) -> list[str]:
    opened = f"{incident['opened']:%Y-%m-%d %H:%M}"
    return [incident["id"], opened, incident["severity"], _get_incident_state(incident), incident["summary"]]


def _get_incident_state(incident: IncidentRow) -> str:
    if incident["resolved"]:
        return "resolved"
    if incident["muted_until"] and incident["muted_until"] > datetime.now(UTC):
        return "muted"
    if incident["acknowledged_by"]:
        return "acknowledged"
    return "backfilled" if incident["backfilled"] else "open"


def _add_action_command(action: Action, help_text: str) -> None:
    @app.command(action, help=help_text)
    def send_action(
        target: TargetArgument = None,
        duration: Annotated[
            str, typer.Option("--for", metavar="SPAN", hidden=action != "mute", help="Such as 30m or 2d.")
        ] = "1h",
        model: SubjectOption = None,
        concept: SubjectOption = None,
        corpus: SubjectOption = None,
        by: ByOption = None,
        note: NoteOption = None,
        as_json: JsonOption = False,
    ) -> None:
        if bool(target) + bool(model) + bool(concept or corpus) != 1:
            raise typer.BadParameter("name one incident or subject")
        target_fields = _get_target_fields(target) if target else {"model": model, "concept": concept, "corpus": corpus}
        if action == "mute" and not Duration.parse(duration):
            raise typer.BadParameter("--for must be more than zero")
        fields = {"action": action, "duration": duration if action == "mute" else None, "by": by, "note": note}
        record = asyncio.run(send_command(load_settings().kafka, {**fields, **target_fields}))
        if as_json:
            print_json(record)
        else:
            target_name = escape_controls(target or model or concept or corpus or "")
            print(f"Sent {action} for {target_name}. A worker applies it shortly.")


def _get_target_fields(target: str) -> Mapping[str, str | None]:
    """Look `target` up in the database, since a command with a mistyped one would silently do nothing.

    Without a database, a well-formed incident id is still accepted. A name is not, as its kind is unknown.
    """
    with ExitStack() as exit_stack:
        try:
            engine = exit_stack.enter_context(open_results(None))
        except DriftwireError as error:
            if _is_incident_id(target):
                return {"incident": target}
            raise DriftwireError(f"name {target!r} with --model, --concept or --corpus, as {error}") from None
        return resolve_target(engine, target)


def _is_incident_id(text: str) -> bool:
    match = _INCIDENT_ID_PATTERN.fullmatch(text)
    return match is not None and match["kind"] in get_incident_kinds()


_add_action_command("ack", "Say that someone is looking at an incident.")
_add_action_command("mute", "Publish nothing about an incident or a subject for a time.")
_add_action_command("unmute", "End a mute early.")
_add_action_command("accept", "Resolve an incident, and take the present behaviour as the new normal.")


@app.command("dead-letters")
def handle_dead_letters(
    resend: Annotated[bool, typer.Option("--resend", help="Send again those that the settings now accept.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List rejected records, each with its origin and the reason."""
    if not resend:
        asyncio.run(_print_dead_letters(as_json=as_json))
        return
    counts = asyncio.run(resend_dead_letters(load_settings()))
    if as_json:
        print_json({"sent": counts.sent, "still_rejected": counts.still_rejected})
    else:
        print(f"Sent again: {counts.sent:,}. Still rejected: {counts.still_rejected:,}.")


async def _print_dead_letters(*, as_json: bool) -> None:
    async for dead_letter in read_dead_letters(load_settings().kafka):
        with exit_on_closed_output():
            if as_json:
                print_json(dead_letter)
            else:
                print(f"{escape_controls(dead_letter.origin)}: {escape_controls(dead_letter.reason)}")
                print(f"    {escape_controls(dead_letter.text[:_DEAD_LETTER_PREVIEW_LENGTH])}")


@app.command("doctor")
def run_doctor(
    as_json: JsonOption = False,
    notify: Annotated[bool, typer.Option("--notify", help="Also send a test to each URL in DRIFTWIRE_NOTIFY.")] = False,
) -> None:
    """Check the settings, broker, topics, database, workers, lost data and a sample of the input."""
    results = asyncio.run(run_checks(sends_test_notification=notify))
    if as_json:
        print_json(results)
    else:
        print_columns([[result.status, result.name, result.detail] for result in results], "<<<", indent="")
    has_problem = any(result.status == "problem" for result in results)
    raise typer.Exit(1 if has_problem else 0)
