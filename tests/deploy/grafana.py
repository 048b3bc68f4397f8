"""Emulates Grafana: extracts the committed dashboards' queries, and expands their variables and macros."""

import json
import re
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import psycopg

from tests.deploy.files import DEPLOY_DIRECTORY

DASHBOARD_DIRECTORY = DEPLOY_DIRECTORY / "grafana/dashboards"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(DASHBOARD_DIRECTORY.glob("*.json"))}
MAX_DATA_POINTS = 300  # each time series panel's maxDataPoints
CHART_TITLE = "${chart:text}"  # of the Incident dashboard's repeated panel


class DashboardQuery(NamedTuple):
    dashboard: str
    title: str
    text: str
    result_format: str = "table"
    ref_id: str = "A"

    def __str__(self):
        return f"{self.dashboard}: {self.title}{'' if self.ref_id == 'A' else f' ({self.ref_id})'}"


class DashboardView(NamedTuple):
    """The variables and time range of a browser tab, and Grafana's connection to PostgreSQL."""

    connection: psycopg.Connection
    variables: dict[str, str]
    start_time: datetime
    end_time: datetime

    @classmethod
    def from_link(cls, connection, link):
        parameters = dict(parse_qsl(urlsplit(link).query, keep_blank_values=True))
        times = (datetime.fromtimestamp(int(parameters.pop(name)) / 1000, UTC) for name in ("from", "to"))
        return cls(connection, {}, *times).select(**{k.removeprefix("var-"): v for k, v in parameters.items()})

    def select(self, **variables):
        return self._replace(variables=self.variables | variables)

    def fetch_rows(self, query):
        """Return the rows of a query, or of the query with that name, as dicts."""
        if isinstance(query, str):
            [query] = [each for each in list_sql_queries() if str(each) == query]
        with self.connection.cursor(row_factory=psycopg.rows.dict_row) as cursor:
            return cursor.execute(expand_macros(query.text, self.variables, self.start_time, self.end_time)).fetchall()

    def fetch_column(self, query, column):
        return [row[column] for row in self.fetch_rows(query)]

    def fetch_incident_charts(self):
        """Return the values of each series, by name, of each of the Incident dashboard's charts, by title."""
        charts = {}
        for option in self.fetch_rows("incident: $chart"):
            view, series = self.select(chart=option["__value"]), charts.setdefault(option["__text"], {})
            for row in view.fetch_rows(f"incident: {CHART_TITLE}") + view.fetch_rows(f"incident: {CHART_TITLE} (B)"):
                if row["value"] is not None:
                    series.setdefault(row["metric"], []).append(row["value"])
        return charts


def list_promql_queries():
    return _list_panel_queries("expr")


def list_sql_queries():
    """Return the SQL queries of all panels, annotations and variables."""
    queries = _list_panel_queries("rawSql")
    for name, dashboard in DASHBOARDS.items():
        for annotation in list_annotations(dashboard):
            queries.append(DashboardQuery(name, annotation["name"], annotation["target"]["rawSql"]))
        for variable in list_query_variables(dashboard):
            queries.append(DashboardQuery(name, f"${variable['name']}", variable["query"]))
    return queries


def list_annotations(dashboard):
    return dashboard["annotations"].get("list", [])


def list_query_variables(dashboard):
    return [variable for variable in dashboard["templating"].get("list", []) if variable["type"] == "query"]


def expand_macros(sql, variables, start_time, end_time):
    """Like Grafana, expand variables first. An unsupported macro is left as it is, so PostgreSQL rejects the query."""
    interval_seconds = max(1, round((end_time - start_time).total_seconds() / MAX_DATA_POINTS))
    start_literal = f"'{start_time.isoformat()}'"
    end_literal = f"'{end_time.isoformat()}'"
    macros = {
        r"\$\{(\w+):regex\}": lambda match: re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", variables[match[1]]),
        r"\$__timeGroupAlias\((\w+), \$__interval(, 0)?\)": (
            rf'floor(extract(epoch from \1)/{interval_seconds})*{interval_seconds} AS "time"'
        ),
        r"\$__timeFilter\((\w+)\)": rf"\1 BETWEEN {start_literal} AND {end_literal}",
        r"\$__timeFrom\(\)": start_literal,
        r"\$__timeTo\(\)": end_literal,
    }
    for pattern, replacement in macros.items():
        sql = re.sub(pattern, replacement, sql)
    return sql


def _list_panel_queries(query_field):
    return [
        DashboardQuery(name, panel["title"], target[query_field], target.get("format", "time_series"), target["refId"])
        for name, dashboard in DASHBOARDS.items()
        for panel in dashboard["panels"]
        for target in panel["targets"]
        if query_field in target
    ]
