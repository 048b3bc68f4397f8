"""The files that `replay` and `demo` write to their output directory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

lazy from sqlalchemy import URL

from driftwire.models.errors import DriftwireError

ALERTS, REJECTED, DATABASE, REPORT = FILES = ("alerts.jsonl", "rejected.jsonl", "driftwire.db", "report.html")


def has_results(directory: Path) -> bool:
    return any((directory / name).exists() for name in FILES)


def get_database_url(directory: Path) -> str:
    return URL.create("sqlite", database=str(directory / DATABASE)).render_as_string()


def prepare_output_directory(directory: Path, *, overwrite: bool) -> None:
    if has_results(directory) and not overwrite:
        raise DriftwireError(f"{directory} holds earlier results; choose another directory, or pass --overwrite")
    directory.mkdir(parents=True, exist_ok=True)


@contextmanager
def stage_results(directory: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield a staging directory. Its files replace earlier results only once all are complete."""
    prepare_output_directory(directory, overwrite=overwrite)
    with tempfile.TemporaryDirectory(dir=directory, prefix=".unfinished-") as staging:
        yield Path(staging)
        for name in FILES:
            Path(staging, name).replace(directory / name)
