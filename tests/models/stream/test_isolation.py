"""A fault in one model or corpus suspends it, and changes no other's results."""

import json
from dataclasses import replace

import pytest

import driftwire
from driftwire.models.concepts.corpus_monitor import CorpusMonitor
from driftwire.models.concepts.incidents.evaluator import CandidateEvaluator
from driftwire.models.concepts.spec import CONCEPT_MONITOR
from driftwire.models.incidents.rows import Incident
from driftwire.models.margins import monitor as margin_monitor
from driftwire.models.margins import output_collection, registry, warmup
from driftwire.models.margins.incidents import margin_incident
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.stream import isolation
from driftwire.models.stream.row_checks import check_rows
from tests.agents.toy_monitor import UntaggedMonitor, UntaggedOptions, UntaggedWindow
from tests.models.stream.feeding import ShardRunner, make_command
from tests.models.stream.test_key_transfer import generate_records
from tests.streams import START, generate_mixed_stream

RECORDS = generate_mixed_stream(0, 2500)
END = START + 60 * 2520
USER_TEXT = "a user's text"


def inject_fault(monkeypatch, owner, name, is_faulty):
    original = getattr(owner, name)

    def raise_if_faulty(*arguments):
        if is_faulty(*arguments):
            raise ValueError(USER_TEXT)
        return original(*arguments)

    monkeypatch.setattr(owner, name, raise_if_faulty)


def inject_detector_fault(monkeypatch, model="model-1"):
    inject_fault(monkeypatch, margin_incident, "open_incident", lambda context: context.metadata.model == model)


def inject_refused_window(monkeypatch):
    original = output_collection.build_window_rows

    def build_rows(*arguments):
        return [row._replace(records=2**63) if row.model == "model-1" else row for row in original(*arguments)]

    monkeypatch.setattr(output_collection, "build_window_rows", build_rows)


FAULTS = {
    "detector": ("model-1", inject_detector_fault),
    "label detector": ("tagger-b", lambda patch: inject_detector_fault(patch, "tagger-b")),
    "refused window": ("model-1", inject_refused_window),
    "registration": (
        "model-1",
        lambda patch: inject_fault(patch, registry.Registry, "add_model", lambda _, name, time: name == "model-1"),
    ),
    "conversion": (
        "model-1",
        lambda patch: inject_fault(
            patch, margin_monitor, "convert_batch", lambda batch: "model-1" in batch["model"].to_pylist()
        ),
    ),
    "model status": (
        "model-1",
        lambda patch: inject_fault(
            patch, registry, "build_status_rows", lambda _, all, slots: "model-1" in [all[s].model for s in slots]
        ),
    ),
    "evaluator": (
        "corpus-0",
        lambda patch: inject_fault(
            patch, CandidateEvaluator, "evaluate_signal", lambda self, *_: self._builder._corpus_name == "corpus-0"
        ),
    ),
    "corpus status": (
        "corpus-0",
        lambda patch: inject_fault(patch, CorpusMonitor, "drain_statuses", lambda self: self._name == "corpus-0"),
    ),
}


def run_shard(spec, records, batch_length=10**9):
    runner = ShardRunner(spec)
    runner.send(records, batch_length)
    runner.collect_results()
    runner.restart()
    runner.send_tick(END + 60_000)
    return runner


def select_other_results(runner, key):
    rows, alerts = runner.collect_results()
    return (
        {identity: row for identity, row in rows.items() if key not in repr(row)},
        {identity: alert for identity, alert in alerts.items() if key not in (alert.data.model, alert.data.corpus)},
    )


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_suspends_one_key_and_is_logged_once(name, monkeypatch, caplog):
    key, inject = FAULTS[name]
    spec = CONCEPT_MONITOR if key.startswith("corpus") else MARGIN_MONITOR
    records = generate_records(0) if name == "label detector" else RECORDS
    expected = select_other_results(run_shard(spec, records), key)
    assert expected[0] and expected[1]
    inject(monkeypatch)
    incident_ids = set()
    for batch_length in (10**9, 333):
        caplog.clear()
        runner = run_shard(spec, records, batch_length)
        assert select_other_results(runner, key) == expected
        assert runner.list_feed_changes() == [("opened", key, "suspended", "warning")]
        assert caplog.text.count("Traceback") == 1 and USER_TEXT not in caplog.text and key not in caplog.text
        incident_ids.add(runner.list_alerts("feed")[0].data.incident)
    assert len(incident_ids) == 1


def test_a_monitor_without_isolation_code_is_isolated(monkeypatch):
    spec = replace(CONCEPT_MONITOR, create_monitor=lambda _: UntaggedMonitor(UntaggedOptions()))
    inject_fault(monkeypatch, UntaggedMonitor, "_check_window", lambda _, row, count: row["corpus"] == "corpus-0")
    runner = ShardRunner(spec)
    runner.send(RECORDS, 1000)
    assert [row.corpus for row in runner.outputs[0].rows if type(row) is UntaggedWindow] == ["corpus-1"] * 250
    assert runner.list_feed_changes() == [("opened", "corpus-0", "suspended", "warning")]


@pytest.mark.parametrize("remedy", ["accept", "upgrade"])
def test_a_suspended_model_resumes_from_its_state(remedy, monkeypatch):
    runner, middle = ShardRunner(MARGIN_MONITOR), START + 60 * 1200
    with monkeypatch.context() as patch:
        inject_detector_fault(patch)
        runner.send([pair for pair in RECORDS if pair[1]["timestamp"] < middle], 100)
    assert runner.count_irregular()["suspended"] > 100
    if remedy == "upgrade":
        monkeypatch.setattr(isolation, "get_release", lambda: "99.0")
    runner.restart()
    commands = [make_command(middle, "accept", model="model-1")] * (remedy == "accept")
    runner.send(commands + [pair for pair in RECORDS if pair[1]["timestamp"] >= middle])
    assert [change for change, *_ in runner.list_feed_changes()] == ["opened", "resolved"]
    assert "model-1" in [alert.subject for alert in runner.list_alerts("margin")]


def test_a_fault_in_accept_suspends_its_model(monkeypatch):
    runner, middle = ShardRunner(MARGIN_MONITOR), START + 60 * 1200
    runner.send([pair for pair in RECORDS if pair[1]["timestamp"] < middle])
    inject_fault(monkeypatch, warmup, "restart_warmup", lambda version: True)
    runner.send([make_command(middle, "accept", model="model-1")])
    assert runner.list_feed_changes() == [("opened", "model-1", "suspended", "warning")]


def test_replay_continues_past_a_fault(monkeypatch):
    inject_detector_fault(monkeypatch)
    result = driftwire.replay(predictions=[record for stream, record in RECORDS if stream == "predictions"])
    incidents = result.incidents.to_pylist()
    assert {(row["kind"], row["model"]) for row in incidents} == {
        ("margin", "model-0"),
        ("feed", "model-1"),
        ("margin", "model-2"),
    }
    assert USER_TEXT not in json.dumps(incidents, default=str)


@pytest.mark.parametrize(
    "values",
    [{"summary": None}, {"summary": "\ud800"}, {"onset": 2**62}, {"revision": 2**63}, {"explanation": {1: ...}}],
)
def test_values_that_sql_refuses_are_found(values):
    row = Incident("i", 1, "margin", "m", *[None] * 4, "info", "s", {}, "t", None, "", 0, 0, 0, *[None] * 4, False)
    check_rows([row])
    with pytest.raises((ValueError, OverflowError, TypeError)):
        check_rows([row, row._replace(**values)])
