"""The real Alertmanager, with the deployed template, posts to a loopback server in Slack's place."""

import json
import urllib.request
from datetime import UTC, datetime

from tests.deploy.files import DEPLOY_DIRECTORY, load_yaml
from tests.services.prometheus import Alertmanager
from tests.services.receivers import HttpReceiver
from tests.services.server import open_url, wait_until

INCIDENT_ALERT = {
    "labels": {
        "alertname": "DriftwireDrift",
        "incident": "margin-1",
        "kind": "margin",
        "severity": "critical",
        "subject": "<!channel>",
    },
    "annotations": {"summary": "@everyone & <b> moved.", "link": "http://grafana.example/d?a=1&b=2"},
}
PIPELINE_ALERT = {
    "labels": {"alertname": "DriftwireSilence", "severity": "warning"},
    "annotations": {"summary": "Nothing arrives.", "link": "http://grafana.example/p"},
}


def post_alert(alertmanager, slack, alert):
    """Return the title and the text of the message that `alert` causes."""
    slack.requests.clear()
    url, headers = f"http://{alertmanager.address}/api/v2/alerts", {"Content-Type": "application/json"}
    open_url(urllib.request.Request(url, json.dumps([alert]).encode(), headers)).close()
    [request] = wait_until(lambda: slack.requests, alertmanager.read_log_tail)
    assert "<" not in json.dumps(request.body)
    [attachment] = request.body["attachments"]
    return attachment["title"], attachment["text"]


def test_a_plain_slack_receiver_posts_the_escaped_summary_and_the_link(program):
    configuration = load_yaml("alertmanager/alertmanager.yml")
    configuration["templates"] = [str(DEPLOY_DIRECTORY / "alertmanager" / name) for name in configuration["templates"]]
    configuration["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    text = " on &lt;!channel&gt;: @\u200beveryone &amp; &lt;b&gt; moved. (margin-1)\nhttp://grafana.example/d?a=1&amp;b=2\n"
    with HttpReceiver() as slack:
        configuration["receivers"][0]["slack_configs"] = [{"api_url": f"http://{slack.address}", "send_resolved": True}]
        with Alertmanager(program("prometheus-alertmanager"), configuration) as alertmanager:
            firing = post_alert(alertmanager, slack, INCIDENT_ALERT)
            resolved = post_alert(alertmanager, slack, INCIDENT_ALERT | {"endsAt": datetime.now(UTC).isoformat()})
            pipeline = post_alert(alertmanager, slack, PIPELINE_ALERT)
    assert firing == ("DriftwireDrift (margin): 1 firing", f"Critical{text}")
    assert resolved == ("DriftwireDrift (margin): 1 resolved", f"Resolved{text}")
    assert pipeline == ("DriftwireSilence: 1 firing", "Warning: Nothing arrives.\nhttp://grafana.example/p\n")
