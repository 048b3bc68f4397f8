"""Static checks of the alerting rules. test_stack.py runs them against a worker."""

import re
import subprocess

import pytest

from tests.deploy.files import DEPLOY_DIRECTORY, ROOT, load_yaml
from tests.deploy.grafana import DASHBOARDS

RULES = [rule for group in load_yaml("prometheus/rules.yml")["groups"] for rule in group["rules"]]
ANNOTATIONS_BY_ALERT = {rule["alert"]: rule["annotations"] for rule in RULES if "alert" in rule}
EXPECTED_PANEL_TITLES = {
    "DriftwireTooManyIncidents": "Open incidents",
    "DriftwireSilence": "Records read",
    "DriftwireLag": "Lag",
    "DriftwireNoWorker": "Workers ready",
    "DriftwireWorkerDown": "Workers not ready",
    "DriftwireWorkerNotReady": "Workers not ready",
}


@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules rules.test.yml"])
def test_promtool_passes(program, command):
    subprocess.run([program("promtool"), *command.split()], cwd=DEPLOY_DIRECTORY / "prometheus", check=True)


@pytest.mark.parametrize("alert_name", ANNOTATIONS_BY_ALERT)
def test_an_alert_has_a_runbook_entry_and_firing_and_non_firing_cases(alert_name):
    runbook_path, _, anchor = ANNOTATIONS_BY_ALERT[alert_name]["runbook"].partition("#")
    assert anchor == alert_name.lower()
    assert f"\n## {alert_name}\n" in (ROOT / runbook_path).read_text()
    cases = [case for test in load_yaml("prometheus/rules.test.yml")["tests"] for case in test["alert_rule_test"]]
    assert {"exp_alerts" in case for case in cases if case["alertname"] == alert_name} == {True, False}


def test_alerts_link_to_the_expected_panels():
    linked_titles = {}
    for alert_name, annotations in ANNOTATIONS_BY_ALERT.items():
        if match := re.search(r"/d/driftwire-(?P<dashboard>\w+)\?viewPanel=(?P<panel_id>\d+)", annotations["link"]):
            panels = DASHBOARDS[match["dashboard"]]["panels"]
            [title] = [panel["title"] for panel in panels if panel["id"] == int(match["panel_id"])]
            linked_titles[alert_name] = title
    assert linked_titles == EXPECTED_PANEL_TITLES
