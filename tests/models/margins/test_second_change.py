"""A change on top of an open incident has an incident of its own."""

import numpy as np
import pytest

from driftwire.models.times import SECOND
from tests.models.margins.streams import START, create_batch, create_monitor, generate_margins, list_openings


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("first_mean", "second_mean", "max_delay"), [(5.4, 0.5, 15), (4.6, 2, 25), (4.6, 3.7, 100)])
def test_a_second_change_has_its_own_onset_evidence_and_examples(first_mean, second_mean, max_delay, seed):
    margins = generate_margins(np.random.default_rng(seed), (3000, 5), (3000, first_mean), (1000, second_mean))
    first, second = list_openings(create_monitor().observe(create_batch(margins)))
    assert 3000 <= int(first.trigger_id) < 6000 <= int(second.trigger_id) < 6000 + max_delay
    assert second.severity == "critical" and second.onset == pytest.approx(START + 6000 * SECOND, abs=40 * SECOND)
    assert min(map(int, second.explanation["examples"])) > 5960
    assert second.explanation["signals"][0]["after"] == pytest.approx(second_mean, abs=0.8)


@pytest.mark.parametrize("seed", range(3))
def test_a_lasting_change_or_a_partial_recovery_is_not_a_second_change(seed):
    margins = generate_margins(np.random.default_rng(seed), (3000, 5), (30_000, 3.5), (10_000, 4.4))
    findings = create_monitor().observe(create_batch(margins)).findings
    assert [finding.change for finding in findings if finding.change != "updated"] == ["opened"]
