"""Links from a table's cells to other dashboards. Grafana fills in each URL from the cell's row."""

from deploy.dashboards.queries import format_milliseconds
from deploy.dashboards.styles import HIDDEN_STYLE, WRAPPED_STYLE

# Chosen by hand.
_LINKED_WINDOW_COUNT = 200
_MAX_LIVE_AGE = "1 hour"  # of a subject's last record, for a time range to end at `now`

# These select the windows of the status row with the alias `status`.
CONCEPT_WINDOWS = "concept_windows WHERE corpus = status.corpus AND concept = status.concept AND bins = 'flexible'"
MODEL_WINDOWS = "margin_windows WHERE model = status.model AND version = status.version"


def build_link_style(url, title="Open"):
    return WRAPPED_STYLE | {"links": [{"title": title, "url": url}]}


def build_dashboard_url(dashboard_name, time_range="${__data.fields.time_range:raw}", **columns_by_variable):
    parameters = [
        f"var-{name}=${{__data.fields.{column}:percentencode}}" for name, column in columns_by_variable.items()
    ]
    return f"/d/driftwire-{dashboard_name}?{'&'.join([*parameters, time_range])}"


def build_subject_overrides(column, *variables):
    """Link `column` to the dashboard of that name. The row has `time_range`, and a column for each of `variables`."""
    url = build_dashboard_url(column, **{name: name for name in variables})
    return {column: build_link_style(url), "time_range": HIDDEN_STYLE}


def build_time_range_column(windows):
    """Return the SQL column `time_range`: URL parameters that cover the latest of `windows`, whatever their rate."""
    latest_windows = f"SELECT started FROM {windows} ORDER BY number DESC LIMIT {_LINKED_WINDOW_COUNT}"
    start_time = f"coalesce((SELECT min(started) FROM ({latest_windows}) AS latest), first_seen) - interval '1 second'"
    return f"""'from=' || {format_milliseconds(start_time)} || '&to=' || CASE
        WHEN last_seen > now() - interval '{_MAX_LIVE_AGE}' THEN 'now' ELSE {format_milliseconds("last_seen")}
    END AS time_range"""
