"""Builds client configuration from the settings, and reports a failed connection in one line."""

import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypedDict

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from aiokafka.helpers import create_ssl_context

from driftwire.agents.kafka.sasl_patch import install_sasl_patch
from driftwire.agents.kafka.timeout_patch import install_timeout_patch
from driftwire.agents.kafka.tokens import TokenProvider, get_token_provider
from driftwire.agents.settings import KafkaOptions
from driftwire.models.errors import DriftwireError

BROKER_ERRORS = (KafkaError, OSError, TimeoutError)
# The broker does not support the request, or forbids it, so sending it again would not help.
REFUSAL_ERRORS = (
    errors.ClusterAuthorizationFailedError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidConfigurationError,
    errors.InvalidRequestError,
    errors.PolicyViolationError,
    errors.TopicAuthorizationFailedError,
    errors.UnsupportedVersionError,
)
CLIENT_ID = "driftwire"
MAX_IDLE_MS = 180_000  # as Event Hubs recommends: Azure drops a connection that is idle for 240 s
MAX_PORT = 65_535
_ADMIN_REQUEST_TIMEOUT_MS = 10_000  # chosen by hand, so that a command fails sooner than aiokafka's 40 s


class ClientConfig(TypedDict):
    """The keyword arguments common to aiokafka's producer, consumer and admin client."""

    bootstrap_servers: list[str]
    client_id: str
    connections_max_idle_ms: int
    security_protocol: str
    ssl_context: ssl.SSLContext | None
    sasl_mechanism: str
    sasl_plain_username: str | None
    sasl_plain_password: str | None
    sasl_oauth_token_provider: TokenProvider | None


def parse_bootstrap_servers(options: KafkaOptions) -> list[str]:
    """Return each `host:port`, without any URL scheme. The error omits the value, which may hold a password."""
    addresses = [address.strip().rpartition("://")[2] for address in options.broker.split(",")]
    for address in addresses:
        host, _, port = address.rpartition(":")
        if not (host and "@" not in host and port.isdecimal() and int(port) <= MAX_PORT):
            raise DriftwireError("DRIFTWIRE_BROKER is wrong: write host:port, or several with commas between")
    return addresses


def create_tls_context(options: KafkaOptions) -> ssl.SSLContext | None:
    if not options.security_protocol.endswith("SSL"):
        if options.tls_ca or options.tls_certificate:
            raise DriftwireError("the TLS files would be ignored: set DRIFTWIRE_SECURITY_PROTOCOL to SSL or SASL_SSL")
        return None
    try:
        context: ssl.SSLContext = create_ssl_context(
            cafile=options.tls_ca, certfile=options.tls_certificate, keyfile=options.tls_key
        )
    except OSError as error:
        raise DriftwireError(f"cannot read DRIFTWIRE_TLS_CA, _TLS_CERTIFICATE or _TLS_KEY: {error}") from None
    return context


def build_client_config(options: KafkaOptions) -> ClientConfig:
    install_timeout_patch()
    uses_sasl = options.security_protocol.startswith("SASL")
    token_provider = get_token_provider(options)
    if token_provider and not uses_sasl:
        raise DriftwireError(f"{options.sasl_mechanism} needs DRIFTWIRE_SECURITY_PROTOCOL set to SASL_SSL")
    if not token_provider and uses_sasl != bool(options.sasl_username and options.sasl_password):
        raise DriftwireError(
            "DRIFTWIRE_SASL_USERNAME and DRIFTWIRE_SASL_PASSWORD go together, "
            "with DRIFTWIRE_SECURITY_PROTOCOL set to SASL_SSL or SASL_PLAINTEXT"
        )
    if uses_sasl:
        install_sasl_patch()
    return ClientConfig(
        bootstrap_servers=parse_bootstrap_servers(options),
        client_id=CLIENT_ID,
        connections_max_idle_ms=MAX_IDLE_MS,
        security_protocol=options.security_protocol,
        ssl_context=create_tls_context(options),
        sasl_mechanism="OAUTHBEARER" if token_provider else options.sasl_mechanism,
        sasl_plain_username=options.sasl_username,
        sasl_plain_password=options.sasl_password,
        sasl_oauth_token_provider=token_provider,
    )


class _LastErrorHandler(logging.Handler):
    """Keeps the last logged error: aiokafka logs why a connection failed, but omits that from its exception."""

    last_error = ""

    def emit(self, record: logging.LogRecord) -> None:
        if isinstance(record.args, tuple) and record.args:
            self.last_error = str(record.args[-1])
        else:
            self.last_error = record.getMessage()


@asynccontextmanager
async def connect_admin(options: KafkaOptions) -> AsyncIterator[AIOKafkaAdminClient]:
    """Yield an admin client. A `KafkaError` inside the block becomes a one-line `DriftwireError`."""
    admin = AIOKafkaAdminClient(**build_client_config(options), request_timeout_ms=_ADMIN_REQUEST_TIMEOUT_MS)
    error_handler = _LastErrorHandler(logging.WARNING)
    aiokafka_logger = logging.getLogger("aiokafka")
    aiokafka_logger.addHandler(error_handler)
    aiokafka_logger.propagate = False
    try:
        try:
            await admin.start()
        except BROKER_ERRORS as error:
            cause = error_handler.last_error or str(error) or type(error).__name__
            raise DriftwireError(
                f"cannot reach the broker at {options.broker} over {options.security_protocol}: {cause}"
            ) from None
        aiokafka_logger.propagate = logging.getLogger().hasHandlers()
        yield admin
    except KafkaError as error:
        raise DriftwireError(f"the broker at {options.broker} failed a request: {error}") from None
    finally:
        await admin.close()
        aiokafka_logger.removeHandler(error_handler)
