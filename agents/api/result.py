"""What `driftwire.replay` returns."""

import html
import os
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from driftwire.agents.batch import result_files
from driftwire.agents.batch.replay import ReplaySummary
from driftwire.agents.formatting import format_count
from driftwire.agents.store.database import open_database
from driftwire.agents.store.schema import get_table
from driftwire.models.errors import DriftwireError
from driftwire.models.incidents.rows import INCIDENTS

_TIMESTAMP = pa.timestamp("us", "UTC")
INCIDENT_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("incident", "kind", "severity", "summary")),
        *((name, pa.string()) for name in ("model", "version", "corpus", "concept", "topic")),
        *((name, _TIMESTAMP) for name in ("onset", "opened", "resolved")),
        *(
            (name, pa.string())
            for name in ("trigger_id", "cause", "explanation", "link", "resolution", "acknowledged_by")
        ),
        ("muted_until", _TIMESTAMP),
        ("revision", pa.int64()),
    ]
)
REJECTED_SCHEMA = pa.schema([(name, pa.string()) for name in ("stream", "origin", "code", "reason", "text")])


class ReplayResult:
    """Holds its results in memory. As the value of a notebook cell, it shows the report."""

    def __init__(self, directory: Path, summary: ReplaySummary) -> None:
        self._files = {name: (directory / name).read_bytes() for name in result_files.FILES}
        self.incidents = _read_incidents(directory)
        self.rejected = pa.Table.from_pylist(self._read_json_lines(result_files.REJECTED), REJECTED_SCHEMA)
        self.record_count = summary.records
        self.irregular_counts = dict(summary.irregular)
        self.unlabelled_count = summary.unlabelled
        self.warnings = summary.warnings
        self.gate = summary.gate

    @property
    def alerts(self) -> list[dict[str, Any]]:
        """Every event that a subscriber would have received."""
        return self._read_json_lines(result_files.ALERTS)

    def save(self, directory: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the files that the `replay` command writes."""
        path = Path(directory).expanduser()
        if result_files.has_results(path) and not overwrite:
            raise DriftwireError(f"{path} holds earlier results; choose another directory, or pass overwrite=True")
        with result_files.stage_results(path, overwrite=overwrite) as staging:
            for name, content in self._files.items():
                (staging / name).write_bytes(content)

    def __repr__(self) -> str:
        return f"<ReplayResult: {self._format_totals()}>"

    def _repr_html_(self) -> str:
        """A sandboxed frame isolates the report's styles. Its `<base>` keeps links to anchors inside the frame."""
        page = self._files[result_files.REPORT].decode().replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<p>{self._format_totals()}.</p><iframe title="Drift report" sandbox srcdoc="{html.escape(page)}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )

    def _format_totals(self) -> str:
        records, incidents = format_count(self.record_count, "record"), format_count(len(self.incidents), "incident")
        warnings = f", {format_count(len(self.warnings), 'warning')}" if self.warnings else ""
        return f"{records}, {incidents}, {len(self.rejected):,} rejected{warnings}"

    def _read_json_lines(self, name: str) -> list[dict[str, Any]]:
        return msgspec.json.Decoder(dict[str, Any]).decode_lines(self._files[name])


class GateError(DriftwireError):
    """`fail_on` did not pass. `result.gate.status` is "failed", or "inconclusive" if the input could not be judged."""

    def __init__(self, message: str, result: ReplayResult) -> None:
        super().__init__(message, result)  # both, so that it can be pickled
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


def _read_incidents(directory: Path) -> pa.Table:
    engine, table = open_database(result_files.get_database_url(directory), create=False), get_table(INCIDENTS)
    with engine.connect() as connection:
        rows = [dict(row) for row in connection.execute(table.select().order_by("opened", "id")).mappings()]
    engine.dispose()
    for row in rows:
        row["incident"] = row["id"]
        row["topic"] = None if row["model"] or row["corpus"] else row["subject"]
        row["explanation"] = msgspec.json.encode(row["explanation"]).decode()  # its keys differ between kinds
    return pa.Table.from_pylist(rows, INCIDENT_SCHEMA)
