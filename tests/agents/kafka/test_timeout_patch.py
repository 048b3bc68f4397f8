import asyncio
from types import SimpleNamespace

import pytest
from aiokafka import AIOKafkaClient
from aiokafka.client import ConnectionGroup
from aiokafka.errors import RequestTimedOutError

from driftwire.agents.kafka.connection import build_client_config
from driftwire.agents.settings import KafkaOptions


def test_a_timeout_on_a_discarded_connection_is_a_broker_error():
    async def send_request():
        async def discard_and_time_out(*_, **__):
            client._conns.clear()
            raise TimeoutError

        client = AIOKafkaClient()
        client._conns[1, ConnectionGroup.DEFAULT] = SimpleNamespace(connected=lambda: True, send=discard_and_time_out)
        await client.send(1, object())

    build_client_config(KafkaOptions())
    with pytest.raises(RequestTimedOutError):
        asyncio.run(send_request())
