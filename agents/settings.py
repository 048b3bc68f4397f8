"""Settings, from `driftwire.toml` and from `DRIFTWIRE_*` variables, which take precedence.

Names are flat. A value applies to every `Options` type, here or in a monitor, that has a field of that name.
"""

import difflib
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field, structs

from driftwire.agents.registry import get_registrations
from driftwire.models.batches import Stream
from driftwire.models.decoding.names import normalize_name
from driftwire.models.decoding.options import InputOptions
from driftwire.models.errors import DriftwireError, InvalidOptionError
from driftwire.models.monitor import MonitorConfig, MonitorSpec
from driftwire.models.options import Options
from driftwire.models.times import MINUTE, SECOND, Duration

VARIABLE_PREFIX = "DRIFTWIRE_"
DEFAULT_CONFIG_PATH = "driftwire.toml"
DEFAULT_SHARD_COUNT = 4
TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
Count = Annotated[int, Meta(ge=1, le=1024)]
_MISSPELLING_SIMILARITY = 0.85  # difflib's ratio, above which an unknown variable is taken for a typo
_KUBERNETES_VARIABLE = re.compile(r"(^|_)(service_host|port)($|_)")


class KafkaOptions(Options, frozen=True, kw_only=True):
    broker: Annotated[str, Meta(min_length=1)] = "localhost:9092"
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"] = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = None
    oauth_token_url: Annotated[str, Meta(pattern=r"^https?://[^/@\s]+(/\S*)?$")] | None = None
    oauth_client_id: str | None = None
    oauth_client_secret: str | None = None
    oauth_scope: str | None = None
    oauth_extensions: tuple[Annotated[str, Meta(pattern=r"^[A-Za-z]+=[ -~]+$")], ...] = ()  # each is `name=value`
    aws_region: str | None = None
    tls_ca: Path | None = None
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    topic_prefix: TopicName = "driftwire"
    documents_topic: tuple[TopicName, ...] = ()
    predictions_topic: tuple[TopicName, ...] = ()
    labels_topic: tuple[TopicName, ...] = ()
    commands_topic: tuple[TopicName, ...] = ()
    alerts_topic: TopicName | None = None
    dead_letters_topic: TopicName | None = None
    partitions: Count = 4  # of the document and prediction topics, where driftwire creates them
    shards: Count | None = None  # by default, those of the group
    replication: Count | None = None  # by default, as `choose_replication_factor` decides

    @property
    def shard_count(self) -> int:
        return self.shards or DEFAULT_SHARD_COUNT

    @property
    def input_topics(self) -> dict[Stream, tuple[str, ...]]:
        """Each stream's topics. Commands such as `send` write to the first."""
        return {
            "documents": self.documents_topic or (f"{self.topic_prefix}.documents",),
            "predictions": self.predictions_topic or (f"{self.topic_prefix}.classifier-outputs",),
            "labels": self.labels_topic or (f"{self.topic_prefix}.labels",),
            "commands": self.commands_topic or (f"{self.topic_prefix}.commands",),
        }


class SchemaRegistryOptions(Options, frozen=True, kw_only=True):
    schema_registry: str | None = None  # URLs of a Confluent-compatible one, separated by commas
    schema_registry_username: str | None = None
    schema_registry_password: str | None = None
    schema_registry_config: dict[str, str | int] = field(default_factory=dict)  # other properties of its client


class NotificationOptions(Options, frozen=True, kw_only=True):
    notify: str | list[str] = ""  # Apprise URLs, which hold secrets


class ServiceOptions(Options, frozen=True, kw_only=True):
    database: str = "sqlite:///driftwire.db"
    metrics: str = "127.0.0.1:9464"
    grafana_url: str = "http://localhost:3000"
    lateness: Duration | None = None  # by default 2s, or none where there is one partition to read
    silence: Duration = Duration(15 * MINUTE)
    retention: Duration = Duration(0)  # of window scores; zero keeps them all
    checkpoint_every: Duration | None = None  # by default, as often as the input justifies
    session_timeout: Duration = Duration(20 * SECOND)
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    mapping: Path | None = None  # topics to concepts: CSV or SKOS
    reference: Path | None = None  # predictions that show each model's normal behaviour

    @property
    def min_checkpoint_interval(self) -> Duration:
        return Duration(10 * SECOND) if self.checkpoint_every is None else self.checkpoint_every


@dataclass(frozen=True, repr=False)  # no repr, since it holds passwords
class Settings:
    kafka: KafkaOptions
    schema_registry: SchemaRegistryOptions
    notifications: NotificationOptions
    service: ServiceOptions
    input: InputOptions
    monitors: dict[str, MonitorConfig[Any]]  # by monitor name
    input_overrides: dict[str, dict[str, Any]]  # by model: the values of `InputOptions.PER_MODEL` that it sets
    silence_by_model: dict[str, Duration]
    by_topic: dict[str, Settings]  # with the values of each `[topics.NAME]` table applied

    def get_config[OptionsType: Options](self, spec: MonitorSpec[OptionsType]) -> MonitorConfig[OptionsType]:
        return self.monitors[spec.name]

    def get_topic_settings(self, topic: str) -> Settings:
        return self.by_topic.get(topic, self)

    def select_topics(self, names: Iterable[str]) -> Settings:
        """Make each of `names` the first topic of its stream, whose settings then apply to that stream's file."""
        reordered_topics = {}
        for name in names:
            stream = _find_stream(self.kafka, name, f"--topic {name}")
            if f"{stream}_topic" in reordered_topics:
                raise DriftwireError(f"--topic names two topics of {stream}, but a file belongs to one")
            reordered_topics[f"{stream}_topic"] = tuple(dict.fromkeys([name, *self.kafka.input_topics[stream]]))
        return replace(self, kafka=structs.replace(self.kafka, **reordered_topics))


def get_setting_names() -> list[str]:
    monitor_types = [spec.options_type for spec, *_ in get_registrations()]
    own_types = (KafkaOptions, SchemaRegistryOptions, NotificationOptions, ServiceOptions, InputOptions)
    return _get_field_names([*own_types, *monitor_types])


def to_variable_name(name: str) -> str:
    return VARIABLE_PREFIX + name.upper()


def load_settings(environment: Mapping[str, str] = os.environ, keywords: Mapping[str, Any] = {}) -> Settings:
    """`keywords` are a Python caller's settings. They take precedence, and errors name them without the prefix."""
    variables = {
        _to_setting_name(key): text for key, text in environment.items() if key.startswith(VARIABLE_PREFIX) and text
    }
    values = _read_file(variables.pop("config", None))
    _check_names(values.keys() - {"models", "topics"}, get_setting_names())
    _check_names(keywords.keys() - {"models", "topics"}, get_setting_names(), str)
    values |= _select_own_variables(variables) | dict(keywords)
    model_tables = _check_model_tables(values.pop("models", {}))
    topic_tables = _check_topic_tables(values.pop("topics", {}), model_tables)
    try:
        settings = _build_settings(values, model_tables)
        for topic, table in topic_tables.items():
            _find_stream(settings.kafka, topic, f"[topics.{topic}]")
            try:
                settings.by_topic[topic] = _build_settings(values | table, model_tables)
            except InvalidOptionError as error:
                raise DriftwireError(f"`{error.name}` in [topics.{topic}] is wrong: {error.problem}") from None
        return settings
    except InvalidOptionError as error:
        is_keyword = error.name in keywords or any(error.name in table for table in keywords.get("models", {}).values())
        raise InvalidOptionError(error.name if is_keyword else to_variable_name(error.name), error.problem) from None


def _build_settings(values: dict[str, Any], model_tables: dict[str, dict[str, Any]]) -> Settings:
    return Settings(
        _build_options(KafkaOptions, values),
        _build_options(SchemaRegistryOptions, values),
        _build_options(NotificationOptions, values),
        _build_options(ServiceOptions, values),
        _build_options(InputOptions, values),
        {spec.name: _build_config(spec, values, model_tables) for spec, *_ in get_registrations()},
        {model: _select_input_overrides(table) for model, table in model_tables.items()},
        {
            model: _build_options(ServiceOptions, table).silence
            for model, table in model_tables.items()
            if "silence" in table
        },
        {},
    )


def _find_stream(options: KafkaOptions, topic: str, description: str) -> Stream:
    for stream, topics in options.input_topics.items():
        if topic in topics:
            return stream
    names = ", ".join(name for topics in options.input_topics.values() for name in topics)
    raise DriftwireError(
        f"{description} names no input topic: add it to a setting such as DRIFTWIRE_PREDICTIONS_TOPIC, "
        f"or use one of {names}"
    )


def _to_setting_name(key: str) -> str:
    return key.upper().removeprefix(VARIABLE_PREFIX).lower()


def _get_field_names(options_types: Iterable[type[Options]]) -> list[str]:
    return [name for options_type in options_types for name in options_type.__struct_fields__]


def _read_file(configured_path: str | None) -> dict[str, Any]:
    path = Path(configured_path or DEFAULT_CONFIG_PATH)
    if not configured_path and not path.exists():
        return {}
    try:
        return {_to_setting_name(key): value for key, value in tomllib.loads(path.read_text("utf-8-sig")).items()}
    except (OSError, ValueError) as error:
        raise DriftwireError(f"cannot read the settings in {path}: {error}") from error


def _check_names(
    names: Iterable[str], valid_names: list[str], format_name: Callable[[str], str] = to_variable_name
) -> None:
    for name in sorted(set(names).difference(valid_names)):
        matches = difflib.get_close_matches(name, valid_names, 1)
        hint = f"; did you mean {format_name(matches[0])}?" if matches else ""
        raise DriftwireError(f"{format_name(name)} is not a setting here{hint}")


def _select_own_variables(variables: dict[str, str]) -> dict[str, str]:
    """Reject misspelt variables, but ignore unrelated ones with our prefix, such as Kubernetes sets for a service."""
    valid_names = get_setting_names()
    own_variables = {
        name: text
        for name, text in variables.items()
        if difflib.get_close_matches(name, valid_names, 1, _MISSPELLING_SIMILARITY)
        or (any(f"_{valid}_" in f"_{name}_" for valid in valid_names) and not _KUBERNETES_VARIABLE.search(name))
    }
    _check_names(own_variables, valid_names)
    return own_variables


def _check_model_tables(tables: object) -> dict[str, dict[str, Any]]:
    """Return the `[models.NAME]` tables, with normalised setting names."""
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise DriftwireError("`models` must hold one table per model, like [models.sentiment]")
    normalized = {
        normalize_name(str(model)): {_to_setting_name(key): value for key, value in table.items()}
        for model, table in tables.items()
    }
    for table in normalized.values():
        _check_names(table, [*_get_monitor_setting_names(), *InputOptions.PER_MODEL, "silence"])
    return normalized


def _check_topic_tables(tables: object, model_tables: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return the `[topics.NAME]` tables, with normalised setting names.

    A monitor knows a record's model but not its topic, so a table's monitor settings move to `model_tables`.
    """
    if not isinstance(tables, dict) or not all(isinstance(table, dict) for table in tables.values()):
        raise DriftwireError('`topics` must hold one table per topic, like [topics."search.scores"]')
    topic_names, monitor_names = [*InputOptions.__struct_fields__, "mapping", "silence"], _get_monitor_setting_names()
    normalized = {}
    for topic, raw_table in tables.items():
        table = {_to_setting_name(key): value for key, value in raw_table.items()}
        for key, value in raw_table.items():
            if isinstance(value, dict) and _to_setting_name(key) not in topic_names and len(raw_table) == 1:
                raise DriftwireError(f'quote a topic name that has dots, like [topics."{topic}.{key}"]')
        _check_names(table, topic_names + monitor_names)
        for name in table.keys() - topic_names:
            if "model" not in table:
                raise DriftwireError(
                    f"`{name}` applies to a model: set `model` in [topics.{topic}], or use [models.NAME]"
                )
            model, value = normalize_name(str(table["model"])), table.pop(name)
            if model_tables.setdefault(model, {}).setdefault(name, value) != value:
                raise DriftwireError(f"[topics.{topic}] and another table give the model {model} different `{name}`")
        normalized[str(topic)] = table
    return normalized


def _get_monitor_setting_names() -> list[str]:
    """Return the settings of the monitors whose key is the model."""
    return _get_field_names(spec.options_type for spec, *_ in get_registrations() if spec.key == "model")


def _select_input_overrides(model_table: dict[str, Any]) -> dict[str, Any]:
    options = _build_options(InputOptions, model_table)
    return {name: getattr(options, name) for name in InputOptions.PER_MODEL if name in model_table}


def _build_config(
    spec: MonitorSpec[Any], values: dict[str, Any], model_tables: dict[str, dict[str, Any]]
) -> MonitorConfig[Any]:
    options, overrides = _build_options(spec.options_type, values), {}
    if spec.key == "model":
        for model, table in model_tables.items():
            overrides[model] = _build_options(spec.options_type, values | table)
            options.check_override(model, overrides[model])
    return MonitorConfig(options, overrides)


def _build_options[OptionsType: Options](options_type: type[OptionsType], values: Mapping[str, Any]) -> OptionsType:
    return options_type(**{name: values[name] for name in options_type.__struct_fields__ if name in values})
