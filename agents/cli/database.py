"""The `--database` option of the commands that read stored results."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
lazy import sqlalchemy as sa

from driftwire.agents.terminal import escape_controls
from driftwire.models.errors import DriftwireError
lazy from driftwire.agents.batch.result_files import DATABASE
lazy from driftwire.agents.settings import load_settings
lazy from driftwire.agents.store.database import open_database, translate_database_errors

DatabaseOption = Annotated[
    str | None,
    typer.Option(
        metavar="WHERE", help="A database URL, a SQLite file or a replay's output directory. [default: the setting]"
    ),
]


@contextmanager
def open_results(location: str | None) -> Iterator[sa.Engine]:
    """Open an existing database. `location` is the value of `--database`; None selects the `database` setting."""
    url = _get_configured_url() if location is None else _to_database_url(location)
    engine = open_database(url, create=False)
    try:
        with translate_database_errors(engine):
            yield engine
    finally:
        engine.dispose()


def _get_configured_url() -> str:
    url = load_settings().service.database
    if url.startswith("sqlite:///") and not Path(sa.make_url(url).database or "").exists():
        raise DriftwireError(f"there is no database at {url}; give a replay's output directory or a URL as --database")
    return url


def _to_database_url(location: str) -> str:
    if "://" in location:
        return location
    path = Path(location, DATABASE) if Path(location).is_dir() else Path(location)
    if not path.is_file():
        may_hold_password = re.search("[@=]", location)  # as a mistyped URL or a libpq connection string does
        displayed_path = "that path" if may_hold_password else escape_controls(str(path))
        raise DriftwireError(f"there is no database at {displayed_path}; --database takes a URL, a file or a directory")
    return sa.URL.create("sqlite", database=str(path)).render_as_string()
