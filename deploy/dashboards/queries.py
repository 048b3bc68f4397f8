"""The PostgreSQL and Prometheus data sources, and the SQL that several dashboards share."""

from grafana_foundation_sdk.builders import prometheus
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.models.common import DataSourceRef

POSTGRES_SOURCE = DataSourceRef("grafana-postgresql-datasource", "driftwire-results")
PROMETHEUS_SOURCE = DataSourceRef("prometheus", "driftwire-metrics")

# The status of each model version, including those that send only texts or embeddings.
ALL_MODELS = """SELECT model, version, records, needed, first_seen, last_seen, estimated_accuracy, recent_accuracy
    FROM models UNION ALL SELECT model, version, records, needed, first_seen, last_seen, NULL, NULL FROM input_models
    WHERE NOT EXISTS (SELECT FROM models WHERE (model, version) = (input_models.model, input_models.version))"""


class SqlQuery(Builder):
    """A raw SQL target. The SDK has no builder for PostgreSQL."""

    data_source = POSTGRES_SOURCE

    def __init__(self, sql, result_format="time_series"):
        self._target = {"refId": "A", "datasource": POSTGRES_SOURCE, "editorMode": "code", "rawQuery": True}
        self._target |= {"format": result_format, "rawSql": collapse_whitespace(sql)}

    def ref_id(self, ref_id):
        self._target["refId"] = ref_id
        return self

    def build(self):
        return UnknownDataquery(self._target)


class PromQlQuery(prometheus.Dataquery):
    data_source = PROMETHEUS_SOURCE

    def __init__(self, expression, legend):
        super().__init__()
        self.datasource(PROMETHEUS_SOURCE).expr(expression).legend_format(legend).range()


def build_instant_query(expression):
    """The last point of a range query can be a whole step old, so a tile needs an instant query."""
    return PromQlQuery(expression, "").instant()


def build_scalar_query(table, condition, expression):
    return SqlQuery(f"SELECT {expression} FROM {table} WHERE {condition}", "table")


def collapse_whitespace(sql):
    return " ".join(sql.split())


def quote_variable(name):
    """Return a constant SQL expression for the value of dashboard variable `name`.

    Grafana expands macros inside string literals too, so its `sqlstring` format lets the value `$__timeTo()` end the
    literal. Its `regex` format puts a backslash before each `$` and parenthesis, so a value can neither be a macro nor
    end a dollar-quoted literal. The final dot separates a value's last `$` from the closing quote.
    """
    return rf"regexp_replace(left($$${{{name}:regex}}.$$, -1), '\\(.)', '\1', 'g')"


def build_variable_filter(*columns):
    """Return the SQL condition that each of `columns` equals the dashboard variable of the same name."""
    return " AND ".join(f"{column} = {quote_variable(column)}" for column in columns)


def format_milliseconds(timestamp):
    """Return a SQL expression for `timestamp` as the text of a `from` or `to` parameter."""
    return f"floor(extract(epoch FROM {timestamp}) * 1000)::text"
