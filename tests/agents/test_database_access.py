"""Poolers, encodings, URLs that hold secrets, and reading a database that has not been migrated."""

import shutil
from random import Random

import psycopg
import pytest
import sqlalchemy as sa

from driftwire.agents.store.database import open_database, read_revision
from driftwire.agents.store.schema import get_tables
from driftwire.agents.store.writer import write_rows
from driftwire.models.concepts.rows import ConceptStatus
from driftwire.models.errors import DriftwireError
from tests.agents.command_line import get_error_message, get_json_output, get_output
from tests.compatibility.results import RELEASES
from tests.end_to_end.harness import read_stored_rows
from tests.services.pgbouncer import PgBouncer
from tests.services.server import HOST, find_free_port

NAME = "café 東京 😀"


def assert_rows_are_stored(url):
    """Two engines write and read often enough for psycopg's default to prepare each statement."""
    for engine in (open_database(url), open_database(url)):
        for count in range(1, 9):
            write_rows(engine, [ConceptStatus(corpus, NAME, count, 0, 0, 1, None, [NAME]) for corpus in "ab"])
    row = read_stored_rows(url)["concepts"]["a", NAME]
    assert (row["documents"], row["spellings"]) == (8, [NAME])


def test_a_pooler_in_transaction_mode_works(postgres, database, program):
    with PgBouncer(program("pgbouncer"), postgres) as pooler:
        assert_rows_are_stored(database.replace(f":{postgres.port}/", f":{pooler.port}/"))


def test_encodings_and_driver_options_work_or_are_refused(postgres, database):
    assert_rows_are_stored(postgres.create_database("SQL_ASCII"))
    for threshold in ("None", "0"):
        assert_rows_are_stored(f"{database}?prepare_threshold={threshold}")
    for url, expected_message in {
        postgres.create_database("LATIN1"): "has the encoding LATIN1",
        f"{database}?prepare_threshold=often": "neither a number nor None",
        f"{database}?autocommit=false": "cannot set the option autocommit",
        f"{database}?pool_size=3": "pool_size",
        f"{database}?connect_timeout=soon": "connect_timeout",
        "sqlite:///unused.db?timeout=soon": "timeout",
    }.items():
        with pytest.raises(DriftwireError, match=expected_message):
            open_database(url)


def test_no_part_of_an_unescaped_password_is_printed(monkeypatch):
    def refuse_connection(*_, password=None, **arguments):
        raise psycopg.OperationalError(f"connection failed: {arguments}")

    monkeypatch.setattr(psycopg, "connect", refuse_connection)
    random, address, word = Random(0), f"{HOST}:{find_free_port()}", "hunter2"
    for _ in range(200):
        password = word + "".join(random.choice("@/:?#=&") + word for _ in range(random.randint(1, 4)))
        query_urls = [f"postgresql://{start}?password={password}" for start in (f"{address}/db", address, HOST)]
        for url in (f"postgresql://me:{password}@{address}/db", *query_urls):
            if "&" not in url.partition("?password=")[2]:  # which starts another option
                with pytest.raises(DriftwireError) as error:
                    open_database(url)
                assert word not in str(error.value), url


@pytest.fixture(params=["sqlite", "postgresql"])
def released_url(request, tmp_path, monkeypatch):
    """A database with the first release's schema and results."""
    path = shutil.copy(RELEASES[0] / "small_shards" / "results.sqlite", tmp_path / "released.db")
    if request.param == "sqlite":
        return f"sqlite:///{path}"
    request.getfixturevalue("postgres")
    url, source_engine = request.getfixturevalue("database"), sa.create_engine(f"sqlite:///{path}")
    with monkeypatch.context() as patch:
        patch.setattr("driftwire.agents.store.database.HEAD_REVISION", "0001")
        patch.setattr("driftwire.agents.store.database.get_tables", dict)
        engine = open_database(url)
    with source_engine.connect() as source, engine.begin() as target:
        for table in get_tables().values():
            if sa.inspect(source).has_table(table.name):
                columns = [table.c[column["name"]] for column in sa.inspect(source).get_columns(table.name)]
                if rows := source.execute(sa.select(*columns)).mappings().all():
                    target.execute(sa.insert(table), rows)
    return url


def test_reading_an_older_database_changes_nothing_and_gives_the_same_results(released_url, tmp_path, monkeypatch):
    def read_results():
        get_output("report", "--database", released_url, "--out", tmp_path)
        incidents = get_output("incidents", "--all", "--json", "--database", released_url)
        explanations = [get_json_output("explain", subject, "--database", released_url) for subject in subjects]
        return incidents, explanations, get_output("concepts", "--database", released_url)

    engine = sa.create_engine(released_url)
    with engine.connect() as connection:
        subjects = [connection.scalar(sa.text(f"SELECT min({name}) FROM {name}s")) for name in ("model", "concept")]
    results = read_results()
    monkeypatch.setenv("DRIFTWIRE_DATABASE", released_url)
    monkeypatch.setenv("DRIFTWIRE_BROKER", f"{HOST}:{find_free_port()}")
    assert get_error_message("doctor") == "1"  # for the broker
    assert "older schema" in get_error_message("delete", "--model", subjects[0])
    with engine.connect() as connection:
        assert read_revision(connection) == "0001"

    open_database(released_url).dispose()
    assert read_results() == results
