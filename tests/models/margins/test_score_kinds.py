"""What a version's scores are read as, from JSON records to the monitor's results."""

import json
from typing import NamedTuple

import numpy as np
import pytest
from scipy.special import expit, softmax

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.settings import load_settings
from driftwire.models.batches import concat_batches
from driftwire.models.decoding.raw import Envelope
from driftwire.models.margins.spec import MARGIN_MONITOR
from driftwire.models.runtime.state import pack_state, unpack_state

START_SECONDS = 1_767_225_600
NOW = 2 * START_SECONDS * 10**6
RNG = np.random.default_rng(0)
TRUTHS = RNG.integers(0, 2, 600)
LOGITS = RNG.normal(4.0 * TRUTHS - 2, 1.5)
LOGITS[:3], TRUTHS[:3] = [0.9, 0.2, 0.6], 1  # as signed margins, these look like probabilities
PROBABILITIES = expit(LOGITS)
CORRECT_COUNT = ((LOGITS > 0) == TRUTHS).sum()
MATRIX = RNG.normal(0, 2, (600, 3))
MATRIX[0] = [0.9, 0.8, 0.1]


class Run(NamedTuple):
    statuses: dict
    windows: list
    findings: list
    state: bytes


def create_records(field, values, labels=None, **fields):
    labels = [None] * len(values) if labels is None else np.asarray(labels).tolist()
    values = values.tolist() if isinstance(values, np.ndarray) else values
    return [
        {"id": index, "timestamp": START_SECONDS + 60 * index, "model": "m", field: value, "label": label} | fields
        for index, (value, label) in enumerate(zip(values, labels, strict=True))
    ]


def run_monitor(records, state=None, batch_length=10**6, **keywords):
    """A record with only a label goes to the labels stream. Each batch is processed by a newly restored monitor."""
    settings = load_settings({}, keywords)
    decoder, batches = build_decoder(settings), []
    is_label = [record.keys() == {"id", "timestamp", "model", "label"} for record in records]
    for stream, indices in (
        ("predictions", np.flatnonzero(np.logical_not(is_label))),
        ("labels", np.flatnonzero(is_label)),
    ):
        values = [json.dumps(records[index]).encode() for index in indices]
        decoded = decoder.decode(stream, values, lambda _: Envelope("t", None, ()), NOW)
        assert decoded.rejections == []
        batches.append(decoded.batch)
    batch = concat_batches(batches)
    batch = batch.take(np.argsort(batch["time"].to_numpy(), kind="stable"))
    statuses, windows, findings = {}, [], []
    for start in range(0, len(batch), batch_length):
        monitor = MARGIN_MONITOR.create_monitor(settings.get_config(MARGIN_MONITOR))
        if state:
            monitor.restore(unpack_state(state))
        results = monitor.process_batch(batch[start : start + batch_length])
        windows += results.rows
        findings += results.findings
        statuses |= {status.model: status for status in monitor.drain_statuses()}
        state = pack_state(monitor.snapshot())
    return Run(statuses, windows, findings, state)


def get_status(records, **keywords):
    return run_monitor(records, **keywords).statuses["m"]


def assert_same_windows(actual, expected):
    assert len(actual.windows) == len(expected.windows) > 0
    for window, other in zip(actual.windows, expected.windows, strict=True):
        assert (window.classes, window.labelled, window.correct) == (other.classes, other.labelled, other.correct)
        assert (window.mean or 0, window.evidence) == pytest.approx((other.mean or 0, other.evidence), rel=1e-4)


@pytest.mark.parametrize(
    ("values", "labels", "explicit_field", "description"),
    [
        (PROBABILITIES, TRUTHS, "probabilities", "positive-class probability"),
        (np.r_[1.0, 0.0, PROBABILITIES[2:]], TRUTHS, "probabilities", "positive-class probability"),
        (LOGITS, TRUTHS, "margin", "signed margins"),
        (softmax(MATRIX, axis=1), TRUTHS, "probabilities", "probabilities"),
        (MATRIX, TRUTHS, "logits", "logits"),
        (MATRIX.argmax(axis=1).astype(float), TRUTHS, "predicted", "class ids"),
    ],
    ids=range(6),
)
def test_unscaled_scores_give_the_results_of_the_field_that_names_them(values, labels, explicit_field, description):
    actual = run_monitor(create_records("scores", values, labels))
    expected = run_monitor(create_records(explicit_field, values, labels))
    assert_same_windows(actual, expected)
    assert (actual.statuses["m"].score_kind, actual.statuses["m"].warning) == (description, None)
    assert actual.statuses["m"][:8] == expected.statuses["m"][:8]


@pytest.mark.parametrize("batch_length", [2, 97])
def test_rereading_keeps_early_and_late_labels_whatever_the_batches_and_snapshots(batch_length):
    labels = [
        {
            "id": index,
            "timestamp": START_SECONDS + 60 * index + (30 if index % 2 else -30),
            "model": "m",
            "label": truth,
        }
        for index, truth in enumerate(TRUTHS[:30].tolist())
    ]
    records = create_records("scores", LOGITS[:30]) + labels
    run = run_monitor(records, batch_length=batch_length)
    status = run.statuses["m"]
    assert (status.records, status.labelled, status.correct) == (30, 30, ((LOGITS > 0) == TRUTHS)[:30].sum())
    assert run[:3] == run_monitor(records)[:3]


@pytest.mark.parametrize("outlier_index", [0, 100, 400])
def test_one_outlier_does_not_change_the_decision(outlier_index):
    scores = PROBABILITIES.copy()
    scores[outlier_index] = 1.5 if LOGITS[outlier_index] > 0 else -1
    run = run_monitor(create_records("scores", scores, TRUTHS))
    status = run.statuses["m"]
    assert (status.score_kind, status.correct, run.findings) == ("positive-class probability", CORRECT_COUNT, [])


def test_a_single_sigmoid_predicts_its_class_or_its_absence():
    scores = [{"toxic": probability} for probability in PROBABILITIES.tolist()]
    run = run_monitor(create_records("probabilities", scores, np.where(TRUTHS, "Toxic", "clean")))
    assert run.statuses["m"].correct == CORRECT_COUNT
    assert run.windows[0].classes.keys() == {"toxic", "not toxic"}
    assert run.windows[0].mean == pytest.approx(np.abs(LOGITS[:250]).mean(), rel=1e-4)


@pytest.mark.parametrize(("names", "classes"), [((0, 1), ()), (("0", "1"), ()), (("ham", "spam"), ("ham", "spam"))])
def test_a_label_beside_a_positive_class_score_is_the_true_one(names, classes):
    status = get_status(create_records("score", PROBABILITIES, np.array(names)[TRUTHS]), classes=classes)
    assert (status.score_kind, status.labelled, status.correct) == ("positive-class probability", 600, CORRECT_COUNT)


def test_a_label_beside_a_top_score_is_the_predicted_one():
    status = get_status(create_records("score", expit(np.abs(LOGITS)), np.where(LOGITS > 0, "1", "0")))
    assert (status.score_kind, status.labelled, status.warning) == ("top-class probability", 0, None)


@pytest.mark.parametrize("has_labels", [False, True])
def test_multi_label_logits_need_no_setting(has_labels):
    is_present = np.random.default_rng(1).random((300, 4)) < (0.7 if has_labels else 0.15)
    labels = [np.flatnonzero(row).astype(str).tolist() for row in is_present]
    records = create_records("logits", np.where(is_present, 3, -5) + MATRIX[:300, :1] / 10)
    status = get_status(
        [record | {"label": label} for record, label in zip(records, labels, strict=True)] if has_labels else records
    )
    assert (status.score_kind, status.correct) == ("multi-label logits", 300 * has_labels)


@pytest.mark.parametrize(
    ("scores", "setting"),
    [
        (np.where(np.arange(100) % 10, PROBABILITIES[:100], -0.5), "score_scale"),
        ([[0.3, 0.7] if index % 2 else 0.3 for index in range(100)], "score_layout"),
        ([{f"class {index % 5}": 0.01} for index in range(100)], "score_kind"),
        (np.arange(100.0), "score_scale"),
    ],
    ids=range(4),
)
def test_ambiguous_scores_give_a_warning_that_names_the_setting(scores, setting):
    assert f"set `{setting}`" in get_status(create_records("scores", scores)).warning


def test_a_correction_restarts_only_its_model_and_raises_no_incident():
    rng = np.random.default_rng(2)
    margins, other_margins = rng.uniform(0, 1, 2000), rng.normal(3, 1, 2000)
    predictions = create_records("scores", margins) + create_records("margin", other_margins, model="other")
    before = run_monitor([record for record in predictions if record["id"] < 1000])
    assert before.statuses["m"].score_kind == "positive-class probability"

    late_labels = [{"id": i, "timestamp": START_SECONDS + 60_030, "model": "m", "label": 1} for i in range(900, 1000)]
    correction = {"models": {"m": {"score_scale": "margins"}}}
    start = run_monitor([r for r in predictions if 1000 <= r["id"] < 1010] + late_labels, before.state, **correction)
    assert [(each.score_kind, each.needed, each.labelled) for each in map(start.statuses.get, ("m", "other"))] == [
        ("signed margins", 191, 0),
        ("signed margins", 0, 0),
    ]
    after = run_monitor([record for record in predictions if record["id"] >= 1010], start.state, **correction)
    assert (before.findings, start.findings, after.findings, after.statuses["m"].needed) == ([], [], [], 0)


@pytest.mark.parametrize(("values", "expected_needed"), [(LOGITS, 0), (PROBABILITIES, 150)])
def test_a_stored_baseline_is_kept_unless_its_scores_were_misread(values, expected_needed):
    """Release 0.1.0 read every single number as a `margin`, and stored no decision."""
    state = unpack_state(run_monitor(create_records("margin", values)).state)
    headers = state["registry"]["versions"]["header"] = state["registry"]["versions"]["header"].copy()
    headers["score_kind"] = np.zeros(1, headers.dtype["score_kind"])
    records = create_records("scores", np.r_[values, values[:100]])[600:]
    run = run_monitor(records, pack_state(state))
    assert (run.statuses["m"].needed, run.findings) == (expected_needed, [])


@pytest.mark.parametrize("offset_seconds", [-30, 30])
@pytest.mark.parametrize(
    ("predicted", "label", "classes", "expected"),
    [
        ("spam", "spam ", (), (1, 1)),
        ("spam", "Spam", (), (1, 1)),
        ("__label__spam", "spam", (), (1, 1)),
        ("NOT_SPAM", "not spam", (), (1, 1)),
        ("ne\u0301gatif", "N\u00c9GATIF", (), (1, 1)),
        ("__label__1", 1, (), (1, 1)),
        ("spam", "junk", ("ham", "spam"), (0, 0)),
        ("spam", '"Spam."', (), (1, 1)),
        ("POSITIVE", 2, (), (0, 0)),
        ("POSITIVE", 2, ("NEGATIVE", "NEUTRAL", "POSITIVE"), (1, 1)),
        ("POSITIVE", 1, ("NEGATIVE", "NEUTRAL", "POSITIVE"), (1, 0)),
        ("LABEL_1", "Spam", ("ham", "spam"), (1, 1)),
        ("spam", True, ("ham", "spam"), (1, 1)),
        ("spam", "ham", ("ham", "spam"), (1, 0)),
        ("2", 2, ("1", "2", "3"), (1, 1)),
    ],
)
def test_a_label_is_never_wrong_for_its_spelling(predicted, label, classes, expected, offset_seconds):
    label_record = {"id": 0, "timestamp": START_SECONDS + offset_seconds, "model": "m", "label": label}
    status = get_status([*create_records("predicted", [predicted]), label_record], classes=classes)
    assert (status.labelled, status.correct) == expected


def test_an_unknown_class_is_an_error_only_beside_known_ones():
    mixed = get_status(create_records("predicted", ["ham", "spam"] * 50, ["ham", "spam", "ham", "fraud"] * 25))
    assert (mixed.labelled, mixed.correct) == (100, 75)
    assert mixed.warning.startswith("25 of its 100 labels name no known class")
    foreign = get_status(create_records("predicted", ["ham", "spam"] * 50, ["ok", "junk"] * 50))
    assert (foreign.labelled, foreign.warning[:24]) == (0, "100 of its 100 labels na")
