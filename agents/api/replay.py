"""`driftwire.replay`: the `replay` command for Python callers."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftwire.agents.api.result import GateError, ReplayResult
from driftwire.agents.batch.replay import replay as replay_to_directory
from driftwire.agents.settings import load_settings
from driftwire.agents.sources import Source
from driftwire.models.batches import Stream
from driftwire.models.errors import DriftwireError, InvalidOptionError
from driftwire.models.incidents.findings import SEVERITIES, Severity


def replay(
    *,
    documents: object = None,
    predictions: object = None,
    labels: object = None,
    commands: object = None,
    reference: object = None,
    fail_on: Severity | None = None,
    **settings: object,
) -> ReplayResult:
    """Return the results that a worker, or the `replay` command, would give for these records.

    Each input is a path, a list of dictionaries, or a pandas, Polars or Arrow table, in any row order.
    `reference` holds predictions that show normal behaviour. Other keywords are settings, which take
    precedence over `driftwire.toml` and the environment. A problem raises `DriftwireError`.

    With `fail_on`, a severity, `GateError` is raised if an incident reaches it, or if the input cannot be judged.

    >>> margins = [3.0 + index % 5 for index in range(500)] + [0.1] * 50
    >>> records = [{"id": i, "timestamp": 1772355600 + i, "model": "spam", "margin": m} for i, m in enumerate(margins)]
    >>> replay(predictions=records, false_alarm_every="90d").incidents.select(["kind", "model"]).to_pylist()
    [{'kind': 'margin', 'model': 'spam'}]
    """
    arguments: dict[Stream, object] = {
        "documents": documents,
        "predictions": predictions,
        "labels": labels,
        "commands": commands,
    }
    if fail_on is not None and fail_on not in SEVERITIES:
        raise InvalidOptionError("fail_on", f"expected one of {', '.join(SEVERITIES)}, got {fail_on!r}")
    loaded_settings = load_settings(keywords=settings)
    inputs = {stream: _to_source(stream, value) for stream, value in arguments.items() if value is not None}
    if not inputs:
        raise DriftwireError("replay needs at least one input, such as documents= or predictions=")
    reference_source = None if reference is None else _to_source("reference", reference)
    with tempfile.TemporaryDirectory(prefix="driftwire-") as directory:
        summary = replay_to_directory(
            inputs, Path(directory), loaded_settings, reference=reference_source, fail_on=fail_on
        )
        result = ReplayResult(Path(directory), summary)
    if result.gate and result.gate.status != "passed":
        raise GateError("\n".join(result.gate.describe_verdict() + result.gate.details), result)
    return result


def _to_source(parameter: str, value: Any) -> Source:
    if isinstance(value, str | os.PathLike):
        return Path(value).expanduser()
    if hasattr(value, "__arrow_c_stream__"):
        try:
            return pa.table(value)
        except (pa.ArrowException, OverflowError, ValueError) as error:
            if not hasattr(value, "reset_index"):
                raise DriftwireError(f"{parameter} cannot be read as a table: {error}") from None
            return _read_mixed_frame(parameter, value)
    if isinstance(value, Iterable) and not isinstance(value, Mapping | bytes):
        return list(value)
    raise DriftwireError(
        f"{parameter} must be a path, a list of dictionaries, or a pandas, Polars or Arrow table, "
        f"but is a {type(value).__name__}"
    )


def _read_mixed_frame(parameter: str, frame: Any) -> list[Any]:
    """A pandas column may mix types, such as integer and string ids. Arrow cannot hold that, but records can."""
    if frame.ndim != 2 or not frame.columns.is_unique:
        raise DriftwireError(f"{parameter} must be a DataFrame with one distinct column for each field")
    index_columns = [name for name in frame.index.names if name is not None and name not in frame.columns]
    records: list[Any] = frame.reset_index(index_columns).to_dict("records")
    return records
