"""Reads results from outside the product, stores them as recordings, and compares their values."""

import json
import lzma
import math
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from tests.end_to_end.harness import DRIFTWIRE, parse_json_lines
from tests.streams import write_input_files

RELEASES = sorted(Path(__file__).parent.glob("release_*"))
JSON_COLUMNS = {"classes", "event", "explanation", "neighbours", "segments", "spellings"}
ADDED_WINDOW_COLUMNS = ("spread", "confidence", "novelty", "length", "variance")  # null in the release's rows
# Since 0.1.0 the margin monitor learns patterns, uses late labels and estimates accuracy differently.
REVISED_COLUMNS = {
    "margin_windows": {
        "evidence",
        "threshold",
        "labelled",
        "correct",
        "estimated_accuracy",
        "accuracy_low",
        "accuracy_high",
        *ADDED_WINDOW_COLUMNS,
    },
    "models": {"labelled", "correct", "estimated_accuracy", "used_label_share", "score_kind", "warning"}
    | {"recent_accuracy", "accuracy_low", "accuracy_high"},
    # The concept monitor watches rare concepts, and its thresholds and baselines follow its revised incidents.
    "concept_windows": {"context_margin", "evidence", "threshold"},
    "concepts": {"needed", "change"},
}
RELATIVE_TOLERANCE = 1e-6  # NumPy's logarithms and sums differ in their last bits between processors


def run_replay(scenario, directory):
    """Return all that `driftwire replay` writes or prints for `scenario`, except the report."""
    scenario.write_settings(directory)
    command = [DRIFTWIRE, "replay", *write_input_files(directory, scenario.records), "--out", "results", "--json"]
    summary = json.loads(subprocess.check_output(command, cwd=directory))
    alerts, rejected = (read_json_lines(directory / "results" / name) for name in ("alerts.jsonl", "rejected.jsonl"))
    tables = read_tables(directory / "results" / "driftwire.db")
    return {"summary": summary, "alerts": alerts, "rejected": rejected, "tables": tables}


def read_json_lines(path):
    return parse_json_lines(path.read_text())


def read_tables(database_path):
    """Return each result table's rows by primary key. `feed` incidents are omitted: they follow the wall clock."""
    tables = {}
    with closing(sqlite3.connect(database_path, timeout=30)) as connection:
        connection.row_factory = sqlite3.Row
        for (table,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            if table not in ("facts", "driftwire_version", "shard_progress", "notifications", "paged_incidents"):
                key_columns = [
                    column["name"] for column in connection.execute(f"PRAGMA table_info({table})") if column["pk"]
                ]
                rows = {
                    "/".join(str(row[column]) for column in key_columns): parse_row(row)
                    for row in connection.execute(f"SELECT * FROM {table}")
                }
                tables[table] = {key: row for key, row in sorted(rows.items()) if not key.startswith("feed-")}
    return tables


def parse_row(row):
    return {column: json.loads(value) if column in JSON_COLUMNS else value for column, value in dict(row).items()}


def select_stable_values(tables):
    """Return all of `tables` except REVISED_COLUMNS and monitors' incidents, but with which windows were monitored."""
    stable = {
        table: {
            key: {column: value for column, value in row.items() if column not in REVISED_COLUMNS.get(table, ())}
            for key, row in rows.items()
            if not key.rpartition("/")[2].startswith(("margin-", "accuracy-", "concept-", "corpus-"))  # an incident id
        }
        for table, rows in tables.items()
        if rows and table != "concept_examples"  # other tables that a later release added are empty
    }
    return stable | {
        "is_monitored": {key: row["threshold"] is not None for key, row in tables["margin_windows"].items()}
    }


def write_recording(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(lzma.compress(json.dumps(value).encode()))


def read_recording(path):
    return json.loads(lzma.decompress(path.read_bytes()))


def find_differences(actual, expected, path=""):
    """Yield one line for each JSON value of `actual` that differs from `expected`."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        yield from (f"{path}/{key} is {'un' * (key in actual)}expected" for key in actual.keys() ^ expected.keys())
        for key in expected:
            if key in actual:
                yield from find_differences(actual[key], expected[key], f"{path}/{key}")
    elif isinstance(actual, list) and isinstance(expected, list):
        yield from find_differences(dict(enumerate(actual)), dict(enumerate(expected)), path)
    elif isinstance(actual, float) and isinstance(expected, float):
        if not math.isclose(actual, expected, rel_tol=RELATIVE_TOLERANCE, abs_tol=1e-12):
            yield f"{path} is {actual}, expected {expected}"
    elif actual != expected:
        yield f"{path} is {actual!r}, expected {expected!r}"


def assert_same_values(actual, expected):
    differences = list(find_differences(actual, expected))
    assert not differences, "\n".join([f"{len(differences)} values differ:", *differences[:20]])
