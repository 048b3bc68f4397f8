"""A monitor that is only registered gets its settings, incidents, rows and report, from `replay` and from a worker."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa

from driftwire.agents.registry import register_monitor
from driftwire.models.margins.rows import MODELS
from tests.agents import toy_monitor
from tests.compatibility.results import read_json_lines, read_tables
from tests.end_to_end import harness
from tests.streams import START, write_input_files

CORPUS = "<news>"
DOCUMENTS = [
    ("documents", {"id": index, "timestamp": START + index, "corpus": CORPUS, "concepts": ["Tea"] * is_tagged})
    for index, is_tagged in enumerate([True] * 27 + [False] * 23 + [True] * 10)
]
UNTAGGED_COUNTS = [0, 0, 3, 10, 10, 0]


@pytest.fixture
def executable(tmp_path):
    """`driftwire`, with the toy monitor registered."""
    path = tmp_path / "driftwire-with-toy"
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -P "{toy_monitor.__file__}" "$@"\n')
    path.chmod(0o755)
    return path


def summarize_alerts(alerts):
    return [(alert["type"].rpartition(".")[2], alert["data"]["kind"], alert["data"]["trigger_id"]) for alert in alerts]


def test_replay_gives_its_incidents_rows_and_report(executable, tmp_path):
    (tmp_path / "driftwire.toml").write_text("max_untagged = 2")
    command = [executable, "replay", *write_input_files(tmp_path, DOCUMENTS), "--out", "results", "--json"]
    summary = json.loads(subprocess.check_output(command, cwd=tmp_path))
    results = Path(tmp_path, "results")

    assert (summary["records"], summary["incidents"]) == (60, 1)
    alerts = read_json_lines(results / "alerts.jsonl")
    assert summarize_alerts(alerts) == [("opened", "untagged", "29"), ("resolved", "untagged", "59")]
    tables = read_tables(results / "driftwire.db")
    assert [row["untagged"] for row in tables["untagged_windows"].values()] == UNTAGGED_COUNTS
    assert [row["documents"] for row in tables["concepts"].values()] == [37]
    report = (results / "report.html").read_text()
    assert "3 documents of &lt;news&gt; have no tags." in report
    assert "untagged_windows" in report
    assert CORPUS not in report


def test_a_worker_runs_it_across_a_restart(executable, kafka, database, tmp_path, monkeypatch):
    monkeypatch.setattr(harness, "DRIFTWIRE", str(executable))
    kafka.start()
    with harness.Deployment(kafka.address, database, tmp_path, partitions=1) as deployment:
        deployment.needs_subprocesses = True
        worker = deployment.start_worker().wait_until_ready()
        deployment.produce_records(DOCUMENTS[:45])
        worker.wait_until(lambda: worker.get_metric("driftwire_processed_records_total", lane="untagged") == 45)
        assert worker.get_metric("driftwire_open_incidents", kind="untagged") == 1
        assert worker.stop() == 0

        worker = deployment.start_worker()
        deployment.produce_records(DOCUMENTS[45:])
        worker.wait_until(lambda: worker.get_metric("driftwire_alerts_total", kind="untagged", change="resolved"))
        assert worker.get_metric("driftwire_processed_records_total", lane="untagged") == 15
        alerts = deployment.read_alerts()
    assert summarize_alerts(alerts) == [("opened", "untagged", "39"), ("resolved", "untagged", "59")]
    engine = sa.create_engine(database.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with engine.connect() as connection:
        stored_counts = connection.scalars(sa.text("SELECT untagged FROM untagged_windows ORDER BY number")).all()
    assert stored_counts == UNTAGGED_COUNTS


@pytest.mark.parametrize("duplicate", [{"name": "margins"}, {"incident_kinds": ("feed",)}, {"tables": (MODELS,)}])
def test_a_name_that_is_in_use_is_refused(duplicate):
    with pytest.raises(ValueError, match="already registered"):
        register_monitor(replace(toy_monitor.UNTAGGED_MONITOR, **duplicate))
