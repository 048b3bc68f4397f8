"""Splits the mixed scenario between a released worker and the current one."""

from tests.compatibility.scenarios import build_mixed_scenario, get_step
from tests.streams import write_input_files

TOPIC_PREFIX = "released"
SETTINGS = {"topic_prefix": TOPIC_PREFIX, "shards": 2, "partitions": 2, "lateness": "2s"}

# Steps of the scenario. At the first boundary, incidents of every kind are open, muted or acknowledged.
CHECKPOINTED, LOGGED, REMAINING = range(-10, 7950), range(7950, 8400), range(8400, 20_000)


def select_records(steps):
    return [(stream, record) for stream, record in build_mixed_scenario().records if get_step(record) in steps]


def send_records(deployment, steps):
    """Return the number of records sent, commands aside."""
    records = select_records(steps)
    deployment.run_command("send", *write_input_files(deployment.directory, records))
    return sum(stream != "commands" for stream, _ in records)
