"""The steps of an export: find the scope, read a pool of its records, select rows, and write them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from driftwire.agents.export import scopes, selection
from driftwire.agents.export.pool import Pool, read_pool
from driftwire.agents.export.writing import check_output_path, write_columns
from driftwire.agents.files.writing import check_output_is_not_input
from driftwire.agents.report.input_records import find_sources
from driftwire.agents.settings import load_settings
from driftwire.models.batches import Stream
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.score_kinds.decision import DECISION_COUNT
from driftwire.models.margins.spec import MARGIN_MONITOR

_MIN_POOL_SIZE = 10_000  # records among which the most affected are sought; chosen by hand


@dataclass(frozen=True, kw_only=True)
class ExportRequest:
    output_path: Path
    overwrite: bool
    limit: int
    input_paths: Mapping[Stream, Path | None]  # that replace the original topics or files


@dataclass
class ExportSummary:
    """Its fields are the keys of `export --json`."""

    file: str
    incident: str | None
    stream: Stream
    records: int  # of the period, from which the rows were selected
    affected: int  # the file's leading rows
    random: int  # the others


def export_incident(engine: sa.Engine, name: str, request: ExportRequest) -> ExportSummary:
    with engine.connect() as connection:
        incident = scopes.find_incident(connection, name)
        scope = scopes.build_incident_scope(connection, incident)
    has_embeddings = incident.explanation.get("field") == "embedding"
    pool = _read_pool(engine, scope, request, max(_MIN_POOL_SIZE, request.limit), has_embeddings=has_embeddings)
    if scope.stream == "documents":
        rows = selection.select_documents(pool, incident, request.limit)
    else:
        rows = selection.select_predictions(pool, incident, request.limit, _get_options(scope.key))
    return _write_selection(rows, request, incident.id, scope.stream, pool)


def export_model(
    engine: sa.Engine, model: str, version: str | None, duration: int | None, request: ExportRequest
) -> ExportSummary:
    with engine.connect() as connection:
        scope = scopes.build_model_scope(connection, model, version, duration, request.limit)
    pool = _read_pool(engine, scope, request, max(DECISION_COUNT, request.limit), has_embeddings=False)
    rows = selection.select_random_predictions(pool, scope.name, request.limit, _get_options(model))
    return _write_selection(rows, request, None, scope.stream, pool)


def _read_pool(
    engine: sa.Engine, scope: scopes.Scope, request: ExportRequest, size: int, *, has_embeddings: bool
) -> Pool:
    check_output_path(request.output_path, overwrite=request.overwrite)
    for stream, path in request.input_paths.items():
        if path and stream != scope.stream:
            raise DriftwireError(f"these records are {scope.stream}, so give their file as --{scope.stream}")
    model = scope.key if scope.stream == "predictions" else None
    sources = find_sources(engine, scope.stream, model, request.input_paths[scope.stream])
    check_output_is_not_input(request.output_path, [source.path for source in sources])
    return read_pool(sources, scope, size, has_embeddings=has_embeddings)


def _write_selection(
    rows: selection.Selection, request: ExportRequest, incident_id: str | None, stream: Stream, pool: Pool
) -> ExportSummary:
    write_columns(rows.columns, request.output_path, overwrite=request.overwrite)
    random_count = len(rows.columns["id"]) - rows.affected_count
    return ExportSummary(
        str(request.output_path), incident_id, stream, pool.total_count, rows.affected_count, random_count
    )


def _get_options(model: str) -> MarginOptions:
    return load_settings().get_config(MARGIN_MONITOR).get_options(model)
