"""Builders of tiles, charts and tables."""

from grafana_foundation_sdk.builders import common, dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import common as common_models
from grafana_foundation_sdk.models import dashboard as dashboard_models

from deploy.dashboards.links import build_time_range_column
from deploy.dashboards.queries import SqlQuery, build_scalar_query

# Widths and heights are in grid units. A dashboard is 24 units wide.
STAT_HEIGHT = 3
TIME_SERIES_HEIGHT = 8
MAX_DATA_POINTS = 300  # chosen by hand; it determines Grafana's $__interval
_MIN_COLUMN_WIDTH = 50  # pixels; Grafana's default of 150 pushes a table's last columns out of view
_LEGEND_PIXELS_PER_UNIT = 14  # of the panel's width; chosen by hand, so that a long name leaves room for the chart

RED_FROM_ONE, RED_BELOW_ONE = ("text", "red"), ("red", "text")


def build_stat_panel(title, description, query, unit="short", width=6, colors=("text", "text"), empty_text="None"):
    """`colors` are those of a value below 1, and of any other."""
    steps = [dashboard_models.Threshold(color=colors[0]), dashboard_models.Threshold(1, colors[1])]
    return (
        _configure_panel(stat.Panel(), title, description, [query], width, STAT_HEIGHT)
        .unit(unit)
        .no_value(empty_text)
        .graph_mode(common_models.BigValueGraphMode.NONE)
        .text(common.VizTextDisplayOptions().value_size(30).title_size(14))
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .thresholds(dashboard.ThresholdsConfig().mode(dashboard_models.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def build_last_record_panel(title, status_table, condition, windows, width=6):
    """Return a tile with the age of the subject's last record. It links to a time range that fits its `windows`."""
    columns = f"last_seen, {build_time_range_column(windows)}"
    query = build_scalar_query(f"{status_table} AS status", condition, columns)
    url = "/d/${__dashboard.uid}?${__all_variables}&${__data.fields.time_range:raw}"
    return (
        build_stat_panel(title, "Click it to fit the time range to the latest data.", query, "dateTimeFromNow", width)
        .reduce_options(common.ReduceDataOptions().values(True).fields("last_seen"))
        .text_mode(common_models.BigValueTextMode.VALUE)
        .override_by_name("time_range", _build_properties({"unit": "string"}))  # a link takes the formatted value
        .override_by_name("last_seen", _build_properties({"links": [{"title": "Show the latest data", "url": url}]}))
    )


def build_time_series_panel(title, description, *queries, unit="short", width=12, overrides=None):
    tooltip = common.VizTooltipOptions().mode(common_models.TooltipDisplayMode.MULTI)
    panel = (
        _configure_panel(timeseries.Panel(), title, description, queries, width, TIME_SERIES_HEIGHT)
        .unit(unit)
        .no_value("No data in this time range")
        .max_data_points(MAX_DATA_POINTS)
        .legend(_build_legend(common_models.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(common_models.SortOrder.DESCENDING))
    )
    return _apply_overrides(panel, overrides or {})


def build_share_panel(title, description, query, width=12):
    """Stack shares. The tooltip omits zeros, since a key that a window does not list may still have occurred in it."""
    panel = build_time_series_panel(title, description, query, unit="percentunit", width=width)
    panel.build().options.tooltip.hide_zeros = True
    return (
        panel.stacking(common.StackingConfig().mode(common_models.StackingMode.NORMAL))
        .fill_opacity(70)
        .line_width(0)
        .show_points(common_models.VisibilityMode.NEVER)
        .min(0)
        .legend(_build_legend(common_models.LegendPlacement.RIGHT).width(_LEGEND_PIXELS_PER_UNIT * width))
    )


def build_volume_panel(title, description, *queries, width=8):
    panel = build_time_series_panel(title, description, *queries, width=width)
    return panel.line_interpolation(common_models.LineInterpolation.STEP_BEFORE).fill_opacity(15).min(0)


def build_event_panel(title, description, query, **options):
    """Return stacked bars, for events that most steps do not have."""
    panel = build_time_series_panel(title, description, query, **options).no_value("None in this time range")
    panel.stacking(common.StackingConfig().mode(common_models.StackingMode.NORMAL))
    return panel.draw_style(common_models.GraphDrawStyle.BARS).fill_opacity(70).min(0)


def build_table_panel(title, description, sql, *, empty_text, width=24, height=8, overrides=None):
    """`empty_text` is shown if there is no row. Columns without a `custom.width` share the remaining width."""
    panel = _configure_panel(table.Panel(), title, description, [SqlQuery(sql, "table")], width, height)
    cell_style = {"custom.minWidth": _MIN_COLUMN_WIDTH, "noValue": ""}  # or empty cells would take `empty_text`
    panel.no_value(empty_text).override_by_regexp(".*", _build_properties(cell_style))
    return _apply_overrides(panel, overrides or {})


def apply_query_style(panel, ref_id, style):
    return panel.override_by_query(ref_id, _build_properties(style))


def _configure_panel(panel, title, description, queries, width, height):
    panel.title(title).description(description).datasource(queries[0].data_source).span(width).height(height)
    for ref_id, query in zip("ABCDEF", queries, strict=False):
        panel.with_target(query.ref_id(ref_id))
    return panel


def _build_legend(placement):
    return common.VizLegendOptions().show_legend(True).placement(placement)


def _apply_overrides(panel, overrides):
    for field_name, style in overrides.items():
        panel.override_by_name(field_name, _build_properties(style))
    return panel


def _build_properties(style):
    return [dashboard_models.DynamicConfigValue(key, value) for key, value in style.items()]
