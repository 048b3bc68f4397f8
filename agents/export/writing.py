"""Writes an export in the format that its file name gives."""

import csv
import gzip
import io
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from driftwire.agents.files.source import PARQUET_SUFFIXES, get_format
from driftwire.agents.files.writing import open_atomically
from driftwire.agents.terminal import escape_controls
from driftwire.models.decoding.exported_rows import escape_cell
from driftwire.models.errors import DriftwireError

type Columns = dict[str, list[Any]]

_RESTORED_COLUMNS = ("id", "model", "model_output")  # whose escapes are undone when the labels are read
_TEXT_SEPARATORS = "\t\n\r"


def check_output_path(path: Path, *, overwrite: bool) -> None:
    if get_format(path) not in _ENCODERS:
        raise DriftwireError(f"end the name of {path} in .csv, .tsv, .jsonl or .parquet, which gives its format")
    if path.exists() and not overwrite:
        raise DriftwireError(f"{path} exists, and may hold labels; choose another --out, or pass --overwrite")


def write_columns(columns: Columns, path: Path, *, overwrite: bool) -> None:
    content = _ENCODERS[get_format(path)](columns)
    check_output_path(path, overwrite=overwrite)  # again, since reading the records may have taken minutes
    with open_atomically(path) as file:
        file.write(gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content)


def _encode_csv(columns: Columns, delimiter: str) -> bytes:
    """Excel needs the byte order mark to read UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_STRINGS)
    cells = ([_format_cell(name, value) for value in values] for name, values in columns.items())
    text.write(delimiter.join(columns) + "\r\n")
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue().encode("utf-8-sig")


def _format_cell(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str) or name == "timestamp":
        return value
    if name not in _RESTORED_COLUMNS and not value.isprintable():
        value = "".join(each if each in _TEXT_SEPARATORS else escape_controls(each) for each in value)
    return escape_cell(value, is_for_spreadsheet=True)


def _escape_restored_columns(columns: Columns) -> Columns:
    escaped_columns = {
        name: [value and escape_cell(value, is_for_spreadsheet=False) for value in columns[name]]
        for name in _RESTORED_COLUMNS
        if name in columns
    }
    return columns | escaped_columns if "model" in columns else columns


def _encode_json_lines(columns: Columns) -> bytes:
    rows = zip(*_escape_restored_columns(columns).values(), strict=True)
    return msgspec.json.Encoder().encode_lines([dict(zip(columns, row, strict=True)) for row in rows])


def _encode_parquet(columns: Columns) -> bytes:
    content = io.BytesIO()
    pq.write_table(
        pa.table(_escape_restored_columns(columns) | {"label": pa.array(columns["label"], pa.string())}), content
    )
    return content.getvalue()


_ENCODERS: dict[str, Callable[[Columns], bytes]] = {
    ".csv": partial(_encode_csv, delimiter=","),
    ".tsv": partial(_encode_csv, delimiter="\t"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _encode_json_lines),
    **dict.fromkeys(PARQUET_SUFFIXES, _encode_parquet),
}
