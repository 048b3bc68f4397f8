"""Keeps a consumer group on one configuration.

The name of a worker's assignment protocol holds a digest of each setting that affects results. Kafka admits a member
only if it shares a protocol with all the others, so two configurations never run together, whatever the timing.
"""

import asyncio
import hashlib
import logging
import secrets
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import msgspec
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError, NoError, for_code

from driftwire.agents.files.parquet import list_data_files
from driftwire.agents.kafka.connection import BROKER_ERRORS
from driftwire.agents.notifications.urls import list_fingerprints
from driftwire.agents.settings import Settings, to_variable_name
from driftwire.models.options import Options

log = logging.getLogger(__name__)

_ASSIGNOR_NAME = "faust"  # the whole protocol name in release 0.1.0
_VERSION_ENTRY = "version"
# These may differ between workers. Any other setting outside `KafkaOptions` is assumed to affect results.
_LOCAL_SETTINGS = {"checkpoint_every", "database", "log_format", "log_level", "metrics", "session_timeout"}
# All chosen by hand.
_DIGEST_LENGTH = 8  # hexadecimal digits
_POLL_INTERVAL_SECONDS = 0.5
_QUIET_FAILURE_COUNT = 20  # a new cluster has no coordinator for its first few requests


class GroupDescription(NamedTuple):
    member_count: int
    protocol_name: str  # empty during a rebalance


class Standby:
    """Delays a worker's join while workers with other settings are in the group, as in a rolling restart."""

    def __init__(self, settings: Settings, admin: AIOKafkaAdminClient) -> None:
        self.is_waiting = False
        self._admin = admin
        self._failure_count = 0
        self._group_id = settings.kafka.topic_prefix
        self._protocol_name = build_protocol_name(settings)

    async def wait_for_admission(self) -> None:
        while not await self._check_admission():
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
        self.is_waiting = False

    async def _check_admission(self) -> bool:
        try:
            group = await describe_group(self._admin, self._group_id)
        except BROKER_ERRORS as error:
            self._failure_count += 1
            if self._failure_count == _QUIET_FAILURE_COUNT:
                log.warning("Waiting for the coordinator of the group %s: %r", self._group_id, error)
            # If the broker never answers this request, join: it still refuses a protocol that conflicts.
            return isinstance(error, KafkaError) and not error.retriable
        if not (group.member_count and group.protocol_name):
            return not group.member_count
        differences = list_differences(group.protocol_name, self._protocol_name)
        if differences and not self.is_waiting:
            log.warning(
                "Standing by: the running workers differ in %s. This worker joins once they have all stopped.",
                ", ".join(differences),
            )
            self.is_waiting = True
        return not differences


def build_protocol_name(settings: Settings) -> str:
    """Return a name such as `faust version=1a2b3c4d DRIFTWIRE_MAPPING=5e6f7a8b`."""
    values = {_VERSION_ENTRY: version("driftwire"), **dict(_iterate_shared_settings(settings))}
    return " ".join([_ASSIGNOR_NAME, *(f"{name}={_compute_digest(value)}" for name, value in sorted(values.items()))])


def build_reshard_protocol_name(settings: Settings) -> str:
    """No worker shares this protocol, so the broker keeps workers out of the group during a reshard."""
    return f"{build_protocol_name(settings)} reshard={secrets.token_hex(_DIGEST_LENGTH // 2)}"


def list_differences(group_protocol_name: str, own_protocol_name: str) -> list[str]:
    """Name what differs between two workers. The list is empty if the group's protocol is not a worker's.

    >>> list_differences("faust DRIFTWIRE_MAPPING=aa version=cc", "faust DRIFTWIRE_SILENCE=bb version=cc")
    ['DRIFTWIRE_MAPPING', 'DRIFTWIRE_SILENCE']
    """
    assignor_name, *group_entries = group_protocol_name.split(" ")
    if assignor_name != _ASSIGNOR_NAME:
        return []
    differing_entries = set(group_entries).symmetric_difference(own_protocol_name.split(" ")[1:])
    return sorted({entry.partition("=")[0] for entry in differing_entries})


async def describe_group(admin: AIOKafkaAdminClient, group_id: str) -> GroupDescription:
    (response,) = await admin.describe_consumer_groups([group_id])
    (group,) = response.to_object()["groups"]
    if group["error_code"] != NoError.errno:
        raise for_code(group["error_code"])()
    return GroupDescription(len(group["members"]), group["protocol"])


def _iterate_shared_settings(settings: Settings) -> Iterator[tuple[str, object]]:
    """Yield those that are not at their defaults, which keeps the protocol's name short."""
    topic_names = {name: value for name, value in _get_changes(settings.kafka).items() if name.endswith("_topic")}
    values = topic_names | _get_changes(settings.service) | _get_changes(settings.input)
    overrides: dict[str, dict[str, object]] = {}
    for monitor_name, config in settings.monitors.items():
        values |= _get_changes(config.options)
        for model, options in config.overrides.items():
            if changes := _get_changes(options, config.options):
                overrides[f"{monitor_name}/{model}"] = changes
    overrides |= {f"silence/{model}": {"silence": silence} for model, silence in settings.silence_by_model.items()}
    overrides |= {f"input/{model}": table for model, table in settings.input_overrides.items() if table}
    if overrides:
        yield "[models]", overrides
    if settings.by_topic:
        yield "[topics]", {topic: build_protocol_name(each) for topic, each in settings.by_topic.items()}
    if fingerprints := list_fingerprints(settings):  # a worker queues its alerts only for the URLs that it knows
        values["notify"] = fingerprints
    for name in values.keys() - _LOCAL_SETTINGS:
        yield to_variable_name(name), values[name]


def _get_changes(options: Options, base: Options | None = None) -> dict[str, object]:
    """Return the values that differ from those of `base`, or from the defaults."""
    base = type(options)() if base is None else base
    values = msgspec.structs.asdict(options)
    return {name: value for name, value in values.items() if _encode_value(value) != _encode_value(getattr(base, name))}


def _encode_value(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=str, order="deterministic")


def _compute_digest(value: object) -> str:
    """A file counts by its contents, since its path may differ between hosts."""
    if isinstance(value, Path):
        digest = hashlib.sha256()
        for file_path in list_data_files(value):
            with file_path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()[:_DIGEST_LENGTH]
    return hashlib.sha256(_encode_value(value)).hexdigest()[:_DIGEST_LENGTH]
