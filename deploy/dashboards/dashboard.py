"""Builders of a dashboard, and of its variables, navigation links and annotations."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as dashboard_models

from deploy.dashboards.incident_lists import OVERLAPS_TIME_RANGE
from deploy.dashboards.queries import POSTGRES_SOURCE, SqlQuery, collapse_whitespace
from deploy.dashboards.styles import SEVERITY_COLORS

_EVENT_TIME_DASHBOARDS = ("Overview", "Model", "Corpus", "Concept")
_WALL_CLOCK_DASHBOARD = "Pipeline"


def build_dashboard(title, description, time_range, panels, variables=(), incident_filters=None):
    """`time_range` is the default duration shown, such as "24h". A panel's id is its 1-based index in `panels`.

    `incident_filters` maps a panel's title to the SQL condition on the incidents that are shaded in it.
    """
    builder = (
        dashboard.Dashboard(title)
        .uid(_get_uid(title))
        .description(description)
        .tags(["driftwire"])
        .time(f"now-{time_range}", "now")
        .timezone("utc")  # as in the alerts' sentences
        .refresh("30s")
        .tooltip(dashboard_models.DashboardCursorSync.CROSSHAIR)
        .variables(list(variables))
    )
    for linked_title in (*_EVENT_TIME_DASHBOARDS, _WALL_CLOCK_DASHBOARD):
        if linked_title != title:
            keeps_time = _WALL_CLOCK_DASHBOARD not in (title, linked_title)
            link = dashboard.DashboardLink(linked_title).url(f"/d/{_get_uid(linked_title)}").icon("dashboard")
            builder.link(link.keep_time(keeps_time).placement(None))
    ids_by_title = {}
    for panel_id, panel in enumerate(panels, 1):
        builder.with_panel(panel.id(panel_id))
        ids_by_title[panel.build().title] = panel_id
    for panel_title, condition in (incident_filters or {}).items():
        for severity in SEVERITY_COLORS:
            builder.annotation(_build_annotation(ids_by_title[panel_title], severity, condition))
    return builder


def build_variable(name, sql):
    return (
        dashboard.QueryVariable(name)
        .label(name.capitalize())
        .datasource(POSTGRES_SOURCE)
        .query(collapse_whitespace(sql))
        .refresh(dashboard_models.VariableRefresh.ON_DASHBOARD_LOAD)
        .allow_custom_value(True)
    )


def build_hidden_variable(name, sql):
    """Return a variable that is queried again at each refresh, and is never taken from the URL."""
    variable = build_variable(name, sql).hide(dashboard_models.VariableHide.HIDE_VARIABLE)
    variable.build().skip_url_sync = True  # the builder has no method for it
    return variable.refresh(dashboard_models.VariableRefresh.ON_TIME_RANGE_CHANGED)


def _get_uid(title):
    return f"driftwire-{title.lower()}"


def _build_annotation(panel_id, severity, condition):
    """Shade incidents from onset to resolution. An annotation query has one colour, and renders its text as HTML."""
    sql = f"""SELECT onset AS time, coalesce(resolved, greatest(opened, least($__timeTo(), now()))) AS timeend,
            replace(replace(summary, '&', '&amp;'), '<', '&lt;') AS text, kind || ',' || severity AS tags
        FROM incidents WHERE {condition} AND severity = '{severity}' AND {OVERLAPS_TIME_RANGE}
        ORDER BY opened DESC LIMIT 50"""
    return (
        dashboard.AnnotationQuery()
        .name(f"{severity} incidents of panel {panel_id}")
        .datasource(POSTGRES_SOURCE)
        .enable(True)
        .hide(True)
        .icon_color(SEVERITY_COLORS[severity])
        .filter(dashboard.AnnotationPanelFilter().ids([panel_id]))
        .target(SqlQuery(sql, "table"))
    )
