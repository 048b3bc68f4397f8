"""Static checks of the dashboards. test_stack.py and test_queries.py run their queries."""

import json
import re
import subprocess
import sys

import pytest
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from tests.deploy.files import ROOT, load_yaml
from tests.deploy.grafana import DASHBOARDS, list_annotations, list_query_variables, list_sql_queries

GRID_COLUMNS = 24  # fixed by Grafana
MIN_DASHBOARD_WIDTH = 1100  # pixels: a laptop's screen, less Grafana's menu
MIN_FLEXIBLE_WIDTH = 100
FIRST_SCREEN_ROWS = 14

parametrize_dashboards = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def list_panels(dashboard, panel_type):
    return [panel for panel in dashboard["panels"] if panel["type"] == panel_type]


def list_overrides(panel, property_id):
    overrides = panel["fieldConfig"].get("overrides", [])
    return [item for override in overrides for item in override["properties"] if item["id"] == property_id]


def test_the_committed_json_equals_the_generated_json(tmp_path):
    subprocess.run([sys.executable, "-m", "deploy.dashboards", tmp_path], cwd=ROOT, check=True)
    assert {path.stem: json.loads(path.read_text()) for path in tmp_path.iterdir()} == DASHBOARDS


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # older Grafana versions read only the classic schema
@parametrize_dashboards
def test_the_panels_round_trip_through_the_sdk_models(dashboard):
    from grafana_foundation_sdk.cog.plugins import register_default_plugins
    from grafana_foundation_sdk.models.dashboard import Dashboard

    register_default_plugins()
    round_tripped = json.loads(json.dumps(Dashboard.from_json(dashboard), cls=JSONEncoder))
    for key in ("uid", "panels", "templating"):
        assert round_tripped[key] == dashboard[key]


@parametrize_dashboards
def test_every_data_source_is_provisioned(dashboard):
    sources = load_yaml("grafana/datasources.yml")["datasources"]
    provisioned = [{"type": source["type"], "uid": source["uid"]} for source in sources]
    for element in [*dashboard["panels"], *list_annotations(dashboard), *list_query_variables(dashboard)]:
        assert element["datasource"] in provisioned


@parametrize_dashboards
def test_the_panels_fill_the_grid_without_overlap(dashboard):
    cells = [
        (position["x"] + x_offset, position["y"] + y_offset)
        for position in (panel["gridPos"] for panel in dashboard["panels"])
        for x_offset in range(position["w"])
        for y_offset in range(position["h"])
    ]
    row_count = len(cells) // GRID_COLUMNS
    assert sorted(cells) == [(x, y) for x in range(GRID_COLUMNS) for y in range(row_count)]


def test_every_variable_in_sql_is_quoted():
    for query in list_sql_queries():
        assert not re.search(r"\$(?!__)", re.sub(r"\$\$\$\{\w+:regex\}\.\$\$", "", query.text)), query


@parametrize_dashboards
def test_a_tile_is_current_and_has_a_text_for_no_value(dashboard):
    for panel in list_panels(dashboard, "stat"):
        assert panel["fieldConfig"]["defaults"]["noValue"]
        assert all(target["instant"] and not target["range"] for target in panel["targets"] if "expr" in target)


@parametrize_dashboards
def test_a_table_s_columns_fit_in_its_panel(dashboard):
    for panel in list_panels(dashboard, "table"):
        widths = [item["value"] for item in list_overrides(panel, "custom.width")]
        assert sum(widths) + MIN_FLEXIBLE_WIDTH <= MIN_DASHBOARD_WIDTH * panel["gridPos"]["w"] / GRID_COLUMNS
        assert list_overrides(panel, "custom.minWidth") and panel["fieldConfig"]["defaults"]["noValue"]
        # Links take a cell's formatted value, and a model's version may be empty.
        assert [item["value"] for item in list_overrides(panel, "noValue")] == [""]


@parametrize_dashboards
def test_links_name_existing_variables_and_encode_their_values(dashboard):
    links = [link for panel in dashboard["panels"] for item in list_overrides(panel, "links") for link in item["value"]]
    for link in links:
        assert all(value.endswith(":percentencode}") for value in re.findall(r"var-\w+=([^&]*)", link["url"]))
        if match := re.match(r"/d/driftwire-(\w+)\?", link["url"]):
            variables = {variable["name"] for variable in DASHBOARDS[match[1]]["templating"]["list"]}
            assert set(re.findall(r"var-(\w+)", link["url"])) <= variables


@parametrize_dashboards
def test_navigation_keeps_event_time_and_each_annotation_shades_one_panel(dashboard):
    for link in dashboard["links"]:
        assert link["keepTime"] == ("Pipeline" not in (link["title"], dashboard["title"]))
        assert "placement" not in link
    assert all(len(annotation["filter"]["ids"]) == 1 for annotation in list_annotations(dashboard))


@pytest.mark.parametrize(
    ("name", "expected_titles"),
    [
        ("incident", {"Incident", "State", "Evidence", "Examples"}),
        # Alerts of release 0.1.0 link to these.
        ("model", {"Incidents"}),
        ("concept", {"Incidents"}),
        ("overview", {"Open incidents"}),
        ("pipeline", {"Feed incidents"}),
    ],
)
def test_the_first_screen_of_a_linked_dashboard_has_the_incident(name, expected_titles):
    tables = list_panels(DASHBOARDS[name], "table")
    assert expected_titles <= {panel["title"] for panel in tables if panel["gridPos"]["y"] < FIRST_SCREEN_ROWS}
