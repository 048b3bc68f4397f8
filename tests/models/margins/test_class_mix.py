"""Predictions that have only a class, and changes in the share of one class."""

import sqlite3
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

import driftwire
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import MINUTE
from tests.models.margins.streams import create_batch, create_monitor, list_openings, list_transitions

CHANGE_INDEX = 3000


def generate_classes(rng, shares, count):
    return np.char.add("c", rng.choice(len(shares), count, p=shares).astype(str))


def set_share(shares, code, share):
    changed = np.array(shares) * (1 - share) / (1 - shares[code])
    changed[code] = share
    return changed


def create_class_batch(predicted, **columns):
    return create_batch(np.full(len(predicted), np.nan), predicted=predicted, time_step=MINUTE, **columns)


def find_first_page(results):
    return next(finding for finding in results.findings if finding.severity != "info")


@pytest.mark.parametrize(
    ("class_count", "before", "after", "max_delay", "expected_text"),
    [
        (4, 0.05, 0.4, 100, "predicts c2 more often"),
        (3, 0.4, 0.05, 100, "predicts c2 less often"),
        (20, 0.02, 0.2, 150, "predicts c2 more often"),
        (40, 0.3, 0.0, 100, "predicts c2 less often"),
        (100, 0.01, 0.3, 100, "c2"),
        (100, 0.002, 0.08, 400, "c2"),
    ],
)
def test_a_class_that_moves_pages_by_name_and_resolves(class_count, before, after, max_delay, expected_text):
    rng, shares = np.random.default_rng(1), set_share(np.full(class_count, 1 / class_count), 2, before)
    phases = [(shares, CHANGE_INDEX), (set_share(shares, 2, after), 3000), (shares, 2000)]
    results = create_monitor().observe(create_class_batch(np.concat([generate_classes(rng, *p) for p in phases])))
    page = find_first_page(results)
    assert CHANGE_INDEX <= int(page.trigger_id) <= CHANGE_INDEX + max_delay
    assert expected_text in page.summary
    assert (page.explanation["moved_class"], page.explanation["signals"]) == ("c2", [])
    [(_, _), (change, index)] = list_transitions(results)
    assert (change, index > 6000) == ("resolved", True)


def test_a_move_between_classes_whose_codes_share_their_low_bits_pages():
    rng, shares = np.random.default_rng(2), np.r_[0.3, np.full(15, 0.65 / 15), 0.05]
    first_classes = [f"c{code}" for code in range(17)]
    swapped = np.r_[shares[16], shares[1:16], shares[0]]
    predicted = np.r_[first_classes, generate_classes(rng, shares, 2983), generate_classes(rng, swapped, 500)]
    page = find_first_page(create_monitor().observe(create_class_batch(predicted)))
    assert CHANGE_INDEX <= int(page.trigger_id) <= CHANGE_INDEX + 100
    assert page.explanation["moved_class"] in ("c0", "c16")


def generate_free_text(rng):
    """A tenth of the classes are unique spellings. From CHANGE_INDEX, 30% are a class that has no code."""
    predicted = generate_classes(rng, [0.5, 0.3, 0.2], 4000).astype(object)
    is_unique = rng.random(4000) < 0.1
    predicted[is_unique] = [f"answer {index}" for index in np.flatnonzero(is_unique)]
    predicted[(np.arange(4000) >= CHANGE_INDEX) & (rng.random(4000) < 0.3)] = "refusal"
    return create_class_batch(predicted)


def test_a_class_past_the_limit_is_named():
    results = create_monitor().observe(generate_free_text(np.random.default_rng(3)))
    page = find_first_page(results)
    assert CHANGE_INDEX <= int(page.trigger_id) <= CHANGE_INDEX + 100
    assert "refusal" in page.summary
    assert len(list_openings(results)) == 1


def test_results_do_not_depend_on_batch_boundaries_or_snapshots():
    batch = generate_free_text(np.random.default_rng(4))
    expected, monitor, findings, rows = create_monitor().observe(batch), create_monitor(), [], []
    for start in range(0, len(batch), 377):
        results = monitor.observe(batch.slice(start, 377))
        findings += results.findings
        rows += results.rows
        state, monitor = unpack_state(pack_state(monitor.snapshot())), create_monitor()
        monitor.restore(state)
    assert (findings, rows) == (expected.findings, expected.rows)


@pytest.mark.parametrize("class_count", [3, 30, 150])
def test_a_stable_class_mix_stays_within_the_false_alarm_budget(class_count):
    shares = 1 / np.arange(1, class_count + 1)
    predicted = generate_classes(np.random.default_rng(5), shares / shares.sum(), 200_000)
    assert len(list_openings(create_monitor("20000").observe(create_class_batch(predicted)))) <= 10


def test_predictions_that_lose_their_margins_open_no_incident():
    rng = np.random.default_rng(6)
    margins = np.where(rng.random(6000) < np.arange(6000) / 4000, np.nan, rng.normal(5, 1, 6000))
    batch = create_batch(margins, predicted=generate_classes(rng, [0.5, 0.3, 0.2], 6000), time_step=MINUTE)
    results = create_monitor().observe(batch)
    assert results.findings == []
    assert results.rows[8].mean == pytest.approx(np.nanmean(margins[2000:2250]))


@pytest.mark.parametrize("source", ["records", "table", "csv"])
def test_replay_scores_labels_and_stores_no_margins(source, tmp_path):
    rng = np.random.default_rng(7)
    predicted = generate_classes(rng, [0.5, 0.3, 0.2], 2000).tolist()
    is_correct = rng.random(2000) < np.where(np.arange(2000) < 1500, 0.9, 0.5)
    records = [
        {"id": i, "timestamp": 1_767_225_600 + 60 * i, "model": "m", "predicted": name}
        | {"label": name if is_correct[i] else "c9"}
        for i, name in enumerate(predicted)
    ]
    path = tmp_path / "predictions.csv"
    path.write_text("\n".join(",".join(map(str, row)) for row in [records[0], *map(dict.values, records)]))
    result = driftwire.replay(
        predictions={"records": records, "table": pa.Table.from_pylist(records), "csv": path}[source]
    )
    assert (result.incidents["kind"].to_pylist(), len(result.rejected)) == (["accuracy"], 0)
    result.save(tmp_path / "out")
    with closing(sqlite3.connect(tmp_path / "out" / "driftwire.db")) as connection:
        query = "SELECT DISTINCT mean, p10, p50, p90, a_distance, estimated_accuracy FROM margin_windows"
        assert connection.execute(query).fetchall() == [(None,) * 6]
        assert connection.execute("SELECT labelled, correct FROM models").fetchall() == [(2000, is_correct.sum())]


def test_a_label_matches_a_class_from_the_moment_that_it_gets_a_code():
    """Its spelling differs, so it matches only through the alias, which was the evicted class's."""
    classes = [f"class {index}" for index in range(100)] * 3 + ["Late Class"] * 12
    monitor = create_monitor()
    monitor.observe(create_batch(np.ones(len(classes)), predicted=classes))
    monitor.observe(create_batch(label=["late_class"], first_id=len(classes) - 1))
    [status] = monitor.drain_statuses()
    assert (status.labelled, status.correct) == (1, 1)
