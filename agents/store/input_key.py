"""The consumer group's key for texts and embeddings. The database holds it, and Kafka only what it encrypts."""

import sqlalchemy as sa

from driftwire.agents.store.metadata import get_or_create_metadata
from driftwire.models.stream import encryption


def load_input_key(engine: sa.Engine) -> None:
    """Call this before reading or writing a shard log or a checkpoint. The group's first call creates the key."""
    key = get_or_create_metadata(engine, "input_key", encryption.generate_key().hex())
    encryption.set_key(bytes.fromhex(key))
