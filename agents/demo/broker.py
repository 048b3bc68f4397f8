"""A broker for machines without Kafka: librdkafka's in-process mock cluster, on loopback."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

_METADATA_TIMEOUT_SECONDS = 10


@contextmanager
def run_embedded_broker() -> Iterator[str]:
    """Yield its `host:port`. It implements Kafka's protocol, but retains about 5 MB per partition, in memory."""
    disabled_logger = logging.getLogger(__name__)
    disabled_logger.disabled = True
    # The cluster runs inside this client, until the client is closed.
    client = Producer({"test.mock.num.brokers": 1, "log_level": 0, "logger": disabled_logger})
    (broker,) = client.list_topics(timeout=_METADATA_TIMEOUT_SECONDS).brokers.values()
    try:
        yield f"{broker.host}:{broker.port}"
    finally:
        client.close()
