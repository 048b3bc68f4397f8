"""Fixtures for real services and external programs.

If one is not installed, tests use a fallback or are skipped, and the terminal summary lists it. With CI=true they fail.
"""

import os
from contextlib import contextmanager

import pytest

from tests.services.kafka import Kafka
from tests.services.kafka_cluster import KafkaCluster
from tests.services.postgres import Postgres
from tests.services.server import ServiceUnavailableError, find_program

# Maps the reason that a dependency is unavailable to its effect on the test run.
MISSING_DEPENDENCIES = pytest.StashKey[dict[str, str]]()


def pytest_configure(config):
    """Unset the developer's DRIFTWIRE_* variables, except DRIFTWIRE_TEST_*, which configure the tests."""
    config.stash[MISSING_DEPENDENCIES] = {}
    for name in list(os.environ):
        if name.startswith("DRIFTWIRE_") and not name.startswith("DRIFTWIRE_TEST_"):
            del os.environ[name]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Start the modules that run servers first, so that the quick ones fill the processes' remaining time."""
    ranks = {}
    for item in items:
        rank = 0 if "cluster" in item.fixturenames else 1 if "_optional_kafka" in item.fixturenames else 2
        ranks[item.path] = min(ranks.get(item.path, rank), rank)
    items.sort(key=lambda item: ranks[item.path])


def pytest_terminal_summary(terminalreporter, config):
    if config.stash[MISSING_DEPENDENCIES]:
        terminalreporter.section("missing test dependencies", yellow=True)
        for reason, effect in config.stash[MISSING_DEPENDENCIES].items():
            terminalreporter.line(f"{reason}: {effect}.")


def _report_missing_dependency(config, error, effect):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{error}, and CI=true allows no fallback or skip", pytrace=False)
    config.stash[MISSING_DEPENDENCIES][str(error)] = effect


@contextmanager
def _run_server_if_installed(server_class, config, fallback_name):
    """Yield a running server, or None if it is not installed."""
    try:
        server = server_class()
    except ServiceUnavailableError as error:
        effect = f"tests used {fallback_name}, and those that require {server_class.__name__} were skipped"
        _report_missing_dependency(config, error, effect)
        yield None
    else:
        with server:
            yield server


@pytest.fixture(scope="session")
def _optional_kafka(pytestconfig):
    with _run_server_if_installed(Kafka, pytestconfig, "the embedded broker") as server:
        yield server


@pytest.fixture(scope="session")
def _optional_postgres(pytestconfig):
    with _run_server_if_installed(Postgres, pytestconfig, "SQLite") as server:
        yield server


@pytest.fixture(scope="session")
def kafka(_optional_kafka):
    """The Apache Kafka server. All tests share it, so each must use a unique topic prefix."""
    return _optional_kafka or pytest.skip("requires Apache Kafka")


@pytest.fixture
def cluster(pytestconfig):
    """Three Apache Kafka nodes, for one test."""
    with _run_server_if_installed(KafkaCluster, pytestconfig, "the embedded broker") as running_cluster:
        yield running_cluster or pytest.skip("requires Apache Kafka")


@pytest.fixture(scope="session")
def postgres(_optional_postgres):
    return _optional_postgres or pytest.skip("requires PostgreSQL")


@pytest.fixture
def broker(_optional_kafka):
    """The bootstrap address of Apache Kafka, or of the embedded broker as a fallback."""
    if _optional_kafka:
        _optional_kafka.start()  # a failed test may have left it stopped
        yield _optional_kafka.address
    else:
        from driftwire.agents.demo.broker import run_embedded_broker

        with run_embedded_broker() as address:
            yield address


@pytest.fixture
def database(_optional_postgres, tmp_path):
    """The URL of an empty database on PostgreSQL, or on SQLite as a fallback."""
    if not _optional_postgres:
        return f"sqlite:///{tmp_path / 'fixture.db'}"
    _optional_postgres.start()
    return _optional_postgres.create_database()


@pytest.fixture(scope="session")
def program(pytestconfig):
    """`program("kcat")` returns the path of that executable, or skips the test."""

    def find_program_or_skip(name):
        try:
            return find_program(name)
        except ServiceUnavailableError as error:
            _report_missing_dependency(pytestconfig, error, "tests that require it were skipped")
            pytest.skip(f"requires {name}")

    return find_program_or_skip
