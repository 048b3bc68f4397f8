import numpy as np
import pytest

from driftwire.models.margins.stepd import Stepd
from driftwire.models.times import SECOND
from tests.models.margins.streams import (
    START,
    create_batch,
    create_monitor,
    generate_margins,
    list_openings,
    list_transitions,
    merge_by_time,
)


def generate_labelled_margins(rng, *phases):
    """Return margins and labels. Each phase is (length, accuracy)."""
    accuracy = np.concatenate([np.full(count, share) for count, share in phases])
    margins = generate_margins(rng, (len(accuracy), 3))
    return margins, (np.sign(margins) * np.where(rng.random(len(margins)) < accuracy, 1, -1)).astype(int)


@pytest.mark.parametrize("lag", [None, 100, -100])
def test_a_fall_in_accuracy_opens_and_resolves_however_labels_arrive(lag):
    margins, labels = generate_labelled_margins(np.random.default_rng(0), (1000, 0.9), (2000, 0.6), (1500, 0.9))
    records = create_batch(margins, label=labels)
    if lag:
        records = merge_by_time(
            create_batch(margins), create_batch(label=labels, time=START + (np.arange(4500) + lag) * SECOND)
        )
    monitor = create_monitor()
    results = monitor.observe(records)
    (_, start), (change, end) = list_transitions(results, "accuracy")
    assert 1000 < start < 1200 and change == "resolved" and 3000 < end < 3600 and list_transitions(results) == []
    assert list_openings(results, "accuracy")[0].onset == pytest.approx(
        START + (1000 + max(lag or 0, 0)) * SECOND, abs=4e7
    )
    [status] = monitor.drain_statuses()
    assert (status.labelled, status.correct) == (4500, (np.sign(margins) == labels).sum())


@pytest.mark.parametrize(("accuracy", "run_length"), [(0.99, 1), (0.8, 1), (0.8, 20)])
def test_constant_accuracy_keeps_the_false_alarm_rate(accuracy, run_length):
    margins, labels = (
        np.repeat(values, run_length)
        for values in generate_labelled_margins(np.random.default_rng(1), (100_000 // run_length, accuracy))
    )
    assert len(list_openings(create_monitor("20000").observe(create_batch(margins, label=labels)), "accuracy")) <= 2


def test_a_fixed_significance_gives_plain_stepd():
    margins, labels = generate_labelled_margins(np.random.default_rng(2), (300, 0.9), (300, 0.6))
    results = create_monitor(stepd_significance=0.003).observe(create_batch(margins, label=labels))
    assert list_transitions(results, "accuracy")[0] == ("opened", Stepd().first_alarm(np.sign(margins) == labels))


def test_an_accepted_fall_becomes_the_baseline():
    rng, monitor = np.random.default_rng(3), create_monitor()
    margins, labels = generate_labelled_margins(rng, (1000, 0.95), (500, 0.7), (3000, 0.7), (500, 0.3))
    [finding] = list_openings(monitor.observe(create_batch(margins[:1500], label=labels[:1500])), "accuracy")
    monitor.accept(finding.subject)
    [(_, index)] = list_transitions(
        monitor.observe(create_batch(margins[1500:], label=labels[1500:], first_id=1500)), "accuracy"
    )
    assert index > 4500


@pytest.mark.parametrize(
    ("margin", "predicted", "classes", "label", "expected_counts"),
    [
        *((1.0, None, (), label, (1, 1)) for label in ("1", "true", "Positive")),
        *((-1.0, None, (), label, (1, 1)) for label in ("-1", "0", "False", "NEGATIVE")),
        (1.0, None, (), "0", (1, 0)),
        (1.0, None, (), "spam", (0, 0)),
        (1.0, None, ("ham", "spam"), "spam", (1, 1)),
        (1.0, None, ("ham", "spam"), "ham", (1, 0)),
        (1.0, None, ("1", "0"), "1", (1, 0)),
        (1.0, "sport", (), "sport", (1, 1)),
        (1.0, "sport", (), "news", (1, 0)),
        (1.0, "NEGATIVE", (), "0", (1, 1)),
        (1.0, "-1", (), "0", (1, 0)),
        (1.0, "1", (), "true", (1, 1)),
        (1.0, "1", (), "7", (1, 0)),
        (1.0, "LABEL_7", (), "7", (1, 1)),
        (1.0, "LABEL_0", (), "1", (1, 0)),
        (1.0, "positive", (), "neutral", (1, 0)),
        (1.0, None, (), "7", (0, 0)),
        (1.0, "1", (), "spam", (0, 0)),
        (1.0, "LABEL_1", (), "spam", (0, 0)),
        (1.0, "spam", (), "1", (0, 0)),
    ],
)
def test_a_label_is_matched_across_spellings(margin, predicted, classes, label, expected_counts):
    monitor = create_monitor(classes=classes)
    results = monitor.observe(create_batch([margin], predicted=predicted, label=label))
    [status] = monitor.drain_statuses()
    assert (status.labelled, status.correct) == expected_counts and results.counts[
        "label_unscorable"
    ] == 1 - expected_counts[0]


def test_a_model_may_have_both_numbered_and_named_classes():
    monitor = create_monitor()
    monitor.observe(
        create_batch(np.ones(4), predicted=["1", "other", "1", "other"], label=["1", "other", "other", "1"])
    )
    assert [(status.labelled, status.correct) for status in monitor.drain_statuses()] == [(4, 2)]


def test_a_label_joins_every_version_once():
    monitor, label = create_monitor(), create_batch(label=["1"])
    batches = [
        create_batch([1.0], version="a"),
        label,
        create_batch([-1.0], version="b"),
        label,
        create_batch([1.0], version="a"),
    ]
    assert monitor.observe(merge_by_time(*batches)).counts == {"duplicate": 2}
    counts = [(status.version, status.records, status.labelled, status.correct) for status in monitor.drain_statuses()]
    assert counts == [("a", 1, 1, 1), ("b", 1, 1, 0)]


def test_a_label_past_the_horizon_is_counted():
    monitor = create_monitor(prediction_horizon=10, max_label_delay="5s")
    monitor.observe(create_batch(np.ones(11)))
    counts = monitor.observe(create_batch(label=["1", "1"], time=START + 11 * SECOND)).counts
    counts += monitor.observe(create_batch(np.ones(20), first_id=11)).counts
    assert counts == {"label_waiting": 1, "label_past_horizon": 1, "label_not_sampled": 1}
    assert monitor.drain_statuses()[0].labelled == 1
