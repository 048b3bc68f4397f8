"""Recurring patterns are normal, and hide neither a lasting change nor a broken model."""

import numpy as np
import pytest

from driftwire.models.runtime.state import pack_state, unpack_state
from driftwire.models.times import DAY, MINUTE, SECOND
from tests.models.margins.streams import (
    START,
    create_batch,
    create_monitor,
    generate_margins,
    list_openings,
    list_transitions,
)
from tests.models.margins.traffic import PATTERNS, Pattern, generate_traffic, list_findings, measure_incidents

SLOWLY_DETECTED_PATTERNS = ("hourly job", "slow nightly job")  # docs/methods/margins.md has their delays


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_is_learnt_and_a_lasting_drop_pages_and_stays_open(name):
    outcome = measure_incidents(generate_traffic(np.random.default_rng(1), PATTERNS[name], 1000, 45, 21), 15)
    assert outcome.false_incident_count <= 1 and outcome.resolution_count == 0
    assert outcome.page_delay < (5000 if name in SLOWLY_DETECTED_PATTERNS else 1500)


@pytest.mark.parametrize(("daily_count", "normal_days", "drop_days"), [(50, 200, 60), (30_000, 24, 3)])
@pytest.mark.parametrize("name", ["daily cycle", "weekends", "nightly job", "retries"])
def test_patterns_are_learnt_at_low_and_high_rates(name, daily_count, normal_days, drop_days):
    traffic = generate_traffic(np.random.default_rng(2), PATTERNS[name], daily_count, normal_days, drop_days)
    outcome = measure_incidents(traffic, 15)
    assert outcome.false_incident_count <= 1 and outcome.resolution_count == 0 and outcome.page_delay < 1500


def test_an_outage_that_happened_once_pages_again_a_week_later():
    outages = Pattern(lambda times: -1.5 * np.isin(times // (DAY // 4), [4 * 20, 4 * 27]))
    traffic = generate_traffic(np.random.default_rng(3), outages, 1000, 30, 1)
    findings = list_findings(create_monitor(), traffic, stop=traffic.drop_index)
    assert [(finding.onset - START + DAY // 8) // DAY for finding in findings if finding.change == "opened"] == [20, 27]


@pytest.mark.parametrize("seed", range(20))
def test_a_long_drop_after_a_gap_in_the_traffic_leaves_no_pattern_behind(seed):
    rng = np.random.default_rng(seed)
    margins = generate_margins(rng, (1000, 4), (rng.integers(1000, 2500), 1.2), (4000, 4))
    times = START + np.arange(len(margins)) * 10 * MINUTE + (np.arange(len(margins)) >= 950) * 14 * DAY
    transitions = list_transitions(create_monitor().observe(create_batch(margins, time=times)))
    assert [change for change, _ in transitions] == ["opened", "resolved"]


def test_a_job_that_gets_worse_than_its_earlier_runs_pages():
    traffic = generate_traffic(np.random.default_rng(4), PATTERNS["weekly job"], 1000, 36, 0)
    is_last_run = (traffic.times > 35 * DAY) & (np.diff(traffic.times, prepend=0) < 10 * SECOND)
    traffic.margins[is_last_run] *= 0.3
    findings = list_findings(create_monitor(), traffic)
    [finding] = [finding for finding in findings if finding.change == "opened" and finding.time > START + 15 * DAY]
    assert is_last_run[: int(finding.trigger_id)].sum() < 50 and finding.time > START + 35 * DAY


@pytest.mark.parametrize("time_step", [SECOND // 1000, SECOND, 30 * MINUTE])
def test_a_model_whose_output_becomes_constant_pages(time_step):
    margins = np.r_[generate_margins(np.random.default_rng(5), (3000, 5)), np.full(500, 0.3)]
    finding = list_openings(create_monitor().observe(create_batch(margins, time_step=time_step)))[0]
    assert finding.severity == "critical" and 3000 <= int(finding.trigger_id) < 3030


def test_a_model_that_scores_only_in_batches_pages_in_its_first_constant_batch():
    margins = np.r_[generate_margins(np.random.default_rng(5), (30_000, 5)), np.full(1000, 0.3)]
    times = START + np.arange(31_000) // 1000 * DAY + np.arange(31_000) % 1000 * SECOND // 10
    [(change, index)] = list_transitions(create_monitor().observe(create_batch(margins, time=times)))
    assert change == "opened" and 30_000 <= index < 30_050


def test_a_constant_output_for_a_third_of_requests_pages():
    rng = np.random.default_rng(6)
    margins = generate_margins(rng, (6000, 5))
    margins[3000:][rng.random(3000) < 1 / 3] = 0.3
    [(change, index)] = list_transitions(create_monitor().observe(create_batch(margins, time_step=MINUTE)))
    assert change == "opened" and 3000 <= index < 3600


@pytest.mark.parametrize("repeat_count", [60, 600])
def test_repeated_requests_in_the_warm_up_stay_out_of_the_baseline(repeat_count):
    rng = np.random.default_rng(9)
    margins = generate_margins(rng, (5000, 5), (300, 4))
    gaps = np.full(len(margins), 10 * MINUTE)
    margins[50 : 50 + repeat_count], gaps[50 : 50 + repeat_count] = rng.normal(2, 0.01, repeat_count), SECOND
    [(change, index)] = list_transitions(create_monitor().observe(create_batch(margins, time=START + gaps.cumsum())))
    assert change == "opened" and 5000 <= index < 5100


def test_results_do_not_depend_on_where_a_snapshot_is_taken():
    traffic = generate_traffic(np.random.default_rng(7), PATTERNS["daily cycle and job"], 1000, 8, 2)
    findings, monitor = [], create_monitor()
    for start in range(0, len(traffic.times), 1234):
        findings += list_findings(monitor, traffic, start, min(start + 1234, len(traffic.times)))
        state, monitor = pack_state(monitor.snapshot()), create_monitor()
        monitor.restore(unpack_state(state))
    assert findings == list_findings(create_monitor(), traffic) != []


def test_a_reference_from_a_later_time_keeps_its_cycle():
    rng = np.random.default_rng(8)
    reference, live = (generate_traffic(rng, PATTERNS["daily cycle"], 1000, 10, 2) for _ in range(2))
    rows = slice(reference.drop_index)
    batch = create_batch(reference.margins[rows], time=START + 70 * DAY + reference.times[rows])
    findings = list_findings(create_monitor(reference=batch), live)
    assert 0 <= int(findings[0].trigger_id) - live.drop_index < 1500
