from collections import Counter
from operator import attrgetter

import numpy as np
import pyarrow.compute as pc
import pytest

from driftwire.models.errors import DriftwireError
from driftwire.models.margins import row_selection
from driftwire.models.margins.monitor import MarginMonitor
from driftwire.models.margins.options import MarginOptions
from driftwire.models.margins.rows import MarginWindow, ModelStatus
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import DAY, MINUTE, SECOND
from tests.models.margins.streams import (
    START,
    create_batch,
    create_monitor,
    generate_margins,
    list_openings,
    list_transitions,
    merge_by_time,
)

MODELS = ("cusum", "rank-scan", "a-distance")


def create_mixed_monitor():
    overrides = {name: MarginOptions(margin_detector=name, prediction_horizon=300) for name in MODELS}
    return MarginMonitor(MarginOptions(prediction_horizon=300), overrides)


def generate_eventful_stream(rng):
    """Return shifts, recoveries, retired versions, duplicates, and labels that are early, late and lost."""
    batches, count = [], 6000
    for model in MODELS:
        margins = generate_margins(rng, (1000, 4), (700, 2), (3300, 4), (1000, 2))
        shared_fields = {"model": model, "time_step": 5 * MINUTE}
        fields = {name: rng.uniform(1, 1.2, count) for name in ("variance", "squared_norm")}
        fields |= {name: rng.choice(list("abc"), count) for name in ("segment", "genre")}
        batches.append(create_batch(margins, version=np.repeat(["a", "b"], 3000), **fields, **shared_fields))
        batches.append(batches[-1].take(rng.integers(0, count, 50)))
        is_correct = rng.random(count) < np.repeat([0.95, 0.5, 0.95], [1000, 700, 4300])
        times = START + (np.arange(count) + rng.integers(-100, 350, count)) * 5 * MINUTE
        batches.append(create_batch(label=(margins > 0) == is_correct, time=times, **shared_fields))
    return merge_by_time(*batches)


def process_in_batches(records, cuts=(), snapshot_probability=0.0, rng=None):
    monitor, findings, windows, counts = create_mixed_monitor(), [], [], Counter()
    for start, end in zip([0, *cuts], [*cuts, len(records)], strict=True):
        results = monitor.observe(records.slice(start, end - start))
        findings, windows, counts = findings + results.findings, windows + results.rows, counts + results.counts
        if snapshot_probability and rng.random() < snapshot_probability:
            state, monitor = unpack_state(pack_state(monitor.snapshot())), create_mixed_monitor()
            monitor.restore(state)
    return findings, windows, counts, sorted(monitor.drain_statuses()), monitor.get_record_counts()


@pytest.mark.parametrize("seed", range(3))
def test_results_do_not_depend_on_batches_snapshots_or_other_models(seed):
    rng = np.random.default_rng(seed)
    records = generate_eventful_stream(rng)
    expected = findings, windows, counts, statuses, _ = process_in_batches(records)
    assert len({(finding.subject.kind, finding.change) for finding in findings}) >= 4
    assert counts.keys() >= {"duplicate", "label_past_horizon"} and len(statuses) == len(MODELS)
    assert process_in_batches(records, sorted([0, 1, 2, *rng.integers(0, len(records), 150)]), 0.4, rng) == expected
    for model in MODELS:
        isolated = process_in_batches(records.filter(pc.equal(records["model"], model)))
        assert isolated[0] == [finding for finding in findings if finding.subject.model == model]
        assert isolated[1] == [window for window in windows if window.model == model]


def test_grouping_the_rows_by_model_changes_only_the_order_of_windows(monkeypatch):
    records = generate_eventful_stream(np.random.default_rng(0))
    findings, windows, *totals = process_in_batches(records)
    monkeypatch.setattr(row_selection, "MIN_GROUPED_MODEL_COUNT", 1)
    grouped_findings, grouped_windows, *grouped_totals = process_in_batches(records, [100, 9000])
    assert (grouped_findings, grouped_totals) == (findings, totals)
    assert grouped_windows != windows
    assert sorted(grouped_windows, key=attrgetter("model")) == sorted(windows, key=attrgetter("model"))


def test_rows_are_not_grouped_if_a_new_model_may_evict_another(monkeypatch):
    monkeypatch.setattr(row_selection, "MIN_GROUPED_MODEL_COUNT", 1)
    monkeypatch.setattr(row_selection, "MIN_GROUPED_ROW_COUNT", 1)
    monitor = create_monitor(max_models=2)
    monitor.observe(create_batch([1.0] * 3, model=["a", "a", "b"]))
    monitor.observe(create_batch([1.0] * 4, first_id=3, model=["b", "b", "b", "c"]))
    assert monitor.get_record_counts() == {"b": 4, "c": 1}


def test_state_stops_growing():
    rng, monitor, sizes = np.random.default_rng(0), create_monitor(prediction_horizon=1000), []
    for step in range(12):
        records = create_batch(
            generate_margins(rng, (5000, 3)), label="1", version=str(step), first_id=5000 * step, time_step=10 * MINUTE
        )
        monitor.observe(records)
        sizes.append(len(pack_state(monitor.snapshot())))
    assert sizes[-1] < 1.01 * sizes[3]


def test_state_of_another_format_is_refused():
    with pytest.raises(DriftwireError, match="format 99"):
        create_monitor().restore(create_monitor().snapshot() | {"format": 99})


def test_an_empty_monitor_restores_and_new_settings_apply():
    original, reconfigured = create_monitor(), create_monitor(margin_detector="rank-scan")
    original.restore(unpack_state(pack_state(create_monitor().snapshot())))
    margins = generate_margins(np.random.default_rng(1), (1000, 4), (200, 2))
    original.observe(create_batch(margins[:500]))
    reconfigured.restore(unpack_state(pack_state(original.snapshot())))
    [finding] = list_openings(reconfigured.observe(create_batch(margins[500:], first_id=500)))
    assert finding.explanation["detector"] == "rank-scan" and int(finding.trigger_id) >= 1000


@pytest.mark.parametrize("change", [{"a_distance_n": 50}, {"a_distance_tiles": 5}, {"a_distance_tiling": "uniform"}])
def test_the_a_distance_is_reset_when_its_settings_change(change):
    margins = generate_margins(np.random.default_rng(1), (1000, 4), (500, 3))
    original, reconfigured = create_monitor(), MarginMonitor(MarginOptions(), {"m": MarginOptions(**change)})
    original.observe(create_batch(margins[:500]))
    reconfigured.restore(unpack_state(pack_state(original.snapshot())))
    windows = [
        candidate.observe(create_batch(margins[500:], first_id=500)).rows
        for candidate in (reconfigured, create_monitor(**change))
    ]
    assert [window.a_distance for window in windows[0]] == [window.a_distance for window in windows[1]]


def test_naming_the_classes_raises_no_incident_and_a_later_shift_is_detected():
    margins = generate_margins(np.random.default_rng(1), (3000, 4), (200, 2))
    original, reconfigured = create_monitor(), create_monitor(classes=("ham", "spam"))
    original.observe(create_batch(margins[:1000]))
    reconfigured.restore(unpack_state(pack_state(original.snapshot())))
    [(_, index)] = list_transitions(reconfigured.observe(create_batch(margins[1000:], first_id=1000)))
    assert 3000 <= index < 3100


def test_labels_are_excluded_from_record_counts():
    monitor = create_monitor()
    monitor.observe(merge_by_time(create_batch(np.ones(2)), create_batch(label=["1"] * 5)))
    assert monitor.get_record_counts() == {"m": 2}


def test_a_stray_date_in_the_warmup_does_not_lower_the_threshold():
    for seed in range(5):
        times = np.r_[0, START + np.arange(1, 20_000) * SECOND]
        assert (
            list_transitions(
                create_monitor().observe(
                    create_batch(generate_margins(np.random.default_rng(seed), (20_000, 4)), time=times)
                )
            )
            == []
        )


def test_rows_continue_when_an_evicted_version_is_registered_again():
    versions, monitor = np.repeat(["a", "b", "a"], [600, 2000, 700]), create_monitor()
    records = create_batch(np.ones(3300), version=versions, label="1", time_step=10 * MINUTE)
    rows = monitor.observe(records[:2500]).rows
    state, monitor = unpack_state(pack_state(monitor.snapshot())), create_monitor()
    monitor.restore(state)
    rows = [row for row in rows + monitor.observe(records[2500:]).rows + monitor.drain_statuses() if row.version == "a"]
    assert [row.number for row in rows if isinstance(row, MarginWindow)] == [0, 1, 2, 3]
    counts = [(row.records, row.labelled, row.first_seen) for row in rows if isinstance(row, ModelStatus)]
    assert counts == [(600, 600, START), (1300, 1300, START)]


def test_shared_settings_cannot_be_overridden():
    with pytest.raises(DriftwireError, match="prediction_horizon"):
        MarginMonitor(MarginOptions(), {"m": MarginOptions(prediction_horizon=5)})


def test_late_records_are_used_and_counted():
    monitor = create_monitor()
    assert monitor.observe(create_batch(np.ones(3), time=START + np.array([5, 1, 5]))).counts == {"late": 1}
    assert monitor.get_record_counts() == {"m": 3}


def test_established_models_at_the_limit_make_room_only_once_long_idle():
    monitor = create_monitor(max_models=2)
    results = monitor.observe(create_batch(np.ones(402), model=[*"ab" * 200, "c", "c"]))
    assert results.counts == {"too_many_models": 2}
    assert [(loss.key, loss.cause) for loss in results.losses] == [("c", "too_many_models")] * 2
    assert monitor.observe(create_batch(np.ones(2), model=list("ac"), first_id=8 * DAY // SECOND)).counts == {}
    assert monitor.get_record_counts() == {"a": 201, "c": 1}


def test_versions_past_the_limit_are_refused_until_one_is_idle():
    monitor = create_monitor(max_versions=2)
    results = monitor.observe(create_batch(np.ones(1510), version=[*"ab" * 5, *["c"] * 1500]))
    assert results.counts == {"too_many_versions": 1000}
    assert sorted((status.version, status.records) for status in monitor.drain_statuses()) == [("b", 5), ("c", 500)]


def test_a_version_that_was_rolled_back_is_retired():
    margins = generate_margins(np.random.default_rng(2), (500, 4), (100, 1), (3000, 4))
    results = create_monitor().observe(
        create_batch(margins, version=np.repeat(["bad", "good"], [600, 3000]), time_step=10 * MINUTE)
    )
    assert [change for change, _ in list_transitions(results)] == ["opened", "resolved"]
    assert results.findings[-1].summary == "Model m (version bad) is no longer in use."


def test_categories_past_their_limits_are_counted():
    names = np.arange(250)
    results = create_monitor().observe(create_batch(np.ones(250), predicted=names, segment=names, genre=names))
    assert results.counts == {"too_many_classes": 150, "too_many_segments": 218, "too_many_genres": 234}
    assert results.rows[0].classes["(other)"] == 150 and len(results.rows[0].segments) == 32


def test_an_empty_version_is_no_version():
    monitor = create_monitor()
    monitor.observe(create_batch(np.ones(2), version=["", None]))
    assert [(status.version, status.records) for status in monitor.drain_statuses()] == [("", 2)]


@pytest.mark.parametrize(("retire_after", "expected"), [("1h", {"new": 500}), (0, {"old": 10, "new": 500})])
def test_retire_after_zero_keeps_idle_versions(retire_after, expected):
    monitor = create_monitor(retire_after=retire_after)
    monitor.observe(create_batch(np.ones(510), version=np.repeat(["old", "new"], [10, 500]), time_step=DAY))
    assert {status.version: status.records for status in monitor.drain_statuses()} == expected


def test_retire_after_zero_keeps_idle_models_at_the_limit():
    monitor = create_monitor(max_models=1, retire_after=0)
    assert monitor.observe(create_batch(np.ones(2), model=["a", "b"], time_step=100 * DAY)).counts == {
        "too_many_models": 1
    }
    assert monitor.get_record_counts() == {"a": 1}


def test_retire_after_zero_still_replaces_an_idle_version_at_the_limit():
    monitor = create_monitor(max_versions=1, retire_after=0)
    monitor.observe(create_batch(np.ones(1100), version=["a"] * 5 + ["b"] * 1095))
    assert [status.version for status in monitor.drain_statuses()] == ["b"]


def test_the_largest_a_distance_in_a_reference_raises_no_alarm():
    """Uniform tiles put all of a constant first window in the lowest tile, so a rise gives a distance of 2."""
    options = MarginOptions(margin_detector="a-distance", a_distance_tiling="uniform", a_distance_epsilon=0.5)
    reference = create_batch(np.repeat([1.0, 2.0], [300, 700]))
    monitor = MarginMonitor(options, reference=reference)
    [finding] = list_openings(monitor.observe(create_batch([2.0])))
    # An alarm would have replaced the pending part of the reference, and lost it from the baseline.
    [spread] = [signal for signal in finding.explanation["signals"] if signal["name"] == "spread"]
    assert spread["before"] == pytest.approx(np.std(reference["margin"]), abs=1e-4)


@pytest.mark.parametrize("model_count", [0, 1, 5])
def test_models_can_be_added_after_a_restore(model_count):
    original, restored = create_monitor(), create_monitor(margin_detector="rank-scan")
    original.observe(create_batch(np.ones(model_count), model=np.arange(model_count)))
    restored.restore(unpack_state(pack_state(original.snapshot())))
    restored.observe(create_batch(np.ones(30), model=np.arange(30), first_id=100))
    assert sum(restored.get_record_counts().values()) == model_count + 30
