"""The CPU time of each dashboard query on PostgreSQL, with ten million rows of window scores.

The rows span a year. Half belong to 100 models, and half to 70,000 concepts. Each query runs for the model or concept
with the most rows, over the last week and over the whole year. The second of two executions is timed, in
PostgreSQL's one backend process, to the 10 ms of the kernel's clock.
"""

import json
from datetime import UTC, datetime, timedelta

import psutil
import sqlalchemy as sa

from benchmarks.speed.results import ScalarResult
from driftwire.agents.store.database import open_database
from driftwire.agents.store.schema import UtcDateTime, get_table
from driftwire.models.concepts.rows import CONCEPT_WINDOWS, CONCEPTS
from driftwire.models.incidents.rows import INCIDENTS
from driftwire.models.margins.rows import MARGIN_WINDOWS, MODELS
from tests.deploy.grafana import expand_macros, list_sql_queries
from tests.services.postgres import Postgres

END_TIME = datetime(2027, 1, 1, tzinfo=UTC)
TIME_RANGES = {"a week": timedelta(days=7), "a year": timedelta(days=365)}
# Incident 1 is of that concept, and its first chart is that of a gained neighbour.
DASHBOARD_VARIABLES = {"model": "model-0", "version": "1", "segment": "", "corpus": "news", "concept": "Concept 0"} | {
    "incident": "1",
    "chart": "1/1",
}
ROWS_PER_WINDOW_TABLE = 5_000_000
SERVER_SETTINGS = {"max_wal_size": "8GB", "jit": "off", "max_parallel_workers_per_gather": 0}

# SQL expressions of the row index `n`, by column name. Other columns get a default for their type.
MODEL_COLUMNS = {"model": "'model-' || n % 100", "version": "'1'"}
CONCEPT_COLUMNS = {"corpus": "'news'", "concept": "'Concept ' || n % 70000"}
NEIGHBOUR_PAIRS = ", ".join(f"'Concept ' || n % 7 + {rank}, {20 - rank}" for rank in range(10))
SEGMENT_PAIRS = ", ".join(
    f"'{name}', jsonb_build_object('records', 60, 'mean', random())" for name in ("web", "app", "mail")
)
MARGIN_WINDOW_COLUMNS = MODEL_COLUMNS | {
    "classes": """'{"yes": 120, "no": 80}'""",
    "segments": f"jsonb_build_object({SEGMENT_PAIRS})",
}
CONCEPT_WINDOW_COLUMNS = CONCEPT_COLUMNS | {
    "concept": "'Concept ' || floor(70001 ^ random() - 1)",  # Zipf's law
    "bins": "'flexible'",
    "neighbours": f"jsonb_build_object({NEIGHBOUR_PAIRS})",
}
EXPLANATION = {"gained": [{"concept": "Concept 6", "before": 0.01, "after": 0.4}], "examples": [{"id": "1"}]}
INCIDENT_COLUMNS = (
    {name: f"CASE WHEN n % 3 = 0 THEN {expression} END" for name, expression in MODEL_COLUMNS.items()}
    | {name: f"CASE WHEN n % 3 > 0 THEN {expression} END" for name, expression in CONCEPT_COLUMNS.items()}
    | {"resolved": "CASE WHEN n % 50 > 0 THEN now() END", "kind": "'concept'", "severity": "'warning'"}
    | {"concept": "CASE WHEN n % 3 > 0 THEN 'Concept ' || n - 1 END", "explanation": f"'{json.dumps(EXPLANATION)}'"}
)


def measure_queries(context):
    with Postgres(SERVER_SETTINGS) as postgres:
        engine = open_database(postgres.create_database())
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            driver_connection = connection.connection.driver_connection
            _populate_tables(driver_connection, context.scale_count(ROWS_PER_WINDOW_TABLE))
            for query in list_sql_queries():
                yield from _measure_query(driver_connection, query)
        engine.dispose()


def _populate_tables(connection, window_count):
    connection.execute(_build_insert(get_table(MARGIN_WINDOWS), window_count, MARGIN_WINDOW_COLUMNS))
    connection.execute(_build_insert(get_table(CONCEPT_WINDOWS), window_count, CONCEPT_WINDOW_COLUMNS))
    connection.execute(_build_insert(get_table(MODELS), 100, MODEL_COLUMNS))
    connection.execute(_build_insert(get_table(CONCEPTS), 70_000, CONCEPT_COLUMNS))
    connection.execute(_build_insert(get_table(INCIDENTS), 10_000, INCIDENT_COLUMNS))
    connection.execute("VACUUM ANALYZE")


def _measure_query(connection, query):
    if "$__time" not in query.text:  # it does not depend on the time range
        yield ScalarResult(str(query), _time_query(connection, query, timedelta()), "ms")
        return
    for range_name, duration in TIME_RANGES.items():
        yield ScalarResult(f"{query}, {range_name}", _time_query(connection, query, duration), "ms")


def _time_query(connection, query, duration):
    """Return the CPU milliseconds that `query` takes with a warm cache, over the `duration` before END_TIME."""
    sql = expand_macros(query.text, DASHBOARD_VARIABLES, END_TIME - duration, END_TIME)
    backend = psutil.Process(connection.info.backend_pid)
    connection.execute(sql)
    initial_seconds = sum(backend.cpu_times()[:2])  # user and system
    connection.execute(sql).fetchall()
    return 1000 * (sum(backend.cpu_times()[:2]) - initial_seconds)


def _build_insert(table, row_count, column_expressions):
    by_type = {
        sa.Text: "n::text",
        sa.BigInteger: "50",
        sa.Double: "random()",
        sa.Boolean: "false",
        sa.JSON: "'{}'",
        UtcDateTime: (f"timestamptz '{END_TIME.isoformat()}' - interval '365 days' * (1 - n::float / {row_count})"),
    }
    by_name = {"number": "n"} | column_expressions
    expressions = ", ".join(by_name.get(column.name) or by_type[type(column.type)] for column in table.columns)
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    return f"INSERT INTO {table.name} ({names}) SELECT {expressions} FROM generate_series(0, {row_count - 1}) AS n"
