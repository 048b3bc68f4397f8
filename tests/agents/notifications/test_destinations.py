"""What each service receives from Apprise's real plugins. Every HTTP request is redirected to a loopback server."""

import json
import logging
import subprocess
import sys
from http import HTTPStatus
from urllib.parse import urlsplit

import pytest
from requests.adapters import HTTPAdapter

from driftwire.agents.notifications.paging import Notification
from driftwire.agents.notifications.urls import list_urls
from driftwire.agents.settings import load_settings
from driftwire.agents.worker.group_protocol import build_protocol_name, list_differences
from driftwire.models.errors import DriftwireError
from tests.agents.command_line import run_command
from tests.agents.notifications.factories import LINK, create_destinations, make_alert
from tests.services.receivers import HttpReceiver, SmtpReceiver
from tests.services.server import HOST, find_free_port

SECRET = "s3cretT0ken"
SLACK_URL = f"https://hooks.slack.com/services/T000/B000/{SECRET}"
TEAMS_URL = (
    "https://example.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/abc123"
    f"/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig={SECRET}"
)
PAGERDUTY_URL = f"pagerduty://{SECRET}@unused"
MARKUP = "<!channel> @everyone <at>a@b.c</at> *b* [x](http://y) <b>&amp;"
OPENED = Notification("a", "opened", make_alert())
WITH_MARKUP = Notification("a", "opened", make_alert(model=MARKUP, summary=f"{MARKUP} moved."))


@pytest.fixture(autouse=True)
def receiver(monkeypatch):
    """The path of each recorded request starts with the host that the plugin named."""
    send = HTTPAdapter.send

    def send_to_receiver(adapter, request, **options):
        if not request.url.startswith(f"http://{HOST}:"):
            request.url = f"http://{receiver.address}/{urlsplit(request.url).hostname}{request.path_url}"
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_to_receiver)
    with HttpReceiver() as receiver:
        yield receiver


@pytest.fixture
def smtp():
    with SmtpReceiver() as smtp:
        yield smtp


def send_notifications(url, *notifications):
    """Return each attempt's failure."""
    return [destination.send_notification(each) for destination in create_destinations(url) for each in notifications]


def test_slack_gets_escaped_text(receiver):
    assert send_notifications(SLACK_URL, WITH_MARKUP) == [None]
    [(path, body)] = receiver.requests
    [attachment] = body["attachments"]
    escaped = "&lt;!channel&gt; @\u200beveryone &lt;at&gt;a@b.c&lt;/at&gt; *b* [x](http://y) &lt;b&gt;&amp;amp;"
    assert path == f"/hooks.slack.com/services/T000/B000/{SECRET}"
    assert body["mrkdwn"] is False
    assert attachment["title"] == f"Warning: margin incident on {escaped}"
    assert attachment["text"].splitlines() == [
        f"{escaped} moved.",
        "Began about 2026-03-01 09:00 UTC.",
        "Incident: a",
        LINK.replace("&", "&amp;"),
    ]


@pytest.mark.parametrize(
    "url", [f"{SLACK_URL}?blocks=yes", f"{SLACK_URL}?format=markdown", "https://hooks.slack.com/triggers/T0/1/abc"]
)
def test_no_slack_mode_passes_a_mention(receiver, url):
    assert send_notifications(url, WITH_MARKUP) == [None]
    text = json.dumps(receiver.requests[0].body)
    assert "moved" in text
    assert "<!" not in text
    assert "@everyone" not in text


def test_teams_gets_escaped_markdown_and_a_link(receiver):
    assert send_notifications(TEAMS_URL, WITH_MARKUP) == [None]
    [(path, body)] = receiver.requests
    card = body["attachments"][0]["content"]
    title, text = (block["text"] for block in card["body"])
    escaped = r"\<\!channel\> @everyone \<at\>a@b\.c\</at\> \*b\* \[x\]\(http://y\) \<b\>\&amp;"
    assert path.endswith(f"sig={SECRET}")
    assert "entities" not in card["msteams"]  # Teams mentions only whom this lists
    assert title == f"Warning: margin incident on {escaped}"
    assert text.startswith(f"{escaped} moved")
    assert text.endswith(f"[Open the dashboard]({LINK})")


def test_pagerduty_gets_triggers_and_a_resolve_with_one_key(receiver):
    escalated = Notification("a", "escalated", make_alert("b", 1, "critical", "m" * 200, summary="x" * 2000))
    resolved = Notification("a", "resolved", make_alert("b", 2, resolution="Recovered."))
    assert send_notifications(PAGERDUTY_URL, OPENED, escalated, resolved) == [None] * 3
    assert {request.path for request in receiver.requests} == {"/events.pagerduty.com/v2/enqueue"}
    first, second, last = (request.body for request in receiver.requests)
    assert [(each["event_action"], each["dedup_key"], each["payload"]["severity"]) for each in (first, second)] == [
        ("trigger", "a", "warning"),
        ("trigger", "a", "critical"),
    ]
    assert first["payload"]["summary"] == "Warning: margin incident on spam. It is less sure."
    assert (first["payload"]["source"], first["links"]) == ("driftwire", [{"href": LINK}])
    assert len(second["payload"]["summary"]) <= 1024
    assert last == {"routing_key": SECRET, "event_action": "resolve", "dedup_key": "a"}


def test_a_webhook_gets_the_unchanged_alert(receiver):
    assert send_notifications(f"json://{receiver.address}/hook?:team=ml", WITH_MARKUP) == [None]
    [(_, body)] = receiver.requests
    assert (body["page"], body["change"], body["team"], body["type"]) == ("a", "opened", "ml", "warning")
    assert (body["alert"]["id"], body["alert"]["data"]["model"]) == ("a-1", MARKUP)


def test_email_is_plain_text_and_a_name_adds_no_header(smtp):
    alert = make_alert(model="<b>é\r\nBcc: x@example.com =?utf-8?q?a?=", resolution="<i>Recovered.")
    url = f"mailto://{smtp.address}?from=dw@example.com&to=a@example.com"
    assert send_notifications(url, Notification("a", "resolved", alert)) == [None]
    [message] = smtp.messages
    assert message["Subject"] == "Resolved: margin incident on <b>é\\r\\nBcc: x@example.com =\u200b?utf-8?q?a?="
    assert (message["Bcc"], message.get_content_type()) == (None, "text/plain")
    assert message.get_content().splitlines() == ["<i>Recovered.", "It was: It is less sure.", "Incident: a", LINK]


def test_a_refused_address_causes_no_retry_for_the_others(smtp):
    url = f"mailto://{smtp.address}?from=dw@example.com&to=a@example.com"
    assert send_notifications(f"{url},unknown@example.com", OPENED) == [None, "it answered with SMTP status 550"]
    assert send_notifications(f"{url}&cc=unknown@example.com", OPENED) == [None]
    assert [message["To"] for message in smtp.messages] == ["a@example.com"] * 2


def test_failures_have_a_reason_and_nothing_is_logged(receiver, smtp, caplog):
    caplog.set_level(logging.DEBUG)
    logging.getLogger("mail.log").disabled = True  # the SMTP server's
    closed_address = f"{HOST}:{find_free_port()}"
    for status, url, expected in [
        (HTTPStatus.NOT_FOUND, SLACK_URL, "it answered with HTTP status 404"),
        (HTTPStatus.BAD_REQUEST, PAGERDUTY_URL, "it answered with HTTP status 400"),
        (HTTPStatus.FOUND, f"json://{receiver.address}/{SECRET}?optional=yes", "it answered with HTTP status 302"),
        (None, f"json://me:{SECRET}@{closed_address}/{SECRET}", "it refused the connection"),
        (None, f"mailto://me:{SECRET}@{closed_address}?from=a@example.com", "it refused the connection"),
        (None, f"mailtos://me:{SECRET}@{smtp.address}?from=a@example.com", "it does not offer STARTTLS"),
    ]:
        receiver.status = status
        assert send_notifications(url, OPENED) == [expected]
    assert SECRET not in caplog.text


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (SECRET, "it has no scheme"),
        (f"slak://{SECRET}", "its scheme is not an available Apprise service"),
        (f"https://example.com/{SECRET}", "it is no known service's webhook; for your own, write jsons://"),
        (f"json://me:{SECRET}@{HOST}:port", "its host or port is malformed"),
        (f"slack://T000/{SECRET}", "An invalid Slack Token was specified"),
        (f"pagerduty://{SECRET}", "An invalid Pager Duty Routing Key"),
        (f"{PAGERDUTY_URL}?region={SECRET}", "The PagerDuty region specified is invalid"),
        (f"mailto://me:{SECRET}@{HOST}?from=a@example.com&to=b@example.com,{SECRET}", "one of its recipients is not"),
    ],
)
def test_an_invalid_url_is_refused_by_position(url, cause):
    with pytest.raises(DriftwireError, match=f"^URL 2 in DRIFTWIRE_NOTIFY is wrong: .*{cause}") as error:
        create_destinations(f"json://{HOST} {url}")
    assert SECRET not in str(error.value)


def test_urls_are_split_at_spaces_and_at_commas_before_a_scheme():
    expected = ["mailto://h?to=a@b.c,d@e.f", "json://h/1", "json://h/2"]
    for value in (",".join(expected), f" {', '.join(expected)},\n", ";".join(expected), expected):
        assert list_urls(load_settings({}, {"notify": value})) == expected
    assert len(create_destinations(f"json://{HOST}/1 json://{HOST}/1")) == 1


def test_workers_must_share_their_urls_in_any_order():
    def build_name(urls):
        return build_protocol_name(load_settings({"DRIFTWIRE_NOTIFY": urls}))

    assert build_name("json://a json://b") == build_name("json://b,json://a")
    assert list_differences(build_name("json://a"), build_name("")) == ["DRIFTWIRE_NOTIFY"]


def test_doctor_sends_a_test_only_on_request_and_resolves_it_in_pagerduty(receiver, tmp_path, monkeypatch):
    closed_address = f"{HOST}:{find_free_port()}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DRIFTWIRE_BROKER", closed_address)
    monkeypatch.setenv("DRIFTWIRE_NOTIFY", f"{PAGERDUTY_URL} json://{closed_address}/{SECRET}")
    assert "URL 1 (pagerduty) is valid" in run_command("doctor").out
    assert receiver.requests == []

    result = run_command("doctor", "--notify")
    assert "URL 1 (pagerduty) accepted a test notification" in result.out
    assert "URL 2 (json) failed the test, because it refused the connection" in result.out
    assert SECRET not in result.out + result.err
    trigger, resolve = (request.body for request in receiver.requests)
    assert (trigger["event_action"], resolve["event_action"]) == ("trigger", "resolve")
    assert trigger["dedup_key"] == resolve["dedup_key"]


def test_the_worker_and_doctor_do_not_import_apprise():
    code = "import sys, driftwire.agents.worker.main, driftwire.agents.doctor; sys.exit('apprise' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)
