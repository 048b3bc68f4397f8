"""Finds in the stored results which records an export may hold."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from driftwire.agents.report.queries import StoredRow, select_subject_incidents
from driftwire.agents.store.metadata import SHUFFLED_KEY, read_metadata
from driftwire.agents.store.schema import IS_OPEN, get_table, incidents
from driftwire.models.batches import Stream
from driftwire.models.errors import DriftwireError
from driftwire.models.incidents.findings import FEED_KIND
from driftwire.models.incidents.rows import INCIDENT_EVENTS
from driftwire.models.inputs.rows import INPUT_MODELS, INPUT_WINDOWS
from driftwire.models.margins.rows import MARGIN_WINDOWS, MODELS
from driftwire.models.times import DAY, from_datetime

MAX_TIME = 2**62
_DEFAULT_DURATION = DAY  # of a model's sample; chosen by hand


@dataclass(frozen=True, kw_only=True)
class Scope:
    name: str  # of its random sample: an incident's id, or else the time of the model's last record
    stream: Stream
    key: str  # a model or a corpus
    version: str | None = None  # None for all versions
    concepts: tuple[str, ...] = ()  # a document needs one of them
    start_time: int = -MAX_TIME
    end_time: int = MAX_TIME
    example_ids: tuple[str, ...] = ()
    trigger: tuple[str, int] | None = None  # its id, and its count of records since the onset, which locate the onset
    is_shuffled: bool = False  # the replay replaced the records' times


def find_incident(connection: sa.Connection, name: str) -> StoredRow:
    """`name` is an incident's id, or a subject, which stands for its most severe open incident or else its newest."""
    incident = connection.execute(incidents.select().where(incidents.c.id == name)).first()
    if incident is None:
        is_match = (incidents.c.subject == name) & (incidents.c.kind != FEED_KIND)
        if not (matches := select_subject_incidents(connection, is_match).rows):
            raise DriftwireError(
                f"no incident has the id or the subject {name!r}; `driftwire incidents --all` lists them, "
                "and --model takes a random sample of a model's records"
            )
        incident = next((each for each in matches if each.id == matches[0].cause), matches[0])
    if incident.kind == FEED_KIND or not (incident.model or incident.corpus):
        raise DriftwireError(
            f"{incident.id} is a {incident.kind} incident, which has no records to label; "
            "`driftwire dead-letters` lists rejected records"
        )
    return incident


def build_incident_scope(connection: sa.Connection, incident: StoredRow) -> Scope:
    explanation, onset = incident.explanation, from_datetime(incident.onset)
    examples = [each if isinstance(each, dict) else {"id": each} for each in explanation.get("examples") or ()]
    scope = Scope(
        name=incident.id,
        stream="predictions" if incident.model else "documents",
        key=incident.model or incident.corpus,
        version=(incident.version or "") if incident.model else None,
        concepts=() if incident.model else _list_concepts(incident),
        example_ids=tuple(example["id"] for example in examples),
    )
    if incident.model and read_metadata(connection.engine, SHUFFLED_KEY):
        return replace(scope, is_shuffled=True)
    if explanation.get("change") == "vanished_topic":  # its records precede the onset
        times = [from_datetime(datetime.fromisoformat(example["time"])) for example in examples]
        start_time = min([2 * onset - from_datetime(incident.updated), *times])
        return replace(scope, start_time=start_time, end_time=onset)
    end_time = from_datetime(incident.resolved) if incident.resolved else MAX_TIME
    return replace(scope, start_time=onset, end_time=end_time, trigger=_find_trigger(connection, incident))


def build_model_scope(
    connection: sa.Connection, model: str, version: str | None, duration: int | None, min_count: int
) -> Scope:
    """Without `duration`, take the model's last day, or what follows the onset of its latest open incident.

    Either is extended to hold `min_count` predictions.
    """
    for status_spec, window_spec in ((MODELS, MARGIN_WINDOWS), (INPUT_MODELS, INPUT_WINDOWS)):
        statuses, windows = get_table(status_spec), get_table(window_spec)
        query = sa.select(sa.func.max(statuses.c.last_seen)).where(_build_condition(statuses, model, version))
        if (last_seen := connection.scalar(query)) is not None:
            break
    else:
        subject = f"{model!r}" + ("" if version is None else f" with the version {version!r}")
        raise DriftwireError(f"there are no results for a model {subject}")
    scope = Scope(name=f"{last_seen:%Y%m%dT%H%M%S}", stream="predictions", key=model, version=version)
    if read_metadata(connection.engine, SHUFFLED_KEY):
        return replace(scope, is_shuffled=True)
    if duration is not None:
        return replace(scope, start_time=from_datetime(last_seen) - duration)

    is_change = IS_OPEN & (incidents.c.kind != FEED_KIND) & _build_condition(incidents, model, version)
    start_time = from_datetime(last_seen) - _DEFAULT_DURATION
    if change := connection.execute(incidents.select().where(is_change).order_by(incidents.c.onset.desc())).first():
        start_time, scope = max(start_time, from_datetime(change.onset)), replace(scope, name=change.id)
    query = sa.select(windows.c.started, windows.c.records).where(_build_condition(windows, model, version))
    record_count = 0
    for window in connection.execute(query.order_by(windows.c.ended.desc()).limit(min_count)).all():
        if (record_count := record_count + window.records) >= min_count:
            return replace(scope, start_time=min(start_time, from_datetime(window.started)))
    return scope


def _build_condition(table: sa.Table, model: str, version: str | None) -> sa.ColumnElement[bool]:
    is_version = sa.true() if version is None else sa.func.coalesce(table.c.version, "") == version
    return (table.c.model == model) & is_version


def _list_concepts(incident: StoredRow) -> tuple[str, ...]:
    explanation = incident.explanation
    if incident.concept:
        return tuple(filter(None, [incident.concept, explanation.get("successor")]))
    return tuple([gain["concept"] for gain in explanation.get("gained", ())] or explanation.get("concepts", ()))


def _find_trigger(connection: sa.Connection, incident: StoredRow) -> tuple[str, int] | None:
    events = get_table(INCIDENT_EVENTS)
    query = sa.select(events.c.event).where(events.c.incident == incident.id, events.c.type.endswith("opened"))
    event: Any = connection.scalar(query.limit(1))
    explanation = event["data"]["explanation"] if event else {}
    count = explanation.get("records") or explanation.get("documents") or explanation.get("labels")
    return (incident.trigger_id, count) if count else None
