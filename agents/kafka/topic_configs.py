"""What each internal topic needs of its configuration, and what to ask for when a broker refuses the best one.

`can_trim` says whether the broker lets workers delete records, as they do after each checkpoint.
"""

from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

type Role = Literal["identity", "shard log", "changelog"]
type Config = dict[str, str]
type Severity = Literal["note", "problem", "fatal"]  # a worker does not start with a fatal problem

_UNLIMITED = -1
_DAY_MS = 86_400_000
# All chosen by hand. A running worker checkpoints each shard at least once a day, and needs its log from there on.
_MIN_LOG_RETENTION_MS = 3 * _DAY_MS
_BOUNDED_LOG_RETENTIONS_MS = (30 * _DAY_MS, 7 * _DAY_MS, _MIN_LOG_RETENTION_MS)  # longer outlasts a longer stop
_MIN_LOG_RETENTION_BYTES = 10 << 30
_MAX_MESSAGE_BYTES = 8_000_000  # room for the rows of the largest input record
_MIN_MESSAGE_BYTES = 1_000_000  # room for a shard batch, or for one chunk of a checkpoint
_SEGMENT_BYTES = 64 << 20  # small, because a broker frees disk space by whole segments

_NO_TIME_LIMIT = {"retention.ms": str(_UNLIMITED)}
_NO_SIZE_LIMIT = {"retention.bytes": str(_UNLIMITED)}
_MESSAGE_LIMIT = {"max.message.bytes": str(_MAX_MESSAGE_BYTES)}
_COMPACTED = {"cleanup.policy": "compact"}


class TopicProblem(NamedTuple):
    topic_name: str
    severity: Severity
    description: str
    remedies: list[Config]  # alternatives, best first

    def __str__(self) -> str:
        return f"{self.description}; set {format_config(self.remedies[0])}" if self.remedies else self.description


def list_candidate_configs(role: Role, *, can_trim: bool) -> list[Config]:
    """Return the configurations with which to create a topic, best first."""
    alternatives = product(
        _list_retention_configs(role, can_trim), [_MESSAGE_LIMIT, {}], [{"segment.bytes": str(_SEGMENT_BYTES)}, {}]
    )
    return [retention | message_limit | segment_size for retention, message_limit, segment_size in alternatives]


def find_config_problems(topic_name: str, role: Role, config: Config, *, can_trim: bool) -> Iterator[TopicProblem]:
    """`config` is as the broker describes it. A limit that it omits counts as unlimited."""
    if verdict := _check_retention(role, config, can_trim):
        severity, consequence = verdict
        names = [name for name in ("cleanup.policy", "retention.ms", "retention.bytes") if name in config]
        description = f"{topic_name} has {format_config({name: config[name] for name in names})}, so {consequence}"
        remedies = _list_retention_configs(role, can_trim)
        # A configuration that works is replaced only by the best one.
        yield TopicProblem(topic_name, severity, description, remedies[:1] if severity == "note" else remedies)
    message_bytes = int(config.get("max.message.bytes", _MAX_MESSAGE_BYTES))
    description = f"{topic_name} has max.message.bytes={message_bytes}"
    if role != "identity" and message_bytes < _MIN_MESSAGE_BYTES:
        yield TopicProblem(topic_name, "fatal", f"{description}, which ordinary batches exceed", [_MESSAGE_LIMIT])
    elif role == "shard log" and message_bytes < _MAX_MESSAGE_BYTES:
        description += ", which one large input record's rows can exceed"
        yield TopicProblem(topic_name, "problem", description, [_MESSAGE_LIMIT])


def format_config(config: Config) -> str:
    """
    >>> format_config({"cleanup.policy": "compact,delete", "retention.ms": "-1"})
    'cleanup.policy=compact,delete retention.ms=-1'
    """
    return " ".join(f"{name}={value}" for name, value in config.items())


def _list_retention_configs(role: Role, can_trim: bool) -> list[Config]:
    if role == "identity":
        return [{"cleanup.policy": "delete"} | _NO_TIME_LIMIT | _NO_SIZE_LIMIT, _COMPACTED]
    if role == "changelog":  # tombstones let compaction remove old checkpoints; trimming only does so sooner
        trimmed = {"cleanup.policy": "compact,delete"} | _NO_TIME_LIMIT | _NO_SIZE_LIMIT
        return [trimmed, _COMPACTED] if can_trim else [_COMPACTED]
    retentions = [_UNLIMITED, *_BOUNDED_LOG_RETENTIONS_MS] if can_trim else _BOUNDED_LOG_RETENTIONS_MS
    return [
        {"cleanup.policy": "delete", "retention.ms": str(retention_ms)} | size_limit
        for retention_ms, size_limit in product(retentions, [_NO_SIZE_LIMIT, {}])
    ]


def _check_retention(role: Role, config: Config, can_trim: bool) -> tuple[Severity, str] | None:
    """Return the severity and the consequence of the retention settings, or None if they are right."""
    policy = config.get("cleanup.policy", "delete")
    time_limit, size_limit = (
        int(config.get(name, _UNLIMITED)) if "delete" in policy else _UNLIMITED
        for name in ("retention.ms", "retention.bytes")
    )
    expires = time_limit >= 0 or size_limit >= 0
    is_compacted = "compact" in policy
    if role == "identity":
        return ("note", "its record expires, and workers then rely on the copy in the database") if expires else None
    if role == "changelog" and expires:
        return "fatal", "the broker would delete the only copy of the state"
    if role == "shard log" and (
        is_compacted or 0 <= time_limit < _MIN_LOG_RETENTION_MS or 0 <= size_limit < _MIN_LOG_RETENTION_BYTES
    ):
        return "fatal", "the broker would delete records that no checkpoint covers yet"
    if not (expires or is_compacted or (can_trim and "delete" in policy)):
        return "problem", "it grows without bound, since workers may not delete its records"
    if can_trim and time_limit >= 0:
        return "note", "a group that is stopped for nearly that long loses its state"
    return None
