"""A new version is compared with the established one."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.signal import lfilter

from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import DAY, HOUR, SECOND
from tests.models.margins.streams import START, create_batch, create_monitor

ROLLOUT_INDEX = 3000


def create_stream(rng, versions, means=3.0, *, shares=0.5, accuracies=None, label_share=1.0, **columns):
    """`means` are of the log-odds, and `shares` of the class `spam`. Each is one value, or one for each record."""
    count = len(versions)
    is_spam = rng.random(count) < shares
    defaults = {"predicted": np.where(is_spam, "spam", "ham"), "is_log_odds": True, "time_step": 10 * SECOND}
    if accuracies is not None:
        labels = np.where(is_spam == (rng.random(count) < accuracies), "spam", "ham")
        defaults["label"] = np.where(rng.random(count) < label_share, labels, None)
    return create_batch(np.abs(rng.normal(means, 1, count)), version=versions, **defaults | columns)


def assign_versions(rng, *phases):
    """Each phase is (length, version, its share of the traffic). Version 1 has the rest, and the first phase."""
    parts = [np.where(rng.random(length) < share, version, "1") for length, version, share in phases]
    return np.concatenate([np.full(ROLLOUT_INDEX, "1"), *parts])


def find_rollout_findings(batch, monitor=None):
    return [finding for finding in (monitor or create_monitor()).observe(batch).findings if finding.subject.is_rollout]


def count_predictions(versions, finding):
    """Return the number of predictions of the finding's version up to its trigger."""
    return (versions[: int(finding.trigger_id) + 1] == finding.subject.version).sum()


@pytest.mark.parametrize("share", [1, 0.5, 0.05, 0.01])
@pytest.mark.parametrize(("mean", "max_delay"), [(0.0, 20), (2.0, 60), (2.4, 150)])
def test_a_less_confident_version_pages_before_its_warmup_ends(share, mean, max_delay):
    rng = np.random.default_rng(0)
    versions = assign_versions(rng, (round(300 / share), "2", share))
    batch = create_stream(rng, versions, np.where(versions == "2", mean, 3))
    finding = find_rollout_findings(batch)[0]
    assert count_predictions(versions, finding) <= max_delay
    assert finding.summary.startswith("Model m (version 2) differs from version 1: it is less sure")
    assert finding.onset == batch["time"][np.argmax(versions == "2")].as_py()
    assert finding.explanation["signals"][0]["before"] == pytest.approx(3, abs=0.1)
    example_indices = [int(example) for example in finding.explanation["examples"]]
    assert len(example_indices) >= 4 and set(versions[example_indices]) == {"2"}
    assert finding.severity == "critical" if mean == 0 else finding.severity != "info"


@pytest.mark.parametrize("share", [1, 0.1])
@pytest.mark.parametrize(("mean", "spam_share"), [(3.0, 0.5), (2.9, 0.54), (6.0, 0.5)])
def test_an_equally_good_version_is_quiet(share, mean, spam_share):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        is_new = (versions := assign_versions(rng, (round(2200 / share), "2", share))) == "2"
        batch = create_stream(rng, versions, np.where(is_new, mean, 3), shares=np.where(is_new, spam_share, 0.5))
        assert find_rollout_findings(batch) == []


def test_signed_margins_are_not_compared():
    rng = np.random.default_rng(1)
    versions = assign_versions(rng, (1000, "2", 1))
    assert find_rollout_findings(create_stream(rng, versions, np.where(versions == "2", 0, 3), is_log_odds=None)) == []


@pytest.mark.parametrize(
    ("before", "after", "max_delay", "expected_clause"),
    [(0.5, 0.85, 100, "predicts spam more often"), (0.2, 0.0, 100, "predicts ham more often")],
)
def test_another_class_mix_pages(before, after, max_delay, expected_clause):
    rng = np.random.default_rng(2)
    versions = assign_versions(rng, (500, "2", 1))
    [finding] = find_rollout_findings(create_stream(rng, versions, shares=np.where(versions == "2", after, before)))
    assert count_predictions(versions, finding) <= max_delay
    assert (finding.severity, finding.explanation["signals"]) == ("warning", [])
    assert expected_clause in finding.summary


@pytest.mark.parametrize("class_count", [5, 40, 150])
def test_classes_are_matched_by_name(class_count):
    """Each version assigns codes in its own order, and with 150 classes names a different hundred."""
    rng = np.random.default_rng(3)
    versions = assign_versions(rng, (2500, "2", 1), (300, "3", 1))
    weights = 1 / np.arange(1, class_count + 1)
    classes = rng.choice(class_count, len(versions), p=weights / weights.sum())
    classes[(versions == "3") & (rng.random(len(versions)) < 0.4)] = 2
    [finding] = find_rollout_findings(create_stream(rng, versions, predicted=classes))
    assert (finding.subject.version, finding.explanation["previous_version"]) == ("3", "2")
    assert "predicts 2 more often" in finding.summary and count_predictions(versions, finding) <= 100


@pytest.mark.parametrize("label_share", [1, 0.05])
def test_lower_labelled_accuracy_pages(label_share):
    rng = np.random.default_rng(4)
    versions = assign_versions(rng, (3000, "2", 1))
    batch = create_stream(rng, versions, accuracies=np.where(versions == "2", 0.59, 0.92), label_share=label_share)
    finding = find_rollout_findings(batch)[0]
    assert (finding.subject.kind, finding.severity) == ("accuracy", "critical")
    assert finding.explanation["labels"] <= 80
    assert finding.explanation["accuracy"] == pytest.approx({"before": 0.92, "after": 0.59}, abs=0.12)


def test_labels_that_arrive_after_the_reference_is_evicted_are_compared():
    rng, monitor = np.random.default_rng(5), create_monitor(retire_after="1h")
    monitor.observe(create_stream(rng, np.full(1000, "1"), accuracies=0.92))
    assert find_rollout_findings(create_stream(rng, np.full(3000, "2"), shares=0.5, first_id=1000), monitor) == []
    labels = create_batch(label=rng.choice(["ham", "spam"], 100), first_id=1000, time=START + DAY)
    [finding] = find_rollout_findings(labels, monitor)
    assert finding.explanation["previous_version"] == "1" and "labelled predictions (was 9" in finding.summary


def test_labels_overrule_lower_confidence():
    rng = np.random.default_rng(6)
    versions = assign_versions(rng, (2500, "2", 1))
    means = np.where(versions == "2", 1, 3)
    assert find_rollout_findings(create_stream(rng, versions, means, accuracies=0.92)) == []
    opened, resolved = find_rollout_findings(create_stream(rng, versions, means, accuracies=0.92, label_share=0.1))
    assert count_predictions(versions, opened) <= 100
    assert resolved.summary == "Model m (version 2) now does as well as version 1."


@pytest.mark.parametrize(("share", "max_delay"), [(1, 70), (0.05, 600)])
def test_a_rollback_resolves_and_a_return_pages_again(share, max_delay):
    rng = np.random.default_rng(7)
    versions = assign_versions(rng, (5000, "2", share), (2000, "1", 1), (2000, "2", share))
    findings = find_rollout_findings(create_stream(rng, versions, np.where(versions == "2", 0, 3)))
    assert [finding.change for finding in findings] == ["opened", "resolved", "opened"]
    assert 8000 < int(findings[1].trigger_id) <= 8000 + max_delay
    assert findings[1].summary.endswith("was rolled back: it has stopped, and version 1 has the traffic again.")
    assert findings[2].onset >= START + 10_000 * 10 * SECOND


@pytest.mark.parametrize(("gap", "expected_word"), [(0, "replaced"), (100, "rolled back")])
def test_a_third_version_is_compared_with_the_first_after_a_bad_second(gap, expected_word):
    rng = np.random.default_rng(8)
    versions = assign_versions(rng, (1000, "2", 1), (gap, "1", 1), (300, "3", 1))
    findings = find_rollout_findings(create_stream(rng, versions, np.where(versions == "1", 3, 0)))
    [opened] = [finding for finding in findings if finding.subject.version == "3"]
    [resolved] = [finding for finding in findings if finding.change == "resolved"]
    assert opened.explanation["previous_version"] == "1"
    assert resolved.subject.version == "2" and expected_word in resolved.summary


def test_accept_makes_the_version_the_next_reference():
    rng, monitor = np.random.default_rng(9), create_monitor()
    versions = assign_versions(rng, (2000, "2", 1), (1000, "3", 1))
    batch = create_stream(rng, versions, np.where(versions == "1", 3, 1))
    [finding] = monitor.observe(batch[:3100]).findings
    monitor.accept(finding.subject)
    assert monitor.observe(batch[3100:]).findings == []


def test_the_versions_own_incident_is_independent():
    rng = np.random.default_rng(10)
    versions = assign_versions(rng, (3000, "2", 1), (200, "1", 1))
    means = np.repeat([6, 3, 1, 3, 6], [ROLLOUT_INDEX, 1000, 500, 1500, 200])
    findings = create_monitor().observe(create_stream(rng, versions, means)).findings
    transitions = [(finding.subject.is_rollout, finding.change) for finding in findings if finding.change != "updated"]
    assert transitions == [(True, "opened"), (False, "opened"), (False, "resolved"), (True, "resolved")]


def test_a_repaired_version_resolves():
    rng = np.random.default_rng(11)
    versions = assign_versions(rng, (8000, "2", 1))
    opened, resolved = find_rollout_findings(create_stream(rng, versions, np.repeat([3, 1, 3], [3000, 3000, 5000])))
    assert int(opened.trigger_id) < 3100 and int(resolved.trigger_id) > 6000
    assert "now does as well as version 1" in resolved.summary


@pytest.mark.parametrize("share", [1, 0.2])
def test_a_change_of_input_that_the_reference_also_shows_is_not_blamed_on_the_rollout(share):
    rng = np.random.default_rng(12)
    versions = assign_versions(rng, (500, "1", 1), (2000, "2", share))
    has_changed = np.arange(len(versions)) >= ROLLOUT_INDEX
    batch = create_stream(rng, versions, np.where(has_changed, 1.5, 3), shares=np.where(has_changed, 0.9, 0.5))
    assert find_rollout_findings(batch) == []


@pytest.mark.parametrize(("fall", "expected_count"), [(0, 0), (1.5, 1)])
def test_a_rollout_at_night_is_compared_with_earlier_nights(fall, expected_count):
    rng = np.random.default_rng(13)
    times = START + np.sort(rng.integers(0, 22 * DAY, 22_000))
    is_night, is_new = times % DAY < 6 * HOUR, times >= START + 21 * DAY
    means, shares = 5 - 1.2 * is_night - fall * is_new, np.where(is_night, 0.85, 0.4)
    batch = create_stream(rng, np.where(is_new, "2", "1"), means, shares=shares, time=times)
    assert sum(finding.change == "opened" for finding in find_rollout_findings(batch)) == expected_count


def test_a_rollout_at_the_start_of_a_batch_job_is_quiet():
    rng = np.random.default_rng(14)
    job_times = (np.arange(21) * DAY + 2 * HOUR).repeat(500) + rng.integers(0, 600 * SECOND, 10_500)
    times = np.sort(np.r_[rng.integers(0, 21 * DAY, 21_000), job_times])
    versions = np.where(times >= 20 * DAY + 2 * HOUR, "2", "1")
    batch = create_stream(rng, versions, 5 - 1.5 * np.isin(times, job_times), time=START + times)
    assert find_rollout_findings(batch) == []


@pytest.mark.parametrize(("retry_gap", "expected_count"), [(SECOND // 10, 0), (60 * SECOND, 1)])
def test_equal_outputs_count_only_if_they_replace_the_traffic(retry_gap, expected_count):
    rng = np.random.default_rng(15)
    versions = assign_versions(rng, (1000, "2", 1))
    is_retry = np.isin(np.arange(len(versions)), ROLLOUT_INDEX + 5 + np.arange(100))
    times = START + np.cumsum(np.where(is_retry, retry_gap, 60 * SECOND))
    batch = create_stream(rng, versions, shares=np.where(is_retry, 1, 0.5), time=times)
    margins = pa.array(np.where(is_retry, 0.5, batch["margin"]))
    batch = batch.set_column(batch.schema.get_field_index("margin"), "margin", margins)
    assert sum(finding.change == "opened" for finding in find_rollout_findings(batch)) == expected_count


def test_many_rollouts_of_a_serially_correlated_stream_are_quiet():
    rng = np.random.default_rng(16)
    versions = (np.arange(120_000) // 3000).astype(str)
    margins = 5 + lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.standard_normal(len(versions)))
    batch = create_batch(margins * rng.choice([-1, 1], len(versions)), version=versions, is_log_odds=True)
    assert find_rollout_findings(batch) == []


def test_results_depend_on_neither_batch_boundaries_nor_snapshots():
    rng = np.random.default_rng(17)
    versions = assign_versions(rng, (600, "2", 0.5), (400, "1", 1), (400, "2", 1), (400, "3", 1))
    is_bad = versions == "2"
    batch = create_stream(rng, versions, np.where(is_bad, 2, 3), accuracies=0.92 - 0.3 * is_bad, label_share=0.15)
    expected = create_monitor().observe(batch).findings
    monitor, findings = create_monitor(), []
    for start in range(0, len(batch), 97):
        findings += monitor.observe(batch[start : start + 97]).findings
        state, monitor = unpack_state(pack_state(monitor.snapshot())), create_monitor()
        monitor.restore(state)
    assert findings == expected
    assert [finding.change for finding in findings if finding.change != "updated"] == ["opened", "resolved"] * 2
