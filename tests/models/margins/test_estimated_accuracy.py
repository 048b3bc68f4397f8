"""The estimate of accuracy, and what incidents make of it. Each margin is the true log-odds unless a test says so."""

import copy
import re

import msgspec
import numpy as np
import pytest
from scipy.special import expit

from driftwire.agents.worker.checkpoints import CompressedState, decompress_state
from driftwire.models.margins.migrations.version_2 import migrate_to_version_2
from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import DAY, HOUR, SECOND
from tests.compatibility.results import RELEASES
from tests.models.margins.streams import (
    START,
    apply_random_signs,
    create_batch,
    create_monitor,
    generate_margins,
    list_openings,
    merge_by_time,
)


def generate_outcomes(rng, margins, retained_share=1.0):
    """Return whether each prediction is correct. Accuracy is multiplied by `retained_share`."""
    return rng.random(len(margins)) < expit(np.abs(margins)) * retained_share


def create_labels(margins, is_correct, is_labelled=True):
    return np.where(is_labelled, np.where((margins > 0) == is_correct, "1", "-1"), None)


def create_labelled_batch(rng, margins, is_labelled=True, retained_share=1.0, **columns):
    labels = create_labels(margins, generate_outcomes(rng, margins, retained_share), is_labelled)
    return create_batch(margins, label=labels, **columns)


def get_estimates(results):
    """Return the estimate, low and high of each window, with NaN for null."""
    return np.array([(row.estimated_accuracy, row.accuracy_low, row.accuracy_high) for row in results.rows], float).T


def list_resolutions(results, kind):
    findings = (finding for finding in results.findings if finding.subject.kind == kind)
    return [finding.summary for finding in findings if finding.change == "resolved"]


def measure_tracking(rng, final_share):
    """Return the mean error, the coverage and the mean width, with 3% of labels that are a week late."""
    count = 60_000
    margins = generate_margins(rng, (count, 2))
    shares = np.linspace(1, final_share, count) / max(final_share, 1)
    is_correct = generate_outcomes(rng, margins, shares)
    indices = np.flatnonzero((np.arange(count) < 2000) | (rng.random(count) < 0.03))
    labels = create_batch(
        label=create_labels(margins, is_correct)[indices], id=indices, time=START + indices * HOUR + 7 * DAY
    )
    results = create_monitor().observe(merge_by_time(create_batch(margins, time_step=HOUR), labels))
    estimates, low, high = get_estimates(results)[:, 8:]
    expected = is_correct.reshape(-1, 250).mean(axis=1)[8:]
    return np.abs(estimates - expected).mean(), np.mean((low <= expected) & (expected <= high)), np.mean(high - low)


@pytest.mark.parametrize("final_share", [0.7, 1.4])
def test_the_estimate_follows_sparse_late_labels(final_share):
    """Accuracy falls or rises by 25 points while the margins stay the same. Errors persist, so runs are pooled."""
    rng = np.random.default_rng(0)
    error, coverage, width = np.mean([measure_tracking(rng, final_share) for _ in range(10)], axis=0)
    assert error < 0.045 and coverage > 0.85 and width < 0.18


def test_the_interval_widens_as_labels_age_and_narrows_with_new_ones():
    rng, indices = np.random.default_rng(0), np.arange(30_000)
    margins = generate_margins(rng, (30_000, 2))
    batch = create_labelled_batch(rng, margins, (indices < 2000) | (indices >= 28_000), time_step=HOUR)
    _, low, high = get_estimates(create_monitor().observe(batch))
    widths = high - low
    assert widths[7] < 0.12 < widths[40] < 0.2 < widths[110] and widths[-1] < 0.12


def test_the_estimate_follows_the_accuracy_of_each_class_at_a_constant_confidence():
    rng = np.random.default_rng(0)
    predicted = np.where(rng.random(6000) < np.repeat([0.5, 0.8], [4000, 2000]), "hard", "easy")
    labels = np.where(rng.random(6000) < np.where(predicted == "hard", 0.6, 0.95), predicted, "other")
    batch = create_batch(np.ones(6000), predicted=predicted, label=np.where(np.arange(6000) < 4000, labels, None))
    estimates, _, _ = get_estimates(create_monitor().observe(batch))
    assert (estimates[15], estimates[16:].mean()) == pytest.approx((0.775, 0.67), abs=0.03)


@pytest.mark.parametrize(("mean", "predicted"), [(30, "a"), (2, "new"), (2, "rare")])
def test_the_estimate_is_withheld_far_from_the_labelled_input_until_labels_cover_it(mean, predicted):
    rng, indices = np.random.default_rng(0), np.arange(14_000)
    classes = np.where(indices < 10_000, np.where(rng.random(14_000) < 0.95, "a", "rare"), predicted)
    labels = np.where(rng.random(14_000) < 0.8, classes, "other")
    labels = np.where((indices < 10_000) | (indices >= 11_000), labels, None)
    batch = create_batch(generate_margins(rng, (10_000, 2), (4000, mean)), predicted=classes, label=labels)
    estimates = get_estimates(create_monitor().observe(batch))
    assert np.isfinite(estimates[:, :40]).all() and np.isnan(estimates[:, 40:44]).all()
    assert np.isfinite(estimates[:, 47:]).all() and estimates[0, -1] == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("mean", "label_age", "expected_severity", "expected_ending"),
    [
        (6.5, 0, "info", r"; estimated accuracy is 9\d%, was 9\d%\."),
        (6.5, 3650 * DAY, "critical", r"; estimated accuracy is between \d\d% and 100%\."),
        (0.5, 0, "critical", r"\(mean margin [\d.]+, was [\d.]+\)\."),
    ],
)
def test_only_a_narrow_interval_lowers_a_severity(mean, label_age, expected_severity, expected_ending):
    """Accuracy stays at 98%. Confidence falls by a standard deviation or more, which alone is critical."""
    rng, monitor = np.random.default_rng(0), create_monitor(retire_after="0")
    monitor.observe(create_labelled_batch(rng, generate_margins(rng, (4000, 7.5)), retained_share=0.98))
    margins = generate_margins(rng, (200, mean))
    finding = monitor.observe(create_batch(margins, first_id=4000 + label_age // SECOND)).findings[-1]
    assert finding.severity == expected_severity and re.search(f"{expected_ending}$", finding.summary)


def test_labels_during_an_incident_raise_its_severity_and_leave_the_earlier_accuracy():
    rng, monitor = np.random.default_rng(0), create_monitor()
    margins = generate_margins(rng, (4000, 3), (3000, 2.6))
    results = monitor.observe(create_labelled_batch(rng, margins, retained_share=np.repeat([1, 0.7], [4000, 3000])))
    first, *_, last = (finding for finding in results.findings if finding.subject.kind == "margin")
    accuracy = last.explanation["estimated_accuracy"]
    assert first.severity != "critical" and last.severity == "critical"
    assert (accuracy["before"], accuracy["after"]) == pytest.approx((0.93, 0.63), abs=0.06)


@pytest.mark.parametrize(
    ("label_rate", "retained_share", "expected_clause"),
    [
        (0, 1, "its accuracy since then is unknown, as no labels cover that period."),
        (0.05, 1, "its accuracy since then is unknown, as too few labels cover that period."),
        (1, 0.5, "but its accuracy incident is still open."),
        (1, 1, "it is right on 100% of"),
    ],
)
def test_a_resolution_says_what_is_known_of_accuracy(label_rate, retained_share, expected_clause):
    rng = np.random.default_rng(0)
    margins = generate_margins(rng, (2000, 12), (1000, 9), (1000, 12))
    is_labelled = rng.random(4000) < np.repeat([1, label_rate], [2900, 1100])
    batch = create_labelled_batch(rng, margins, is_labelled, np.repeat([1, retained_share], [2000, 2000]))
    [summary] = list_resolutions(create_monitor().observe(batch), "margin")
    assert expected_clause in summary


def test_a_partial_recovery_is_not_reported_as_the_earlier_accuracy():
    rng = np.random.default_rng(0)
    shares = np.repeat([0.9, 0.3, 0.8], [2000, 500, 500])
    results = create_monitor().observe(create_labelled_batch(rng, generate_margins(rng, (3000, 12)), True, shares))
    assert list_resolutions(results, "accuracy")[0] == (
        "Model m has regained most or all of its accuracy on its latest labelled predictions; "
        "it was 90% before the fall."
    )


def test_estimates_depend_on_neither_batches_nor_snapshots():
    rng = np.random.default_rng(0)
    margins = generate_margins(rng, (2000, 3), (1000, 2), (1000, 3))
    batch = create_labelled_batch(rng, margins, rng.random(4000) < 0.3, time_step=HOUR)
    expected, monitor, rows, findings = create_monitor().observe(batch), create_monitor(), [], []
    for start in range(0, 4000, 170):
        results, snapshot = monitor.observe(batch.slice(start, 170)), pack_state(monitor.snapshot())
        rows += results.rows
        findings += results.findings
        monitor = create_monitor()
        monitor.restore(unpack_state(snapshot))
    assert list_openings(expected)[0].explanation["estimated_accuracy"]
    assert (rows, findings) == (expected.rows, expected.findings)


def test_a_released_checkpoint_keeps_its_estimate_without_new_labels():
    stored = (RELEASES[0] / "small_shards/margins.msgpack").read_bytes()
    checkpoint, _ = msgspec.msgpack.decode(stored, type=tuple[CompressedState, list[bytes]])
    monitor = create_monitor()
    state = unpack_state(decompress_state(checkpoint))["pipeline"]["monitor"]
    released_header = migrate_to_version_2(copy.deepcopy(state))["registry"]["versions"]["header"]
    monitor.restore(state)
    versions = monitor.snapshot()["registry"]["versions"]
    header, margins = versions["header"][0].copy(), versions["recent"]["buffer"]["abs_margin"][0]
    margins = apply_random_signs(np.random.default_rng(0), margins)
    [window] = monitor.observe(create_batch(margins, model="model-0", time=header["last_time"], first_id=10**6)).rows
    assert window.estimated_accuracy == pytest.approx(released_header["estimated_accuracy"][0], abs=0.02)
    assert window.accuracy_high - window.accuracy_low < 0.1
