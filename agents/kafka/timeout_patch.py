"""Makes a request that times out raise a broker error, even if its connection has meanwhile been discarded.

aiokafka then raises KeyError, which no caller retries.
"""

from typing import Any

from aiokafka import AIOKafkaClient
from aiokafka.errors import RequestTimedOutError

_send_unpatched = AIOKafkaClient.send


async def _send(client: AIOKafkaClient, *arguments: Any, **keywords: Any) -> Any:
    try:
        return await _send_unpatched(client, *arguments, **keywords)
    except KeyError as error:
        if isinstance(error.__context__, TimeoutError):
            raise RequestTimedOutError from error.__context__
        raise


def install_timeout_patch() -> None:
    """Affects every aiokafka client in this process, including Faust's."""
    AIOKafkaClient.send = _send
