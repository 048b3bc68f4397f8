"""Produces an operator's command to the commands topic."""

import getpass
import uuid
from collections.abc import Mapping

import msgspec

from driftwire.agents.kafka.sender import open_sender
from driftwire.agents.settings import KafkaOptions
from driftwire.agents.wall_clock import get_current_time
from driftwire.models.times import format_time


async def send_command(options: KafkaOptions, fields: Mapping[str, str | None]) -> dict[str, str]:
    """Add an id, a timestamp and a default `by` to the non-empty `fields`. Return the record as sent."""
    record = {"id": uuid.uuid4().hex, "timestamp": format_time(get_current_time())}
    record |= {name: value for name, value in fields.items() if value}
    if "by" not in record:
        record["by"] = getpass.getuser()
    async with open_sender(options) as sender:
        await sender.send([("commands", b"", msgspec.json.encode(record), [])])
    return record
