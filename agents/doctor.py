"""Finds what would stop a worker, lose data or waste labels, and says how to fix it. It changes nothing."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Set
from pathlib import Path
from typing import Literal

import sqlalchemy as sa
from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from msgspec import Struct

from driftwire.agents.bootstrap import read_reference
from driftwire.agents.kafka.connection import connect_admin
from driftwire.agents.kafka.envelopes import build_record_envelope
from driftwire.agents.kafka.internal_topics import find_topic_problems
from driftwire.agents.kafka.reader import read_topic
from driftwire.agents.kafka.topic_decoder import TopicDecoder, build_topic_decoders, create_schema_registry
from driftwire.agents.kafka.topics import Topics, create_topics, fetch_partition_counts
from driftwire.agents.notifications.checks import check_notifications
from driftwire.agents.registry import get_monitor_specs
from driftwire.agents.sanity_checks import SampleChecks
from driftwire.agents.settings import DEFAULT_CONFIG_PATH, KafkaOptions, Settings, load_settings
from driftwire.agents.store.database import (
    HEAD_REVISION,
    NoResultsError,
    describe_database,
    open_database,
    read_revision,
)
from driftwire.agents.store.progress import read_stored_offsets
from driftwire.agents.store.schema import IS_OPEN, get_table, incidents
from driftwire.agents.worker.group_protocol import build_protocol_name, describe_group, list_differences
from driftwire.agents.worker.identity import check_identity, load_identity
from driftwire.models.errors import DriftwireError
from driftwire.models.incidents.findings import FEED_KIND
from driftwire.models.margins.rows import MODELS
lazy from driftwire.agents.kafka.schema_registry.client import SchemaRegistry

SAMPLE_LENGTH = 200  # records from the end of each input partition; chosen by hand
MAX_LISTED_MODEL_COUNT = 5  # whose share of labels used is shown; chosen by hand
_UNDATED = 1  # microseconds since 1970

type Status = Literal["ok", "note", "problem"]


class CheckResult(Struct):
    name: str
    status: Status
    detail: str


async def run_checks(*, sends_test_notification: bool = False) -> list[CheckResult]:
    """Invalid settings end the list early, and an unreachable broker omits the checks that need it."""
    try:
        settings = load_settings()
        registry = create_schema_registry(settings)
        decoders_by_topic = build_topic_decoders(settings, registry)
        topics = Topics(settings.kafka)
        read_reference(settings)
    except (DriftwireError, OSError) as error:
        return [CheckResult("settings", "problem", str(error))]
    settings_path = Path(os.environ.get("DRIFTWIRE_CONFIG") or DEFAULT_CONFIG_PATH)
    settings_source = f"{settings_path} and the environment" if settings_path.exists() else "the environment"
    database_result, engine = _check_database(settings)
    results = [CheckResult("settings", "ok", f"read from {settings_source}"), database_result]
    if registry:
        results.append(_check_schema_registry(registry))
    notification_checks = check_notifications(settings, engine, sends_test=sends_test_notification)
    results += [CheckResult("notifications", *check) for check in notification_checks]
    sample_checks = SampleChecks(settings, engine)
    try:
        async with connect_admin(settings.kafka) as admin:
            results.append(CheckResult("broker", "ok", f"{settings.kafka.broker} answers"))
            partition_counts = await fetch_partition_counts(admin)
            results += await _check_topics(admin, settings.kafka, partition_counts)
            if database_result.status != "problem":
                has_identity_topic = topics.identity.name in partition_counts
                results.append(await _check_state(settings, engine, has_identity_topic))
                results += await _check_stored_offsets(admin, settings, engine)
            results.append(await _check_workers(admin, settings))
            inputs = _check_inputs(settings, decoders_by_topic, partition_counts, sample_checks)
            results += [result async for result in inputs]
    except DriftwireError as error:
        results.append(CheckResult("broker", "problem", f"{error}. Check DRIFTWIRE_BROKER and the security settings."))
    score_kinds, problems = sample_checks.run_checks()
    if score_kinds:
        results.append(CheckResult("scores", "ok", score_kinds))
    results += [CheckResult("sanity", "problem" if each.is_error else "note", each.text) for each in problems]
    if engine is not None:
        results += _check_feeds(engine)
    return results


def _check_schema_registry(registry: SchemaRegistry) -> CheckResult:
    try:
        registry.check_connection()
    except DriftwireError as error:
        return CheckResult("schema registry", "problem", str(error))
    return CheckResult("schema registry", "ok", f"{registry.url} answers")


def _check_database(settings: Settings) -> tuple[CheckResult, sa.Engine | None]:
    """The engine is None if the database is empty or unusable."""
    try:
        engine = open_database(settings.service.database, create=False)
    except NoResultsError as error:
        return CheckResult("database", "note", f"{error}; a worker sets it up"), None
    except DriftwireError as error:
        return CheckResult("database", "problem", f"{error}. Check DRIFTWIRE_DATABASE."), None
    with engine.connect() as connection:
        if read_revision(connection) != HEAD_REVISION:
            detail = f"{describe_database(engine)} has an older schema; a worker migrates it when it starts"
            return CheckResult("database", "note", detail), engine
    return CheckResult("database", "ok", f"{describe_database(engine)} answers, and its schema is current"), engine


def _check_feeds(engine: sa.Engine) -> list[CheckResult]:
    """Report every open `feed` incident. All but a silence mean that input is dropped, missing or not monitored."""
    query = (
        sa.select(incidents.c.id, incidents.c.model, incidents.c.summary, incidents.c.explanation)
        .where(incidents.c.kind == FEED_KIND, IS_OPEN)
        .order_by(incidents.c.opened, incidents.c.id)
    )
    with engine.connect() as connection:
        rows = connection.execute(query).all()
    results = []
    for row in rows:
        problem = row.explanation.get("problem")
        name = "label usage" if problem == "labels" else "feed"
        status: Status = "note" if problem == "silence" else "problem"
        results.append(CheckResult(name, status, f"{row.summary} The incident is {row.id}."))
    reported_models = {row.model for row in rows if row.explanation.get("problem") == "labels"}
    return results + _check_label_usage(engine, reported_models)


def _check_label_usage(engine: sa.Engine, reported_models: Set[str]) -> list[CheckResult]:
    """Show the share of labels that each model uses, except for `reported_models`."""
    models = get_table(MODELS)
    share_query = (
        sa.select(models.c.model, models.c.used_label_share)
        .where(models.c.used_label_share.is_not(None))
        .order_by(models.c.last_seen)  # so that a live version's row replaces an evicted one's
    )
    with engine.connect() as connection:
        rows = connection.execute(share_query)
        shares_by_model = {row.model: row.used_label_share for row in rows if row.model not in reported_models}
    if not shares_by_model:
        return []
    lowest_shares = sorted((share, model) for model, share in shares_by_model.items())[:MAX_LISTED_MODEL_COUNT]
    detail = ", ".join(f"{model} uses {100 * share:.3g}%" for share, model in lowest_shares) + " of recent labels"
    if unlisted_count := len(shares_by_model) - len(lowest_shares):
        detail += f"; {unlisted_count:,} more use at least as much"
    return [CheckResult("label usage", "ok", detail)]


async def _check_topics(
    admin: AIOKafkaAdminClient, options: KafkaOptions, partition_counts: Mapping[str, int]
) -> list[CheckResult]:
    topics = Topics(options)
    required_topics = [*topics.public, *topics.internal]
    results = [CheckResult("topics", "ok", f"all {len(required_topics)} exist")]
    if missing_topics := [topic for topic in required_topics if topic.name not in partition_counts]:
        try:
            await create_topics(admin, missing_topics, options.replication, validate_only=True)
            names = ", ".join(topic.name for topic in missing_topics)
            results = [CheckResult("topics", "note", f"a worker will create {names}")]
        except DriftwireError as error:
            results = [CheckResult("topics", "problem", str(error))]
    for problem in await find_topic_problems(admin, options, partition_counts):
        results.append(CheckResult("topic settings", "note" if problem.severity == "note" else "problem", str(problem)))
    return results


async def _check_state(settings: Settings, engine: sa.Engine | None, has_identity_topic: bool) -> CheckResult:
    try:
        identity = await load_identity(settings, engine) if has_identity_topic else None
        check_identity(identity, settings, engine)
    except DriftwireError as error:
        return CheckResult("state", "problem", str(error))
    return CheckResult("state", "ok", "it fits this database and these settings" if identity else "there is none yet")


async def _check_stored_offsets(
    admin: AIOKafkaAdminClient, settings: Settings, engine: sa.Engine | None
) -> list[CheckResult]:
    """A shard's log offset is committed only once the database has reached it."""
    if engine is None or not (stored_offsets := read_stored_offsets(engine)):  # so that a new group is not described
        return []
    try:
        committed = await admin.list_consumer_group_offsets(settings.kafka.topic_prefix)
    except KafkaError:
        return []  # a worker makes the same check when it starts
    for (monitor, shard), stored_offset in stored_offsets.items():
        commit = committed.get(TopicPartition(Topics(settings.kafka).get_shard_log(monitor).name, shard))
        if commit and commit.offset > stored_offset:
            detail = (
                "it lacks results that were stored, as after a restore from a backup; a worker rewrites its incidents"
            )
            return [CheckResult("database", "problem", detail)]
    return []


async def _check_workers(admin: AIOKafkaAdminClient, settings: Settings) -> CheckResult:
    group_id = settings.kafka.topic_prefix
    try:
        # Describing a group would make a new cluster create its offsets topic, so look for the group first.
        is_listed = any(listed_id == group_id for listed_id, *_ in await admin.list_consumer_groups())
        group = await describe_group(admin, group_id) if is_listed else None
    except KafkaError as error:  # a worker needs neither request, so this is not a problem
        return CheckResult("workers", "note", f"the broker does not say which are running: {error}")
    if not (group and group.member_count):
        return CheckResult("workers", "note", "none is running; start one with `driftwire worker`")
    detail = f"{group.member_count} in the group {group_id}"
    if differences := list_differences(group.protocol_name, build_protocol_name(settings)):
        detail += f" differ in {', '.join(differences)}; a worker with these settings stands by until they have stopped"
        return CheckResult("workers", "problem", detail)
    return CheckResult("workers", "ok", detail)


async def _check_inputs(
    settings: Settings,
    decoders_by_topic: Mapping[str, TopicDecoder],
    partition_counts: Mapping[str, int],
    sample_checks: SampleChecks,
) -> AsyncIterator[CheckResult]:
    primary_streams = {spec.streams[0] for spec in get_monitor_specs()}  # the others are optional
    for topic, decoder in decoders_by_topic.items():
        if topic not in partition_counts:
            continue
        stream = decoder.stream
        name = f"{stream} ({topic})" if len(settings.kafka.input_topics[stream]) > 1 else stream
        reader = read_topic(settings.kafka, topic, partition_counts[topic], tail_length=SAMPLE_LENGTH)
        if records := [record async for record in reader]:
            yield _check_records(name, records, decoder, sample_checks)
        elif stream in primary_streams:
            yield CheckResult(name, "note", f"{topic} is empty; produce to it, or use `driftwire send`")


def _check_records(
    name: str, records: list[ConsumerRecord], decoder: TopicDecoder, sample_checks: SampleChecks
) -> CheckResult:
    """If any are rejected, show one example of the most frequent rejection code."""
    values = [record.value for record in records]
    envelopes = [build_record_envelope(record) for record in records]
    try:
        # A time that no record has shows which of them lack a timestamp.
        decoded = decoder.decode_values(values, lambda index: envelopes[index]._replace(time=_UNDATED))
    except DriftwireError as error:
        return CheckResult(name, "problem", f"the latest records cannot be read, because {error}")
    sample_checks.add_sample(decoder.stream, decoded.batch, decoder.field_mapper, _UNDATED)
    if not (rejections := decoded.rejections):
        return CheckResult(name, "ok", f"the latest {len(records):,} records can be read")
    [(most_frequent_code, _)] = Counter(rejection.code for rejection in rejections).most_common(1)
    example = next(rejection for rejection in rejections if rejection.code == most_frequent_code)
    origin = envelopes[example.position].origin
    detail = f"{len(rejections):,} of the latest {len(records):,} records are rejected, such as {origin}"
    return CheckResult(name, "problem", f"{detail}: {example.reason}")
