"""The table of incidents that each dashboard has, and SQL on the columns of `incidents`."""

from deploy.dashboards.links import build_dashboard_url, build_link_style
from deploy.dashboards.panels import build_table_panel
from deploy.dashboards.styles import HIDDEN_STYLE, STATUS_STYLE, TIME_STYLE, WRAPPED_STYLE

SEVERITY_RANK = "array_position(ARRAY['critical', 'warning', 'info'], severity)"
OVERLAPS_TIME_RANGE = "onset <= $__timeTo() AND (resolved IS NULL OR resolved >= $__timeFrom())"
STATE = """CASE WHEN resolved IS NOT NULL THEN 'resolved' WHEN muted_until > now() THEN 'muted'
    WHEN acknowledged_by IS NOT NULL THEN 'acknowledged' WHEN backfilled THEN 'backfilled' ELSE 'open' END"""

INCIDENT_OVERRIDES = {
    "severity": STATUS_STYLE | {"custom.width": 80},
    "state": STATUS_STYLE | {"custom.width": 115},
    "summary": WRAPPED_STYLE,
    "onset": TIME_STYLE,
}


def build_incident_panel(title, condition, height=6, empty_text="No incidents"):
    """Each row links to the Incident dashboard, over the time range of the incident's own `link`."""
    link_style = build_link_style(build_dashboard_url("incident", incident="id"), "Open the incident")
    return build_table_panel(
        title,
        "Open ones first, the most severe first; then the newest. Backfilled ones come from an archive, and paged "
        "nobody. The id starts with the kind. Give it to `driftwire ack`, `mute` or `accept`.",
        f"""SELECT severity, {STATE} AS state, subject, summary, onset, id,
            coalesce(substring(link FROM '[?&](from=.*)'), 'from=now-24h&to=now') AS time_range
        FROM incidents WHERE {condition}
        ORDER BY resolved IS NOT NULL, CASE WHEN resolved IS NULL THEN ROW(backfilled, {SEVERITY_RANK}) END, opened DESC
        LIMIT 200""",
        empty_text=empty_text,
        height=height,
        overrides=INCIDENT_OVERRIDES
        | {"subject": link_style | {"custom.width": 150}, "id": {"custom.width": 180}, "time_range": HIDDEN_STYLE},
    )


def select_named_keys(condition, *expressions):
    """Return SQL for the values of `expressions` in the latest two incidents of the time range."""
    return f"""SELECT unnest(ARRAY[{", ".join(expressions)}]) FROM (
        SELECT explanation FROM incidents WHERE {condition} AND {OVERLAPS_TIME_RANGE} ORDER BY opened DESC LIMIT 2
    ) AS latest"""
