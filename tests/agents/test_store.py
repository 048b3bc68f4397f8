import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from driftwire.agents.notifications.tables import notifications, paged_incidents
from driftwire.agents.store.database import open_database
from driftwire.agents.store.incidents import resolve_target
from driftwire.agents.store.progress import shard_progress
from driftwire.agents.store.retention import delete_expired_rows
from driftwire.agents.store.schema import facts, get_table, get_tables
from driftwire.agents.store.writer import write_rows
from driftwire.models.concepts.rows import ConceptStatus
from driftwire.models.decoding import limits
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.tables import TableSpec
from driftwire.models.times import DAY, YEAR, to_datetime
from tests.agents.report.third_monitor import SCORES, Score, register_third_monitor
from tests.end_to_end.harness import read_stored_rows
from tests.models.stream.simulation import replay_in_one_batch
from tests.streams import generate_mixed_stream


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    return f"sqlite:///{tmp_path / 'a.db'}" if request.param == "sqlite" else request.getfixturevalue("database")


def make_status(concept, documents=1, corpus="c"):
    return ConceptStatus(corpus, concept, documents, 0, 0, 1, None, [concept])


def open_concurrently(url):
    with ThreadPoolExecutor(3) as pool:
        engine, *_ = pool.map(open_database, [url] * 3)
    return engine


def get_schema_differences(engine):
    expected = sa.MetaData()
    for table in (facts, shard_progress, notifications, paged_incidents, *get_tables().values()):
        table.to_metadata(expected)
    with engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "driftwire_version"})
        return compare_metadata(context, expected)


def test_workers_that_start_together_migrate_to_the_schema_in_the_code(url):
    assert get_schema_differences(open_concurrently(url)) == []


@pytest.mark.parametrize("database_exists", [False, True])
def test_workers_that_start_together_create_the_tables_of_a_new_monitor(url, monkeypatch, database_exists):
    if database_exists:
        open_database(url).dispose()
    register_third_monitor(monkeypatch)
    engine = open_concurrently(url)
    assert sa.inspect(engine).has_table(SCORES.name)
    assert get_schema_differences(engine) == []


def test_a_current_database_is_opened_without_ddl_or_alembic(url):
    open_database(url).dispose()
    script = """
import sys, sqlalchemy as sa
from driftwire.agents.store.database import open_database
statements = []
sa.event.listen(sa.Engine, "before_cursor_execute", lambda connection, cursor, sql, *_: statements.append(sql))
open_database(sys.argv[1], create=False)
assert statements and all(sql.startswith("SELECT") and "lock" not in sql for sql in statements), statements
assert "alembic" not in sys.modules
"""
    subprocess.run([sys.executable, "-P", "-c", script, url], check=True)


def test_a_column_type_without_a_sql_equivalent_is_rejected():
    class Blob(NamedTuple):
        payload: bytes

    with pytest.raises(TypeError, match=r"blobs\.payload"):
        get_table(TableSpec("blobs", Blob, ("payload",)))


def test_retention_and_command_targets_follow_a_new_monitors_table_spec(url, monkeypatch):
    register_third_monitor(monkeypatch)
    engine = open_database(url)
    scores = [Score("ranker", day, day * DAY, 0.5, {}) for day in range(5)]
    write_rows(engine, [*scores, Score("shared", 0, 4 * DAY, 0.5, {}), make_status("shared")])

    delete_expired_rows(engine, DAY)

    assert set(read_stored_rows(url)[SCORES.name]) == {("ranker", 3), ("ranker", 4), ("shared", 0)}
    assert resolve_target(engine, "ranker") == {"model": "ranker"}
    assert resolve_target(engine, "c") == {"corpus": "c"}
    with pytest.raises(DriftwireError, match="give it as --model or --concept"):
        resolve_target(engine, "shared")
    with pytest.raises(DriftwireError, match="no incident, model, concept or corpus is called 'absent'"):
        resolve_target(engine, "absent")


def test_a_newer_schema_is_rejected(url):
    with open_database(url).begin() as connection:
        connection.execute(sa.text("UPDATE driftwire_version SET version_num = '9999'"))
    with pytest.raises(DriftwireError, match="newer driftwire"):
        open_database(url)


def test_rows_written_again_in_another_order_change_nothing(url):
    engine, rows = open_database(url), replay_in_one_batch(MARGIN_MONITOR, generate_mixed_stream(0, 2000)).rows
    write_rows(engine, [*rows, make_status("a", 2), make_status("a", 5)])
    before = read_stored_rows(url)
    write_rows(engine, [*reversed(rows), make_status("a", 2)])
    assert read_stored_rows(url) == before
    assert before["concepts"]["c", "a"]["documents"] == 5
    assert any(row["revision"] > 1 for row in before["incidents"].values())


def test_any_name_is_stored_as_text(url):
    longest = "".join(chr(0x20000 + 7919 * index % 40_000) for index in range(limits.MAX_NAME_LENGTH))
    names = {"'; --": "'; --", "%s %(a)s ?": "%s %(a)s ?", "a\0b": "a␀b", "\\u0000": "\\u0000", "\\\0": "\\␀"}
    write_rows(open_database(url), [*map(make_status, names), make_status(longest, corpus=longest[::-1])])
    rows = read_stored_rows(url)["concepts"].values()
    assert {row["concept"]: row["spellings"] for row in rows} == {name: [name] for name in [*names.values(), longest]}
    assert {row["last_seen"] for row in rows} == {to_datetime(1)}


def test_retention_drops_old_windows_and_keeps_incidents(url):
    engine = open_database(url)
    write_rows(engine, replay_in_one_batch(MARGIN_MONITOR, generate_mixed_stream(0, 4000)).rows)
    before = read_stored_rows(url)
    delete_expired_rows(engine, 9000 * YEAR)
    assert read_stored_rows(url) == before
    delete_expired_rows(engine, DAY)
    newest = max(row["ended"] for row in before["margin_windows"].values())
    expected_windows = {key: row for key, row in before["margin_windows"].items() if (newest - row["ended"]).days < 1}
    assert 0 < len(expected_windows) < len(before["margin_windows"])
    assert read_stored_rows(url) == before | {"margin_windows": expected_windows}
