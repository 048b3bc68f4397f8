"""Opens the database, brings its schema up to date, and translates its errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import sqlalchemy as sa
lazy from alembic import command, config, util

from driftwire.agents.store.encoding import encode_json
from driftwire.agents.store.older_schema import emulate_current_schema
from driftwire.agents.store.schema import get_tables
from driftwire.models.errors import DriftwireError

HEAD_REVISION = "0010"  # of the newest migration; a database that has it is opened without importing Alembic
_VERSION_TABLE = "driftwire_version"  # Alembic's; also named in migrations/env.py
_SCHEMA_LOCK_KEY = 0x6472696674  # of a PostgreSQL advisory lock: "drift" in ASCII

# Timeouts, chosen by hand. Without libpq's, a write to an unreachable server blocks for many minutes.
_SQLITE_BUSY_TIMEOUT_SECONDS = 30
_LIBPQ_TIMEOUTS = {
    "connect_timeout": 10,  # seconds
    "keepalives_idle": 30,  # seconds
    "tcp_user_timeout": 60_000,  # milliseconds
}
# 32 MB at most. With the default 2 MB, inserts into the indexes of 70,000 concepts take a quarter longer.
_SQLITE_CACHE_PRAGMA = "PRAGMA cache_size = -32000"
_UNICODE_ENCODINGS = ("UTF8", "SQL_ASCII")  # the second stores the client's bytes unchanged
# Arguments of `psycopg.connect` that are not libpq's. A URL would give them as text, which psycopg misreads.
_NON_TEXT_OPTIONS = ("autocommit", "conninfo", "context", "cursor_factory", "row_factory")
_USER_INFO = re.compile(r"[^:]*://([^:/]*(:[^@]*)?@)?")  # as SQLAlchemy parses it: a password ends at its first @
_QUERY_AS_USER_INFO = re.compile(r"[^:]*(:\d+(/.*)?)?\?\w+=")  # SQLAlchemy's misreading of a query that has an @


class NoResultsError(DriftwireError):
    """The database is missing or empty, and the caller may not create it."""


def open_database(url: str, *, create: bool = True) -> sa.Engine:
    """Return an engine, after applying pending migrations and creating registered monitors' missing tables.

    An existing table is changed only by a migration. If the schema is current, no lock is taken and no DDL is run,
    so a read-only role suffices.

    With `create=False` nothing is changed: a missing or empty database raises `NoResultsError`, and one with an older
    schema is read as if it had been migrated.
    """
    parsed_url = _parse_url(url)
    if not create and parsed_url.drivername == "sqlite" and not Path(parsed_url.database or "").is_file():
        raise NoResultsError(f"there is no database at {parsed_url.database}")
    engine = _create_engine(parsed_url)
    with translate_database_errors(engine), engine.begin() as connection:
        table_names = sa.inspect(connection).get_table_names()
        if not create and _VERSION_TABLE not in table_names:
            raise NoResultsError(f"{describe_database(engine)} holds no driftwire results")
        revision = read_revision(connection) if _VERSION_TABLE in table_names else None
        if revision and revision > HEAD_REVISION:
            raise _build_newer_schema_error(engine)
        needs_migration = revision != HEAD_REVISION
        missing_tables = [table for table in get_tables().values() if table.name not in table_names]
        if not create:
            if needs_migration or missing_tables:
                emulate_current_schema(connection, get_tables().values())
            return engine
        _check_encoding(connection)
        if needs_migration or missing_tables:
            _lock_schema(connection)
        if needs_migration:
            _apply_migrations(connection)
        for table in missing_tables:
            table.create(connection, checkfirst=True)  # a migration, or the lock's last holder, may have created it
    return engine


def describe_database(engine: sa.Engine) -> str:
    """Name the database without its password or the URL's query, which may also hold secrets."""
    return f"the database {engine.url.set(query={}).render_as_string(hide_password=True)}"


def get_error_reason(error: sa.exc.DBAPIError) -> str:
    """Return the first line of the driver's message."""
    return str(error.orig).strip().partition("\n")[0]


@contextmanager
def translate_database_errors(engine: sa.Engine) -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise DriftwireError(f"cannot use {describe_database(engine)}: {get_error_reason(error)}") from None


def _parse_url(text: str) -> sa.URL:
    """Errors do not quote `text`, which may hold a password."""
    hint = "write sqlite:///driftwire.db or postgresql://user:password@host/name"
    try:
        url = sa.make_url(text)
    except sa.exc.ArgumentError, ValueError:
        raise DriftwireError(f"DRIFTWIRE_DATABASE is not a database URL: {hint}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        _check_at_signs(text, url)
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise DriftwireError(f"DRIFTWIRE_DATABASE must be a SQLite file or a PostgreSQL database: {hint}")
    return url.set(drivername="sqlite")


def _check_at_signs(text: str, url: sa.URL) -> None:
    """After an unescaped @, the rest of a password is parsed as the host, name or query, which messages show."""
    address, _, query = _USER_INFO.sub("", text, count=1).partition("?")
    is_query_misread = _QUERY_AS_USER_INFO.match(f"{url.username}:{url.password}")
    if "@" in address or ("@" in query and url.password is not None) or is_query_misread:
        raise DriftwireError(
            "DRIFTWIRE_DATABASE has two @ signs, or one that does not end the password: "
            "write @ as %40 and / as %2F in the user name, password and options"
        )


def _create_engine(url: sa.URL) -> sa.Engine:
    try:
        is_sqlite = url.drivername == "sqlite"
        engine = sa.create_engine(
            url,
            connect_args={"timeout": _SQLITE_BUSY_TIMEOUT_SECONDS} if is_sqlite else _build_psycopg_arguments(url),
            json_serializer=encode_json,
            json_deserializer=msgspec.json.decode,
            hide_parameters=True,
        )
    except sa.exc.ArgumentError, TypeError, ValueError:  # their messages may quote the URL
        names = ", ".join(url.query) or "host or user name"
        raise DriftwireError(f"DRIFTWIRE_DATABASE has a part that its driver cannot use, among: {names}") from None
    if is_sqlite:
        sa.event.listen(engine, "connect", lambda connection, _: connection.execute(_SQLITE_CACHE_PRAGMA))
    return engine


def _build_psycopg_arguments(url: sa.URL) -> dict[str, object]:
    for name in url.query:
        if name in _NON_TEXT_OPTIONS:
            raise DriftwireError(f"DRIFTWIRE_DATABASE cannot set the option {name}")
    # By default no statement is prepared: a pooler may run each transaction on another server connection.
    threshold = url.normalized_query.get("prepare_threshold", ["none"])[-1]
    if not (threshold.isdecimal() or threshold.lower() == "none"):
        raise DriftwireError("DRIFTWIRE_DATABASE has a prepare_threshold that is neither a number nor None")
    timeouts = {name: value for name, value in _LIBPQ_TIMEOUTS.items() if name not in url.query}
    return {
        "client_encoding": "UTF8",
        "prepare_threshold": int(threshold) if threshold.isdecimal() else None,
        **timeouts,
    }


def _check_encoding(connection: sa.Connection) -> None:
    """In any other encoding, one name with a character outside it would fail every write of its batch."""
    if connection.dialect.name == "postgresql":
        encoding = connection.scalar(sa.select(sa.func.current_setting("server_encoding")))
        if encoding not in _UNICODE_ENCODINGS:
            raise DriftwireError(
                f"{describe_database(connection.engine)} has the encoding {encoding}, which cannot hold every name; "
                "use a database with ENCODING 'UTF8'"
            )


def read_revision(connection: sa.Connection) -> str | None:
    revision: str | None = connection.scalar(sa.text(f"SELECT version_num FROM {_VERSION_TABLE}"))
    return revision


def _lock_schema(connection: sa.Connection) -> None:
    """Serialize the DDL of workers that start together. The lock is held until the transaction ends."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_SCHEMA_LOCK_KEY)))


def _apply_migrations(connection: sa.Connection) -> None:
    alembic_config = config.Config(attributes={"connection": connection})
    script_directory = str(Path(__file__).with_name("migrations"))
    alembic_config.set_main_option("script_location", script_directory.replace("%", "%%"))  # ConfigParser's escape
    try:
        command.upgrade(alembic_config, HEAD_REVISION)
    except util.CommandError:  # the stored revision is unknown
        raise _build_newer_schema_error(connection.engine) from None


def _build_newer_schema_error(engine: sa.Engine) -> DriftwireError:
    return DriftwireError(f"{describe_database(engine)} was written by a newer driftwire; upgrade")
