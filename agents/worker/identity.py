"""Binds a consumer group to one database, and to the settings that its stored state depends on."""

import uuid
from dataclasses import replace

import msgspec
import sqlalchemy as sa
from aiokafka import TopicPartition

from driftwire.agents.kafka.producer import ProducerRecord, RetryingProducer
from driftwire.agents.kafka.reader import create_standalone_consumer, read_topic
from driftwire.agents.kafka.topics import Topics
from driftwire.agents.settings import Settings, to_variable_name
from driftwire.agents.store.database import describe_database
from driftwire.agents.store.metadata import GROUP_KEY, get_or_create_metadata, read_metadata, write_metadata
from driftwire.models.errors import DriftwireError

# Metadata keys, in addition to GROUP_KEY.
_DATABASE_UUID_KEY = "database"
_COPY_KEY = "identity"  # a copy of the identity, for when the broker has expired its record
_TOPIC_PREFIX_KEY = "topic_prefix"

_RECORD_KEY = b"identity"  # a compacted topic refuses records without one


class Identity(msgspec.Struct):
    """The identity topic's first record names the group, and that group's last record is current.

    Each `name=` is the stored spelling.
    """

    group_uuid: str = msgspec.field(name="group")
    database_uuid: str = msgspec.field(name="database")
    pinned_settings: dict[str, object] = msgspec.field(name="pinned")
    layout_id: str = ""  # each reshard sets a new one


def apply_shard_count(settings: Settings, identity: Identity | None) -> Settings:
    """Return `settings` with the group's shard count, unless they have one."""
    if identity is None or settings.kafka.shards:
        return settings
    return replace(settings, kafka=msgspec.structs.replace(settings.kafka, shards=identity.pinned_settings["shards"]))


def get_pinned_settings(settings: Settings) -> dict[str, object]:
    """Return the settings that must not change once state exists, as plain JSON values."""
    monitor_settings = {
        name: getattr(config.options, name) for config in settings.monitors.values() for name in config.options.PINNED
    }
    json_values = msgspec.json.decode(msgspec.json.encode(monitor_settings, enc_hook=str))
    return {"shards": settings.kafka.shard_count, **json_values}


async def read_identity(settings: Settings) -> Identity | None:
    """Return None if the topic has no record."""
    topic = Topics(settings.kafka).identity
    reader = read_topic(settings.kafka, topic.name, topic.partition_count)
    records = [msgspec.json.decode(record.value, type=Identity) async for record in reader]
    return next((record for record in reversed(records) if record.group_uuid == records[0].group_uuid), None)


async def load_identity(settings: Settings, engine: sa.Engine | None) -> Identity | None:
    """Like `read_identity`, but if the broker has expired the record, take it from the group's database.

    `engine` is None if the database is still empty.
    """
    identity = await read_identity(settings)
    if identity or not await _has_expired_records(settings):
        return identity
    if engine and read_metadata(engine, _TOPIC_PREFIX_KEY) in (None, settings.kafka.topic_prefix):
        if copy := read_metadata(engine, _COPY_KEY):
            return msgspec.json.decode(copy, type=Identity)
        group_uuid, database_uuid = (read_metadata(engine, key) for key in (GROUP_KEY, _DATABASE_UUID_KEY))
        if group_uuid and database_uuid:  # release 0.1.0 stored only these
            return Identity(group_uuid, database_uuid, get_pinned_settings(settings))
    raise _build_other_database_error(settings)


async def write_identity(settings: Settings, engine: sa.Engine, producer: RetryingProducer, identity: Identity) -> None:
    """Make `identity` current, in the topic and then in the database's copy."""
    await _append_record(settings, producer, identity)
    _store_copy(settings, engine, identity)


def check_identity(identity: Identity | None, settings: Settings, engine: sa.Engine | None) -> None:
    """Raise unless the database and `settings` match `identity`.

    `identity` is None if no worker has started yet, and `engine` is None if the database is still empty.
    """
    prefix = settings.kafka.topic_prefix
    stored_database_uuid = read_metadata(engine, _DATABASE_UUID_KEY) if engine else None
    if identity and identity.database_uuid != stored_database_uuid:
        raise _build_other_database_error(settings)
    expected_group_uuid = identity.group_uuid if identity else None
    if engine and read_metadata(engine, GROUP_KEY) not in (None, expected_group_uuid):
        raise DriftwireError(
            f"{describe_database(engine)} holds the results of another broker, prefix or replay, which would mix with "
            "this worker's; set DRIFTWIRE_DATABASE to an empty one"
        )
    stored_settings = identity.pinned_settings if identity else {}
    for name, value in get_pinned_settings(apply_shard_count(settings, identity)).items():
        stored_value = stored_settings.get(name, value)
        if stored_value != value:
            remedy = "start afresh with another DRIFTWIRE_TOPIC_PREFIX"
            if name == "shards":
                remedy = f"stop the workers and run `driftwire reshard --shards {value}`"
            raise DriftwireError(
                f"{to_variable_name(name)} is {value}, but the stored state of {prefix} was built "
                f"with {stored_value}; set it back, or {remedy}"
            )


async def ensure_identity(settings: Settings, engine: sa.Engine, producer: RetryingProducer) -> Identity:
    """Create the group's identity if this is its first worker, and check this worker against it."""
    database_uuid = get_or_create_metadata(engine, _DATABASE_UUID_KEY, uuid.uuid4().hex)
    # Read this before the identity: a worker that starts concurrently writes them in the opposite order.
    stored_group_uuid = read_metadata(engine, GROUP_KEY)
    identity = await load_identity(settings, engine)
    if identity is None and not stored_group_uuid:
        candidate = Identity(uuid.uuid4().hex, database_uuid, get_pinned_settings(settings))
        await _append_record(settings, producer, candidate)
        identity = await read_identity(settings)
        if identity and identity != candidate:  # a concurrent worker's arrived first, but compaction keeps the last
            await _append_record(settings, producer, identity)
    check_identity(identity, settings, engine)
    assert identity is not None
    get_or_create_metadata(engine, GROUP_KEY, identity.group_uuid)
    _store_copy(settings, engine, identity)
    return identity


def _store_copy(settings: Settings, engine: sa.Engine, identity: Identity) -> None:
    write_metadata(engine, _TOPIC_PREFIX_KEY, settings.kafka.topic_prefix)
    write_metadata(engine, _COPY_KEY, msgspec.json.encode(identity).decode())


async def _append_record(settings: Settings, producer: RetryingProducer, identity: Identity) -> None:
    topic = Topics(settings.kafka).identity
    await producer.send([ProducerRecord(topic.name, msgspec.json.encode(identity), _RECORD_KEY, partition=0)])


async def _has_expired_records(settings: Settings) -> bool:
    partition = TopicPartition(Topics(settings.kafka).identity.name, 0)
    async with create_standalone_consumer(settings.kafka) as consumer:
        consumer.assign([partition])
        return bool((await consumer.beginning_offsets([partition]))[partition])


def _build_other_database_error(settings: Settings) -> DriftwireError:
    return DriftwireError(
        f"the workers of {settings.kafka.topic_prefix} store their results in another database; "
        "set DRIFTWIRE_DATABASE to theirs, or start afresh with another DRIFTWIRE_TOPIC_PREFIX"
    )
