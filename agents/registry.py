"""The one list of monitors. The settings, the worker, `replay`, the store and the report all read it."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from driftwire.models.concepts.spec import CONCEPT_MONITOR
from driftwire.models.incidents.findings import FEED_KIND
from driftwire.models.inputs.spec import INPUT_MONITOR
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.monitor import MonitorSpec


class Registration(NamedTuple):
    spec: MonitorSpec[Any]
    report_view: str | None  # "module:class", imported only when a report is written; None selects the generic view
    cause_of: str | None  # the monitor whose shards it shares, and whose incidents its own can cause


_registrations: list[Registration] = []


def register_monitor(
    spec: MonitorSpec[Any], report_view: str | None = None, *, cause_of: MonitorSpec[Any] | None = None
) -> None:
    """Call this before the settings are loaded. `cause_of` must have the same streams, key and schema as `spec`."""
    used_names = {name for other in _registrations for name in _list_names(other.spec)} | {f"incident kind {FEED_KIND}"}
    if duplicates := sorted(used_names.intersection(_list_names(spec))):
        raise ValueError(f"the {duplicates[0]} is already registered")
    if cause_of and get_cause_spec(cause_of):
        raise ValueError(f"the monitor {cause_of.name} already has a cause monitor")
    _registrations.append(Registration(spec, report_view, cause_of.name if cause_of else None))


def _list_names(spec: MonitorSpec[Any]) -> list[str]:
    kinds = [f"incident kind {kind}" for kind in spec.incident_kinds]
    return [f"monitor {spec.name}", *kinds, *(f"table {table.name}" for table in spec.tables)]


def get_registrations() -> tuple[Registration, ...]:
    return tuple(_registrations)


def get_monitor_specs() -> list[MonitorSpec[Any]]:
    """Return a spec for each monitor that has its own shards. It includes the tables and kinds of its cause monitor."""
    return [_merge_specs(spec, get_cause_spec(spec)) for spec, _, cause_of in _registrations if cause_of is None]


def get_cause_spec(spec: MonitorSpec[Any]) -> MonitorSpec[Any] | None:
    return next((other.spec for other in _registrations if other.cause_of == spec.name), None)


@cache  # specs are compared by identity
def _merge_specs(spec: MonitorSpec[Any], cause_spec: MonitorSpec[Any] | None) -> MonitorSpec[Any]:
    if cause_spec is None:
        return spec
    incident_kinds = spec.incident_kinds + cause_spec.incident_kinds
    return replace(spec, tables=spec.tables + cause_spec.tables, incident_kinds=incident_kinds)


def get_incident_kinds() -> list[str]:
    return [*(kind for spec in get_monitor_specs() for kind in spec.incident_kinds), FEED_KIND]


register_monitor(CONCEPT_MONITOR, "driftwire.agents.report.views.concepts:ConceptView")
register_monitor(MARGIN_MONITOR, "driftwire.agents.report.views.margins:MarginView")
register_monitor(INPUT_MONITOR, "driftwire.agents.report.views.inputs:InputView", cause_of=MARGIN_MONITOR)
