"""Fetches schemas with their references, and tells an unknown schema from an outage of the registry."""

from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit
from uuid import UUID

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError

from driftwire.agents.kafka.schema_registry.errors import RegistryUnavailableError
from driftwire.agents.settings import SchemaRegistryOptions
from driftwire.models.decoding.errors import InvalidRecordError
from driftwire.models.errors import DriftwireError

type SchemaId = int | UUID

_REQUEST_TIMEOUT_SECONDS = 5  # chosen by hand

_SCHEMA_NOT_FOUND = 40403  # the registry's error code
_NOT_FOUND_STATUSES = (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND, HTTPStatus.UNPROCESSABLE_CONTENT)
_ADVICE_BY_STATUS = {
    HTTPStatus.UNAUTHORIZED: "; check DRIFTWIRE_SCHEMA_REGISTRY_USERNAME and DRIFTWIRE_SCHEMA_REGISTRY_PASSWORD",
    HTTPStatus.FORBIDDEN: "; let this user read the schemas",
    HTTPStatus.NOT_FOUND: "; check the path in DRIFTWIRE_SCHEMA_REGISTRY",
}


class ResolvedSchema(NamedTuple):
    format: Literal["AVRO", "PROTOBUF", "JSON"]
    text: str
    texts_by_reference: dict[str, str]  # of the schemas that it refers to, directly or not


class SchemaRegistry:
    def __init__(self, options: SchemaRegistryOptions) -> None:
        self._outage_reasons: dict[SchemaId, str] = {}  # of the schemas that could not be fetched
        config = _build_client_config(options)
        self.url: str = config["url"]  # without credentials
        try:
            self._client = SchemaRegistryClient(config)
            # A client's cache ignores the requested format, and only Protobuf schemas have the serialized one.
            self._protobuf_client = SchemaRegistryClient(config)
        except (ValueError, TypeError, OSError) as error:
            raise DriftwireError(f"DRIFTWIRE_SCHEMA_REGISTRY_CONFIG is wrong: {error}") from None

    def check_connection(self) -> None:
        try:
            self._client.get_schema_types()
        except Exception as error:
            raise self._create_unavailable_error(error) from None

    def fetch_schema(self, schema_id: SchemaId) -> ResolvedSchema:
        """Raise `InvalidRecordError` if the registry lacks the schema, or one that it refers to.

        After a `RegistryUnavailableError`, the same schema raises it without a request until `retry_schemas` succeeds.
        """
        if reason := self._outage_reasons.get(schema_id):
            raise RegistryUnavailableError(reason)
        try:
            return self._resolve_schema(schema_id)
        except RegistryUnavailableError as error:
            self._outage_reasons[schema_id] = str(error)
            raise

    def retry_schemas(self) -> None:
        """Request again the schemas that could not be fetched. May raise `RegistryUnavailableError`."""
        for schema_id in list(self._outage_reasons):
            with suppress(InvalidRecordError):
                self._resolve_schema(schema_id)  # the client caches the answers
            del self._outage_reasons[schema_id]

    def _resolve_schema(self, schema_id: SchemaId) -> ResolvedSchema:
        def fetch_root(client: SchemaRegistryClient, schema_format: str | None) -> Schema:
            if isinstance(schema_id, UUID):
                return client.get_schema_by_guid(str(schema_id), fmt=schema_format)
            return client.get_schema(schema_id, fmt=schema_format)

        description = f"schema with the id {schema_id}"
        client, schema_format = self._client, None
        root = self._send_request(description, fetch_root, client, schema_format)
        if root.schema_type == "JSON":
            return ResolvedSchema("JSON", "", {})
        # Apicurio 2 gives a serialized Protobuf schema no type, which means Avro. An Avro schema is JSON.
        is_avro = root.schema_type != "PROTOBUF" and (root.schema_str or "").lstrip().startswith(("{", "[", '"'))
        if not is_avro:
            client, schema_format = self._protobuf_client, "serialized"
            root = self._send_request(description, fetch_root, client, schema_format)

        texts_by_reference, pending_references = {}, list(root.references or ())
        while pending_references:
            reference = pending_references.pop()
            if reference.name and reference.name not in texts_by_reference:
                schema = self._send_request(
                    f"version {reference.version} of {reference.subject!r}, to which schema {schema_id} refers",
                    client.get_version,
                    reference.subject,
                    reference.version,
                    True,  # even if it is soft-deleted
                    schema_format,
                ).schema
                texts_by_reference[reference.name] = schema.schema_str or ""
                pending_references += schema.references or ()
        return ResolvedSchema("AVRO" if is_avro else "PROTOBUF", root.schema_str or "", texts_by_reference)

    def _send_request[Result](self, description: str, request: Callable[..., Result], *arguments: object) -> Result:
        try:
            return request(*arguments)
        except SchemaRegistryError as error:
            if error.http_status_code not in _NOT_FOUND_STATUSES:
                raise self._create_unavailable_error(error) from None
            if error.error_code != _SCHEMA_NOT_FOUND:
                self.check_connection()  # a wrong URL or a proxy gives these statuses too
            raise InvalidRecordError("schema", f"the schema registry has no {description}") from None
        except Exception as error:  # the client passes on the errors of its HTTP, OAuth and JSON libraries
            raise self._create_unavailable_error(error) from None

    def _create_unavailable_error(self, error: Exception) -> RegistryUnavailableError:
        """A response's body and other libraries' messages are omitted, since they may quote credentials."""
        if isinstance(error, SchemaRegistryError):
            advice = _ADVICE_BY_STATUS.get(error.http_status_code, "")  # type: ignore[call-overload]
            problem = f"answers with the status {error.http_status_code}{advice}"
        else:
            cause: BaseException | None = error
            while cause and not isinstance(cause, OSError):
                cause = cause.__cause__ or cause.__context__
            problem = f"is unavailable: {getattr(cause, 'strerror', None) or type(error).__name__}"
        return RegistryUnavailableError(f"the schema registry at {self.url} {problem}")


def _build_client_config(options: SchemaRegistryOptions) -> dict[str, Any]:
    """Credentials are moved out of the URLs, which are logged."""
    username, password, urls = options.schema_registry_username, options.schema_registry_password, []
    for url in (options.schema_registry or "").split(","):
        try:
            parts = urlsplit(url.strip())
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or "@" in parts.path or parts.query or parts.fragment:
            raise DriftwireError(
                "DRIFTWIRE_SCHEMA_REGISTRY is wrong: write it like https://registry.example:8081, "
                "and percent-encode any credentials in it"
            )
        username, password = username or unquote(parts.username or ""), password or unquote(parts.password or "")
        urls.append(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
    config = {"timeout": _REQUEST_TIMEOUT_SECONDS, "max.retries": 0, **options.schema_registry_config}
    if username or password:
        config["basic.auth.user.info"] = f"{username}:{password}"
    return config | {"url": ",".join(urls)}
