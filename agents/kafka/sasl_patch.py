"""Adds two parts of SASL that aiokafka lacks, through its private methods.

- Re-authentication (KIP-368). Without it, a broker closes each connection when its session or token expires.
- OAUTHBEARER's error challenge (RFC 7628, section 3.2.2), which aiokafka takes for success.
"""

import asyncio
import math
import time
from collections.abc import Awaitable
from typing import Any

from aiokafka import conn
from aiokafka.errors import KafkaConnectionError, KafkaError, SaslAuthenticationFailed
from aiokafka.protocol.admin import SaslAuthenticateRequest, SaslHandShakeRequest
from aiokafka.protocol.api import Request

_REAUTHENTICATION_FRACTION = 0.85  # of a session's lifetime, as in Kafka's Java client
_MIN_REAUTHENTICATION_INTERVAL_SECONDS = 1  # Kafka refuses to re-authenticate sooner


class ReauthenticatingConnection(conn.AIOKafkaConnection):  # type: ignore[misc]
    """Re-authenticates before the first request that is sent late in a session, or after it has expired."""

    _reauthentication_time = math.inf  # of `time.monotonic`
    _reauthentication: asyncio.Task[None] | None = None

    def send(self, request: Request, expect_response: bool = True) -> Awaitable[Any]:
        if isinstance(request, SaslAuthenticateRequest):
            return self._record_session_lifetime(super().send(request))
        if self._reauthentication is None and time.monotonic() >= self._reauthentication_time:
            self._reauthentication = asyncio.create_task(self._reauthenticate())
        if self._reauthentication and not isinstance(request, SaslHandShakeRequest):
            return self._send_after(self._reauthentication, request, expect_response)
        response: Awaitable[Any] = super().send(request, expect_response)
        return response

    def authenticator_oauth(self) -> CheckedOAuthAuthenticator:
        return CheckedOAuthAuthenticator(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    async def _record_session_lifetime(self, pending_response: Awaitable[Any]) -> Any:
        response = await pending_response
        lifetime_seconds = getattr(response, "session_lifetime_ms", 0) / 1000 or math.inf  # zero means no limit
        interval = max(_REAUTHENTICATION_FRACTION * lifetime_seconds, _MIN_REAUTHENTICATION_INTERVAL_SECONDS)
        self._reauthentication_time = time.monotonic() + interval
        return response

    async def _reauthenticate(self) -> None:
        """A failure closes the connection, so that the waiting requests fail with a retriable error."""
        self._reauthentication_time = math.inf
        try:
            await self._do_sasl_handshake()
        except (KafkaError, OSError) as error:
            self.close(reason=conn.CloseReason.CONNECTION_BROKEN, exc=error)
        finally:
            self._reauthentication = None

    async def _send_after(self, reauthentication: asyncio.Task[None], request: Request, expect_response: bool) -> Any:
        await asyncio.shield(reauthentication)  # other requests may be waiting for it too
        if not self.connected():
            raise KafkaConnectionError(f"cannot re-authenticate to {self.host}:{self.port}")
        return await super().send(request, expect_response)


class CheckedOAuthAuthenticator(conn.OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        if payload:  # the reply to an accepted token is empty
            self._sasl_oauth_token_provider.request_refresh()
            raise SaslAuthenticationFailed(f"the broker rejected the access token: {payload.decode(errors='replace')}")
        return await super().step(payload)


def install_sasl_patch() -> None:
    """Affects every aiokafka client in this process, including Faust's, since none takes a connection class."""
    conn.AIOKafkaConnection = ReauthenticatingConnection
