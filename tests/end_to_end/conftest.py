import pytest

from tests.end_to_end.harness import Deployment


@pytest.fixture
def deployment(broker, database, tmp_path):
    """A deployment on Apache Kafka and PostgreSQL, or on their fallbacks."""
    with Deployment(broker, database, tmp_path, lateness="300ms") as deployment:
        yield deployment


@pytest.fixture
def kafka_deployment(kafka, postgres, deployment):
    """`deployment` without fallbacks: the test is skipped unless Apache Kafka and PostgreSQL are installed."""
    return deployment
