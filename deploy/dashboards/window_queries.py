"""Time series from the window tables. A *step* is one data point: the windows that end in one `$__interval`."""

from deploy.dashboards.queries import SqlQuery

TIME_STEP = "$__timeGroupAlias(ended, $__interval)"
TIME_FILTER = "$__timeFilter(ended)"

# Chosen by hand.
MAX_SERIES_COUNT = 6  # Grafana's palette has this many colours that are easy to tell apart
_MIN_GAP_RATIO = 10  # a distance between steps of this many median distances is a gap in the data
_MAX_SAMPLE_SIZE = 3000  # windows whose JSON one query expands, which is about ten for each step


def build_window_query(table, condition, aggregates):
    """Return one series for each of the SQL `aggregates`."""
    points = f"SELECT {TIME_STEP}, {aggregates} FROM {table} WHERE {condition} AND {TIME_FILTER} GROUP BY 1"
    return SqlQuery(f"{_define_gaps(points)} SELECT * FROM points FULL JOIN gaps USING (time) ORDER BY 1")


def build_metric_query(points):
    """Return one series for each `metric` of the SQL `points`, whose columns are `time`, `metric` and a value."""
    return SqlQuery(f"""{_define_gaps(points)}
        SELECT * FROM points UNION ALL SELECT time, (SELECT min(metric) FROM points), NULL FROM gaps ORDER BY 1, 2""")


def build_volume_query(table, condition, count_column, series_name):
    """Return records an hour since the previous step, so that a silence is drawn as a low rate."""
    start_time = "coalesce(lag(max(ended)) OVER (ORDER BY max(ended)), min(started))"
    hours = f"nullif(extract(epoch FROM max(ended) - {start_time}), 0) / 3600"
    return SqlQuery(f"""SELECT {TIME_STEP}, sum({count_column})::float / ({hours}) AS "{series_name}"
        FROM {table} WHERE {condition} AND {TIME_FILTER} GROUP BY 1 ORDER BY 1""")


def build_key_query(table, condition, json_column, *, count, total, named_keys, key_filter="true", mean=None):
    """Return one series for each leading key of `json_column`: its share of the column `total`, or else its `mean`.

    `count` and `mean` are SQL expressions of the key's JSON `value`. The keys that the SQL `named_keys` selects lead,
    so that a chart includes what an alert names. The most frequent keys follow. A long range is sampled evenly.
    """
    in_range = f"{condition} AND {TIME_FILTER}"
    value = "weighted_sum / nullif(count, 0)" if mean else "coalesce(count, 0) / nullif(total, 0)"
    return build_metric_query(f"""
        WITH windows AS (
            SELECT {TIME_STEP}, {json_column}, {total} AS total FROM {table} WHERE {in_range} AND number = ANY (ARRAY(
                SELECT generate_series(min(number), max(number), count(*) / {_MAX_SAMPLE_SIZE} + 1)
                FROM {table} WHERE {in_range}
            ))
        ), counts AS (
            SELECT time, key, sum(({count})::float) AS count
                {f", sum(({count})::float * ({mean})::float) AS weighted_sum" if mean else ""}
            FROM windows, jsonb_each({json_column}) WHERE {key_filter} GROUP BY 1, 2
        ), leading_keys AS (
            SELECT key FROM counts GROUP BY 1
            ORDER BY (key IN ({named_keys})) IS TRUE DESC, sum(count) DESC, key LIMIT {MAX_SERIES_COUNT}
        )
        SELECT time, key AS metric, {value} AS value
        FROM (SELECT time, sum(total)::float AS total FROM windows GROUP BY 1) AS totals
        CROSS JOIN leading_keys LEFT JOIN counts USING (time, key)""")


def _define_gaps(points):
    """Define the tables `points` and `gaps`. A null at each of the `gaps` stops Grafana from drawing across it."""
    median_distance = "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY distance) FROM steps"
    return f"""WITH points AS ({points}), steps AS (
            SELECT time, time - lag(time) OVER (ORDER BY time) AS distance FROM points GROUP BY 1
        ), gaps AS (
            SELECT time - distance / 2 AS time FROM steps
            WHERE distance > {_MIN_GAP_RATIO} * ({median_distance})
        )"""
