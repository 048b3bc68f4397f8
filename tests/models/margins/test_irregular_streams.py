import json

import numpy as np
import pyarrow as pa
import pytest
from scipy.signal import lfilter

from driftwire.agents.bootstrap import build_decoder
from driftwire.agents.files.decoding import decode_file
from driftwire.agents.settings import load_settings
from driftwire.models.times import DAY, SECOND
from tests.models.margins.streams import (
    START,
    apply_random_signs,
    create_batch,
    create_monitor,
    generate_margins,
    list_openings,
    list_transitions,
)


def decode_predictions(tmp_path, records):
    path = tmp_path / "predictions.jsonl"
    envelopes = ({"id": i, "timestamp": START // SECOND + i, "model": "m"} for i in range(len(records)))
    path.write_text(
        "\n".join(json.dumps(envelope | record) for envelope, record in zip(envelopes, records, strict=True))
    )
    parts = [part for _, part in decode_file(path, "predictions", build_decoder(load_settings({})), START + DAY)]
    return pa.concat_batches([part.batch for part in parts]), sum(len(part.rejections) for part in parts)


def test_runs_of_near_identical_scores_keep_the_false_alarm_rate():
    rng = np.random.default_rng(0)
    margins = np.repeat(generate_margins(rng, (5000, 3)), 20) + 0.01 * rng.standard_normal(100_000)
    assert len(list_openings(create_monitor("20000").observe(create_batch(margins)))) <= 5


@pytest.mark.parametrize("noise", [0, 0.01, 0.1, 0.3])
def test_one_step_is_one_incident(noise):
    margins = generate_margins(np.random.default_rng(1), (3000, 0.8), (3000, 0.4), noise=noise)
    [(change, index)] = list_transitions(create_monitor().observe(create_batch(margins)))
    assert change == "opened" and 3000 <= index < 3060


@pytest.mark.parametrize("phase", [0, 0.25, 0.5, 0.6, 0.75])
@pytest.mark.parametrize("per_day", [100, 1440, 10_000])
def test_a_daily_cycle_is_learnt_and_a_further_drop_is_detected(per_day, phase):
    rng, change_index = np.random.default_rng(per_day), 30 * per_day
    all_indices = np.arange(change_index + 3000)
    abs_margins = (
        4
        + rng.standard_normal(len(all_indices))
        + 0.3 * np.sin(2 * np.pi * (all_indices / per_day + phase))
        - (all_indices >= change_index)
    )
    openings = list_openings(
        create_monitor().observe(create_batch(apply_random_signs(rng, abs_margins), time_step=DAY // per_day))
    )
    indices = np.array([int(finding.trigger_id) for finding in openings])
    # A cycle is normal only once it has repeated, so two peaks and two troughs may each be an incident.
    assert (indices < 3 * per_day).sum() <= 4
    assert ((indices >= 3 * per_day) & (indices < change_index)).sum() == 0
    assert (indices >= change_index).sum() == 1 and indices[-1] < change_index + 1000


def test_volume_alone_is_not_evidence():
    margins = generate_margins(np.random.default_rng(2), (1_000_000, 3), (300_000, 2.98))
    assert create_monitor().observe(create_batch(margins)).findings == []


def test_eight_predictions_are_warming_up():
    monitor = create_monitor()
    assert monitor.observe(create_batch(np.ones(8))).rows == []
    [status] = monitor.drain_statuses()
    assert (status.records, status.needed) == (8, 192)
    assert monitor.drain_statuses() == [] and monitor.get_record_counts() == {"m": 8}


def test_invalid_numbers_in_the_warmup_do_not_hide_a_shift(tmp_path):
    records = [
        {"margin": margin, "variance": 1} for margin in generate_margins(np.random.default_rng(3), (500, 4), (300, 2))
    ]
    records[10:14] = [{"margin": np.nan}, {"margin": np.inf}, {"margin": None}, {"margin": 1, "variance": 0}]
    batch, rejected_count = decode_predictions(tmp_path, records)
    [(_, index)] = list_transitions(create_monitor().observe(batch))
    assert rejected_count == 4 and 500 <= index < 550


def test_a_class_first_seen_after_the_warmup_is_counted_and_named():
    rng = np.random.default_rng(4)
    predicted = np.r_[rng.choice(["news", "sport"], 1000), rng.choice(["news", "sport", "crypto"], 1000)]
    results = create_monitor().observe(create_batch(np.abs(generate_margins(rng, (2000, 3))), predicted=predicted))
    [finding] = list_openings(results)
    assert finding.explanation["new_classes"] == ["crypto"] and "crypto" in finding.summary
    assert sum(window.classes.get("crypto", 0) for window in results.rows) == (predicted == "crypto").sum()


@pytest.mark.parametrize("digits", [2, 12])
def test_a_switch_to_the_top_score_alone_is_no_change(tmp_path, digits):
    probabilities = np.random.default_rng(5).uniform(0.02, 0.98, 4000).round(digits)
    full_scores = [
        [{"label": "yes", "score": p}, {"label": "no", "score": round(1 - p, digits)}] for p in probabilities
    ]
    sent_scores = full_scores[:2000] + [
        [max(scores, key=lambda entry: entry["score"])] for scores in full_scores[2000:]
    ]
    batch, rejected_count = decode_predictions(tmp_path, [{"probabilities": scores} for scores in sent_scores])
    assert rejected_count == 0 and create_monitor().observe(batch).findings == []


def test_a_new_version_has_its_own_baseline():
    rng = np.random.default_rng(6)
    versions = np.r_[["v1"] * 1000, rng.choice(["v1", "v2"], 2000), ["v2"] * 1000]
    results = create_monitor().observe(
        create_batch(generate_margins(rng, (4000, 3)) * np.where(versions == "v2", 0.1, 1), version=versions)
    )
    assert results.findings == []
    assert {(window.version, round(window.mean)) for window in results.rows} == {("v1", 3), ("v2", 0)}


def test_silence_neither_opens_nor_resolves():
    rng, monitor = np.random.default_rng(7), create_monitor()
    assert len(list_openings(monitor.observe(create_batch(generate_margins(rng, (500, 4), (500, 2)))))) == 1
    later_id = 100 * DAY // SECOND
    assert (
        list_transitions(
            monitor.observe(create_batch(generate_margins(rng, (1000, 3)), model="other", first_id=later_id))
        )
        == []
    )
    assert (
        list_transitions(
            monitor.observe(create_batch(generate_margins(rng, (1000, 3)), model="other", first_id=2 * later_id))
        )
        == []
    )
    assert (
        list_transitions(monitor.observe(create_batch(generate_margins(rng, (1000, 2)), first_id=2 * later_id))) == []
    )


@pytest.mark.parametrize(
    "generate_abs_margins",
    [
        lambda rng, level: level + lfilter([0.6], [1, -0.8], rng.standard_normal(len(level))),
        lambda rng, level: np.round(level + rng.standard_normal(len(level))),
        lambda rng, level: np.minimum(level + rng.standard_normal(len(level)), 2.75),
        lambda rng, level: level + rng.standard_t(3, len(level)) / 3**0.5,
    ],
    ids=["correlated", "rounded", "saturated", "heavy-tailed"],
)
def test_non_normal_streams_raise_no_alarm_until_they_shift(generate_abs_margins):
    rng = np.random.default_rng(8)
    [(_, index)] = list_transitions(
        create_monitor().observe(
            create_batch(apply_random_signs(rng, generate_abs_margins(rng, np.repeat([3, 2], [30_000, 5000]))))
        )
    )
    assert index >= 30_000


def test_extreme_numbers_raise_nothing_and_give_finite_results():
    rng, extremes = np.random.default_rng(9), [5e-324, 1e-40, 1, 1e40, 1.7e308]
    margins = np.r_[rng.choice(extremes, 1000), np.zeros(1000), np.full(1000, -1.7e308)]
    fields = {
        name: rng.choice([*extremes, *extremes, *extremes, np.nan], 3000) for name in ("variance", "squared_norm")
    }
    results = create_monitor(a_distance_tiling="uniform").process_batch(
        create_batch(margins, label=rng.choice([0, 1], 3000), **fields)
    )
    assert list_openings(results)
    json.dumps([results.rows, [finding.explanation for finding in results.findings]], allow_nan=False)
