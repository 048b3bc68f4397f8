"""Styles of a panel's fields. A style maps Grafana's property ids to values, and `overrides` map fields to styles."""

SEVERITY_COLORS = {"critical": "red", "warning": "orange", "info": "blue"}
_STATUS_COLORS = SEVERITY_COLORS | {"silent": "orange", "healthy": "green", "resolved": "green"}

STATUS_STYLE = {
    "mappings": [{"type": "value", "options": {text: {"color": color} for text, color in _STATUS_COLORS.items()}}],
    "color": {"mode": "fixed", "fixedColor": "text"},
    "custom.cellOptions": {"type": "color-text"},
    "custom.width": 110,  # this and other widths are in pixels
}
TIME_STYLE = {"custom.width": 165, "unit": "dateTimeAsIso"}
COUNT_STYLE = {"custom.width": 105, "unit": "locale"}
SHARE_STYLE = {"custom.width": 80, "unit": "percentunit", "decimals": 0}
WRAPPED_STYLE = {"custom.wrapText": True}
HIDDEN_STYLE = {"custom.hidden": True, "custom.hideFrom.viz": True}  # Grafana 12 renamed the property
POINT_STYLE = {"custom.drawStyle": "points", "custom.pointSize": 9}


def build_dashed_style(color):
    return {"color": {"mode": "fixed", "fixedColor": color}, "custom.lineStyle": {"fill": "dash", "dash": [8, 8]}}


def build_band_overrides(lower_series, upper_series):
    """Shade the area between two series."""
    edge_style = {
        "custom.lineWidth": 0,
        "custom.showPoints": "never",
        "color": {"mode": "fixed", "fixedColor": "blue"},
    }
    fill_style = {"custom.fillBelowTo": lower_series, "custom.fillOpacity": 20}
    return {lower_series: edge_style, upper_series: edge_style | fill_style}
