import numpy as np
import pytest
from scipy.special import expit

from driftwire.models.times import HOUR, SECOND
from tests.models.margins.streams import (
    START,
    apply_random_signs,
    create_batch,
    create_monitor,
    generate_margins,
    list_openings,
    list_transitions,
)


def generate_labels(rng, margins):
    """Return labels for which each margin is the log-odds."""
    return np.where(rng.random(len(margins)) < expit(margins), 1, -1)


@pytest.mark.parametrize("detector", ["cusum", "rank-scan", "a-distance"])
@pytest.mark.parametrize("seed", range(3))
def test_each_change_opens_one_incident_that_resolves_on_recovery(detector, seed):
    margins = generate_margins(np.random.default_rng(seed), (2000, 4), (3000, 2.5), (2000, 4), (2000, 2.5))
    results = create_monitor("1000000", margin_detector=detector).observe(create_batch(margins))
    changes, indices = zip(*list_transitions(results), strict=True)
    assert changes == ("opened", "resolved", "opened")
    assert 2000 <= indices[0] < 2200 and 5000 <= indices[1] < 5400 and 7000 <= indices[2] < 7200
    assert len(results.findings) <= 5
    assert results.rows[12].a_distance > 0.5 > results.rows[4].a_distance


@pytest.mark.parametrize("seed", range(5))
def test_a_gradual_drift_and_recovery_is_one_incident_of_rising_severity(seed):
    rng = np.random.default_rng(seed)
    level = np.interp(np.arange(30_000), [3000, 13_000, 23_000], [5, 3, 5])
    results = create_monitor().observe(create_batch(apply_random_signs(rng, level + rng.standard_normal(30_000))))
    assert [change for change, _ in list_transitions(results)] == ["opened", "resolved"]
    assert results.findings[0].severity != "critical" == results.findings[-1].severity


def test_an_incident_has_an_explanation_and_a_summary():
    rng = np.random.default_rng(0)
    genre = np.r_[rng.choice(["news", "tweets"], 1000, p=[0.95, 0.05]), ["tweets"] * 300]
    results = create_monitor().observe(
        create_batch(generate_margins(rng, (1000, 4), (300, 2.5)), genre=genre, version="v2")
    )
    [finding] = list_openings(results)
    signal = finding.explanation["signals"][0]
    assert (signal["name"], round(signal["before"]), finding.explanation["genre"]) == ("margin", 4, "tweets")
    assert signal["after"] == pytest.approx(2.5, abs=0.5) and signal["shift"] == pytest.approx(-1.5, abs=0.6)
    assert finding.onset == pytest.approx(START + 1000 * SECOND, abs=10 * SECOND)
    assert finding.time == START + int(finding.trigger_id) * SECOND
    examples = [int(example) for example in finding.explanation["examples"]]
    assert len(examples) > 2 and min(examples) >= 1000 and max(examples) == int(finding.trigger_id)
    assert finding.summary.startswith("Model m (version v2) is less sure of its predictions")
    assert finding.summary.endswith("its input now resembles tweets.")


@pytest.mark.parametrize("shifted_segment", ["ios", None])
@pytest.mark.parametrize("seed", range(3))
def test_the_segment_is_named_only_if_the_shift_is_in_it(shifted_segment, seed):
    rng = np.random.default_rng(seed)
    segment = rng.choice(["web", "ios", "android"], 4000, p=[0.65, 0.25, 0.1])
    fall = (np.arange(4000) >= 2000) * (2 * (segment == shifted_segment) if shifted_segment else 0.7)
    abs_margins = 5 + (segment == "android") + rng.standard_normal(4000) - fall
    results = create_monitor().observe(create_batch(apply_random_signs(rng, abs_margins), segment=segment))
    assert results.findings[-1].explanation["segment"] == shifted_segment
    assert results.rows[0].segments["web"]["records"] == (segment[:250] == "web").sum()


def test_novelty_is_detected_without_a_shift_in_margins():
    rng = np.random.default_rng(1)
    norm = rng.integers(20, 500, 1200)
    variance = norm * (rng.normal(0.4, 0.03, 1200) + 0.05 * (np.arange(1200) >= 1000))
    margins = rng.standard_normal(1200) * np.sqrt(variance)
    [finding] = list_openings(create_monitor().observe(create_batch(margins, variance=variance, squared_norm=norm)))
    assert 1000 < int(finding.trigger_id) < 1040 and finding.explanation["signals"][0]["name"] == "novelty"


@pytest.mark.parametrize("has_variance", [np.arange(6000) < 2000, np.arange(6000) >= 2000])
def test_optional_fields_may_start_or_stop(has_variance):
    margins = generate_margins(np.random.default_rng(2), (5000, 4), (1000, 2.5))
    [(_, index)] = list_transitions(
        create_monitor().observe(create_batch(margins, variance=np.where(has_variance, 25, np.nan)))
    )
    assert 5000 <= index < 5100


@pytest.mark.parametrize(("before", "after", "severity"), [(7, 5, "info"), (2.6, 2, "warning"), (3, 0.8, "critical")])
def test_severity_follows_the_estimated_loss(before, after, severity):
    rng, monitor = np.random.default_rng(3), create_monitor()
    baseline_margins, shifted_margins = (
        generate_margins(rng, (4000, before), noise=0.6),
        generate_margins(rng, (2000, after), noise=0.6),
    )
    monitor.observe(create_batch(baseline_margins, label=generate_labels(rng, baseline_margins)))
    results = monitor.observe(create_batch(shifted_margins, first_id=4000))
    true_accuracy, window = expit(np.abs(shifted_margins)).mean(), results.rows[-1]
    assert results.findings[-1].severity == severity
    if after < 1:  # far below the labelled margins
        assert window.estimated_accuracy is None and monitor.drain_statuses()[0].estimated_accuracy is None
        return
    assert window.accuracy_low <= true_accuracy <= window.accuracy_high
    assert monitor.drain_statuses()[0].estimated_accuracy == pytest.approx(true_accuracy, abs=0.05)


@pytest.mark.parametrize("delay", [40, 1000])
def test_accept_makes_the_shifted_stream_the_baseline(delay):
    rng, monitor = np.random.default_rng(4), create_monitor()
    [finding] = list_openings(monitor.observe(create_batch(generate_margins(rng, (1000, 5), (delay, 3)))))
    monitor.accept(finding.subject)
    [(change, index)] = list_transitions(
        monitor.observe(create_batch(generate_margins(rng, (2000, 3), (500, 5)), first_id=1000 + delay))
    )
    assert change == "opened" and index >= 3000 + delay


def test_a_new_version_with_another_class_distribution_gets_one_incident():
    rng = np.random.default_rng(5)
    is_positive = rng.random(12_000) < np.repeat([0.5, 0.8], [2000, 10_000])
    margins = np.abs(generate_margins(rng, (12_000, 3))) * np.where(is_positive, 1, -1)
    [finding] = (
        create_monitor().observe(create_batch(margins, version=np.repeat(["v1", "v2"], [2000, 10_000]))).findings
    )
    assert (finding.subject.version, finding.explanation["previous_version"]) == ("v2", "v1")
    assert "predicts positive more often" in finding.summary


def test_a_less_accurate_new_version_gets_one_incident():
    rng = np.random.default_rng(6)
    margins = generate_margins(rng, (2000, 3), (4000, 1))
    versions = np.repeat(["v1", "v2"], [2000, 4000])
    [finding] = (
        create_monitor().observe(create_batch(margins, version=versions, label=generate_labels(rng, margins))).findings
    )
    assert finding.severity == "critical" and "labelled predictions" in finding.summary


def test_a_reference_replaces_the_warmup():
    rng = np.random.default_rng(7)
    baseline_margins = generate_margins(rng, (1000, 3))
    reference = create_batch(baseline_margins, label=generate_labels(rng, baseline_margins))
    [finding] = list_openings(
        create_monitor(reference=reference).observe(create_batch(generate_margins(rng, (100, 1)), version="v1"))
    )
    assert finding.explanation["estimated_accuracy"]["before"] == pytest.approx(0.93, abs=0.03)
    monitor = create_monitor(reference=reference)
    results = monitor.observe(create_batch(generate_margins(rng, (1000, 3))))
    assert results.findings == [] and [window.number for window in results.rows] == [0, 1, 2, 3]
    assert [(status.records, status.labelled) for status in monitor.drain_statuses()] == [(1000, 0)]


@pytest.mark.parametrize(("false_alarm_every", "time_step"), [("3000", SECOND), ("3000s", SECOND), ("3000h", HOUR)])
def test_the_false_alarm_rate_is_near_its_limit_and_below_it(false_alarm_every, time_step):
    rng, monitor = np.random.default_rng(8), create_monitor(false_alarm_every)
    batches = (create_batch(generate_margins(rng, (3200, 3)), model=str(run), time_step=time_step) for run in range(60))
    assert 15 <= sum(len(list_openings(monitor.observe(run))) for run in batches) <= 60


def test_equal_timestamps_cause_neither_a_miss_nor_a_false_alarm():
    [(_, index)] = list_transitions(
        create_monitor().observe(
            create_batch(generate_margins(np.random.default_rng(9), (5000, 4), (300, 3)), time_step=0)
        )
    )
    assert 5000 <= index < 5200
