"""Translates driftwire's settings into Faust's."""

import asyncio

import faust
from faust.auth import OAuthCredentials
from faust.types.auth import CredentialsT

from driftwire.agents.kafka.connection import CLIENT_ID, MAX_IDLE_MS, build_client_config, parse_bootstrap_servers
from driftwire.agents.settings import KafkaOptions, Settings
from driftwire.agents.worker.faust_patches.app import PatchedApp, create_patched_app

# All chosen by hand.
_COMMIT_INTERVAL_SECONDS = 1.0  # of input offsets
_MIN_HEARTBEATS_PER_SESSION = 4
_MAX_HEARTBEAT_INTERVAL_SECONDS = 1.0  # a worker learns of a rebalance from its next heartbeat
_MIN_REBALANCE_TIMEOUT_SECONDS = 30
_REQUEST_TIMEOUT_MARGIN_SECONDS = 10  # a join request can last the whole rebalance timeout
_MAX_PARTITION_FETCH_BYTES = 4 << 20
_METADATA_MAX_AGE_MS = 30_000  # bounds the delay before a new input partition is consumed


def create_faust_app(settings: Settings, protocol_name: str) -> PatchedApp:
    session_timeout = settings.service.session_timeout.seconds
    rebalance_timeout = max(session_timeout, _MIN_REBALANCE_TIMEOUT_SECONDS)
    return create_patched_app(
        group_id=settings.kafka.topic_prefix,
        protocol_name=protocol_name,
        loop=asyncio.get_running_loop(),
        broker=[f"kafka://{server}" for server in parse_bootstrap_servers(settings.kafka)],
        broker_credentials=_create_credentials(settings.kafka),
        broker_client_id=CLIENT_ID,
        broker_commit_interval=_COMMIT_INTERVAL_SECONDS,
        broker_session_timeout=session_timeout,
        broker_heartbeat_interval=min(session_timeout / _MIN_HEARTBEATS_PER_SESSION, _MAX_HEARTBEAT_INTERVAL_SECONDS),
        broker_rebalance_timeout=rebalance_timeout,
        broker_request_timeout=rebalance_timeout + _REQUEST_TIMEOUT_MARGIN_SECONDS,
        consumer_connections_max_idle_ms=MAX_IDLE_MS,
        consumer_max_fetch_size=_MAX_PARTITION_FETCH_BYTES,
        consumer_metadata_max_age_ms=_METADATA_MAX_AGE_MS,
        store="memory://",
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        web_bind="127.0.0.1",
    )


def _create_credentials(options: KafkaOptions) -> CredentialsT | None:
    client_config = build_client_config(options)
    tls_context = client_config["ssl_context"]
    if token_provider := client_config["sasl_oauth_token_provider"]:
        return OAuthCredentials(oauth_cb=token_provider, ssl_context=tls_context)
    if options.security_protocol.startswith("SASL"):
        return faust.SASLCredentials(
            username=options.sasl_username,
            password=options.sasl_password,
            mechanism=options.sasl_mechanism,
            ssl_context=tls_context,
        )
    return faust.SSLCredentials(tls_context) if tls_context else None
