"""What an administrator does to a deployment's topics, with a third-party client."""

import asyncio

from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from driftwire.agents.doctor import run_checks
from driftwire.agents.kafka.topics import Topics
from driftwire.agents.settings import KafkaOptions
from tests.services.server import wait_until


def create_default_topics(broker, prefix, config=None):
    """Create every topic of `prefix` with the broker's default settings, and `config`."""
    admin = AdminClient({"bootstrap.servers": broker})
    topics = Topics(KafkaOptions(topic_prefix=prefix))
    requests = [NewTopic(name, count, config=config or {}) for name, count, _ in [*topics.public, *topics.internal]]
    for future in admin.create_topics(requests).values():
        future.result()
    wait_until(lambda: {request.topic for request in requests} <= admin.list_topics().topics.keys(), "the topics")


def fetch_overrides(broker, topic):
    """Return the settings that are set on `topic` itself."""
    admin = AdminClient({"bootstrap.servers": broker})
    (future,) = admin.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in future.result().items() if entry.source == 1}


def find_doctor_problems(deployment, monkeypatch, **overrides):
    """Run `doctor`'s checks in this process, which is cheaper, and return the details of its problems."""
    with monkeypatch.context() as patch:
        for name, value in deployment.build_environment(**overrides).items():
            patch.setenv(name, value)
        return [result.detail for result in asyncio.run(run_checks()) if result.status == "problem"]
