"""Opens what a worker needs, and checks it against the group's identity."""

from contextlib import AsyncExitStack
from typing import NamedTuple

import sqlalchemy as sa
from aiokafka import AIOKafkaConsumer
from aiokafka.admin import AIOKafkaAdminClient

from driftwire.agents.kafka.connection import connect_admin
from driftwire.agents.kafka.internal_topics import ensure_worker_topics
from driftwire.agents.kafka.producer import RetryingProducer
from driftwire.agents.kafka.reader import create_standalone_consumer
from driftwire.agents.notifications.destinations import Destination, load_destinations
from driftwire.agents.settings import Settings
from driftwire.agents.store.database import open_database, translate_database_errors
from driftwire.agents.store.input_key import load_input_key
from driftwire.agents.worker.identity import Identity, ensure_identity


class Connections(NamedTuple):
    engine: sa.Engine
    admin: AIOKafkaAdminClient
    producer: RetryingProducer
    offset_consumer: AIOKafkaConsumer  # only queries end offsets and metadata
    identity: Identity
    partition_counts: dict[str, int]  # of every topic, at start-up
    destinations: list[Destination]  # of notifications


async def open_connections(settings: Settings, exit_stack: AsyncExitStack) -> Connections:
    """Create any missing topic and table, and the identity of a new group."""
    destinations = load_destinations(settings)
    admin = await exit_stack.enter_async_context(connect_admin(settings.kafka))
    engine = open_database(settings.service.database)
    partition_counts = await ensure_worker_topics(admin, settings.kafka)
    producer = await exit_stack.enter_async_context(RetryingProducer(settings.kafka))
    with translate_database_errors(engine):
        identity = await ensure_identity(settings, engine, producer)
        load_input_key(engine)
    offset_consumer = await exit_stack.enter_async_context(create_standalone_consumer(settings.kafka))
    return Connections(engine, admin, producer, offset_consumer, identity, partition_counts, destinations)
