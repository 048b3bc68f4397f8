"""Multi-label scores, which are monitored per label, and list-valued labels."""

import csv
import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, softmax

import driftwire
from driftwire.models.errors import DriftwireError
from driftwire.models.margins.rows import LabelWindow, MarginWindow
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import MINUTE
from tests.models.margins.streams import create_batch, create_monitor, list_openings, list_transitions

CHANGE_INDEX = 2000


def generate_logits(rng, count, rates):
    is_present = rng.random((count, len(rates))) < rates
    return rng.normal(np.where(is_present, 3.0, -5.0), 1)


def get_names(logits):
    return [f"tag{index:02}" for index in range(logits.shape[1])]


def create_score_batch(logits, **columns):
    names = get_names(logits)
    return create_batch(
        np.ones(len(logits)),
        predicted=np.array(names)[logits.argmax(axis=1)],
        score_names=[names] * len(logits),
        score_values=expit(logits).tolist(),
        time_step=MINUTE,
        **columns,
    )


def create_records(scores, field="probabilities"):
    return [{"id": i, "timestamp": 1_767_225_600 + 60 * i, "model": "m", field: row} for i, row in enumerate(scores)]


def generate_change(rng, label_count=4, changed_indices=(1,)):
    """The changed labels rise from 2% to 30% for 1,000 predictions."""
    rates = np.linspace(0.05, 0.3, label_count)
    rates[list(changed_indices)] = 0.02
    changed = np.where(rates == 0.02, 0.3, rates)
    phases = [(CHANGE_INDEX, rates), (1000, changed), (1500, rates)]
    return np.concat([generate_logits(rng, *phase) for phase in phases])


def query_database(result, directory, query):
    result.save(directory)
    with closing(sqlite3.connect(directory / "driftwire.db")) as connection:
        return connection.execute(query).fetchall()


def test_each_label_has_windows_and_the_report_charts_the_one_that_moved(tmp_path):
    logits = generate_change(np.random.default_rng(0))
    scores = [dict(zip(get_names(logits), row, strict=True)) for row in expit(logits).tolist()]
    query = "SELECT share, mean, predicted_mean FROM label_windows WHERE label = 'tag01' ORDER BY number"
    rows = query_database(driftwire.replay(predictions=create_records(scores)), tmp_path, query)
    expected = [
        (np.mean(part > 0), np.abs(part).mean(), part[part > 0].mean()) for part in logits[:, 1].reshape(-1, 250)
    ]
    # A few rows sum to one by chance. Their top label still counts, with its margin over the runner-up.
    assert [row[0] for row in rows] == [row[0] for row in expected]
    result = driftwire.replay(predictions=create_records(scores), score_kind="multi-label")  # it keeps every score
    assert np.allclose(query_database(result, tmp_path / "exact", query), expected, rtol=1e-5)
    assert "The label tag01" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("label_count", "changed_indices"), [(2, [0]), (6, [1, 4]), (40, [17])])
def test_one_change_is_one_incident_that_names_its_labels(label_count, changed_indices):
    logits = generate_change(np.random.default_rng(1), label_count, changed_indices)
    results = create_monitor().observe(create_score_batch(logits))
    [(_, opened_index), (change, resolved_index)] = list_transitions(results)
    assert CHANGE_INDEX <= opened_index <= CHANGE_INDEX + 100
    assert (change, resolved_index > 3000) == ("resolved", True)
    latest = [finding for finding in results.findings if int(finding.trigger_id) < 3000][-1]
    expected_names = [f"tag{index:02}" for index in changed_indices]
    assert latest.severity != "info"
    assert sorted(label["name"] for label in latest.explanation["moved_labels"]) == expected_names
    assert all(f"predicts {name} more often" in latest.summary for name in expected_names)


@pytest.mark.parametrize("is_only_where_present", [False, True])
def test_a_fall_in_one_labels_confidence_pages(is_only_where_present):
    logits = generate_logits(np.random.default_rng(2), 2500, [0.3, 0.2, 0.2, 0.1])
    logits[logits < 0] -= 4
    changed = logits[CHANGE_INDEX:, 2]
    changed[(changed > 0) | (not is_only_where_present)] *= 0.3
    [opening] = list_openings(create_monitor().observe(create_score_batch(logits)))
    assert CHANGE_INDEX <= int(opening.trigger_id) <= CHANGE_INDEX + 100
    assert opening.severity == "critical"
    assert "less sure" in opening.summary
    assert "tag02" in opening.summary


def test_all_labels_share_one_false_alarm_budget():
    logits = generate_logits(np.random.default_rng(3), 40_000, np.linspace(0.01, 0.3, 20))
    assert len(list_openings(create_monitor("5000").observe(create_score_batch(logits)))) <= 12


def test_results_do_not_depend_on_batch_boundaries_or_snapshots():
    batch = create_score_batch(generate_change(np.random.default_rng(4), 4, [1, 2]))
    expected, monitor, findings, rows = create_monitor().observe(batch), create_monitor(), [], []
    for start, end in zip([0, 7, 20, *range(333, 4500, 333)], [7, 20, *range(333, 4500, 333), 4500], strict=True):
        results = monitor.observe(batch[start:end])
        findings += results.findings
        rows += results.rows
        state, monitor = unpack_state(pack_state(monitor.snapshot())), create_monitor()
        monitor.restore(state)
    assert findings == expected.findings
    for row_type in (MarginWindow, LabelWindow):
        assert [row for row in rows if type(row) is row_type] == [row for row in expected.rows if type(row) is row_type]


def test_a_reference_gives_every_label_its_baseline():
    logits = generate_change(np.random.default_rng(5))
    monitor = create_monitor(reference=create_score_batch(logits[:CHANGE_INDEX]))
    [opening] = list_openings(monitor.observe(create_score_batch(logits[CHANGE_INDEX:][:100], first_id=CHANGE_INDEX)))
    assert "tag01" in opening.summary


def test_accept_refits_the_labels_that_moved():
    batch, monitor = create_score_batch(generate_change(np.random.default_rng(6))), create_monitor()
    [opening] = list_openings(monitor.observe(batch[:2300]))
    monitor.accept(opening.subject)
    assert monitor.observe(batch[2300:3000]).findings == []
    assert "predicts tag01 less often" in list_openings(monitor.observe(batch[3000:]))[0].summary


def test_eviction_resolves_the_incident_and_frees_the_labels():
    logits, monitor = generate_change(np.random.default_rng(7)), create_monitor(retire_after="1h")
    monitor.observe(create_score_batch(logits[:2300], version="1"))
    results = monitor.observe(create_score_batch(logits[:1000], version="2", first_id=2300))
    old_findings = [finding for finding in results.findings if finding.subject.version == "1"]
    assert [finding.summary for finding in old_findings] == ["Model m (version 1) is no longer in use."]
    assert len(monitor.snapshot()["label_groups"]["registry"]["free_version_slots"]) == 2 * 4


def test_labels_past_the_limit_are_counted():
    logits = generate_logits(np.random.default_rng(8), 50, np.full(101, 0.2))
    assert (
        create_monitor().observe(create_score_batch(logits)).counts["too_many_labels"] == 49
    )  # all but the one that decides


def test_scores_without_names_are_refused():
    with pytest.raises(DriftwireError, match="differ in length in row 0"):
        create_monitor().observe(create_batch([1.0], score_names=[["a"]], score_values=[[0.5, 0.7]]))


@pytest.mark.parametrize("form", ["map", "list", "objects", "table", "logits", "rare"])
def test_replay_names_the_label_in_each_form_of_scores(form):
    rng = np.random.default_rng(9)
    logits = generate_change(rng)[:2200]
    if form == "rare":  # no sum exceeds one in the warm-up
        logits[:, [0, 2, 3]] = rng.normal(-7, 1, (2200, 3))
    names, rows = get_names(logits), expit(logits).tolist()
    records, settings = create_records([dict(zip(names, row, strict=True)) for row in rows]), {}
    if form == "list":
        records, settings = create_records(rows), {"classes": names}
    elif form == "objects":
        records = create_records([[{"label": n, "score": s} for n, s in zip(names, row, strict=True)] for row in rows])
    elif form == "table":
        records = pa.Table.from_pylist(records)
    elif form == "logits":
        records, settings = create_records(logits.tolist(), "logits"), {"classes": names, "score_kind": "multi-label"}
    [incident] = driftwire.replay(predictions=records, **settings).incidents.to_pylist()
    assert "predicts tag01 more often" in incident["summary"]


@pytest.mark.parametrize("form", ["top-k", "sorted top-k", "rounded", "outlier", "setting"])
def test_other_scores_keep_the_margin_of_the_top_two(form, tmp_path):
    logits = np.random.default_rng(10).normal(0, 1, (250, 6))
    scores = {"rounded": softmax(logits, axis=1).round(2), "setting": expit(logits)}.get(form, softmax(logits, axis=1))
    if form == "outlier":
        scores[0] = 0.9
    rows = scores.tolist()
    if form == "top-k":
        rows = [{str(index): row[index] for index in np.argsort(row)[-2:]} for row in rows]
    elif form == "sorted top-k":
        rows = [sorted(row, reverse=True)[:2] for row in rows]
    result = driftwire.replay(
        predictions=create_records(rows), score_kind="multi-class" if form == "setting" else "auto"
    )
    runner_up, top = np.sort(scores)[:, -2:].T
    assert query_database(result, tmp_path, "SELECT mean FROM margin_windows") == [
        (pytest.approx(np.log(top / runner_up).mean()),)
    ]


@pytest.mark.parametrize("form", ["inline", "records", "indicators", "table", "csv"])
def test_list_valued_labels_give_accuracy(form, tmp_path):
    rng = np.random.default_rng(11)
    logits = generate_logits(rng, 1500, [0.3, 0.3, 0.2])
    is_correct = rng.random(1500) < np.where(np.arange(1500) < 1000, 0.9, 0.5)
    truths = logits > 0
    truths[~is_correct, 1] ^= True
    names = np.array(get_names(logits))
    labels = truths.astype(int).tolist() if form == "indicators" else [names[row].tolist()[::-1] for row in truths]
    predictions, label_records = create_records(expit(logits).tolist()), create_records(labels, "label")
    inputs = {"predictions": predictions, "labels": label_records}
    if form == "inline":
        inputs = {"predictions": [a | b for a, b in zip(predictions, label_records, strict=True)]}
    elif form == "table":
        inputs = {name: pa.Table.from_pylist(records) for name, records in inputs.items()}
    elif form == "csv":
        inputs["labels"] = tmp_path / "labels.csv"
        with inputs["labels"].open("w") as file:
            csv.writer(file).writerows([label_records[0], *map(dict.values, label_records)])
    result = driftwire.replay(**inputs, classes=names.tolist(), score_kind="multi-label")
    assert (result.incidents["kind"].to_pylist(), len(result.rejected)) == (["accuracy"], 0)
    assert query_database(result, tmp_path / "out", "SELECT labelled, correct FROM models") == [
        (1500, is_correct.sum())
    ]
