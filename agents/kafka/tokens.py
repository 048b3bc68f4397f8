"""Access tokens for SASL OAUTHBEARER: from an OIDC token endpoint, or from Amazon MSK's IAM signer."""

import asyncio
import base64
import logging
import math
import os
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable
from functools import cache, partial
from http.client import HTTPException
from importlib.util import find_spec
from typing import Annotated, NamedTuple
from urllib.parse import quote_plus, urlencode

import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaError
lazy from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
lazy from botocore.exceptions import BotoCoreError, ClientError

from driftwire.agents.settings import KafkaOptions
from driftwire.models.errors import DriftwireError

log = logging.getLogger(__name__)

# All chosen by hand.
MIN_FETCH_INTERVAL_SECONDS = 1  # clients reconnect every 0.1 s, which must not flood a failing endpoint
_REFRESH_FRACTION = 0.5  # of a token's lifetime; lower than the fraction at which a connection re-authenticates
_DEFAULT_LIFETIME_SECONDS = 60  # RFC 6749 lets an endpoint omit `expires_in`
_HTTP_TIMEOUT_SECONDS = 10
_MAX_RESPONSE_BYTES = 1 << 20
_MAX_ERROR_LENGTH = 300  # characters


class TokenError(KafkaError):  # type: ignore[misc]
    """A `KafkaError`, so that aiokafka treats it as a failed connection, and tries again."""


class Token(NamedTuple):
    value: str
    lifetime_seconds: float


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Caches a token. It is thread-safe, because Faust's consumer runs its own event loop."""

    def __init__(self, fetch_token: Callable[[], Token], extensions: Iterable[str] = ()) -> None:
        """Each of `extensions` is `name=value`."""
        self._fetch_token = fetch_token
        self._extensions = dict(extension.split("=", 1) for extension in extensions)
        self._lock = threading.Lock()
        self._value = ""
        self._last_failure = ""
        # Wall-clock times, which advance while the machine is suspended, as the token's age does.
        self._fetch_time = self._refresh_time = self._expiry_time = -math.inf

    async def token(self) -> str:
        return await asyncio.to_thread(self._get_or_refresh_token)

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def request_refresh(self) -> None:
        """Call this when a broker rejects the token, which may have been revoked."""
        self._refresh_time = -math.inf

    def _get_or_refresh_token(self) -> str:
        """If a refresh fails, the previous token is used until it expires."""
        with self._lock:
            if time.time() >= max(self._refresh_time, self._fetch_time + MIN_FETCH_INTERVAL_SECONDS):
                self._refresh_token()
            if time.time() >= self._expiry_time:
                raise TokenError(self._last_failure or "the access token has expired")
            return self._value

    def _refresh_token(self) -> None:
        start_time = time.time()
        try:
            self._value, lifetime_seconds = self._fetch_token()
        except DriftwireError as error:
            if self._value and not self._last_failure:
                log.warning("Cannot refresh the access token: %s", error)
            self._last_failure = str(error)
        else:
            self._last_failure = ""
            self._refresh_time = start_time + _REFRESH_FRACTION * lifetime_seconds
            self._expiry_time = start_time + lifetime_seconds
        self._fetch_time = time.time()


@cache  # so that all the clients of a process share one token
def get_token_provider(options: KafkaOptions) -> TokenProvider | None:
    """Return None unless `options.sasl_mechanism` uses tokens."""
    oidc_values = (options.oauth_token_url, options.oauth_client_id, options.oauth_client_secret)
    if any(bool(value) != (options.sasl_mechanism == "OAUTHBEARER") for value in oidc_values):
        raise DriftwireError(
            "DRIFTWIRE_OAUTH_TOKEN_URL, DRIFTWIRE_OAUTH_CLIENT_ID and DRIFTWIRE_OAUTH_CLIENT_SECRET go together, "
            "with DRIFTWIRE_SASL_MECHANISM set to OAUTHBEARER"
        )
    if options.sasl_mechanism == "OAUTHBEARER":
        return TokenProvider(partial(_fetch_oidc_token, options), options.oauth_extensions)
    if options.sasl_mechanism != "AWS_MSK_IAM":
        return None
    if not find_spec("aws_msk_iam_sasl_signer"):
        raise DriftwireError("AWS_MSK_IAM needs the msk extra: run `pip install '.[msk]'` in driftwire's directory")
    if not (region := options.aws_region or os.environ.get("AWS_REGION")):
        raise DriftwireError("AWS_MSK_IAM needs the cluster's region in DRIFTWIRE_AWS_REGION or AWS_REGION")
    return TokenProvider(partial(_sign_msk_token, region))


class _TokenResponse(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] | None = None


class _ErrorResponse(msgspec.Struct):
    error: str
    error_description: str = ""


def _fetch_oidc_token(options: KafkaOptions) -> Token:
    """Use the client credentials grant of RFC 6749, section 4.4."""
    form = {"grant_type": "client_credentials"} | ({"scope": options.oauth_scope} if options.oauth_scope else {})
    credentials = f"{quote_plus(options.oauth_client_id or '')}:{quote_plus(options.oauth_client_secret or '')}"
    try:
        request = urllib.request.Request(options.oauth_token_url or "", urlencode(form).encode())
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(credentials.encode()).decode()}")
        tls_context = ssl.create_default_context()
        if options.tls_ca:
            tls_context.load_verify_locations(options.tls_ca)  # in addition to the system's CAs
        with urllib.request.urlopen(request, timeout=_HTTP_TIMEOUT_SECONDS, context=tls_context) as response:
            body = msgspec.json.decode(response.read(_MAX_RESPONSE_BYTES), type=_TokenResponse, strict=False)
    except urllib.error.HTTPError as error:
        raise DriftwireError(f"DRIFTWIRE_OAUTH_TOKEN_URL answered {_describe_http_error(error)}") from None
    except msgspec.DecodeError as error:
        raise DriftwireError(f"DRIFTWIRE_OAUTH_TOKEN_URL did not answer with a token: {error}") from None
    except (OSError, HTTPException, ValueError) as error:
        raise DriftwireError(f"cannot reach DRIFTWIRE_OAUTH_TOKEN_URL: {error}") from None
    return Token(body.access_token, body.expires_in or _DEFAULT_LIFETIME_SECONDS)


def _describe_http_error(error: urllib.error.HTTPError) -> str:
    try:
        with error:
            body = msgspec.json.decode(error.read(_MAX_RESPONSE_BYTES), type=_ErrorResponse)
    except msgspec.DecodeError, OSError, HTTPException:
        return f"HTTP {error.code}"
    return f"HTTP {error.code}: {body.error} {body.error_description}".strip()[:_MAX_ERROR_LENGTH]


def _sign_msk_token(region: str) -> Token:
    """Sign with the credentials that AWS's default provider chain finds."""
    try:
        value, expiry_time_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except AttributeError:  # the signer does not check that the chain found any
        raise DriftwireError("AWS_MSK_IAM found no AWS credentials") from None
    except (BotoCoreError, ClientError, ValueError) as error:
        raise DriftwireError(f"AWS_MSK_IAM cannot use the AWS credentials: {error}") from None
    return Token(value, expiry_time_ms / 1000 - time.time())
