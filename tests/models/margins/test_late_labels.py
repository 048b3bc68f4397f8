from collections import Counter

import numpy as np
import pytest

from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import DAY, HOUR, MINUTE
from tests.models.margins.streams import (
    START,
    create_batch,
    create_monitor,
    generate_margins,
    list_openings,
    merge_by_time,
)


def generate_stream(daily_count, count, delay, *, label_share=0.05, accuracy=0.9, seed=0, version=None, **label_fields):
    """Return predictions, and the labels that arrive before the last. `delay` and `accuracy` may be arrays."""
    rng = np.random.default_rng(seed)
    margins, times = generate_margins(rng, (count, 5)), START + np.arange(count) * (DAY // daily_count)
    is_positive = (margins > 0) == (rng.random(count) < accuracy)
    labels = create_batch(**{"label": is_positive, "time": times + delay} | label_fields)
    labels = labels.filter((rng.random(count) < label_share) & (times + delay <= times[-1]))
    return merge_by_time(create_batch(margins, time=times, version=version), labels)


def list_feed_changes(results):
    findings = [finding for finding in results.findings if finding.subject.kind == "feed"]
    return [(finding.change, finding.explanation["reason"]) for finding in findings]


@pytest.mark.parametrize(
    ("daily_count", "count", "delay"),
    [
        (2_000_000, 200_000, HOUR),
        (6000, 120_000, 7 * DAY),
        (50 * 86_400, 120_000, 10 * MINUTE),
        (12_000, 120_000, 2 * DAY),
    ],
)
def test_late_labels_reveal_a_fall_in_accuracy(daily_count, count, delay):
    change_index = count // 3
    accuracy = np.where(np.arange(count) < change_index, 0.9, 0.6)
    results = create_monitor().observe(generate_stream(daily_count, count, delay, accuracy=accuracy))
    [finding] = list_openings(results, "accuracy")
    assert change_index < int(finding.trigger_id) < change_index + 20_000
    assert 0.05 < finding.explanation["used_label_share"] < 1
    assert list_feed_changes(results) == []


def test_the_sample_is_unbiased_and_grows_at_the_delay_of_the_labels():
    monitor = create_monitor(prediction_horizon=1000)
    results = monitor.observe(generate_stream(10_000, 200_000, 95 * DAY // 100, label_share=0.5, accuracy=0.8))
    [status] = monitor.drain_statuses()
    assert status.correct / status.labelled == pytest.approx(0.8, abs=0.01)
    assert status.used_label_share == pytest.approx(2 / 10, abs=0.02)  # the labels are in their tenth horizon
    assert results.counts["label_not_sampled"] == results.counts["label_past_horizon"] > 70_000
    assert results.findings == []


def test_the_first_labels_may_come_long_after_the_first_predictions():
    monitor, delay = create_monitor(prediction_horizon=2000), np.where(np.arange(200_000) < 50_000, 999, 21) * DAY
    results = monitor.observe(generate_stream(1000, 200_000, delay, label_share=0.2))
    assert monitor.drain_statuses()[0].used_label_share == pytest.approx(2 / 11, abs=0.03)
    assert list_feed_changes(results) == []


@pytest.mark.parametrize(("delay_days", "horizon", "is_used"), [(29, 2000, True), (31, 2000, False), (31, 5000, True)])
def test_a_label_is_used_within_the_delay_or_the_horizon(delay_days, horizon, is_used):
    monitor = create_monitor(prediction_horizon=horizon)
    results = monitor.observe(generate_stream(100, 20_000, delay_days * DAY, label_share=1))
    assert (monitor.drain_statuses()[0].labelled > 0) == is_used
    assert (results.counts["label_past_delay"] == 0) == is_used
    assert list_feed_changes(results) == ([] if is_used else [("opened", "past_delay")])


def test_a_model_without_labels_retains_a_small_sample():
    monitor = create_monitor(prediction_horizon=1000)
    monitor.observe(create_batch(generate_margins(np.random.default_rng(0), (500_000, 5))))
    assert 200 < len(monitor.snapshot()["join"]["predictions"]["entries"]) < 450  # beyond the ring: 1000 * 5.8 / 16


@pytest.mark.parametrize(("daily_count", "count"), [(50, 3000), (6000, 30_000), (2_000_000, 200_000)])
@pytest.mark.parametrize(
    ("label_fields", "reason", "advice"),
    [
        ({"first_id": 10**6}, "no_prediction", "`id`"),
        ({"model": "other"}, "unknown_model", "`model`"),
        ({"label": "spam"}, "unscorable", "`classes`"),
    ],
)
def test_unusable_labels_open_one_feed_incident(daily_count, count, label_fields, reason, advice):
    if "label" in label_fields:
        label_fields = {"label": np.full(count, label_fields["label"])}
    results = create_monitor().observe(generate_stream(daily_count, count, MINUTE, **label_fields))
    assert list_feed_changes(results) == [("opened", reason)]
    [finding] = list_openings(results, "feed")
    assert advice in finding.summary and finding.subject.model == label_fields.get("model", "m")


@pytest.mark.parametrize("delay", [MINUTE, DAY])
def test_the_incident_lasts_while_the_ids_are_wrong(delay):
    indices = np.arange(150_000)
    ids = np.where((indices >= 50_000) & (indices < 100_000), indices + 10**6, indices)
    results = create_monitor(prediction_horizon=2000).observe(generate_stream(10_000, 150_000, delay, id=ids))
    assert list_feed_changes(results) == [("opened", "no_prediction"), ("resolved", "no_prediction")]
    opened_day, resolved_day = ((finding.time - START - delay) / DAY for finding in results.findings)
    assert 5 < opened_day < 6.5 and 10 < resolved_day < 11  # a day rules out a longer delay


def test_a_sample_that_uses_almost_no_labels_opens_an_incident():
    results = create_monitor(prediction_horizon=100).observe(generate_stream(5000, 150_000, 10 * DAY, label_share=1))
    assert list_feed_changes(results) == [("opened", "sample_too_small")]
    assert "DRIFTWIRE_PREDICTION_HORIZON" in results.findings[0].summary


@pytest.mark.parametrize(("daily_count", "lead"), [(50, DAY), (1440, 100 * MINUTE), (2_000_000, 5 * MINUTE)])
def test_labels_that_come_first_open_no_incident(daily_count, lead):
    monitor = create_monitor()
    assert list_feed_changes(monitor.observe(generate_stream(daily_count, 50_000, -lead, label_share=1))) == []
    assert monitor.drain_statuses()[0].labelled == 50_000


def test_a_minority_of_unusable_labels_opens_no_incident():
    ids = np.arange(100_000) + 10**6 * (np.random.default_rng(1).random(100_000) < 0.35)
    assert (
        list_feed_changes(create_monitor().observe(generate_stream(1000, 100_000, HOUR, label_share=1, id=ids))) == []
    )


def test_an_accepted_incident_is_not_raised_again():
    monitor, records = create_monitor(), generate_stream(1000, 20_000, HOUR, first_id=10**6)
    [finding] = list_openings(monitor.observe(records.slice(0, 10_000)), "feed")
    monitor.accept(finding.subject)
    assert list_feed_changes(monitor.observe(records.slice(10_000))) == []


def test_a_replaced_version_stays_until_its_labels_have_arrived():
    monitor, versions = create_monitor(), np.repeat(["a", "b"], [25_000, 25_000])
    results = monitor.observe(generate_stream(1000, 50_000, 15 * DAY, label_share=1, version=versions))
    evicted_statuses = [row for row in results.rows if hasattr(row, "needed")]
    assert [(status.version, status.labelled) for status in evicted_statuses] == [("a", 25_000)]
    assert list_feed_changes(results) == []


def test_results_do_not_depend_on_batches_or_snapshots():
    rng, indices = np.random.default_rng(0), np.arange(40_000)
    records = generate_stream(
        1000,
        40_000,
        rng.integers(-HOUR, 3 * DAY, 40_000),
        label_share=0.5,
        version=np.repeat(list("abcd"), 10_000),
        id=np.where(indices // 8000 == 2, indices + 10**6, indices),
    )

    def process_in_batches(cuts):
        settings = {"prediction_horizon": 200, "max_label_delay": "60h", "retire_after": "1d"}
        monitor, findings, counts = create_monitor(**settings), [], Counter()
        for start, end in zip([0, *cuts], [*cuts, len(records)], strict=True):
            if start % 2:
                state, monitor = unpack_state(pack_state(monitor.snapshot())), create_monitor(**settings)
                monitor.restore(state)
            results = monitor.observe(records.slice(start, end - start))
            findings, counts = findings + results.findings, counts + results.counts
        return findings, counts, monitor.drain_statuses()

    expected = findings, counts, _ = process_in_batches([])
    assert [finding.change for finding in findings if finding.subject.kind == "feed"] == ["opened", "resolved"]
    assert counts.keys() >= {"label_not_sampled", "label_past_delay", "label_no_prediction"}
    assert process_in_batches(sorted(rng.integers(0, len(records), 60))) == expected
