"""Sends the demo scenario through a worker in the stack, then checks the dashboards' queries and alert delivery."""

import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from confluent_kafka import Producer

from driftwire.agents.demo.scenario import TAGS_BY_SECTION, generate_scenario
from tests.deploy.grafana import DashboardView, list_promql_queries, list_sql_queries
from tests.deploy.stack import NativeStack
from tests.end_to_end.harness import DRIFTWIRE, WorkerProcess
from tests.services.server import wait_until
from tests.streams import write_lines

# Two subjects that do not drift are renamed, to names that break a query unless it escapes them.
SPECIAL_NAMES = {"spam-filter": """it's "spam"; -- \\""", "Tennis": """Men's "Open"; -- <b>"""}
# Values of the dashboard variables.
DRIFTING_SUBJECTS = {"model": "sentiment", "version": "3", "corpus": "news", "concept": "Amazon"}
STABLE_SUBJECTS = {
    "model": SPECIAL_NAMES["spam-filter"],
    "version": "1",
    "corpus": "news",
    "concept": SPECIAL_NAMES["Tennis"],
}
IS_SILENCE = "model = 'sentiment' AND explanation ->> 'problem' = 'silence'"
# The scenario retires no tag, and has incidents of only some severities. test_queries.py checks these queries' rows.
QUERIES_WITHOUT_DATA = r"Retired tags|incidents of panel"


@pytest.fixture(scope="module")
def stack(compose_services, program, kafka, postgres, tmp_path_factory):
    """The stack starts separate servers. `kafka` and `postgres` only skip the tests if those are not installed."""
    with NativeStack(compose_services, program, tmp_path_factory.mktemp("secrets")) as stack:
        stack.start()
        yield stack


@pytest.fixture(scope="module")
def worker(stack, tmp_path_factory):
    """A worker that has processed the demo scenario, an invalid and a repeated record, and has a `feed` incident."""
    directory = tmp_path_factory.mktemp("worker")
    short_intervals = {"DRIFTWIRE_SILENCE": "3s", "DRIFTWIRE_CHECKPOINT_EVERY": "1s"}
    worker = WorkerProcess(directory, os.environ | stack.build_environment("worker") | short_intervals)
    stack.callback(worker.kill)
    worker.wait_until(lambda: stack.prometheus.run_query("driftwire_ready == 1"))

    records_by_stream = generate_renamed_scenario()
    file_options = [
        f"--{stream}={write_lines(directory / f'{stream}.jsonl', records)}"
        for stream, records in records_by_stream.items()
    ]
    external_environment = os.environ | {"DRIFTWIRE_BROKER": stack.broker}  # all that a client outside the stack has
    subprocess.run([DRIFTWIRE, "send", *file_options], env=external_environment, check=True)
    producer = Producer({"bootstrap.servers": stack.broker})
    producer.produce("driftwire.documents", b"not JSON")
    for _ in range(2):
        producer.produce("driftwire.documents", b'{"id": "twice", "corpus": "repeats", "concepts": []}')
    producer.flush()

    worker.wait_until_processed(sum(map(len, records_by_stream.values())))
    worker.wait_until(lambda: worker.get_metric("driftwire_open_incidents", kind="feed"))
    return worker


@pytest.fixture(scope="module")
def grafana_connection(stack, worker):
    with psycopg.connect(**stack.read_grafana_connection_parameters(), autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="module")
def view(grafana_connection):
    now = datetime.now(UTC)
    return DashboardView(grafana_connection, DRIFTING_SUBJECTS | {"segment": ""}, now - timedelta(days=5), now)


def generate_renamed_scenario():
    """Return the demo scenario's records by stream, with SPECIAL_NAMES substituted."""
    records_by_stream = {"documents": [], "predictions": [], "labels": []}
    for stream, record in generate_scenario(1, time.time_ns() // 1000):
        text = json.dumps(record)
        for original_name, special_name in SPECIAL_NAMES.items():
            text = text.replace(json.dumps(original_name), json.dumps(special_name))
        records_by_stream[stream].append(json.loads(text))
    return records_by_stream


def follow_link(connection, condition):
    """Return the newest incident that matches the SQL `condition`, and the view that its alert links to."""
    with connection.cursor(row_factory=psycopg.rows.dict_row) as cursor:
        incident = cursor.execute(f"SELECT * FROM incidents WHERE {condition} ORDER BY opened DESC").fetchone()
    assert incident["link"].startswith("http://localhost:3000/d/driftwire-incident?")
    return incident, DashboardView.from_link(connection, incident["link"])


def run_promql(stack, query):
    expression = query.text.replace("$__interval_ms", "900000").replace("${now}", str(time.time()))
    return stack.prometheus.run_query(re.sub(r"\$__(rate_)?interval", "15m", expression))


@pytest.mark.parametrize("query", [query for query in list_sql_queries() if query.dashboard != "incident"], ids=str)
def test_each_sql_query_returns_data(view, query):
    def fetch_populated_rows():
        rows = view.fetch_rows(query)
        is_populated = rows and all(any(row[column] is not None for row in rows) for column in rows[0])
        return rows if is_populated else None

    if re.search(QUERIES_WITHOUT_DATA, str(query)):
        view.fetch_rows(query)
        return
    # The status tables are written shortly after the other results.
    rows = wait_until(fetch_populated_rows, "a value in every column", timeout_seconds=10)
    if query.result_format == "time_series":
        times = [row["time"] for row in rows]
        assert times == sorted(times)


@pytest.mark.parametrize("query", list_promql_queries(), ids=str)
def test_each_promql_query_returns_data(stack, worker, query):
    samples = wait_until(lambda: run_promql(stack, query), query.text, timeout_seconds=15)
    assert all(sample["value"][1] != "NaN" for sample in samples)


@pytest.mark.parametrize(
    ("kind", "expected_chart"),
    [
        ("margin", "novelty"),
        ("margin", "length"),
        ("accuracy", "labelled accuracy (%)"),
        ("input", "affected records (%)"),
        ("concept", "gained: E-commerce (%)"),
    ],
)
def test_an_alert_s_link_shows_the_incident_and_a_chart_that_agrees_with_it(grafana_connection, kind, expected_chart):
    incident, view = follow_link(grafana_connection, f"kind = '{kind}'")

    assert view.start_time < incident["onset"] <= incident["opened"] < view.end_time
    assert view.fetch_column("incident: Incident", "summary") == [incident["summary"]]
    assert view.fetch_column("incident: State", "state") == ["open"]
    assert view.fetch_column("incident: History", "summary")[0] == incident["summary"]
    assert len(view.fetch_rows("incident: Examples")) == len(incident["explanation"]["examples"]) > 0
    assert expected_chart.removesuffix(" (%)") in view.fetch_column("incident: Evidence", "measure")
    chart = view.fetch_incident_charts()[expected_chart]
    before, after = chart["before"][0], chart["after"][0]
    progress = [(value - before) / (after - before) for value in chart["measured"]]
    assert 1 / 3 < progress[-1] < 1.5  # the few labels that raise an alarm overstate a fall
    if kind in ("margin", "accuracy"):  # before the onset, windows count no affected records and no rare neighbour
        assert abs(progress[0]) < 1 / 3


@pytest.mark.parametrize("title", ["Rejected records", "Late and irregular records"])
def test_the_first_increment_of_a_counter_is_drawn(stack, worker, title):
    [query] = [query for query in list_promql_queries() if query.title == title]
    samples = wait_until(lambda: run_promql(stack, query), title, timeout_seconds=15)
    assert [each["value"][1] for each in samples if each["metric"]["reason"] in ("json", "repeated")] == ["1"]


def test_a_silence_s_link_shows_the_incident(grafana_connection):
    wait_until(lambda: grafana_connection.execute(f"SELECT FROM incidents WHERE {IS_SILENCE}").rowcount, "a silence")
    incident, view = follow_link(grafana_connection, IS_SILENCE)
    assert view.fetch_column("incident: Incident", "summary") == [incident["summary"]]
    assert view.fetch_column("incident: Evidence", "measure") == ["problem", "last record"]
    assert view.fetch_incident_charts()["predictions an hour"]["measured"]


def test_the_panels_show_the_drift_in_the_scenario(view):
    changes = view.fetch_rows("concept: Neighbours gained and lost")
    sections_by_change = {"gained": "retail", "lost": "nature"}
    assert all(row["neighbour"] in TAGS_BY_SECTION[sections_by_change[row["change"]]].split(",") for row in changes)
    assert min(view.fetch_column("concept: Evidence of change (B)", "value")) >= 1
    assert view.fetch_column("overview: Top drifting concepts", "concept") == ["Amazon"]
    health_by_model = {row["model"]: row["health"] for row in view.fetch_rows("overview: Model health")}
    assert health_by_model["sentiment"] in ("critical", "silent")
    [recent_accuracy] = view.fetch_column("model: Labelled accuracy", "recent_accuracy")
    [overall_accuracy] = view.fetch_column("model: Versions", "labelled")
    assert recent_accuracy < 0.8 < 0.85 < overall_accuracy


def test_special_characters_in_variables_are_escaped(view):
    view = view.select(**STABLE_SUBJECTS, incident=STABLE_SUBJECTS["model"], chart="1")
    rows_by_query = {str(query): view.fetch_rows(query) for query in list_sql_queries()}
    assert rows_by_query["model: Margin distribution"]
    assert rows_by_query["concept: Neighbours"]
    assert not rows_by_query["concept: Neighbours gained and lost"]


@pytest.mark.parametrize("statement", ["DELETE FROM incidents", "CREATE TABLE t ()", "CREATE TEMPORARY TABLE t ()"])
def test_the_grafana_role_cannot_write(grafana_connection, statement):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        grafana_connection.execute(statement)


def test_the_grafana_role_cannot_read_the_input_key(grafana_connection):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        grafana_connection.execute("SELECT * FROM facts")


def test_passwords_are_distinct_and_persist_across_restarts(stack):
    passwords = stack.generate_passwords()
    assert len(set(passwords.values())) == len(passwords) == 4
    assert stack.generate_passwords() == passwords
    psycopg.connect(**stack.read_grafana_connection_parameters()).close()


def test_an_incident_reaches_the_webhook_and_is_resolved(stack, worker, grafana_connection):
    incident_id, summary, link = grafana_connection.execute(
        "SELECT id, summary, link FROM incidents WHERE concept = 'Amazon' AND resolved IS NULL"
    ).fetchone()

    def find_latest_alert(status):
        for alert in reversed(stack.webhook.alerts):
            if alert["labels"].get("incident") == incident_id and alert["status"] == status:
                return alert
        return None

    firing_alert = wait_until(lambda: find_latest_alert("firing"), "the firing alert")
    labels, annotations = firing_alert["labels"], firing_alert["annotations"]
    assert labels.keys() == {"alertname", "incident", "kind", "severity", "subject"}
    assert (labels["alertname"], labels["subject"]) == ("DriftwireDrift", "Amazon")
    assert (annotations["summary"], annotations["link"]) == (summary, link)
    assert link.startswith(f"http://localhost:3000/d/driftwire-incident?var-incident={incident_id}&")
    assert not find_latest_alert("resolved")

    subprocess.run([DRIFTWIRE, "accept", incident_id], env=os.environ | stack.build_environment("worker"), check=True)
    resolved_alert = wait_until(lambda: find_latest_alert("resolved"), "the resolved alert")
    assert resolved_alert["fingerprint"] == firing_alert["fingerprint"]


def test_the_demo_service_produces_records_for_the_worker(compose_services, stack, worker, tmp_path):
    initial_count = worker.get_metric("driftwire_processed_records_total")
    command = [DRIFTWIRE, *compose_services["demo"]["command"]]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | stack.build_environment("demo")) as demo:
        try:
            worker.wait_until_processed(initial_count + 40)
        finally:
            demo.terminate()


def test_the_tiles_show_that_the_worker_has_stopped(stack, worker):
    """This must be the module's last test."""
    queries = {query.title: query for query in list_promql_queries()}

    def read_tile(title):
        [sample] = run_promql(stack, queries[title])
        return float(sample["value"][1])

    worker.kill()
    wait_until(lambda: read_tile("Workers") == read_tile("Workers ready") == 0, "no workers")
    for title in ("Since the last record", "Since the last checkpoint"):
        initial_age = read_tile(title)
        assert initial_age > 0
        wait_until(lambda title=title, age=initial_age: read_tile(title) > age, f"{title} to grow")
