"""Access tokens: their settings, their refresh, and MSK's signer. test_managed_kafka.py uses them on real Kafka."""

import asyncio
import base64
import os
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from driftwire.agents.kafka import tokens
from driftwire.agents.kafka.connection import build_client_config
from driftwire.agents.kafka.tokens import TokenError
from driftwire.agents.settings import KafkaOptions
from driftwire.models.errors import DriftwireError
from tests.services.token_endpoint import TokenEndpoint

MSK_SETTINGS = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}


@pytest.fixture
def endpoint():
    with TokenEndpoint(lifetime_seconds=100) as endpoint:
        yield endpoint


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: clock.seconds))
    return clock


@pytest.fixture
def isolated_aws(monkeypatch):
    """Leave the provider chain only the environment, with no file and no metadata service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


def get_provider(**settings):
    return build_client_config(KafkaOptions(**settings))["sasl_oauth_token_provider"]


def get_token(**settings):
    return asyncio.run(get_provider(**settings).token())


def test_a_token_is_shared_refreshed_and_kept_through_an_outage(endpoint, clock):
    def get_token_at(seconds):
        clock.seconds = seconds
        return get_token(**endpoint.build_settings("app"))

    first_token = get_token_at(0)
    assert get_token_at(49) == first_token
    second_token = get_token_at(50)
    assert second_token != first_token
    endpoint.fixed_response = (503, "unavailable")
    assert get_token_at(149) == get_token_at(149.5) == second_token
    assert len(endpoint.forms) == 3
    with pytest.raises(TokenError, match="answered HTTP 503"):
        get_token_at(150)
    endpoint.fixed_response = None
    third_token = get_token_at(151)
    get_provider(**endpoint.build_settings("app")).request_refresh()
    assert get_token_at(152) not in (first_token, second_token, third_token)


@pytest.mark.parametrize("body", ["<html>", "{}", '{"access_token": "a\\u0001b"}', '{"access_token": 1}'])
def test_a_response_without_a_token_is_reported(endpoint, body):
    endpoint.fixed_response = (200, body)
    with pytest.raises(TokenError, match="did not answer with a token"):
        get_token(**endpoint.build_settings("app"))


def test_extensions_and_a_lifetime_in_quotes_are_read(endpoint):
    settings = endpoint.build_settings("app") | {"oauth_extensions": "logicalCluster=lkc-1, identityPoolId=a=b"}
    endpoint.fixed_response = (200, '{"access_token": "t", "expires_in": "3599"}')
    assert get_token(**settings) == "t"
    assert get_provider(**settings).extensions() == {"logicalCluster": "lkc-1", "identityPoolId": "a=b"}


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"oauth_client_secret": None}, "go together"),
        ({"sasl_mechanism": "PLAIN"}, "go together"),
        ({"security_protocol": "PLAINTEXT"}, "needs DRIFTWIRE_SECURITY_PROTOCOL"),
        ({"oauth_token_url": "127.0.0.1/token"}, "oauth_token_url"),
        ({"oauth_extensions": "logicalCluster"}, "oauth_extensions"),
    ],
)
def test_incomplete_settings_are_refused(endpoint, overrides, expected_message):
    with pytest.raises(DriftwireError, match=expected_message):
        get_provider(**endpoint.build_settings("app") | overrides)


def test_an_msk_token_is_a_signed_connect_request(isolated_aws, monkeypatch):
    with pytest.raises(DriftwireError, match="region"):
        get_provider(**MSK_SETTINGS)
    with pytest.raises(TokenError, match="no AWS credentials"):
        get_token(**MSK_SETTINGS, aws_region="us-east-2")

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUPKEYID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    settings = MSK_SETTINGS | {"aws_region": "eu-west-1"}
    assert build_client_config(KafkaOptions(**settings))["sasl_mechanism"] == "OAUTHBEARER"
    url = urlsplit(base64.urlsafe_b64decode(get_token(**settings) + "==").decode())
    query = {name: value for name, [value] in parse_qs(url.query).items()}
    assert (url.hostname, query["Action"]) == ("kafka.eu-west-1.amazonaws.com", "kafka-cluster:Connect")
    assert query["X-Amz-Credential"] == f"MADEUPKEYID/{query['X-Amz-Date'][:8]}/eu-west-1/kafka-cluster/aws4_request"
