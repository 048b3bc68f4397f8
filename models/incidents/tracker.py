"""Turns findings and operators' commands into alerts and SQL rows, and decides which alerts are published."""

from collections.abc import Callable, Container

import msgspec
from msgspec.structs import replace

from driftwire.models.incidents.alerts import Alert
from driftwire.models.incidents.commands import Command
from driftwire.models.incidents.dashboard_link import build_dashboard_link
from driftwire.models.incidents.findings import Change, Finding, Subject, is_more_severe
from driftwire.models.incidents.open_incident import OpenIncident, compute_incident_id
from driftwire.models.incidents.rows import IncidentEvent, OperatorAction
from driftwire.models.runtime.state import State
from driftwire.models.tables import Row

MAX_COMMAND_COUNT = 1000  # whose ids are kept for deduplication
DEFAULT_SENDER = "an operator"


class IncidentTracker:
    def __init__(self, grafana_url: str, normalize_concept: Callable[[str], str]) -> None:
        self.open_incidents: dict[Subject, OpenIncident] = {}
        self._grafana_url = grafana_url.rstrip("/")
        self._normalize_concept = normalize_concept
        self._mutes: list[Command] = []
        self._command_ids: list[str] = []
        self._pending_rows: list[Row] = []
        self._pending_alerts: list[Alert] = []

    def apply_finding(self, finding: Finding, *, is_backfill: bool = False) -> None:
        """An `updated` or `resolved` finding is ignored if an operator has already accepted the incident."""
        incident = self.open_incidents.get(finding.subject)
        if incident:
            self._expire_mute(incident, finding.time)
        if finding.change == "opened":
            if incident:
                self._emit_event(incident, "resolved", finding.time, "A new incident takes its place.")
            incident = self.open_incidents[finding.subject] = self._create_incident(finding, is_backfill)
        if incident is None:
            return
        if finding.change == "resolved":
            incident.finding = replace(incident.finding, trigger_id=finding.trigger_id)
            self._emit_event(incident, "resolved", finding.time, finding.summary)
            return
        change = finding.change
        if incident.backfilled and not is_backfill and not is_more_severe(incident.finding.severity, finding.severity):
            incident.backfilled, change = False, "opened"  # live records continue an archive's incident
        incident.finding = finding
        if finding.cause and (cause := self.open_incidents.get(finding.cause)):
            incident.cause = cause.id
            if cause.backfilled and not is_backfill:
                cause.backfilled = False
                self._emit_event(cause, "opened", finding.time)
        self._emit_event(incident, change, finding.time)

    def has_applied(self, command: Command) -> bool:
        return command.id in self._command_ids

    def apply_command(self, command: Command) -> list[Subject]:
        """Return the subjects whose present behaviour the command accepts."""
        if self.has_applied(command):
            return []
        self._command_ids = [*self._command_ids, command.id][-MAX_COMMAND_COUNT:]
        incidents = [each for each in self.open_incidents.values() if self._is_target(command, each.id, each.subject)]
        target = command.incident or command.concept or command.model or command.corpus or ""
        self._pending_rows += [
            OperatorAction(command.id, incident_id, command.time, command.action, target, command.by, command.note)
            for incident_id in ("", *(incident.id for incident in incidents))
        ]
        if command.action in ("mute", "unmute", "delete"):
            self._update_mutes(command)
        for incident in incidents:
            self._apply_action(command, incident)
        return [incident.subject for incident in incidents if command.action == "accept"]

    def expire_mutes(self, get_latest_time: Callable[[Subject], int | None]) -> None:
        """End each mute by its subject's own event time. Others' times would make results depend on sharding."""
        for incident in self.open_incidents.values():
            if incident.muted_until is not None and (time := get_latest_time(incident.subject)) is not None:
                self._expire_mute(incident, time)

    def drain(self) -> tuple[list[Row], list[Alert]]:
        """Return the rows to store and the alerts to publish, since the last call."""
        pending = self._pending_rows, self._pending_alerts
        self._pending_rows, self._pending_alerts = [], []
        return pending

    def copy_keys(self, source: IncidentTracker, keys: Container[str]) -> None:
        """Every shard receives every command, so any source has all the mutes. Only one records a `delete`."""
        self.open_incidents |= {subject: each for subject, each in source.open_incidents.items() if subject.key in keys}
        self._mutes = source._mutes
        self._command_ids = list(dict.fromkeys([*self._command_ids, *source._command_ids]))

    def snapshot(self) -> State:
        return {"open": list(self.open_incidents.values()), "mutes": self._mutes, "command_ids": self._command_ids}

    def restore(self, state: State) -> None:
        incidents = msgspec.convert(state["open"], list[OpenIncident])
        self.open_incidents = {incident.subject: incident for incident in incidents}
        self._mutes = msgspec.convert(state["mutes"], list[Command])
        self._command_ids = state["command_ids"]

    def _create_incident(self, finding: Finding, is_backfill: bool) -> OpenIncident:
        incident_id = compute_incident_id(finding)
        end_times = [mute.end_time for mute in self._mutes if self._is_target(mute, incident_id, finding.subject)]
        return OpenIncident(
            id=incident_id,
            finding=finding,
            trigger_id=finding.trigger_id,
            opened=finding.time,
            link=build_dashboard_link(self._grafana_url, incident_id, finding),
            backfilled=is_backfill,
            muted_until=max((time for time in end_times if time > finding.time), default=None),
        )

    def _is_target(self, command: Command, incident_id: str, subject: Subject) -> bool:
        if command.incident is not None:
            return command.incident == incident_id
        normalize = self._normalize_concept
        if command.concept is not None and normalize(command.concept) != normalize(subject.concept or ""):
            return False
        return command.model in (None, subject.model) and command.corpus in (None, subject.corpus)

    def _update_mutes(self, command: Command) -> None:
        """Keep a subject's mute for its future incidents. It replaces any earlier mute of that subject."""
        mutes = [mute for mute in self._mutes if mute.end_time > command.time and mute.target != command.target]
        if command.action == "mute" and command.incident is None:
            mutes.append(command)
        self._mutes = mutes

    def _apply_action(self, command: Command, incident: OpenIncident) -> None:
        self._expire_mute(incident, command.time)
        sender = command.by or DEFAULT_SENDER
        if command.action == "accept":
            self._emit_event(incident, "resolved", command.time, f"Accepted as the new normal by {sender}.")
        elif command.action == "delete":
            self._emit_event(incident, "resolved", command.time, f"Deleted by {sender}.")
        elif command.action == "ack" and incident.acknowledged_by != sender:
            incident.acknowledged_by = sender
            self._emit_event(incident, "updated", command.time)
        elif command.action == "mute":
            incident.muted_until = command.end_time
            self._emit_event(incident, "updated", command.time, starts_mute=True)
        elif command.action == "unmute" and incident.muted_until is not None:
            incident.muted_until = command.time
            self._expire_mute(incident, command.time)

    def _expire_mute(self, incident: OpenIncident, time: int) -> None:
        if incident.muted_until is not None and incident.muted_until <= time:
            end_time, incident.muted_until = incident.muted_until, None
            self._emit_event(incident, "updated" if incident.published or incident.backfilled else "opened", end_time)

    def _emit_event(
        self,
        incident: OpenIncident,
        change: Change,
        time: int,
        resolution: str | None = None,
        *,
        starts_mute: bool = False,
    ) -> None:
        # Subscribers who received an incident also receive the start of its mute, and its resolution.
        bypasses_mute = incident.published and (starts_mute or change == "resolved")
        is_published = not incident.backfilled and (incident.muted_until is None or bypasses_mute)
        incident.revision += 1
        incident.published |= is_published
        alert = incident.to_alert(change, time, resolution)
        event = IncidentEvent(alert.id, incident.id, alert.type, time, is_published, msgspec.to_builtins(alert))
        self._pending_rows += [incident.to_row(time, resolution), event]
        if is_published:
            self._pending_alerts.append(alert)
        if change == "resolved":
            del self.open_incidents[incident.subject]
